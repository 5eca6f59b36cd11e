"""What two aligned images share, and where they differ by more than tone, blur, noise or a caption explain."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gunset.curation.duplicates.geometry import polygon_mask

_BLOCK_PX = 16
_MIN_BLOCK_FILL = 0.3
_MIN_DETAIL_ENERGY = 1.0  # In grey levels squared; JPEG noise on a flat wall stays below it.
_MATCHING = 0.8
_EXACT = 0.96
_SAME_TONE = 12
_FLAT_LEVELS = 25
_SILHOUETTE_PX = (60, 13_000)  # Over half of the view, the dark is the ground.
_OUTLINE_PX = 11
_MAX_SILHOUETTE_CORNERS = 24
_CHANCE_DETAIL = 0.02  # In grey levels squared: what two smooth gradients share by running the same way.

_FIT_SAMPLES = 1400
_RIDGE = np.diag([1e-4, 1e-3, 1e-3, 1e-3, 1, 1])  # Leans towards "unchanged" where the pixels do not say.
_UNCHANGED = np.array([0, 255, 0, 0, 0, 0.0])
_CLIPPED = 252
_MAX_FITTED_BLUR = 0.7  # Beyond it, a second derivative no longer stands in for a blur.
_MAX_BLUR_SHARE = 0.035  # Of the side. Under a wider blur, too much would pass for a copy.
_TONE_SLACK = 0.35  # Of the change in tone: colours clip one by one, which a curve over grey cannot follow.
_MAX_TONE_SLACK = 12
_MAX_NOISE_SLACK = 30
_MAX_EDIT_SLACK = 5  # A fitted blur or tone curve is never exact.
_NOISE_BLOCKS = 8
_MIN_PATCH_PX = 4

# Lengths are shares of the view's side. The limits part the bars of edited copies from the hands and shadows
# that enter a fixed camera's frame, which are stubbier, patchier or rounder.
_THICKNESS = (0.025, 0.16)
_MIN_LENGTH = 0.2
_MIN_ELONGATION = 3
_MAX_GAP = 0.04
_MIN_CHANGED_SHARE = 0.35
_MIN_SQUARENESS = 0.8
_BAR_LEVELS = 17
_MIN_STANDING_OUT = 0.05  # How much commoner the bar's tone is in it than beside it; most of it can be lettering.
_MARGIN_PX = 4


class Likeness(NamedTuple):
    """The correlation of fine detail, and counts among the view's 100 blocks.

    `matching` blocks correlate, as the outlines of two revolvers do. `steady` ones also keep their brightness, and
    `exact` ones correlate as only one photograph does.
    """

    correlation: float
    textured: int
    matching: int
    steady: int
    exact: int


def _detail(pixels: np.ndarray) -> np.ndarray:
    return pixels - cv2.blur(pixels, (7, 7))


def tone_shares(pixels: np.ndarray, mask: np.ndarray | None, levels: int) -> np.ndarray:
    """Return, for each grey level, the share of pixels that lie in a range of `levels` around it."""
    counts = cv2.calcHist([pixels], [0], mask, [256], [0, 256]).ravel()
    return np.convolve(counts, np.ones(levels), "same") / max(counts.sum(), 1)


def is_cut_out(view: np.ndarray) -> bool:
    """Whether this is an object on a plain ground, whose outline says nothing of where it was photographed."""
    shares = tone_shares(view, None, 5)
    return bool(shares.max() > 0.3 or shares[245:].max() > 0.1)


def share_only_a_silhouette(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> bool:
    """Whether two images show one simple dark shape and nothing else in common, as drawings from one stencil do."""
    darkest = [cv2.inRange(pixels, 0, cv2.minMaxLoc(pixels, mask)[0] + _FLAT_LEVELS) for pixels in (first, second)]
    shape = darkest[0] & darkest[1] & mask
    if not _SILHOUETTE_PX[0] < cv2.countNonZero(shape) < _SILHOUETTE_PX[1]:
        return False
    outlines = cv2.findContours(shape, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    if sum(len(cv2.approxPolyDP(outline, 2, True)) for outline in outlines) > _MAX_SILHOUETTE_CORNERS:
        return False
    # Smoothing lightens thin parts, such as a drill's bit. They belong to the shape, but a dark ground does not.
    paler = cv2.inRange(second, 0, cv2.mean(second, mask)[0] - _FLAT_LEVELS) & mask
    if cv2.countNonZero(paler) < 2.5 * cv2.countNonZero(shape):
        shape |= paler
    rest = cv2.subtract(mask, cv2.dilate(shape, None, iterations=_OUTLINE_PX))
    # Clipped, or a tip of the shape that pokes out would outweigh the whole ground.
    a, b = (_detail(pixels)[rest > 0].clip(-1.5, 1.5) for pixels in (first, second))
    return bool((a * b).sum() <= 0.3 * np.sqrt((a * a).sum() * (b * b).sum()) + _CHANCE_DETAIL * len(a))


def measure_likeness(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> Likeness:
    weight = (mask > 0).astype(np.float32)
    a, b = (_detail(pixels) * weight for pixels in (first, second))
    blocks = (len(mask) // _BLOCK_PX,) * 2
    ab, aa, bb, gap, fill = (
        cv2.resize(values, blocks, interpolation=cv2.INTER_AREA)
        for values in (a * b, a * a, b * b, cv2.absdiff(first, second) * weight, weight)
    )
    textured = (fill > _MIN_BLOCK_FILL) & (np.maximum(aa, bb) > fill * _MIN_DETAIL_ENERGY)
    correlations = textured * ab / np.sqrt(aa * bb + 1e-6)
    matching = correlations > _MATCHING
    counted = textured, matching, matching & (gap < fill * _SAME_TONE), correlations > _EXACT
    return Likeness(float(ab.sum() / np.sqrt(aa.sum() * bb.sum() + 1e-6)), *(int(np.count_nonzero(c)) for c in counted))


class Differences(NamedTuple):
    """`first` and `second` are the images at equal sharpness. Signed values are positive where `second` has more.

    `blur` is half the variance of a Gaussian, in pixels squared. `grain` and `tone_change` are in grey levels.
    """

    differs: np.ndarray
    first: np.ndarray
    second: np.ndarray
    blur: float
    grain: float
    tone_change: float

    @property
    def shows_editing(self) -> bool:
        """Whether tone, noise or sharpness differ by more than between two frames of one video."""
        return self.tone_change > 4 or abs(self.grain) > 1.3 or abs(self.blur) > 0.3


class _Fit(NamedTuple):
    residual: np.ndarray
    tone_change: np.ndarray
    blur: np.ndarray


def find_differences(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, tolerance: float, slip_px: float = 0.35
) -> Differences:
    """Compare smoothed float images inside `mask`; in a clean pair, a step of `tolerance` grey levels counts.

    `slip_px` is how far out of line they may be.
    """
    inside = np.flatnonzero(mask > 0)
    sample = inside[:: len(inside) // _FIT_SAMPLES | 1]
    fit, applied = _fit(first, second, sample), 0.0
    for _ in range(2):
        blur = float(fit.blur.mean())
        if abs(blur) < _MAX_FITTED_BLUR or 2 * abs(applied + blur) > (_MAX_BLUR_SHARE * len(mask)) ** 2:
            break
        across, down = np.sqrt(2 * np.maximum(fit.blur * math.copysign(1, blur), 0.05)).tolist()
        softened = cv2.GaussianBlur(first if blur > 0 else second, (0, 0), sigmaX=across, sigmaY=down)
        first, second = (softened, second) if blur > 0 else (first, softened)
        fit, applied = _fit(first, second, sample), applied + blur
    if applied:  # A blur smears the padding into the image.
        mask = cv2.erode(mask, None, iterations=math.ceil(abs(applied) ** 0.5), borderValue=0)
    slopes = [cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, None) for pixels in (first, second)]
    slope = cv2.min(*slopes)  # The lesser, or a new object's own edges would excuse it.
    slack = cv2.min(_TONE_SLACK * fit.tone_change, _MAX_TONE_SLACK)
    slack += (slip_px / 2 + 0.05 * min(float(np.abs(fit.blur).max()), 2)) * slope
    excess = cv2.copyTo(cv2.max(fit.residual - slack, 1e-3), mask)
    # Noise shows everywhere, and where the image is flat. Movement does neither, so it cannot pass for noise.
    flat = sample[slope.ravel()[sample].argpartition(len(sample) // 2)[: len(sample) // 2]]
    noise = _quantile(fit.residual.ravel()[flat], 0.75)
    step = len(mask) // _NOISE_BLOCKS
    peaks = excess.reshape(_NOISE_BLOCKS, step, -1).max(axis=1).reshape(_NOISE_BLOCKS, -1, step).max(axis=2)
    blur, tone_change = applied + float(fit.blur.mean()), cv2.mean(fit.tone_change, mask)[0]
    limit = tolerance + min(3 * _quantile(peaks[peaks > 0], 0.6), 12 * noise, _MAX_NOISE_SLACK)
    limit += min(4 * abs(blur) + 0.2 * tone_change, _MAX_EDIT_SLACK)
    grain = math.copysign(noise, (slopes[1].ravel()[flat] - slopes[0].ravel()[flat]).sum())
    over = (excess > limit).view(np.uint8)
    differs = cv2.boxFilter(over, -1, (3, 3), normalize=False) * over >= _MIN_PATCH_PX
    return Differences(differs, first, second, blur, grain, tone_change)


def _fit(first: np.ndarray, second: np.ndarray, sample: np.ndarray) -> _Fit:
    """Explain one image as a cubic tone curve of the other, plus a blur across and a blur down."""
    source, target = first.ravel()[sample], second.ravel()[sample]
    sign = 1
    if source.sum() > target.sum():  # Brightening clips to white, which no curve undoes.
        first, second, source, target, sign = second, first, target, source, -1
    mean = cv2.addWeighted(first, 0.5, second, 0.5, 0)
    bends = [cv2.Sobel(mean, -1, dx, dy, ksize=1) for dx, dy in ((2, 0), (0, 2))]
    x = source / 255
    terms = np.array([np.ones_like(x), x, x * x, x * x * x, *(bend.ravel()[sample] for bend in bends)], float)
    weights = _UNCHANGED * target.sum() / (source.sum() + 1)
    for _ in range(3):  # Each round listens less to the pixels that really differ.
        error = np.abs(target - weights @ terms)
        trusted = terms * ((target < _CLIPPED) / (1 + (error / (1 + 1.5 * error.mean())) ** 2) ** 2)
        weights = np.linalg.solve(trusted @ terms.T + _RIDGE, trusted @ target + _RIDGE @ _UNCHANGED)
    constant, linear, square, cube, across, down = weights.tolist()
    toned = ((cube / 255**3 * first + square / 255**2) * first + linear / 255) * first + constant
    expected = cv2.min(toned + cv2.addWeighted(bends[0], across, bends[1], down, 0), 255)
    return _Fit(cv2.absdiff(second, expected), cv2.absdiff(toned, first), sign * weights[4:])


def _quantile(values: np.ndarray, share: float) -> float:
    """As `np.quantile` with no interpolation, in a fifth of the time."""
    if not len(values):
        return 0
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])


class Caption(NamedTuple):
    """`owner` is the index of the image that bears it."""

    outline: np.ndarray
    owner: int


def find_caption(
    differs: np.ndarray, images: tuple[np.ndarray, np.ndarray], mask: np.ndarray, edge: np.ndarray
) -> Caption | None:
    """Return the bar along the polygon `edge` that holds every differing pixel, if there is one."""
    side, changed = len(mask), cv2.findNonZero(differs.view(np.uint8))
    hull = cv2.convexHull(changed)
    centre, sides, angle = cv2.minAreaRect(hull)
    thickness, length = sorted(sides)
    if not _THICKNESS[0] <= thickness / side <= _THICKNESS[1]:
        return None
    if length < max(_MIN_LENGTH * side, _MIN_ELONGATION * thickness):
        return None
    if cv2.pointPolygonTest(edge, centre, True) > thickness / 2 + _MAX_GAP * side:
        return None

    def outline(margin_px: float) -> np.ndarray:
        return cv2.boxPoints((centre, [extent + 2 * margin_px for extent in sides], angle))

    bar = polygon_mask(outline(0), mask.shape) & mask
    area = cv2.countNonZero(bar)
    if len(changed) < _MIN_CHANGED_SHARE * area or cv2.contourArea(hull) < _MIN_SQUARENESS * area:
        return None
    beside = cv2.subtract(polygon_mask(outline(2 * _MARGIN_PX), mask.shape) & mask, bar)
    standing_out = [(tone_shares(p, bar, _BAR_LEVELS) - tone_shares(p, beside, _BAR_LEVELS)).max() for p in images]
    if max(standing_out) < _MIN_STANDING_OUT:
        return None
    return Caption(outline(_MARGIN_PX), int(np.argmax(standing_out)))
