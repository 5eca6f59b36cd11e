"""Measuring and describing an image in one visit: decoding a large one takes longer than both together."""

import math

from gunset.core.images import UnreadableImage, load_image, read_header
from gunset.curation.duplicates.features import VIEW_SIDE, describe_image, describe_pixels
from gunset.curation.measures import SIDE_PX, measure_image, measure_pixels

_MOST_REDUCTION = 8


def inspect_image(path: str) -> tuple[bytes, bytes]:
    """Return exactly what `measure_image` and `describe_image` would."""
    try:
        header, grey = read_header(path), load_image(path, grey=True, min_side_px=SIDE_PX)
    except UnreadableImage:
        return measure_image(path), describe_image(path)
    side = min(grey.shape)
    # A description starts from a smaller decoding where JPEG offers one, and must not depend on who asks for it.
    has_smaller = (
        header.format == "JPEG" and side >= 2 * VIEW_SIDE and side > math.ceil(min(header[:2]) / _MOST_REDUCTION)
    )
    return measure_pixels(grey), describe_image(path) if has_smaller else describe_pixels(grey, header[:2], path)
