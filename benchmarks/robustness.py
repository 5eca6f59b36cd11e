"""Time the 17 conditions against distorted copies and Ultralytics' val, side by side, from cold caches.

    python benchmarks/robustness.py [--sets real 720p] [--weights F]

It needs ../shared. Each time is of a whole command, with its start-up.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from timing import GUNSET, SHARED, run_timed

REAL = SHARED / "data/guns-knives-yolo/test"
LEAST_SPEED_UP, MOST_AP50_GAP = 3, 0.005


def copy_part(source, folder, every, size=None):
    """Copy every so many of a split's images with their labels. YOLO's fractions hold at any size."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)

    def copy(path):
        shutil.copyfile(source / f"labels/{path.stem}.txt", folder / f"labels/{path.stem}.txt")
        if size:
            Image.open(path).resize(size, Image.Resampling.BICUBIC).save(folder / "images" / path.name, quality=90)
        else:
            shutil.copyfile(path, folder / "images" / path.name)

    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, sorted((source / "images").iterdir())[::every]))
    return folder


def compare(name, weights, scratch):
    """Print one set's figures, and return whether they meet the targets."""
    # A copy, since Ultralytics writes beside the labels that it reads.
    split = copy_part(REAL, scratch / name / "test", 1, (1280, 720) if name == "720p" else None)
    ours = GUNSET, "evaluate", split, "--classes", "knife,pistol", "--model", weights, "--robustness", "--json"
    cache = scratch / name / "cache"
    peer = run_timed(
        sys.executable, SHARED / "tools/robustness_peer.py", split, weights, scratch / name / "peer", cache=cache
    )
    cold, warm, plain = (run_timed(*ours, *more, cache=cache) for more in ([], [], ["--plain"]))

    fast, exact = json.loads(cold.output), json.loads(plain.output)
    gap = max(abs(own["ap50"] - exact["conditions"][name]["ap50"]) for name, own in fast["conditions"].items())
    print(f"{name}: {fast['pictures']} images, {fast['runtime']}")
    for title, (cpu_s, wall_s, _) in {"peer": peer, "gunset": cold, "cached": warm, "--plain": plain}.items():
        print(f"  {title:8} {wall_s:6.1f} s wall {cpu_s:6.1f} s CPU {peer.wall_s / wall_s:5.1f}x")
    print(
        f"  clean AP50 {fast['conditions']['clean']['ap50']:.3f}; the peer's {peer.output.split('clean')[1].split()[0]}"
    )
    print(f"  largest gap in AP50 to --plain {gap:.4f}", flush=True)
    return peer.wall_s / cold.wall_s >= LEAST_SPEED_UP and gap <= MOST_AP50_GAP


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=["real", "720p"], default=["real", "720p"])
    parser.add_argument("--weights", type=Path, default=SHARED / "detector/knife-pistol.pt")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        met = [compare(name, arguments.weights, Path(scratch)) for name in arguments.sets]
    sys.exit(0 if all(met) else "A target was missed.")
