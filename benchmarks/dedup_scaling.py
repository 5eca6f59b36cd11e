"""Measure how `gunset dedup` grows with ten times the pictures: varied, identical and blank ones.

    python benchmarks/dedup_scaling.py [--kinds varied identical blank]

The pictures are drawn, and every file has its own bytes. Memory is the peak sum over the command and its workers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

LARGEST = {"varied": 50_000, "identical": 10_000, "blank": 10_000}
SIZE = (320, 240)


def draw(kind: str, number: int) -> np.ndarray:
    """Of varied pictures, every fifth is a mirrored crop of the one before."""
    if kind == "blank":
        return np.full(SIZE[::-1], number % 3 * 127, np.uint8)
    is_copy = kind == "varied" and number % 5 == 4
    rng = np.random.default_rng(number - is_copy if kind == "varied" else 0)
    layers = (rng.normal(0, 22, (SIZE[1] // step, SIZE[0] // step)).astype(np.float32) for step in (40, 16, 6))
    pixels = (125 + sum(cv2.resize(layer, SIZE, interpolation=cv2.INTER_CUBIC) for layer in layers)).clip(0, 255)
    return (pixels[20:-10, -30:20:-1] if is_copy else pixels).astype(np.uint8)


def measure(folder: Path) -> tuple[float, float, float, str]:
    """Return CPU seconds, wall seconds, peak gigabytes and the command's first line."""
    command = [Path(sys.executable).with_name("gunset"), "dedup", folder]
    before, peak = os.times(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        process = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
                child.wait(0.1)
        summary = child.communicate()[0].splitlines()[0]
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), after.elapsed - before.elapsed, peak / 1e9, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=list(LARGEST), default=list(LARGEST))
    for kind in parser.parse_args().kinds:
        with tempfile.TemporaryDirectory() as scratch:
            times, drawn = [], 0
            for count in (LARGEST[kind] // 10, LARGEST[kind]):
                for number in range(drawn, count):
                    jpeg = cv2.imencode(".jpg", draw(kind, number), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
                    comment = b"\xff\xfe\x00\x0a" + f"{number:08}".encode()
                    Path(scratch, f"{number:06}.jpg").write_bytes(jpeg[:2] + comment + jpeg[2:])
                drawn = count
                cpu_s, wall_s, gigabytes, summary = measure(Path(scratch))
                print(f"{kind}: {cpu_s:.1f} CPU s in {wall_s:.1f} s, {gigabytes:.2f} GB. {summary}", flush=True)
                times.append((cpu_s, wall_s))
            print("{}: CPU time grew {:.1f}x, wall time {:.1f}x".format(kind, *np.divide(times[1], times[0])))


if __name__ == "__main__":
    main()
