"""Mosaics, which show four photographs and so belong with every other image that shows one of them."""

from collections.abc import Mapping

import numpy as np

from gunset.core.cache import Cache, compute_in_chunks
from gunset.core.images import UnreadableImage, load_image
from gunset.curation.duplicates.describe import VIEW_SIDE, describe_pixels
from gunset.curation.duplicates.index import described, save_descriptions, tile_key
from gunset.curation.duplicates.traits import LIKELY_SEAMS, SURE_SEAMS

_FAINT_SEAMS, _CENTRED = 0.38, 0.007
_COMMON = 0.05
_NEARLY_ALL = 0.7  # Then they are the view of four cameras, or the like, and not an augmentation.


def find_mosaics(traits: np.ndarray) -> np.ndarray:
    """Return which images are mosaics. Where those are common, fainter seams will do."""
    share = np.mean(traits["seam_strength"] > SURE_SEAMS) if len(traits) else 0
    # Two tiles on white have no seam between them, but chance seldom puts a cross at the very centre.
    is_centred = (np.abs(traits["seams"] - 0.5) < _CENTRED).all(axis=1)
    has_seams = traits["seam_strength"] > (LIKELY_SEAMS if share >= _COMMON else _FAINT_SEAMS)
    return (has_seams | is_centred) & (share < _NEARLY_ALL)


def are_common(traits: np.ndarray) -> bool:
    """Whether mosaics were made on purpose. A few faint crosses are more likely window frames."""
    return bool(
        max(3, _COMMON * len(traits)) <= (traits["seam_strength"] > SURE_SEAMS).sum() < _NEARLY_ALL * len(traits)
    )


def describe_tiles(mosaics: Mapping[str, tuple[str, list[float]]], cache: Cache) -> dict[str, str]:
    """Take paths and seams by checksum, and describe each tile as an image. Return the mosaic of each, by its key."""
    known = described([tile_key(sha256, 4) for sha256 in mosaics], cache)
    missing = [sha256 for sha256 in mosaics if tile_key(sha256, 4) not in known]
    for chunk in compute_in_chunks(_describe_tiles, missing, [mosaics[key] for key in missing], "Describing mosaics"):
        save_descriptions(
            {tile_key(sha256, n): tile for sha256, tiles in chunk.items() for n, tile in enumerate(tiles, 1)}, cache
        )
    return {tile_key(sha256, number): sha256 for sha256 in mosaics for number in range(1, 5)}


def _describe_tiles(mosaic: tuple[str, list[float]]) -> list[bytes]:
    try:
        rgb = load_image(mosaic[0], min_side_px=3 * VIEW_SIDE)
    except UnreadableImage:
        return [b""] * 4
    x, y = np.rint(np.multiply(mosaic[1], rgb.shape[1::-1])).astype(int)
    tiles = rgb[:y, :x], rgb[:y, x:], rgb[y:, :x], rgb[y:, x:]
    return [describe_pixels(tile.copy(), tile.shape[1::-1], tile.size) if tile.size else b"" for tile in tiles]
