"""The strengths in which two images can be related, and how much likeness each takes."""

from enum import IntEnum

from gunset.curation.duplicates.likeness import Likeness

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
