"""A real Label Studio for tests, with scripted annotators, a reverse proxy and a browser."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

import gunset
from gunset.annotation import server
from tests.annotation.support import add_dataset, standing
from tests.support import GUNSET, run_gunset


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; run .ci/install-label-studio")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Person:
    """Uses the server as its own pages do, with a session."""

    def __init__(self, url, email, password):
        self.email, self.password = email, password
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        csrf = self.http.get("/user/login/").cookies["csrftoken"]
        form = {"email": email, "password": password, "csrfmiddlewaretoken": csrf}
        reply = self.http.post("/user/login/", data=form, headers={"Cookie": f"csrftoken={csrf}"})
        assert reply.is_redirect
        # The cookies are for HTTPS only, since the server has a public address; browsers send them to loopback too.
        self.http.headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in reply.cookies.items())

    def call(self, method, path, body=None):
        reply = self.http.request(method, path, json=body).raise_for_status()
        return reply.json() if reply.content else None

    def projects(self, name):
        return {p["title"]: p["id"] for p in self.call("GET", f"/api/projects?title={name}:")["results"]}

    def tasks(self, project):
        return self.call("GET", f"/api/projects/{project}/export?exportType=JSON&download_all_tasks=true")

    def answer(self, task, *result, **more):
        body = {"result": result, "lead_time": 4.0} | more
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", body)


class Studio:
    def __init__(self, root, public_url):
        self.root, self.public_url, self.port = root, public_url, free_port()
        self.start()

    def start(self):
        command = [GUNSET, "annotate", "serve", "--port", str(self.port), "--public-url", self.public_url]
        self.process = subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True)
        self.printed = "".join(self.process.stdout.readline() for _ in range(4))
        self.login = server.saved_login(self.root / ".gunset/label-studio")

    def stop(self):
        self.process.kill()
        self.process.communicate()
        while server._is_listening(self.port):
            pass

    def invite(self, email):
        printed = run_gunset("annotate", "invite", email, cwd=self.root).stdout
        assert self.public_url in printed
        return Person(self.login.url, email, printed.split()[-1])

    def push(self, name, **options):
        """Push a batch, and return its tasks by the name of their image."""
        pushed = gunset.annotate_push(name, workspace=self.root, **options)
        return self.tasks(name, int(pushed["url"].split("/")[-2]))

    def tasks(self, name, project):
        images = standing(self.root, name).images
        kept = images.sort_values("reason", na_position="last")
        names = dict(zip(kept["sha256"], kept["file"].str.rpartition("/")[2], strict=True))
        tasks = self.first.tasks(project)
        assert len({task["data"]["image_id"] for task in tasks}) == len(tasks)
        return {names[task["data"]["image_id"]]: task for task in tasks}

    def shown(self, task):
        [prediction] = self.first.call("GET", f"/api/tasks/{task['id']}")["predictions"]
        return [label for result in prediction["result"] for label in result["value"]["rectanglelabels"]]

    def pull(self, name, **options):
        return gunset.annotate_pull(name, workspace=self.root, **options)


@contextmanager
def running_studio(root):
    """Yield a new workspace's server, with three annotators."""
    root.mkdir(exist_ok=True)
    add_dataset(root, "spare", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LABEL_STUDIO_URL", raising=False)
        studio = Studio(root, f"https://localhost:{free_port()}")
        try:
            studio.first, studio.second, studio.reviewer = (
                studio.invite(f"{name}@example.org") for name in ("first", "second", "reviewer")
            )
            yield studio
        finally:
            studio.stop()


@contextmanager
def documented_proxy(studio, folder):
    """Run nginx with the recipe in the manual, changing only its names, ports and certificate."""
    nginx = shutil.which("nginx", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    require(nginx, "nginx")
    manual = (Path(__file__).parents[2] / "docs/annotating.md").read_text(encoding="utf-8")
    recipe, port = re.search(r"```nginx\n(.*?)```", manual, re.S)[1], int(studio.public_url.rpartition(":")[2])
    changes = {"443": f"127.0.0.1:{port}", ":8080": f":{studio.port}", "/etc/ssl/": f"{folder}/"}
    recipe = re.sub("|".join(changes), lambda match: changes[match[0]], recipe)
    certificate = ["-keyout", folder / "label.example.org.key", "-out", folder / "label.example.org.pem"]
    openssl = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", *certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} {recipe} }}"
    )
    with subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            while not server._is_listening(port):
                assert process.poll() is None
            yield
        finally:
            process.kill()


def start_labelling(page, url, person, project=None):
    """Log in, by default with no address of a project, and return the instructions that come first."""
    page.set_default_timeout(45_000)
    page.goto(f"{url}/user/login/" + (f"?next=/projects/{project}/data%3Flabeling=1" if project else ""))
    page.fill("#email", person.email)
    page.fill("#password", person.password)
    page.keyboard.press("Enter")
    return read_instructions(page)


def read_instructions(page):
    text = page.get_by_text("Box every one of these").locator("..").inner_html()
    page.keyboard.press("Escape")
    page.get_by_text("Box every one of these").wait_for(state="hidden")
    return text


def submit(page):
    with page.expect_response(lambda r: "/annotations" in r.url and r.request.method == "POST") as submitted:
        page.get_by_role("button", name="Submit").first.click()
    assert submitted.value.status == 201


class Desk:
    """One person's browser, at 1280×800, on images of 320×240."""

    def __init__(self, page):
        self.page = page.context.browser.new_page(viewport={"width": 1280, "height": 800})

    def file(self):
        self.page.locator(".konvajs-content canvas").first.wait_for()
        return self.page.locator(".name").inner_text()

    def is_in_view(self, text):
        self.file()
        shown, bar = (self.page.get_by_text(each).first.bounding_box() for each in (text, "Skip"))
        return shown["y"] + shown["height"] < bar["y"]

    def answer(self, *boxes, reclass=(), keys="", clicks=1):
        file = self.file()
        self._edit(boxes, reclass)
        self.page.keyboard.type(keys)
        return self._leave(file, "Submit", clicks)

    def skip(self):
        return self._leave(self.file(), "Skip")

    def go_back_and_skip(self, file):
        self.file()
        self.page.get_by_test_id("prev-task").click()
        self.page.locator(".name").get_by_text(file).wait_for()
        self.skip()

    def open_row(self, url, file, *boxes, reclass=None):
        """Click the image's row in the project's table, change the answer that opens, and return the button's word."""
        self.page.goto(url.partition("?")[0])
        self.page.locator(".lsf-table-row").get_by_text(file).click()
        self.file()
        self._edit(boxes, [reclass] if reclass else [])
        button = self.page.locator("button", has_text=re.compile("^(Submit|Update)$"))
        word, is_saving = button.inner_text(), lambda reply: reply.request.method != "GET" and "drafts" not in reply.url
        with self.page.expect_response(lambda reply: "annotations" in reply.url and is_saving(reply)) as sent:
            button.click()
        assert sent.value.ok
        return word

    def _leave(self, file, button, clicks=1):
        with self.page.expect_response(lambda reply: "next_task" in reply.url):
            self.page.get_by_role("button", name=button).first.click(click_count=clicks)
        self.page.locator(".name").get_by_text(file).wait_for(state="detached")
        return file

    def _edit(self, boxes, reclass):
        self.page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth > 0")
        self.page.wait_for_timeout(300)  # The canvas is laid out a moment after the image has loaded.
        frame, mouse = self.page.locator("img[alt=image]").bounding_box(), self.page.mouse

        def at(x, y):
            return frame["x"] + x * frame["width"] / 320, frame["y"] + y * frame["width"] / 320

        for (x1, y1, x2, y2), key in reclass:
            mouse.click(*at((x1 + x2) / 2, (y1 + y2) / 2))
            self.page.keyboard.press(key)
            self.page.keyboard.press("u")
        for key, corners in boxes:
            self.page.keyboard.press(key)
            mouse.move(*at(*corners[:2]))
            mouse.down()
            mouse.move(*at(*corners[2:]), steps=4)
            mouse.up()
            self.page.wait_for_timeout(100)


@contextmanager
def importing_later(url, failures):
    """Yield the address of a stand-in for Label Studio Enterprise, in front of a Community server.

    As `async_import` in its `data_import/api.py` does, it answers an import with a job's number. The job is
    `in_progress` when first asked about. Then the first `failures` of them fail, and the others are carried out.
    """
    jobs = []

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers}
            forward = partial(
                httpx.request, self.command, url + self.path, content=content, headers=headers, trust_env=False
            )
            if re.search(r"/import\?", self.path):
                jobs.append(self.run(forward, len(jobs) < failures))
                reply = httpx.Response(201, json={"import": len(jobs) - 1})
            elif job := re.fullmatch(r"/api/projects/\d+/imports/(\d+)/", self.path):
                reply = httpx.Response(200, json=next(jobs[int(job[1])]))
            else:
                reply = forward()
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        def run(self, forward, fails):
            yield {"status": "in_progress", "file_upload_ids": [], "task_ids": []}
            yield (
                {"status": "failed", "error": "The worker ran out of memory"}
                if fails
                else forward().json() | {"status": "completed"}
            )

        do_GET = do_POST = do_PATCH = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{stand_in.server_port}"
        stand_in.shutdown()
