"""What one image shows of how it was made: its colours, and the marks that augmentation leaves."""

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import polygon_mask, shrink

GRID = 8
EDITS = ("grey", "speckled", "tilted")
# `colours` is the image at 8×8. `palette` has the square roots of the shares of 64 colours in its content.
# `padding` is the percentage of it that is flat bars or fill, and `seams` where a mosaic's four tiles meet.
TRAITS = np.dtype(
    [
        ("colours", "u1", (GRID, GRID, 3)),
        ("palette", "u1", 64),
        ("padding", "u1"),
        ("seams", "f2", 2),
        ("seam_strength", "f2"),
        *((edit, "?") for edit in EDITS),
    ]
)

# Of `seam_strength`. The first passes 78% of mosaics and 1 in 800 other images; the second nearly all, and 6%.
SURE_SEAMS, LIKELY_SEAMS = 0.5, 0.25

_COLOUR_SIDE = 32
_GREY_LEVELS, _MAX_COLOURED_SHARE = 10, 0.005
_FILL_LEVELS = 10
_MIN_SHARP_RIM = 0.7  # A photograph ends sharply all round, where the hull of an object mostly crosses its ground.
_MIN_SLANTED_SHARE = 0.025
_SEAM_LEVELS, _MIN_SEAM_SHARE = 6, 0.3
_PLAIN_SHARE, _PLAIN_WHITE_SHARE, _PLAIN_PADDING = 0.5, 0.25, 50


def find_traits(rgb: np.ndarray, small: np.ndarray, frame: np.ndarray, fill: int, speckled: bool) -> np.ndarray:
    """`small` is the image as a grey square, in which `frame` is the hull of what is not of the grey level `fill`."""
    traits, colours = np.zeros((), TRAITS), shrink(rgb, (_COLOUR_SIDE, _COLOUR_SIDE))
    traits["colours"] = cv2.resize(colours, (GRID, GRID), interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(colours)
    coloured = cv2.max(cv2.absdiff(red, green), cv2.absdiff(green, blue)) > _GREY_LEVELS
    traits["grey"] = np.count_nonzero(coloured) <= _MAX_COLOURED_SHARE * coloured.size
    traits["speckled"], content = speckled, None
    if fill >= 0 and _is_framed(small, inside := polygon_mask(frame, small.shape), fill):
        area, content = cv2.contourArea(frame), cv2.resize(inside, red.shape, interpolation=cv2.INTER_NEAREST)
        is_slanted = area < (1 - _MIN_SLANTED_SHARE) * np.ptp(frame, axis=0).prod()
        traits["tilted"] = is_slanted and fill <= _FILL_LEVELS and len(cv2.approxPolyDP(frame, 1.5, True)) <= 8
        if traits["tilted"] or not is_slanted:
            traits["padding"] = 100 - 100 * cv2.countNonZero(inside) // small.size
    counts = cv2.calcHist([colours], [0, 1, 2], content, [4] * 3, [0, 256] * 3).ravel()
    traits["palette"] = np.rint(255 * np.sqrt(counts / max(counts.sum(), 1)))
    traits["seams"], traits["seam_strength"] = _find_seams(small)
    return traits


def count_edits(traits: np.ndarray) -> np.ndarray:
    """A tilt counts thrice, as no original has black corners."""
    return np.sum([traits[edit] for edit in EDITS], axis=0) + 2 * traits["tilted"]


def palette_likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Bhattacharyya coefficient of each pair's colours, which is 1 if they have the same."""
    return np.einsum("ij,ij->i", first["palette"], second["palette"], dtype=np.float32) / 255**2


def is_plain(traits: np.ndarray) -> np.ndarray:
    """Return which images are so much of one colour, as product shots are, that sharing it means nothing."""
    commonest, white = ((shares / 255) ** 2 for shares in (traits["palette"].max(axis=1), traits["palette"][:, -1]))
    return (commonest > _PLAIN_SHARE) | (white > _PLAIN_WHITE_SHARE) | (traits["padding"] > _PLAIN_PADDING)


def _is_framed(small: np.ndarray, inside: np.ndarray, fill: int) -> bool:
    rim = cv2.subtract(cv2.erode(inside, None), cv2.erode(inside, None, iterations=2))
    blended = cv2.inRange(small, fill - _FILL_LEVELS, fill + _FILL_LEVELS) & rim
    return cv2.countNonZero(blended) < (1 - _MIN_SHARP_RIM) * cv2.countNonZero(rim)


def _find_seams(small: np.ndarray) -> tuple[tuple[float, float], float]:
    """Return, as shares of the sides, the centre of the cross along which the image most breaks off.

    With it comes the share of the two fainter arms along which it does.
    """
    side, lines = len(small), []
    first, last = side // 6, side - side // 6
    for pixels in (small, cv2.transpose(small)):
        steps = cv2.absdiff(pixels[first - 4 : last + 2], pixels[first - 2 : last + 4])
        beside = cv2.max(steps[:-6], steps[6:])
        breaks = cv2.subtract(steps[3:-3], cv2.add(beside, beside // 2)) > _SEAM_LEVELS
        counts = np.count_nonzero(breaks, axis=1)
        if counts.max() < _MIN_SEAM_SHARE * side:
            return (0, 0), 0
        lines.append((first + int(counts.argmax()), breaks[counts.argmax()]))
    (y, across), (x, down) = lines
    arms = sorted(arm.mean() for arm in (across[:x], across[x:], down[:y], down[y:]))
    return ((x + 0.5) / side, (y + 0.5) / side), (arms[0] + arms[1]) / 2
