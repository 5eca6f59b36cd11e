"""Ultralytics' augmentation of whole batches: the host draws it and moves the boxes, and the device draws the pixels.

Import it only in a child process.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gunset.baselines.yolo.preparation import PADDING_GREY

_LEAST_SIDE_PX, _LEAST_VISIBLE, _MOST_ASPECT = 2, 0.1, 100  # Ultralytics drops a box that is past one of these.
_BEFORE_CENTRE = np.array([[1, 1], [0, 1], [1, 0], [0, 0]])  # For each tile of a mosaic, along x and y.


class Mosaics(NamedTuple):
    """For each image to be drawn, a row of each.

    Its four tiles meet in the middle of a canvas with twice the side. An image that is no mosaic is its first tile.
    """

    tiles: Any  # The index of each tile's image.
    origins: Any  # Where on the canvas the top left corner of each lies.
    windows: Any  # The corners of what shows of each, on the canvas.
    warps: Any  # The matrix from the canvas to the drawn image.
    colours: Any  # The turn of hue, and the gains of saturation and value.


def draw_mosaics(sizes: np.ndarray, recipe: Any, mosaic: float, rng: np.random.Generator) -> Mosaics:
    """Return one for each of these widths and heights, with its other tiles from among them all."""
    count, side = len(sizes), recipe.imgsz
    tiles = np.column_stack([np.arange(count), rng.integers(count, size=(count, 3))])
    is_mosaic = rng.random((count, 1)) < mosaic
    shown = sizes[tiles] * (is_mosaic | (np.arange(4) == 0))[..., None]
    origins = side - shown * _BEFORE_CENTRE
    centres = np.where(is_mosaic, rng.integers(side // 2, 3 * side // 2, (count, 2)), side - sizes / 2)
    windows = np.dstack([origins, origins + shown]).clip(*(np.tile(centres, 2)[:, None] + end for end in (-side, side)))
    colours = rng.uniform(-1, 1, (count, 3)) * [recipe.hsv_h, recipe.hsv_s, recipe.hsv_v] + [0, 1, 1]
    return Mosaics(tiles, origins, windows, _draw_warps(centres, recipe, rng), colours)


def _draw_warps(centres: np.ndarray, recipe: Any, rng: np.random.Generator) -> np.ndarray:
    count = len(centres)
    scale = 1 + recipe.scale * rng.uniform(-1, 1, count)
    angle = np.radians(recipe.degrees * rng.uniform(-1, 1, count))
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    shear = np.eye(2) + (1 - np.eye(2)) * np.tan(np.radians(recipe.shear * rng.uniform(-1, 1, (count, 2, 2))))
    flips = np.where(rng.random((count, 2, 1)) < [[recipe.fliplr], [recipe.flipud]], -1, 1)
    linear = flips * shear @ np.stack([cos, sin, -sin, cos], 1).reshape(count, 2, 2)
    lands_at = recipe.imgsz * (0.5 + recipe.translate * rng.uniform(-1, 1, (count, 2, 1)))
    return np.dstack([linear, lands_at - linear @ centres[..., None]])


def move_boxes(mosaics: Mosaics, boxes: Sequence[np.ndarray], side_px: int) -> list[np.ndarray]:
    """Return each drawn image's rows of `class, x1, y1, x2, y2`, given those of each source image."""
    own = [boxes[index] for index in mosaics.tiles.flat]
    rows = np.concatenate(own)
    image, tile = np.divmod(np.repeat(np.arange(len(own)), [len(each) for each in own]), 4)
    windows, warps = mosaics.windows[image, tile, None], mosaics.warps[image]
    ends = (rows[:, 1:].reshape(-1, 2, 2) + mosaics.origins[image, tile, None]).clip(windows[..., :2], windows[..., 2:])
    corners = warps[..., :2] @ ends.reshape(-1, 4)[:, [[0, 2, 2, 0], [1, 1, 3, 3]]] + warps[..., 2:]
    moved = np.hstack([corners.min(2), corners.max(2)]).clip(0, side_px)
    sides, whole = moved[:, 2:] - moved[:, :2], (ends[:, 1] - ends[:, 0]).prod(1) * abs(np.linalg.det(warps[..., :2]))
    kept = (whole > 0) & (sides.prod(1) > _LEAST_VISIBLE * whole)
    kept &= (sides.min(1) > _LEAST_SIDE_PX) & (sides.max(1) < _MOST_ASPECT * sides.min(1))
    starts = np.searchsorted(image[kept], np.arange(1, len(mosaics.tiles)))
    return np.split(np.hstack([rows[:, :1], moved])[kept].astype(np.float32), starts)


def lay_tiles(pixels: Any, mosaics: Mosaics) -> Any:
    """Return the canvases as RGBA bytes, for mosaics that are tensors beside `pixels`.

    `pixels` has a square for each image, which lies in its top left corner. A pixel is one 32-bit number there, so
    that it moves in one piece.
    """
    count, side = len(mosaics.tiles), pixels.shape[1]
    # Axes: image, the tile's row, the row within it, the tile's column, the column within it.
    places = torch.arange(2 * side, device=pixels.device)
    x, y = places.view(2, side), places.view(2, side, 1, 1)
    left, top = mosaics.origins.view(count, 2, 1, 2, 1, 2).unbind(-1)
    x1, y1, x2, y2 = mosaics.windows.view(count, 2, 1, 2, 1, 4).unbind(-1)
    canvases = pixels[mosaics.tiles.view(count, 2, 1, 2, 1), (y - top) % side, (x - left) % side]
    canvases.masked_fill_((x < x1) | (x >= x2) | ((y < y1) | (y >= y2)), PADDING_GREY * 0x01010101)
    return canvases.view(count, 2 * side, 2 * side, 1).view(torch.uint8)


def warp(canvases: Any, warps: Any, colours: Any) -> Any:
    """Return the drawn images, as RGB bytes laid out as image, row, column, channel."""
    side = canvases.shape[1] // 2
    centres = torch.arange(side, device=canvases.device) + 0.5
    (a, b, c), (d, e, f) = (row.unbind(-1) for row in warps[:, None, None].unbind(-2))
    x, y, area = centres - c, centres[:, None] - f, (a * e - b * d) * side
    grid = torch.stack([e * x / area - 1, -d * x / area - 1], -1) + torch.stack([-b * y / area, a * y / area], -1)
    # Past the canvas, grid_sample reads zeros.
    from_grey = canvases[..., :3].permute(0, 3, 1, 2) - float(PADDING_GREY)
    warped = torch.nn.functional.grid_sample(from_grey, grid, align_corners=False) + PADDING_GREY
    return (_recolour(warped, colours) + 0.5).permute(0, 2, 3, 1).to(torch.uint8, memory_format=torch.contiguous_format)


def _recolour(images: Any, colours: Any) -> Any:
    turn, saturation_gain, value_gain = colours[..., None, None, None].unbind(1)
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = (value - images.amin(1, keepdim=True)).clamp(min=1e-3)
    # Hue is counted in sixths of a turn from red.
    hue = torch.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = torch.where(red == value, green - blue, hue) / chroma + 6 * turn
    saturation = (chroma / value.clamp(min=1e-3) * saturation_gain).clamp(max=1)
    value = (value * value_gain).clamp(0, 255)
    from_primary = (hue + torch.arange(3, -3, -2, device=images.device).view(3, 1, 1)) % 6 - 3
    return torch.addcmul(value, value * saturation, (from_primary.abs() - 1).clamp(0, 1), value=-1)
