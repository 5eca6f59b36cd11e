"""Writing a release's images and labels, beside supervision's YOLO and COCO export: release.py SPLIT."""

import sys
import tempfile
import time
from pathlib import Path

import supervision

import gunset
from gunset.release.data import write_images_and_labels

ROUNDS = 5


def timed(write):
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        write(Path(out))
        return time.perf_counter() - start


def compare(split, names):
    ours = gunset.read(split).assign(split="train")
    names.write_text(f"names: {ours.classes}")
    theirs = supervision.DetectionDataset.from_yolo(*map(str, (split / "images", split / "labels", names)))

    def export(out):
        theirs.as_yolo(*(str(out / name) for name in ("images", "labels", "data.yaml")))
        theirs.as_coco(annotations_path=str(out / "coco.json"))

    ways = {"supervision": export, "gunset": lambda out: write_images_and_labels(ours, out)}
    rounds = [{name: timed(way) for name, way in ways.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in ways}
    for name, seconds in best.items():
        print(f"{name:12}{seconds:6.2f} s ({best['supervision'] / seconds:.1f}x), best of {ROUNDS}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(sys.argv[1]), Path(scratch, "data.yaml"))
