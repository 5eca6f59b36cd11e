"""Score `gunset dedup` on edited copies of real photographs, and time it beside the ORB sketch.

    python benchmarks/dedup.py [--seeds 0 1 2] [--originals FOLDER]

It needs ../shared, and faiss-cpu for the sketch. CPU seconds include start-up and worker processes.
"""

import argparse
import runpy
import sys
import tempfile
from pathlib import Path

from timing import GUNSET, SHARED, run_timed

DEDUP = [GUNSET, "dedup"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--originals", type=Path, default=SHARED / "data/originals")
    options = parser.parse_args()
    copies = runpy.run_path(str(SHARED / "tools/copies.py"))

    def print_scores(truth: Path, found: Path) -> None:
        for column in ("cluster", "group"):
            recall, precision, _ = copies["score"](truth, found, column)
            print(f"  {column}: recall {recall:.3f}, precision {precision:.3f}")

    with tempfile.TemporaryDirectory() as scratch:
        found = Path(scratch, "found.csv")
        for seed in options.seeds:
            made = Path(scratch, str(seed))
            copies["make"](options.originals, made, seed, None)
            sketch_s = run_timed(sys.executable, SHARED / "tools/copies_sketch.py", made / "images", found).cpu_s
            cpu_s, wall_s, _ = run_timed(*DEDUP, made / "images", "--csv", found)
            print(f"seed {seed}: {cpu_s:.1f} CPU s in {wall_s:.1f} s")
            print(f"  the sketch: {sketch_s:.1f} CPU s; ratio {cpu_s / sketch_s:.2f}")
            print_scores(made / "truth.csv", found)
        cpu_s, wall_s, _ = run_timed(*DEDUP, SHARED / "data/guns-knives-yolo", "--csv", found)
        print(f"guns-knives-yolo: {cpu_s:.1f} CPU s in {wall_s:.1f} s; on hard-copies.csv:")
        print_scores(SHARED / "data/hard-copies.csv", found)


if __name__ == "__main__":
    main()
