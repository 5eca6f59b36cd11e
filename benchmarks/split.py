"""Balance and time of the balanced split, beside the published one: split.py YouTube-GDD_test_labels.zip [SEEDS]."""

import sys
import time

import numpy as np
import pandas as pd

import gunset
from gunset.splits.divergence import compare_parts
from gunset.splits.placement import split_dataset
from gunset.splits.settings import SplitSettings


def worst(table, key):
    return max(row[key] for row in table[1:3])


def timed(dataset, **settings):
    start = time.process_time()
    table = split_dataset(dataset, SplitSettings(**settings)).table
    return table, time.process_time() - start


def a_million_pictures():
    rng, count = np.random.default_rng(0), 1_000_000
    files, sides = np.array([f"{n}.jpg" for n in range(count)], object), rng.lognormal(4, 1, 2 * count)
    images = pd.DataFrame({"file": files, "group": rng.integers(100_000, size=count).astype(str), "status": "labelled"})
    labels = rng.choice(["gun", "person"], 2 * count)
    boxes = pd.DataFrame({"file": rng.choice(files, 2 * count), "label": labels, "x2": sides, "y2": sides})
    return gunset.Dataset(images, boxes.assign(x1=0, y1=0), ["gun", "person"])


if __name__ == "__main__":
    labels = gunset.read(sys.argv[1], classes=["person", "gun"], image_size=(1280, 720))
    seeds = range(int(sys.argv[2]) if sys.argv[2:] else 10)
    runs = {"published": [(compare_parts(labels), 0)]}
    runs |= {method: [timed(labels, method=method, seed=seed) for seed in seeds] for method in ("random", "balanced")}
    print("Median and worst over the seeds, of the worse of val and test:")
    for name, results in runs.items():
        figures = {key: [worst(table, key) for table, _ in results] for key in ("scale_js", "class_scale_js")}
        figures["images off"] = [max(abs(row["pictures"] - 500) for row in table[1:3]) for table, _ in results]
        figures["CPU s"] = [seconds for _, seconds in results]
        fewest = min(row["groups"] for table, _ in results for row in table[1:3])
        summary = "; ".join(f"{key} {np.median(values):.2g}, {max(values):.2g}" for key, values in figures.items())
        print(f"{name:10} {summary}; at least {fewest} videos")
    print(f"A million images in 100,000 groups: {timed(a_million_pictures())[1]:.1f} CPU s")
