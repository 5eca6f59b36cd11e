"""Time a crawl into the store beside Scrapy's own ImagesPipeline, on loopback with delays off.

    python benchmarks/crawl.py

Each side runs as a new process, start-up included. The server's time is not counted.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image

ROUNDS, PAGES, PER_PAGE, SIZE = 3, 20, 50, (1024, 768)

PIPELINE = """
import sys, scrapy
from scrapy.crawler import AsyncCrawlerProcess

class Gallery(scrapy.Spider):
    name, start_urls = "gallery", [sys.argv[1]]

    def parse(self, response):
        yield {"image_urls": [response.urljoin(url) for url in response.css("img::attr(src)").getall()]}
        yield from response.follow_all(css="a")

pipelines = {"scrapy.pipelines.images.ImagesPipeline": 1}
quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
process = AsyncCrawlerProcess({"ITEM_PIPELINES": pipelines, "IMAGES_STORE": sys.argv[2]} | quiet)
process.crawl(Gallery)
process.start()
"""
BUILD = """
import sys, gunset
from pathlib import Path

source = f"{{gallery: '{sys.argv[1]}', delay_seconds: 0}}"
Path(sys.argv[2], "datasets.yaml").write_text(f"datasets: {{guns: {{classes: [gun], sources: [{source}]}}}}")
gunset.build("guns", until="gather", workspace=sys.argv[2])
"""
WAYS = {"Scrapy's ImagesPipeline": PIPELINE, "gunset build --until gather": BUILD}


class Handler(SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def make_site(folder: Path) -> None:
    """Write pages of smooth images with a little grain, half JPEG and half PNG."""
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 6, (SIZE[1], SIZE[0], 1), dtype=np.uint8)
    for page in range(PAGES):
        names = [f"{page}-{number}.{'png' if number % 2 else 'jpg'}" for number in range(PER_PAGE)]
        for name in names:
            patches = Image.fromarray(rng.integers(0, 200, (15, 20, 3), dtype=np.uint8)).resize(SIZE)
            Image.fromarray(np.asarray(patches) + grain).save(folder / name, quality=90, compress_level=1)
        onward = f'<a rel="next" href="{page + 1}.html">next</a>' if page + 1 < PAGES else ""
        (folder / f"{page}.html").write_text("".join(f'<img src="{name}">' for name in names) + onward)


def measure(script: str, url: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        cpu_s, wall_s = sum(os.times()[:4]), time.perf_counter()
        subprocess.run([sys.executable, "-c", script, url, out], check=True)
        cpu_s, wall_s = sum(os.times()[:4]) - cpu_s, time.perf_counter() - wall_s
        saved = {path.stat().st_ino for path in Path(out).rglob("*") if path.suffix in (".jpg", ".png")}
        assert len(saved) == PAGES * PER_PAGE, f"{len(saved)} images were saved"
    return cpu_s, wall_s


def main() -> None:
    with tempfile.TemporaryDirectory() as site, Server(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        make_site(Path(site))
        serving = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        serving.start()
        url = f"http://127.0.0.1:{server.server_port}/0.html"
        rounds = [{name: measure(script, url) for name, script in WAYS.items()} for _ in range(ROUNDS)]
        serving.kill()
    medians = {name: [statistics.median(times[name][part] for times in rounds) for part in (0, 1)] for name in WAYS}
    peer_cpu_s, peer_wall_s = medians["Scrapy's ImagesPipeline"]
    print(f"{PAGES * PER_PAGE:,} images of {SIZE[0]}×{SIZE[1]}, median of {ROUNDS}")
    for name, (cpu_s, wall_s) in medians.items():
        print(f"{name:30}{cpu_s:6.2f} CPU s ({peer_cpu_s / cpu_s:.1f}x){wall_s:8.2f} s ({peer_wall_s / wall_s:.1f}x)")


if __name__ == "__main__":
    main()
