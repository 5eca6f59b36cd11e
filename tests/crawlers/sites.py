"""A real HTTP server on loopback that does as a test tells it, and notes what it is asked."""

import io
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image


class Hit(NamedTuple):
    path: str
    time: float
    headers: dict


class Reply(NamedTuple):
    body: bytes | str = b""
    status: int = 200
    headers: dict | None = None


class Site(ThreadingHTTPServer):
    """`routes` maps a path to bytes, HTML, a Reply, a list of them to give in turn, or a function of the handler."""

    request_queue_size = 64

    def __init__(self, host):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.routes, self.hits, self.closing = {}, [], threading.Event()

    @property
    def paths(self):
        return [hit.path for hit in self.hits]

    def times(self, path):
        return [hit.time for hit in self.hits if hit.path == path]

    def add_pictures(self, *paths):
        for path in paths:
            self.routes[path] = picture_bytes(len(self.routes))
        return "".join(f'<img src="{path}">' for path in paths)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.hits.append(Hit(self.path, time.monotonic(), dict(self.headers)))
        routes = self.server.routes
        reply = routes.get(self.path, routes.get(self.path.partition("?")[0], Reply(status=404)))
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        if callable(reply) and (reply := reply(self)) is None:
            self.close_connection = True
            return
        body, status, headers = reply if isinstance(reply, Reply) else Reply(reply)
        kind = "text/html; charset=utf-8" if isinstance(body, str) else "application/octet-stream"
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content-Type": kind, "Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(host="127.0.0.1"):
    with Site(host) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()


def redirect(location):
    return Reply(status=302, headers={"Location": location})


def stall(handler):
    handler.server.closing.wait()


def picture_bytes(seed, kind="JPEG", size=(64, 48)):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind)
    return stream.getvalue()


def use_mocks(monkeypatch, **hosts):
    """Give child processes the loopback video site's extractor, and a resolver that knows only `hosts`."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("mocks")))
    monkeypatch.setenv("MOCK_HOSTS", json.dumps(hosts))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
