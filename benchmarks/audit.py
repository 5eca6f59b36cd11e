"""Reading and auditing, beside supervision and CleanVision: audit.py SPLIT, a folder with images/ and labels/."""

import sys
import tempfile
import timeit
from pathlib import Path

import supervision
from timing import run_timed

import gunset

CLEANVISION = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1] + '/images').find_issues()"
CHECKS = """
import sys, gunset
from gunset.curation.pictures import QualityLimits, check_pictures
check_pictures(gunset.read(sys.argv[1]), QualityLimits())
"""


def compare_reading(split, scratch):
    dataset = gunset.read(split)
    (scratch / "data.yaml").write_text(f"names: {dataset.classes}")
    paths = [str(path) for path in (split / "images", split / "labels", scratch / "data.yaml")]
    ways = {
        "supervision from_yolo": lambda: supervision.DetectionDataset.from_yolo(*paths),
        "gunset.read": lambda: gunset.read(split),
    }
    seconds = {
        name: min(timeit.repeat(way, "import gc; gc.enable()", number=1, repeat=5)) for name, way in ways.items()
    }
    print(f"{len(dataset):,} pictures")
    for name, spent in seconds.items():
        print(f"{name:28}{spent:7.2f} s ({seconds['supervision from_yolo'] / spent:.1f}x), best of 5")


def compare_checks(split, scratch):
    commands = {
        "CleanVision": [sys.executable, "-c", CLEANVISION, split],
        "gunset's picture checks": [sys.executable, "-c", CHECKS, split],
        "gunset audit, with report": [
            Path(sys.executable).with_name("gunset"),
            "audit",
            split,
            "--out",
            scratch / "a.html",
        ],
    }
    times = {name: run_timed(*command) for name, command in commands.items()}
    peer_cpu_s, peer_wall_s = times["CleanVision"]
    for name, (cpu_s, wall_s) in times.items():
        print(f"{name:28}{cpu_s:7.1f} CPU s ({peer_cpu_s / cpu_s:.1f}x){wall_s:7.1f} s ({peer_wall_s / wall_s:.1f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare_reading(Path(sys.argv[1]), Path(folder))
        compare_checks(Path(sys.argv[1]), Path(folder))
