"""What each hand-made shortcut saves. One that saves less than 5% should go.

    python benchmarks/shortcuts.py DATASET

DATASET is a YOLO dataset of some thousand JPEGs. It needs faiss-cpu. Each time is the best of a few new processes.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import cv2
import faiss
import numpy as np
from timing import GUNSET, run_timed

import gunset
from gunset.core.cache import temporary_cache
from gunset.core.checksums import with_checksums
from gunset.curation.duplicates.candidates import Matches, count_votes, find_matches
from gunset.curation.duplicates.index import index_images

# A shortcut is turned off by replacing its text in a copy of the package.
SHORTCUTS = [
    ("read", "collecting garbage rarely", "core/garbage.py", "gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)", "pass"),
    ("read", "reading a JPEG's size by hand", "core/images.py", "jpeg.plain_size(head)", "None"),
    ("audit", "workers keeping freed memory", "core/executor.py", " | _KEEP_MEMORY", ""),
    ("audit at 1080p", "decoding once", "curation/measures.py", "if is_too_small", "if True"),
]
READ = "import sys, time; from gunset import read; t = time.time(); read(sys.argv[1]); print(time.time() - t)"


def seconds(job, dataset):
    if job == "read":
        return min(float(run_timed(sys.executable, "-P", "-c", READ, dataset).output) for _ in range(7))
    return min(run_timed(GUNSET, "audit", dataset, "--json").cpu_s for _ in range(2))


def time_shortcuts(dataset, scratch):
    (scratch / "large").mkdir()
    for number, path in enumerate(gunset.read(dataset).images["path"][:400]):
        cv2.imwrite(str(scratch / f"large/{number}.jpg"), cv2.resize(cv2.imread(path), (1920, 1080)))
    shutil.copytree(Path(gunset.__file__).parent, scratch / "gunset")
    os.environ["PYTHONPATH"] = str(scratch)
    for job, shortcut, file, old, new in SHORTCUTS:
        data, source = scratch / "large" if "1080p" in job else dataset, scratch / "gunset" / file
        usual, text = seconds(job, data), source.read_text()
        assert old in text, f"{file} no longer holds {old}"
        source.write_text(text.replace(old, new))
        print(f"{job}: {usual:.2f} s, and {seconds(job, data) / usual - 1:.0%} more without {shortcut}", flush=True)
        source.write_text(text)


def time_indexes(dataset):
    """Print how long each index takes to match keypoints, and how many of gunset's strong pairs faiss finds."""
    faiss.omp_set_num_threads(1)
    images = with_checksums(gunset.read(dataset)).images
    with temporary_cache() as cache:
        index = index_images(dict(zip(images["sha256"], images["path"], strict=True)), cache)
        start, parts = time.perf_counter(), list(find_matches(index, cache, None))
    print(f"gunset's sorts, on {len(index.keypoints):,} keypoints: {time.perf_counter() - start:.1f} s")
    votes = [count_votes(index.keypoints, index.keypoints, part) for part in parts]
    strong = np.concatenate([pairs[counts >= 6] for pairs, counts in votes])
    codes = np.ascontiguousarray(index.keypoints["code"]).view(np.uint8).reshape(-1, 8)
    for description in ("BHash2x24", "BHash3x20", "BIVF1024"):
        start, other = time.perf_counter(), faiss.index_binary_factory(64, description)
        other.train(codes[::8])
        other.add(codes)
        distances, nearest = other.search(codes, 4)
        taken_s, near = time.perf_counter() - start, (distances <= 14) & (nearest >= 0)
        ours, theirs = np.unique(np.sort([np.nonzero(near)[0], nearest[near]], axis=0), axis=1)
        pairs = index.owners(ours) << 32 | index.owners(theirs)
        matches = Matches(pairs, ours, theirs, np.full(len(pairs), 4))
        found = np.isin(strong, count_votes(index.keypoints, index.keypoints, matches)[0]).mean()
        print(f"faiss {description}: {taken_s:.1f} s, for {found:.0%} of the pairs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset = parser.parse_args().dataset
    time_indexes(dataset)
    with tempfile.TemporaryDirectory() as folder:
        time_shortcuts(dataset, Path(folder))
