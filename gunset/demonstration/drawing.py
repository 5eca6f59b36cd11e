"""Scenes of gun shapes and look-alikes, with their true boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from gunset.core.boxes import Corners

SIZE = (256, 192)

# Outlines, with the long side from 0 to 100.
_SHAPES = {
    "handgun": [(0, 0), (96, 0), (100, 18), (88, 22), (100, 68), (72, 70), (63, 38), (42, 38), (38, 20), (0, 18)],
    "rifle": [
        (0, 5),
        (36, 4),
        (38, 0),
        (72, 0),
        (75, 5),
        (100, 6),
        (100, 26),
        (74, 17),
        (73, 29),
        (66, 29),
        (64, 17),
        (56, 17),
        (52, 36),
        (44, 33),
        (47, 16),
        (20, 14),
        (20, 10),
        (0, 10),
    ],
    "drill": [
        (0, 14),
        (22, 12),
        (28, 0),
        (96, 0),
        (100, 32),
        (74, 34),
        (76, 78),
        (92, 80),
        (92, 100),
        (38, 100),
        (38, 80),
        (56, 78),
        (54, 34),
        (28, 32),
        (22, 20),
        (0, 18),
    ],
    "umbrella": [(8, 0), (16, 24), (28, 42), (30, 50), (28, 58), (16, 76), (8, 100), (2, 76), (-4, 50), (2, 24)],
}
CLASSES = ["handgun", "rifle"]


class Thing(NamedTuple):
    name: str
    centre: tuple[float, float]
    length_px: float
    degrees: float
    mirrored: bool
    colour: tuple[int, ...]


def draw_ground(rng: np.random.Generator) -> np.ndarray:
    """Return a cluttered background that no other call repeats."""
    ground = cv2.resize(rng.integers(125, 250, (4, 5, 3), dtype=np.uint8), SIZE, interpolation=cv2.INTER_CUBIC)
    for shard in range(45):
        # A few shards are as dark as a gun, or the detector would learn darkness and not shape.
        corner, colour = rng.integers(SIZE), rng.integers(*((0, 70) if shard % 9 == 8 else (105, 255)), 3).tolist()
        points = corner + rng.integers(-22, 23, (int(rng.integers(3, 6)), 2))
        cv2.fillConvexPoly(ground, cv2.convexHull(points.astype(np.int32)), colour, cv2.LINE_AA)
    return ground


def choose_things(rng: np.random.Generator) -> list[Thing]:
    """Return one large thing or two smaller ones; about one scene in six has only look-alikes."""
    count = int(rng.integers(1, 3))
    things = []
    for place in range(count):
        name = str(rng.choice(list(_SHAPES), p=[0.38, 0.38, 0.16, 0.08]))
        length = rng.uniform(56, 150 if count == 1 else 100) * (1.2 if name == "rifle" else 0.85)
        centre = SIZE[0] * (place + 0.5) / count + rng.uniform(-40, 40) / count**2, rng.uniform(0.36, 0.64) * SIZE[1]
        colour = tuple(rng.integers(10, 110, 3).tolist())
        things.append(Thing(name, centre, length, rng.uniform(-25, 25), bool(rng.integers(2)), colour))
    return things


def draw_scene(ground: np.ndarray, things: list[Thing]) -> tuple[np.ndarray, list[tuple[str, Corners]]]:
    """Return the image, and the class and box of each gun in it."""
    image, boxes = ground.copy(), []
    for thing in things:
        outline = np.array(_SHAPES[thing.name], float)
        outline = (outline - (outline.min(0) + outline.max(0)) / 2) * [-1 if thing.mirrored else 1, 1]
        turn = cv2.getRotationMatrix2D((0, 0), thing.degrees, thing.length_px / 100)[:, :2]
        points = np.rint(outline @ turn.T + thing.centre).astype(np.int32)
        cv2.fillPoly(image, [points], thing.colour, cv2.LINE_AA)
        if thing.name in CLASSES:
            x1, y1, x2, y2 = np.clip([points.min(0), points.max(0) + 1], 0, SIZE).ravel().tolist()
            boxes.append((thing.name, (x1, y1, x2, y2)))
    return image, boxes
