"""Opening two files again before calling them copies, where their views could have missed a small object."""

import math

import cv2
import numpy as np

from gunset.core.images import load_image
from gunset.curation.duplicates.captions import find_caption
from gunset.curation.duplicates.differences import find_differences
from gunset.curation.duplicates.features import VIEW_SIDE, Features
from gunset.curation.duplicates.geometry import frame_corners, move, stretch, warp
from gunset.curation.duplicates.overlay import Overlay, smooth
from gunset.curation.duplicates.pose import Pose

_MAX_VIEW_STEP = 4.5  # File pixels to a view pixel, at which an object of 18 px still spans four.
_CLOSE_STEP = 3
_MAX_ZOOM = 6
_MAX_STILL_DRIFT = 0.001


def differs_up_close(
    paths: tuple[str, str], images: tuple[Features, Features], overlay: Overlay, pose: Pose, tolerance: float
) -> bool:
    """Whether two images differ in something that their views, once aligned, cannot show.

    Two of one frame are compared whole and as they lie: trimming can hide a speck on a plain wall, and aligning
    can hide a person's sway.
    """
    to_views, mask, edge = [overlay.affine @ images[0].to_view, images[1].to_view], overlay.mask, overlay.edge
    as_they_lie = pose.is_same_frame and (pose.drift > _MAX_STILL_DRIFT or any(p.fill >= 0 for p in images))
    if as_they_lie:
        to_views = [stretch(image.size, mask.shape) for image in images]
        mask, edge = np.full_like(mask, 255), frame_corners(*mask.shape)
    step = min(float(np.hypot(*np.linalg.inv(to_view)[:2, :2]).max()) for to_view in to_views)
    if step <= _MAX_VIEW_STEP and not as_they_lie:
        return False
    zoom = 1 if step <= _MAX_VIEW_STEP else min(math.ceil(step / _CLOSE_STEP), _MAX_ZOOM)
    size = (VIEW_SIDE * zoom,) * 2
    zoom_in, pixels = stretch(mask.shape, size), []
    for path, image, to_view in zip(paths, images, to_views, strict=True):
        to_close = zoom_in @ to_view
        grey = load_image(path, grey=True, min_side_px=math.ceil(min(image.size) * np.hypot(*to_close[:2, :2]).max()))
        pixels.append(smooth(warp(grey, to_close @ stretch(grey.shape[::-1], image.size), size)))
    mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
    differs = find_differences(
        pixels[0], pixels[1], mask, tolerance, slip_px=0.2 if pose.is_same_frame else 0.35 * zoom
    ).differs
    return bool(differs.any()) and not find_caption(differs, (pixels[0], pixels[1]), mask, move(edge, zoom_in))
