"""Time `gunset view` in Chromium beside FiftyOne's app, and measure what its embeddings get right.

    python benchmarks/view.py start DATASET PEER_PYTHON    a YOLO dataset with train/ and test/
    python benchmarks/view.py large WORKSPACE NAME         it makes decisions there, and undoes them
    python benchmarks/view.py sorting DATASET              any dataset with two classes or more

PEER_PYTHON has fiftyone, and FIFTYONE_DATABASE_URI names a MongoDB server that is already running.
"""

import argparse
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from timing import GUNSET

import gunset
from gunset.curation import embeddings, sorting

RUNS, FIRST_IMAGES = 5, 12
PEER = """
import sys, pathlib, yaml, fiftyone as fo
from fiftyone.utils.yolo import add_yolo_labels
root, dataset = pathlib.Path(sys.argv[1]), fo.Dataset()
names = yaml.safe_load((root / "data.yaml").read_text())["names"]
for split in ("train", "test"):
    dataset.add_images_dir(root / split / "images", tags=[split])
    add_yolo_labels(dataset.match_tags(split), "boxes", str(root / split / "labels"), names)
app = fo.launch_app(dataset, address="127.0.0.1", port=5199, remote=True)
print("Open http://127.0.0.1:5199/", flush=True)
sys.stdin.read()
"""
# The number of images that have arrived since the timings were last cleared.
ARRIVED = """([part, count]) =>
    performance.getEntriesByType("resource").filter((each) => each.name.includes(part)).length >= count"""


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        # No name resolves, so neither app can reach another host.
        arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments).new_page(
            viewport={"width": 1440, "height": 860}
        )
        page.add_init_script("performance.setResourceTimingBufferSize(100000)")
        page.set_default_timeout(120_000)
        yield page


@contextmanager
def serving(page, command, cwd=None):
    env = os.environ | {"FIFTYONE_DO_NOT_TRACK": "true", "FIFTYONE_SHOW_PROGRESS_BARS": "false"}
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page.goto(next(line for line in server.stdout if line.startswith("Open ")).split()[1], wait_until="commit")
            yield psutil.Process(server.pid)
        finally:
            server.send_signal(signal.SIGINT) if command[0] == GUNSET else server.stdin.close()


def wait_for(page, script, argument=None):
    page.wait_for_function(script, arg=argument, polling=10)


def timed(page, key, script, argument=None):
    """Return the seconds from a key, pressed in a page that is at rest, until the script holds, by the page's clock."""
    page.wait_for_timeout(1000)
    page.evaluate(
        "addEventListener('keydown', (event) => (window.pressed = event.timeStamp), {capture: true, once: true})"
    )
    page.keyboard.press(key)
    waiting = f"(argument) => ({script})(argument) && performance.now() - window.pressed"
    return page.wait_for_function(waiting, arg=argument, polling=5).json_value() / 1000


def time_start(dataset: Path, peer: str) -> None:
    """The filter is for the test split, and ends when its count is shown."""
    in_test = f"{len(gunset.read(dataset).where('split:test')):,} "
    sides = {
        "gunset": ([GUNSET, "view", dataset, "--no-browser"], "/pixels?", "#heading"),
        "FiftyOne": ([peer, "-c", PEER, dataset], "/media?", "[data-cy=entry-counts]"),
    }
    times = {name: [] for name in sides}
    for name, (command, media, counter) in [*sides.items()] * RUNS:
        with browser_page() as page:
            start = time.perf_counter()
            with serving(page, command):
                wait_for(page, ARRIVED, [media, FIRST_IMAGES])
                first_s = time.perf_counter() - start
                if name == "FiftyOne":
                    page.wait_for_timeout(2000)
                    page.keyboard.press("Escape")
                    page.locator("[data-cy=sidebar-field-arrow-enabled-tags]").click()
                    page.locator("[data-cy=selector-sidebar-search-tags]").fill("test")
                else:
                    page.get_by_role("button", name="Copies").first.wait_for()  # The audit has ended.
                    page.fill("#where", "split:test")
                page.wait_for_timeout(2000)
                is_shown = "([at, text]) => document.querySelector(at)?.textContent.includes(text)"
                times[name].append((first_s, timed(page, "Enter", is_shown, [counter, in_test])))
    ours, theirs = (np.median(each, axis=0) for each in times.values())
    for task, own_s, peer_s in zip(("first images", "filter"), ours, theirs, strict=True):
        print(f"{task}: {own_s:.2f} s; FiftyOne {peer_s:.2f} s; {peer_s / own_s:.1f}x")


def time_large(workspace: Path, name: str) -> None:
    """Each time runs from the key until the page shows the result."""

    def report(task, times):
        print(f"{task}: median {median(times):.3f} s, slowest {max(times):.3f} s")

    is_done = """() => { if (document.querySelector('#toast.failed')) throw new Error(toast.textContent);
        return document.body.ariaBusy === 'false' }"""
    start = time.perf_counter()
    with browser_page() as page, serving(page, [GUNSET, "view", name, "--no-browser"], workspace) as server:
        wait_for(page, ARRIVED, ["/pixels?", FIRST_IMAGES])
        print(f"first images of {page.inner_text('#heading')}: {time.perf_counter() - start:.1f} s")
        times = []
        for where in (
            "label:rifle",
            "split:test size:small",
            "-split:train",
            "file:*77*",
            "finding:copy",
            "file:*",
        ):
            before = page.text_content("#heading")
            page.fill("#where", where)
            times.append(
                timed(page, "Enter", "(old) => document.getElementById('heading').textContent !== old", before)
            )
        report("filter", times)
        times = []
        for share in np.random.default_rng(0).random(20):
            start = time.perf_counter()
            page.evaluate("(share) => { scroller.scrollTop = share * scroller.scrollHeight }", share)
            wait_for(
                page,
                """() => { const top = grid.getBoundingClientRect().top + scroller.scrollTop;
                const shown = [...document.querySelectorAll('.tile')]
                    .filter((each) => Math.abs(each.getBoundingClientRect().top - top) < 900);
                return shown.length > 20 && shown.every((each) => each.querySelector('img').complete) }""",
            )
            times.append(time.perf_counter() - start)
        report("a jump to any place, until every image is there", times)
        page.fill("#where", "status:labelled")
        page.keyboard.press("Enter")
        page.keyboard.press("g")
        page.get_by_role("button", name="Delete box").wait_for()
        for task, key in (("keep", "k"), ("set a class", "2"), ("delete a box", "Delete")):
            decided, undone = [], []
            for _ in range(10):
                page.keyboard.press("PageDown")
                decided.append(timed(page, key, is_done))
                undone.append(timed(page, "u", is_done))
            report(task, decided), report("  undo", undone)
        peak = next(line for line in Path(f"/proc/{server.pid}/status").read_text().splitlines() if "VmHWM" in line)
        print(f"the server's peak memory: {int(peak.split()[1]) / 1e6:.2f} GB")


def measure_sorting(path: Path) -> None:
    dataset = gunset.read(path)
    boxes = dataset.boxes.merge(dataset.images[["file", "path", "width", "height"]])
    crops = [embeddings.Crop(b.path, (b.width, b.height), (b.x1, b.y1, b.x2, b.y2)) for b in boxes.itertuples()]
    vectors = np.zeros((len(crops), embeddings.LENGTH), np.float16)
    for places, found in embeddings.embed(crops):
        vectors[places] = found
    truth, names = boxes["label"].factorize()
    divided, caught = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(truth))
        directions, labels, answers = sorting.as_directions(vectors[order]), truth[order], np.full(len(truth), -1)
        ahead = []
        for _ in range(50):
            asking = sorting.divide(directions, answers, len(names))[1]
            # As in the app, the next ten keep their places.
            asked, *ahead = list(dict.fromkeys([*ahead, *asking[answers[asking] < 0][:20]]))[:11]
            answers[asked] = labels[asked]
        proposed = sorting.divide(directions, answers, len(names))[0].classes
        divided.append((np.where(answers < 0, proposed, answers) == labels).mean())
        swapped, noisy = rng.choice(len(truth), len(truth) // 20, replace=False), labels.copy()
        noisy[swapped] = (noisy[swapped] + rng.integers(1, len(names), len(swapped))) % len(names)
        caught.append(
            np.isin(np.argsort(sorting.check_classes(directions, noisy).margins)[: len(swapped)], swapped).mean()
        )
    print(f"{len(truth):,} boxes of {len(names)} classes")
    print(f"right after 50 answers: median {median(divided):.1%}, worst {min(divided):.1%}")
    print(f"swapped classes in the queue's first 5%: median {median(caught):.1%}, worst {min(caught):.1%}")


if __name__ == "__main__":
    parts = {"start": time_start, "large": time_large, "sorting": measure_sorting}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("path", type=Path)
    parser.add_argument("more", nargs="*")
    options = parser.parse_args()
    parts[options.part](options.path.resolve(), *options.more)
