"""Where two aligned images differ by more than tone, blur, noise and resampling explain."""

import math
from typing import NamedTuple

import cv2
import numpy as np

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
