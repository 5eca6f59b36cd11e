"""Helpers that tests in several folders share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

SHARED = Path(__file__).resolve().parents[2] / "shared"
GUNSET = str(Path(sys.executable).with_name("gunset"))


def run_gunset(*arguments, **options):
    return subprocess.run([GUNSET, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def save_image(path, size=(160, 120), seed=0, **options):
    """Save a sharp, well-lit image that resembles no image of another seed."""
    rng = np.random.default_rng(seed)
    patches = Image.fromarray(rng.integers(0, 256, (15, 20, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    pixels = np.asarray(patches) + rng.normal(0, 8, (size[1], size[0], 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, **options)
    return path


def write_files(folder, files):
    """Write a dict of files: text, bytes, or a number for a 200×100 image with that seed."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            save_image(path, (200, 100), seed=content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def yolo_files(seeds, names=("gun",), folder=""):
    """Return `write_files` contents for a YOLO dataset with one box of varied size and class in each image."""
    files = {"classes.txt": "\n".join(names)}
    for seed in seeds:
        side = 0.1 + seed % 7 / 8
        files[f"{folder}images/{seed}.jpg"] = seed
        files[f"{folder}labels/{seed}.txt"] = f"{seed % len(names)} 0.5 0.5 {side} {side}\n"
    return files


def kinds_of(findings):
    return sorted(finding.kind for finding in findings)


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
