"""Judging one pair of pictures. A verdict depends on those two alone, so it can be cached."""

import math
import struct
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from gunset.core.pictures import UnreadablePicture
from gunset.curation.duplicates.alignment import align_frames, align_keypoints
from gunset.curation.duplicates.captions import Caption, find_caption
from gunset.curation.duplicates.differences import Differences, find_differences
from gunset.curation.duplicates.features import FEATURES_METHOD, Features, keep_freed_memory, unpack_features
from gunset.curation.duplicates.geometry import area_ratio, frame_corners, move, polygon_mask, shift, stretch
from gunset.curation.duplicates.likeness import Likeness, measure_likeness
from gunset.curation.duplicates.overlay import Overlay, lay_over
from gunset.curation.duplicates.second_look import differs_up_close, is_enlarged

VERDICTS_METHOD = f"duplicate-verdicts-1/{FEATURES_METHOD}"

_PACKING = struct.Struct("<B?7d")
_WORTH_FITTING = 0.35
_MIN_TEXTURED_BLOCKS = 4
_COPY_CORRELATION = 0.8
_ALIKE_CORRELATION = 0.88
# Different revolvers on white reach a correlation of 0.95, and half of their blocks can be exact.
_ALIKE_CUT_OUT_CORRELATION = 0.965
_EXACT_CUT_OUT_SHARE = 0.6
# Unrelated photographs of one model of pistol, or with one agency's banner, reach 13 matching blocks.
_SCENE_BLOCKS = 18
_FIXED_CAMERA_BLOCKS = 10
# Grey levels. Frames of one camera were resampled alike, and are where a faint gun appears, so they get less.
_TOLERANCE, _FIXED_CAMERA_TOLERANCE = 9, 6


class Relation(IntEnum):
    UNRELATED = 0
    OVERLAP = 1  # A part is shared: a weak link.
    SCENE = 2  # Most is shared, but something has moved.
    ALIKE = 3  # Nearly all is shared: an augmented version, or the next frame.
    TURNED = 4  # Alike, and mirrored or rotated, which the next frame never is.
    COPY = 5


class Verdict(NamedTuple):
    """`affine` maps the first picture to the second, each taken as a unit square.

    `advantage` is how much more original the first looks. `edited` says that pose, tone or noise differ.
    """

    relation: Relation
    edited: bool = False
    advantage: float = 0
    affine: np.ndarray = np.eye(3)

    def reversed(self) -> "Verdict":
        return self._replace(advantage=-self.advantage, affine=np.linalg.inv(self.affine))


def judge_pair(pair: tuple[str, bytes, str, bytes]) -> bytes:
    """Take each picture's path and packed features, and return what `unpack_verdict` reads."""
    keep_freed_memory()
    try:
        verdict = _judge((pair[0], pair[2]), (unpack_features(pair[1]), unpack_features(pair[3])))
    except UnreadablePicture:
        return b""
    return _PACKING.pack(*verdict[:3], *verdict.affine[:2].ravel()) if verdict.relation else b""


def unpack_verdict(packed: bytes) -> Verdict:
    if not packed:
        return Verdict(Relation.UNRELATED)
    relation, edited, advantage, *affine = _PACKING.unpack(packed)
    return Verdict(Relation(relation), edited, advantage, np.array([*affine, 0, 0, 1]).reshape(3, 3))


def _judge(paths: tuple[str, str], pictures: tuple[Features, Features]) -> Verdict:
    views = pictures[0].view(), pictures[1].view()
    verdict = Verdict(Relation.UNRELATED)
    for align in (lambda: align_keypoints(pictures[0].keypoints, pictures[1].keypoints), lambda: align_frames(*views)):
        if (rough := align()) is None:
            continue
        if area_ratio(rough) <= 1:  # They are compared in the view that shows more.
            verdict = _judge_aligned(paths, pictures, views, rough)
        else:
            verdict = _judge_aligned(paths[::-1], pictures[::-1], views[::-1], np.linalg.inv(rough)).reversed()
        if verdict.relation:
            break
    return verdict


def _judge_aligned(
    paths: tuple[str, str], pictures: tuple[Features, Features], views: tuple[np.ndarray, np.ndarray], rough: np.ndarray
) -> Verdict:
    overlay = lay_over(*pictures, views, rough)
    if overlay is None:
        return Verdict(Relation.UNRELATED)
    between_files = np.linalg.inv(pictures[1].to_view) @ overlay.affine @ pictures[0].to_view
    affine = _to_unit(pictures[1]) @ between_files @ np.linalg.inv(_to_unit(pictures[0]))
    corners = frame_corners(1, 1) + 0.5
    fixed = bool(np.abs(move(corners, affine) - corners).max() < 0.03)
    likeness = measure_likeness(*overlay.pixels, overlay.mask)
    cut_out = any(_is_cut_out(view) for view in views)
    scene = _scene_relation(likeness, overlay, fixed, cut_out)
    if likeness.correlation < _WORTH_FITTING or likeness.textured < _MIN_TEXTURED_BLOCKS:
        return Verdict(scene, affine=affine)

    tolerance = _FIXED_CAMERA_TOLERANCE if fixed and pictures[0].size == pictures[1].size else _TOLERANCE
    mask, caption = overlay.mask, None
    differences = find_differences(*overlay.pixels, mask, tolerance)
    intact = not differences.differs.any()
    if not intact and (caption := find_caption(differences.differs, overlay.pixels, mask, overlay.edge)):
        mask, intact = cv2.subtract(mask, polygon_mask(caption.outline, mask.shape)), True
    if caption or differences.first is not overlay.pixels[0] or differences.second is not overlay.pixels[1]:
        likeness = measure_likeness(differences.first, differences.second, mask)
    # A crop lies within its original. Frames of a panning camera each show something that the other does not.
    panned = pictures[0].size == pictures[1].size and np.abs(affine[:2, :2] - np.eye(2)).max() < 0.03
    nested = max(overlay.shown) >= 0.8 and not (panned and np.abs(affine[:2, 2]).max() > 0.015)
    same = intact and likeness.correlation >= _COPY_CORRELATION and likeness.textured >= _MIN_TEXTURED_BLOCKS
    nearly = likeness.correlation >= _COPY_CORRELATION and np.count_nonzero(
        differences.differs & (mask > 0)
    ) < 0.01 * cv2.countNonZero(mask)
    if same and nested and not differs_up_close(paths, pictures, overlay.affine, mask, _TOLERANCE):
        relation = Relation.COPY
    elif (nearly or _is_alike(likeness, cut_out)) and max(overlay.shown) > 0.7:
        turned = (
            np.linalg.det(affine) < 0 or abs(math.atan2(affine[1, 0] - affine[0, 1], np.trace(affine[:2, :2]))) > 0.15
        )
        relation = Relation.TURNED if turned else Relation.ALIKE
    else:
        return Verdict(
            max(scene, Relation.OVERLAP)
            if _is_alike(likeness, cut_out) and likeness.exact >= _FIXED_CAMERA_BLOCKS
            else scene,
            affine=affine,
        )
    advantage = _visible_advantage(overlay, differences, caption)
    if relation == Relation.COPY and abs(advantage) < 0.6:
        advantage += _hidden_advantage(paths, pictures, between_files)
    edited = not fixed or differences.tone_change > 4 or abs(differences.grain) > 1.3 or abs(differences.blur) > 0.3
    return Verdict(relation, edited, advantage, affine)


def _to_unit(picture: Features) -> np.ndarray:
    return shift(0.5, 0.5) @ stretch(picture.size, (1, 1))


def _is_cut_out(view: np.ndarray) -> bool:
    """Whether this is an object on a plain ground, whose outline says nothing of where it was photographed."""
    shares = np.convolve(cv2.calcHist([view], [0], None, [256], [0, 256]).ravel(), np.ones(5), "same") / view.size
    return bool(shares.max() > 0.3 or shares[245:].max() > 0.1)


def _is_alike(likeness: Likeness, cut_out: bool) -> bool:
    if not cut_out:
        return likeness.correlation >= _ALIKE_CORRELATION and likeness.matching >= _FIXED_CAMERA_BLOCKS
    mostly_exact = likeness.exact >= max(_SCENE_BLOCKS, _EXACT_CUT_OUT_SHARE * likeness.textured)
    return mostly_exact or (
        likeness.correlation >= _ALIKE_CUT_OUT_CORRELATION and likeness.exact >= _FIXED_CAMERA_BLOCKS
    )


def _scene_relation(likeness: Likeness, overlay: Overlay, fixed: bool, cut_out: bool) -> Relation:
    if cut_out:
        shared = min(likeness.exact, likeness.steady)
        enough = fixed and shared >= max(_SCENE_BLOCKS, 0.45 * likeness.textured)
    else:
        shared = likeness.matching
        enough = likeness.steady >= (_FIXED_CAMERA_BLOCKS if fixed else _SCENE_BLOCKS) or shared >= 1.5 * _SCENE_BLOCKS
    if not enough:
        return Relation.UNRELATED
    most = min(overlay.shown) > 0.7 and shared >= (0.3 if fixed else 0.5) * likeness.textured
    return Relation.SCENE if most else Relation.OVERLAP


def _visible_advantage(overlay: Overlay, differences: Differences, caption: Caption | None) -> float:
    """Score what the first picture has over the second: more of the scene, no caption, no blur, no speckle."""

    def beyond(value: float, slack: float) -> float:
        return math.copysign(max(abs(value) - slack, 0), value)

    scene = 0 if caption else 20 * beyond(overlay.shown[1] - overlay.shown[0], 0.02)
    return (
        scene
        + 0.7 * (overlay.padded[1] - overlay.padded[0])
        + (4 * caption.owner - 2 if caption else 0)
        + 3 * beyond(differences.blur, 0.2)
        + 2 * beyond(differences.grain, 1.1)
    )


def _hidden_advantage(paths: tuple[str, str], pictures: tuple[Features, Features], between_files: np.ndarray) -> float:
    """Score finer pixels, unless they came from enlarging; then a lighter compression."""
    squares = [width == height for width, height in (picture.size for picture in pictures)]
    if squares[0] != squares[1] and np.linalg.cond(between_files[:2, :2]) > 1.1:
        return 0.5 if squares[1] else -0.5  # It was squashed to fit a network's input.
    finer = -math.log(area_ratio(between_files))
    if abs(finer) < 0.1:
        return 0.1 * math.log(pictures[0].file_bytes / pictures[1].file_bytes)
    if finer > 0:
        enlarged = is_enlarged(paths[::-1], pictures[1], np.linalg.inv(between_files))
    else:
        enlarged = is_enlarged(paths, pictures[0], between_files)
    return 0.5 * (-finer if enlarged else finer)
