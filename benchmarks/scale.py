"""Measure builds of many images, adding 1% to them, and `status` on a catalogue of a million, through the command.

    python benchmarks/scale.py PHOTOGRAPHS [--sizes 10000 100000] [--parts builds status lookalikes] [--pictures DIR]

The images are collages of the photographs, and `--pictures` keeps them for another run. 100,000 need 12 GB of disk.
CPU seconds include start-up and workers. Memory is the peak sum over the command and its workers.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
from collages import make_pictures, original_of

from gunset.core.files import link_or_copy

RECIPE = "datasets:\n  guns:\n    classes: [pistol, rifle]\n    sources: [{import: ../data}]\n"
CATALOGUE = ".gunset/catalogue.sqlite"


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} CPU s in {self.wall_s:.2f} s, {self.gigabytes:.2f} GB"


def measure(folder: Path, *arguments: str | Path) -> Cost:
    command = [Path(sys.executable).with_name("gunset"), *arguments]
    cpu_s, wall_s, peak = sum(os.times()[2:4]), time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as child:
        driver = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                peak = max(peak, sum(p.memory_info().rss for p in [driver, *driver.children(recursive=True)]))
                child.wait(0.05 if time.perf_counter() < wall_s + 5 else 0.2)
        if child.returncode:
            log.seek(0)
            raise subprocess.CalledProcessError(child.returncode, command, log.read())
    return Cost(sum(os.times()[2:4]) - cpu_s, time.perf_counter() - wall_s, peak / 1e9)


def add_pictures(pictures: Path, data: Path, numbers: range) -> None:
    for part, suffix in (("images", "jpg"), ("labels", "txt")):
        (data / part).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            link_or_copy(pictures / part / f"{number:07}.{suffix}", data / part / f"{number:07}.{suffix}")
    (data / "classes.txt").write_bytes((pictures / "classes.txt").read_bytes())


def new_workspace(folder: Path) -> Path:
    folder.mkdir()
    (folder / "datasets.yaml").write_text(RECIPE)
    return folder


def memberships(workspace: Path) -> pd.DataFrame:
    with closing(sqlite3.connect(workspace / CATALOGUE)) as catalogue:
        return pd.read_sql('SELECT file, status, "group", siblings FROM memberships ORDER BY file', catalogue)


def time_builds(photographs: Path, pictures: Path, scratch: Path, size: int, compare: bool) -> None:
    grown = size + size // 100
    make_pictures(photographs, pictures, range(grown))
    add_pictures(pictures, scratch / "data", range(size))
    workspace = new_workspace(scratch / "grown")
    print(f"{size:,} images: {(whole := measure(workspace, 'build', 'guns'))}", flush=True)
    print(f"  the catalogue takes {(workspace / CATALOGUE).stat().st_size / size / 1000:.1f} kB an image")
    print(f"  with nothing to do: {measure(workspace, 'build', 'guns')}")
    add_pictures(pictures, scratch / "data", range(size, grown))
    added = measure(workspace, "build", "guns")
    print(f"  1% more: {added}; {added.cpu_s / whole.cpu_s:.1%} of the CPU, {added.wall_s / whole.wall_s:.1%} of wall")
    found = memberships(workspace)
    originals = pd.Series(map(original_of, range(grown)))
    copies = originals[originals != originals.index]
    grouped = (found["group"][copies.index] == found["group"][copies].to_numpy()).mean()
    strangers = (originals.groupby(found["group"]).transform("nunique") > 1).sum()
    print(f"  {grouped:.2%} of the copies share their original's group; {strangers:,} images share one with others")
    if compare:
        measure(fresh := new_workspace(scratch / "fresh"), "build", "guns")
        differences = (found != memberships(fresh)).sum()
        print(f"  rows unlike a build from nothing: {differences.drop('file').to_dict()}")


def time_status(photographs: Path, pictures: Path, scratch: Path) -> None:
    """Build a thousand images, and repeat their rows under other names until there are a million."""
    make_pictures(photographs, pictures, range(1000))
    add_pictures(pictures, scratch / "data", range(1000))
    measure(workspace := new_workspace(scratch / "million"), "build", "guns")
    with closing(sqlite3.connect(workspace / CATALOGUE)) as catalogue:
        renamed = {
            "sha256": "printf('%03d', n) || substr(sha256, 4)",
            "file": "n || file",
            "id": "n * 1000 + id",
            "sighting": "n * 1000 + sighting",
        }
        copies = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 999)"
        for table in ("files", "sightings", "labellings", "memberships", "frozen_pictures", "findings"):
            columns = [renamed.get(row[1], f'"{row[1]}"') for row in catalogue.execute(f"PRAGMA table_info({table})")]
            catalogue.execute(
                f"{copies} INSERT OR IGNORE INTO {table} SELECT {', '.join(columns)} FROM copies, {table}"
            )
        catalogue.commit()
        print(f"status, {catalogue.execute('SELECT count(*) FROM memberships').fetchone()[0]:,} pictures")
        print(f"  as built: {measure(workspace, 'status', 'guns')}")
        catalogue.execute("INSERT INTO decisions (id, dataset, command) VALUES (1, 'guns', 'mark')")
        catalogue.execute("INSERT INTO marks SELECT 1, sha256, 'verdict', 'reject' FROM files LIMIT 10000")
        catalogue.commit()
    print(f"  with 10,000 marks: {measure(workspace, 'status', 'guns')}")
    (workspace / "datasets.yaml").write_text(RECIPE + "    quality: {min_side_px: 100}\n")
    print(f"  with an edited setting too: {measure(workspace, 'status', 'guns')}")


def time_lookalikes(photographs: Path, scratch: Path) -> None:
    """One image many times, each file with its own bytes, is the input on which comparing could turn quadratic."""
    make_pictures(photographs, scratch / "one", range(1))
    jpeg = (scratch / "one/images/0000000.jpg").read_bytes()
    (scratch / "many").mkdir()
    for count in (1000, 10_000):
        for number in range(count):
            comment = b"\xff\xfe\x00\x0a" + f"{number:08}".encode()
            (scratch / f"many/{number}.jpg").write_bytes(jpeg[:2] + comment + jpeg[2:])
        print(f"dedup, one image {count:,} times: {measure(scratch, 'dedup', 'many')}", flush=True)


def main() -> None:
    parts = ["builds", "status", "lookalikes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--compare-up-to", type=int, default=10_000, help="Also build these sizes from nothing.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as kept:
        pictures = options.pictures or Path(kept)
        for size in options.sizes if "builds" in options.parts else ():
            with tempfile.TemporaryDirectory() as scratch:
                time_builds(options.photographs, pictures, Path(scratch), size, size <= options.compare_up_to)
        if "status" in options.parts:
            with tempfile.TemporaryDirectory() as scratch:
                time_status(options.photographs, pictures, Path(scratch))
        if "lookalikes" in options.parts:
            with tempfile.TemporaryDirectory() as scratch:
                time_lookalikes(options.photographs, Path(scratch))


if __name__ == "__main__":
    main()
