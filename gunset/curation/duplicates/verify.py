"""Verifying one pair of images, with the thresholds for a copy and a scene. A verdict depends on that pair alone."""

import math
import struct
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from gunset.core.images import UnreadableImage, load_image
from gunset.curation.duplicates.align import Overlay, Pose, align_frames, align_keypoints, is_turning, lay_over, smooth
from gunset.curation.duplicates.describe import FEATURES_METHOD, VIEW_SIDE, Features, unpack_features
from gunset.curation.duplicates.differences import (
    Caption,
    Differences,
    Likeness,
    find_caption,
    find_differences,
    is_cut_out,
    measure_likeness,
    share_only_a_silhouette,
)
from gunset.curation.duplicates.geometry import (
    area_ratio,
    frame_corners,
    move,
    one_opencv_thread,
    polygon_mask,
    stretch,
    warp,
)
from gunset.curation.duplicates.originality import DECISIVE, score_resolution, score_visible_edits
from gunset.curation.duplicates.traits import LIKELY_SEAMS, count_edits

# Counts are of a view's 100 blocks. Unrelated photographs of one model of pistol reach 13 matching ones.
_MANY_BLOCKS = 18
_SOME_BLOCKS = 10
_FEW_BLOCKS = 4
_UNFRAMED_COPY_BLOCKS = 14
_COPY_CORRELATION = 0.8
_ALIKE_CORRELATION = 0.88
# Different revolvers on white reach a correlation of 0.95, and half of their blocks can be exact.
_ALIKE_CUT_OUT_CORRELATION = 0.965
_EXACT_CUT_OUT_SHARE = 0.6
MOST = 0.7

VERDICTS_METHOD = f"duplicate-verdicts-3/{FEATURES_METHOD}"

_PACKING = struct.Struct("<B?7d")
_WORTH_FITTING = 0.28  # The correlation of a heavily blurred copy, before the blur is allowed for.
# One copy lies within the other, or dropping either would lose what only it shows. Padding blurs where content ends.
_NESTED, _NESTED_IF_PADDED = 0.95, 0.8
_MAX_STRAY_SHARE, _MAX_RESAMPLED_STRAY_SHARE = 0.01, 0.015
_WHITE = 245
_TILE_SHARE, _SHRUNK_AREA = 0.45, 0.5
_WIDE_FRAME = 50  # Percent of the image; more than a letterbox takes.
_COST_OF_AN_EDIT = 1.5  # Of greying or speckle. A caption costs 2.
_WHOLE_WITHIN = 0.01  # Of a side.
# Grey levels. Frames of one camera were resampled alike, and are where a faint gun appears, so they get less.
# A turned image was resampled twice, and is no next frame, so it gets more.
_SAME_FRAME_TOLERANCE, _TOLERANCE, _TURNED_TOLERANCE = 6, 9, 14

_MAX_VIEW_STEP = 4.5  # File pixels to a view pixel, at which an object of 18 px still spans four.
_CLOSE_STEP = 3
_MAX_ZOOM = 6
_MAX_STILL_DRIFT = 0.001


class Relation(IntEnum):
    UNRELATED = 0
    OVERLAP = 1  # A part is shared: a weak link.
    SCENE = 2  # Most is shared, but something has moved.
    ALIKE = 3  # Nearly all is shared: an augmented version, or the next frame.
    TURNED = 4  # Alike, and mirrored or rotated, which the next frame never is.
    COPY = 5


def is_enough_for_a_copy(likeness: Likeness, frames_coincide: bool) -> bool:
    """Whether there is enough detail in common for a lack of differences to mean anything."""
    needed = _FEW_BLOCKS if frames_coincide else _UNFRAMED_COPY_BLOCKS
    return likeness.correlation >= _COPY_CORRELATION and likeness.matching >= needed


def is_alike(likeness: Likeness, cut_out: bool) -> bool:
    if not cut_out:
        return likeness.correlation >= _ALIKE_CORRELATION and likeness.matching >= _SOME_BLOCKS
    if likeness.exact >= max(_MANY_BLOCKS, _EXACT_CUT_OUT_SHARE * likeness.textured):
        return True
    return likeness.correlation >= _ALIKE_CUT_OUT_CORRELATION and likeness.exact >= _SOME_BLOCKS


def relate_scenes(likeness: Likeness, shown: tuple[float, float], fixed: bool, cut_out: bool) -> Relation:
    """Return how two images that are not alike are related. A `fixed` camera is evidence in itself."""
    if cut_out:
        shared = min(likeness.exact, likeness.steady)
        enough = fixed and shared >= max(_MANY_BLOCKS, 0.45 * likeness.textured)
    else:
        shared = likeness.matching
        enough = likeness.steady >= (_SOME_BLOCKS if fixed else _MANY_BLOCKS) or shared >= 1.5 * _MANY_BLOCKS
    if not enough:
        return Relation.UNRELATED
    mostly = min(shown) > MOST and shared >= (0.3 if fixed else 0.5) * likeness.textured
    return Relation.SCENE if mostly else Relation.OVERLAP


class Verdict(NamedTuple):
    """`affine` maps the first image to the second, each taken as a unit square.

    `advantage` is how much more original the first looks. `edited` says that pose, tone or noise differ.
    """

    relation: Relation
    edited: bool = False
    advantage: float = 0
    affine: np.ndarray = np.eye(3)

    @property
    def is_whole(self) -> bool:
        """Whether the frames coincide closely enough to share boxes, perhaps after a quarter turn or a mirroring."""
        return bool(np.abs(self.affine - np.rint(self.affine)).max() < _WHOLE_WITHIN)

    @property
    def is_turned(self) -> bool:
        return is_turning(self.affine)

    def reversed(self) -> "Verdict":
        return self._replace(advantage=-self.advantage, affine=np.linalg.inv(self.affine))


@one_opencv_thread()
def verify_pair(pair: tuple[str, bytes, str, bytes]) -> bytes:
    """Take each image's path and packed features, and return what `unpack_verdict` reads."""
    try:
        verdict = _verify((pair[0], pair[2]), (unpack_features(pair[1]), unpack_features(pair[3])))
    except UnreadableImage:
        return b""
    return _PACKING.pack(*verdict[:3], *verdict.affine[:2].ravel()) if verdict.relation else b""


def unpack_verdict(packed: bytes) -> Verdict:
    if not packed:
        return Verdict(Relation.UNRELATED)
    relation, edited, advantage, *affine = _PACKING.unpack(packed)
    return Verdict(Relation(relation), edited, advantage, np.array([*affine, 0, 0, 1]).reshape(3, 3))


def _verify(paths: tuple[str, str], images: tuple[Features, Features]) -> Verdict:
    views = images[0].view(), images[1].view()
    verdict = Verdict(Relation.UNRELATED)
    for align in (lambda: align_keypoints(images[0].keypoints, images[1].keypoints), lambda: align_frames(*views)):
        if (coarse := align()) is None:
            continue
        if area_ratio(coarse) <= 1:  # They are compared in the view that shows more.
            verdict = _verify_aligned(paths, images, views, coarse)
        else:
            verdict = _verify_aligned(paths[::-1], images[::-1], views[::-1], np.linalg.inv(coarse)).reversed()
        if verdict.relation:
            break
    return verdict


def _verify_aligned(
    paths: tuple[str, str], images: tuple[Features, Features], views: tuple[np.ndarray, np.ndarray], coarse: np.ndarray
) -> Verdict:
    overlay = lay_over(*images, views, coarse)
    if overlay is None:
        return Verdict(Relation.UNRELATED)
    pose = Pose.of(*images, overlay.affine)
    likeness, cut_out = measure_likeness(*overlay.pixels, overlay.mask), any(map(is_cut_out, views))
    scene = relate_scenes(likeness, overlay.shown, pose.is_fixed, cut_out)
    if not scene and likeness.correlation < _WORTH_FITTING:
        return Verdict(Relation.UNRELATED)
    stencilled = not pose.is_whole and share_only_a_silhouette(*overlay.pixels, overlay.mask)
    if stencilled and not _may_be_clip_art(images, pose):
        return Verdict(Relation.UNRELATED)

    tolerance = _SAME_FRAME_TOLERANCE if pose.is_same_frame else _TURNED_TOLERANCE if pose.is_turned else _TOLERANCE
    differences = find_differences(*overlay.pixels, overlay.mask, tolerance)
    strays = np.count_nonzero(differences.differs) / cv2.countNonZero(overlay.mask)
    caption = find_caption(differences.differs, overlay.pixels, overlay.mask, overlay.edge) if strays else None
    if caption or differences.first is not overlay.pixels[0] or differences.second is not overlay.pixels[1]:
        likeness = _measure_again(overlay, differences, caption)
    enough = is_enough_for_a_copy(likeness, pose.is_whole)
    is_resampled = _is_rotated_in_a_frame(images, pose)
    intact = enough and (caption is not None or strays <= _MAX_RESAMPLED_STRAY_SHARE * is_resampled)
    # Under a heavy blur, two pistols of one model differ in few pixels too.
    nearly_intact = enough and strays < _MAX_STRAY_SHARE and abs(differences.blur) < 1
    nested = max(overlay.shown) >= (_NESTED_IF_PADDED if any(overlay.padded) else _NESTED) and not pose.is_panned

    edits = [int(count_edits(image.traits)) for image in images]
    advantage = score_visible_edits(overlay, differences, caption) + _COST_OF_AN_EDIT * (edits[1] - edits[0])
    # A mosaic or its tile can join a group, but never stand in for a photograph.
    if not all(paths) or _is_one_tile(images, overlay, pose):
        relation = Relation.SCENE if intact or nearly_intact or is_alike(likeness, cut_out) else scene
    elif intact and nested and not differs_up_close(paths, images, overlay, pose, tolerance):
        relation = Relation.COPY
        if abs(advantage) < DECISIVE:
            advantage += score_resolution(paths, images, pose.between_files)
    elif stencilled:
        relation = Relation.UNRELATED
    elif not (intact or nearly_intact or is_alike(likeness, cut_out)):
        relation = scene
    elif max(overlay.shown) < MOST:
        relation = Relation.OVERLAP
    else:
        relation = Relation.TURNED if pose.is_turned else Relation.ALIKE
    return Verdict(relation, not pose.is_fixed or differences.shows_editing, advantage, pose.affine)


def _is_one_tile(images: tuple[Features, Features], overlay: Overlay, pose: Pose) -> bool:
    """Whether the first image is a small part of the second, which shrinks it or has seams, as no crop does."""
    is_shrunk = area_ratio(pose.between_files) < _SHRUNK_AREA
    return overlay.shown[1] < _TILE_SHARE and (is_shrunk or bool(images[1].traits["seam_strength"] > LIKELY_SEAMS))


def _is_rotated_in_a_frame(images: tuple[Features, Features], pose: Pose) -> bool:
    """That leaves sharp edges jagged, and no camera's next frame is like it."""
    return pose.is_turned and any(each.traits["tilted"] or each.traits["padding"] > _WIDE_FRAME for each in images)


def _may_be_clip_art(images: tuple[Features, Features], pose: Pose) -> bool:
    """On white, a silhouette is all that there is to copy. In frames of one size, it may have moved instead."""
    return min(image.fill for image in images) >= _WHITE and (
        _is_rotated_in_a_frame(images, pose) or not pose.same_size
    )


def _measure_again(overlay: Overlay, differences: Differences, caption: Caption | None) -> Likeness:
    """Measure at equal sharpness, at the scale that a blur has left, and without the caption."""
    mask = cv2.subtract(overlay.mask, polygon_mask(caption.outline, overlay.mask.shape)) if caption else overlay.mask
    first, second, sigma = differences.first, differences.second, abs(differences.blur) ** 0.5
    if sigma > 1:
        first, second = smooth(first, sigma), smooth(second, sigma)
    return measure_likeness(first, second, mask)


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
