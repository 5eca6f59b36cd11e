"""Any number of labelled images, made from a few photographs.

A collage is two photographs, each bent at random and laid over the other, with a piece of a third in its box.
One image in ten is instead an edited copy of an earlier one. Image N is the same in every run.
"""

from functools import cache, partial
from pathlib import Path

import cv2
import loky
import numpy as np

from gunset.core.executor import map_items

SIZES = [(640, 480), (640, 427), (480, 640), (640, 360), (500, 375)]
_BENDS = 6


def original_of(number: int, copies_from: int = 0) -> int:
    if number % 10 != 9:
        return number
    return original_of(int(np.random.default_rng([1, number]).integers(copies_from, number)), copies_from)


def make_pictures(photographs: Path, folder: Path, numbers: range, copies_from: int = 0) -> None:
    """Write those of the images that `folder` lacks, as a YOLO dataset."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("pistol\nrifle\n")
    missing = [number for number in numbers if not (folder / f"labels/{number:07}.txt").exists()]
    list(map_items(partial(_write, photographs.resolve(), folder.resolve(), copies_from), missing, "Making images"))
    # Workers that ended later would have their time counted into whichever command was being timed.
    loky.get_reusable_executor().shutdown()


def _write(photographs: Path, folder: Path, copies_from: int, number: int) -> None:
    rng, original = np.random.default_rng([2, number]), original_of(number, copies_from)
    pixels, (x1, y1, x2, y2) = _collage(photographs, original)
    if original != number:
        height, width = pixels.shape[:2]
        left, top = rng.uniform(0, 0.12, 2) * (rng.random() < 0.5)
        x1, x2, y1, y2 = (max(0, (at - cut) / (1 - cut)) for at, cut in ((x1, left), (x2, left), (y1, top), (y2, top)))
        scale = rng.uniform(0.5, 1)
        pixels = pixels[round(top * height) :, round(left * width) :]
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if rng.random() < 0.3:
            pixels, x1, x2 = pixels[:, ::-1], 1 - x2, 1 - x1
    cv2.imwrite(str(folder / f"images/{number:07}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 93))])
    box = f"{original % 3 // 2} {(x1 + x2) / 2:.5f} {(y1 + y2) / 2:.5f} {x2 - x1:.5f} {y2 - y1:.5f}\n"
    (folder / f"labels/{number:07}.txt").write_text(box)


def _collage(photographs: Path, number: int) -> tuple[np.ndarray, tuple[float, ...]]:
    rng = np.random.default_rng([3, number])
    width, height = SIZES[rng.integers(len(SIZES))]
    first, second = (_bent(photographs, rng, width, height) for _ in range(2))
    pixels = cv2.addWeighted(first, 0.75, second, 0.75, -75)
    sides = np.exp(rng.uniform(np.log(0.05), np.log(0.6))) * rng.uniform(0.7, 1, 2)
    corner = 0.1 + rng.random(2) * (0.9 - sides)
    (x1, y1), (x2, y2) = (np.array([corner, corner + sides]) * (width, height)).astype(int).tolist()
    pixels[y1:y2, x1:x2] = _bent(photographs, rng, x2 - x1, y2 - y1)
    return pixels, (x1 / width, y1 / height, x2 / width, y2 / height)


def _bent(photographs: Path, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    choices = _open_all(photographs)
    photograph = choices[rng.integers(len(choices))]
    steps = np.linspace(-0.5, 0.5, _BENDS)
    places = (steps + 1j * steps[:, None]) * rng.uniform(0.5, 1.2) * np.exp(2j * np.pi * rng.random())
    grid = np.dstack([places.real, places.imag]) + rng.uniform(0.3, 0.7, 2) + rng.normal(0, 0.05, (_BENDS, _BENDS, 2))
    grid = cv2.resize((grid * photograph.shape[1::-1]).astype(np.float32), (width, height))
    return cv2.remap(photograph, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


@cache
def _open_all(photographs: Path) -> list[np.ndarray]:
    return [pixels for path in sorted(photographs.iterdir())[:500] if (pixels := cv2.imread(str(path))) is not None]
