"""Time every score of 5,000 generated images, intervals included, against one run of pycocotools.

python benchmarks/scoring.py [--coverage]
"""

import argparse
import contextlib
import io
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gunset.evaluation.assessment import assess
from tests.baselines.scenes import pycocotools_run, random_scene
from tests.baselines.simulation import coverage

IMAGES, TRIALS = 5000, 1000


def timed(function, *arguments):
    start, cpu = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        result = function(*arguments)
    return result, time.perf_counter() - start, time.process_time() - cpu


def compare(strays):
    # Each image is a group of its own, which is the most work for the bootstrap.
    dataset, guesses = random_scene(0, IMAGES, strays)
    ours, theirs = timed(assess, dataset, {"clean": guesses}), timed(pycocotools_run, dataset, guesses)
    gap = abs(ours[0]["conditions"]["clean"]["ap"] - theirs[0].stats[0])
    print(f"{len(dataset.boxes):,} boxes, {len(guesses):,} predictions; AP differs by {gap:.0e}")
    for title, (_, wall_s, cpu_s) in {"gunset": ours, "pycocotools": theirs}.items():
        print(f"  {title:12} {wall_s:5.2f} s wall {cpu_s:5.2f} s CPU")
    return ours[1] <= theirs[1] and gap < 1e-6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true", help="Say how often the intervals hold the truth instead.")
    if parser.parse_args().coverage:
        for videos, uneven in ((10, False), (30, False), (15, True), (40, True), (100, True)):
            print(f"{videos} {'uneven' if uneven else 'equal'} videos: {coverage(TRIALS, videos, uneven)}", flush=True)
    elif not all([compare(4), compare(40)]):
        sys.exit("A target was missed.")
