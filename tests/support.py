"""Helpers that tests in several folders share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

SHARED = Path(__file__).resolve().parents[2] / "shared"
GUNSET = str(Path(sys.executable).with_name("gunset"))


def run_gunset(*arguments, cwd=None):
    return subprocess.run([GUNSET, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False)


def save_picture(path, size=(160, 120), seed=0, **options):
    """Save a sharp, well-lit picture that resembles no picture of another seed."""
    rng = np.random.default_rng(seed)
    patches = Image.fromarray(rng.integers(0, 256, (15, 20, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    pixels = np.asarray(patches) + rng.normal(0, 8, (size[1], size[0], 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, **options)
    return path
