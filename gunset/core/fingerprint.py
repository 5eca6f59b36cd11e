"""A short perceptual hash that survives resizing and re-encoding, for manifests and tombstones."""

import imagehash
import numpy as np
from PIL import Image

from gunset.core.images import Source, load_image

_DECODE_SIDE_PX = 128  # pHash looks at 32×32 pixels.


def fingerprint(path: Source) -> str:
    """Return the upright image's 64-bit pHash as 16 hex digits.

    Close fingerprints only nominate a pair: the hash cannot see a small gun, and all flat images share one.
    A resized or re-encoded copy usually differs in at most 6 bits.
    """
    return fingerprint_pixels(load_image(path, grey=True, min_side_px=_DECODE_SIDE_PX))


def fingerprint_pixels(pixels: np.ndarray) -> str:
    return str(imagehash.phash(Image.fromarray(pixels)))
