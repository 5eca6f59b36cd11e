"""Looking many images up among some that matter: private ones, those that have left, or those that were removed.

The search for duplicates compares as few pairs as will join each set, and a crowd of similar images can hide a pair
from it. Here every image is compared directly with the wanted ones that it most resembles.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from gunset.core.cache import Cache
from gunset.curation.duplicates.candidates import Matches, Pair, as_tuples, count_votes
from gunset.curation.duplicates.cluster import Comparisons
from gunset.curation.duplicates.describe import FEATURES_METHOD, POSES, unpack_features
from gunset.curation.duplicates.differences import is_cut_out
from gunset.curation.duplicates.geometry import area_ratio, one_opencv_thread
from gunset.curation.duplicates.index import Index, bit_mask, draw_sorts, index_images
from gunset.curation.duplicates.keypoints import MIRROR_BITS, places
from gunset.curation.duplicates.verify import Relation, Verdict

_FINGERPRINT_DISTANCE, _KEYPOINT_DISTANCE = 8, 14
_BANDS, _FEWEST_BAND_BITS, _SPARE_BITS = 24, 12, 3
_CANDIDATES = 3
_MATCH_BITS, _EXACT_BITS, _MATCHES, _MAX_AREA_RATIO = 18, 6, 48, 12
_FEWEST_INLIERS = 14  # Of unrelated photographs, only product shots of similar guns have been seen to reach it.
_LEAST_SPREAD = 0.2  # A logo, or one object in two scenes, mostly covers less.


@one_opencv_thread()
def find_relatives(
    images: Mapping[str, str], wanted: Mapping[str, str], cache: Cache, also: Iterable[tuple[str, str]] = ()
) -> dict[tuple[str, str], Verdict]:
    """Take paths by checksum, and return how each related (image, wanted) pair lies, from the side of the wanted one.

    The pairs in `also` are compared whether or not they look alike.
    """
    if not images or not wanted:
        return {}
    ours, theirs = index_images(images, cache), index_images(wanted, cache)
    keypoints = {
        sha256: index.keypoints[start:end]
        for index in (ours, theirs)
        for sha256, (start, end) in zip(index.checksums, pairwise(index.starts.tolist()), strict=True)
    }
    number = {sha256: at for at, sha256 in enumerate(sorted(keypoints))}
    pairs = {(ours.checksums[image], theirs.checksums[other]) for image, other in _candidate_pairs(ours, theirs)}
    pairs = {pair for pair in pairs.union(also) if pair[0] != pair[1] and pair[0] in number and pair[1] in number}
    comparisons = Comparisons(list(number), {**images, **wanted}, cache)
    comparisons.verify((number[image], number[other]) for image, other in pairs)
    found = {}
    for image, other in sorted(pairs):
        if (verdict := comparisons.between(number[other], number[image])).relation:
            found[image, other] = verdict
        # A watermark all over an image spoils the comparison of its pixels, but leaves its keypoints in place.
        elif lies_on(keypoints[image], keypoints[other]) and (
            lies_on(keypoints[image], keypoints[other], _EXACT_BITS) or not _has_a_cut_out(cache, image, other)
        ):
            found[image, other] = Verdict(Relation.OVERLAP)
    return found


def _has_a_cut_out(cache: Cache, *checksums: str) -> bool:
    """Different pistols on white share most of their keypoints, though few of them exactly."""
    return any(is_cut_out(unpack_features(packed).view()) for packed in cache.load(FEATURES_METHOD, checksums).values())


def lies_on(keypoints: np.ndarray, spots: np.ndarray, within_bits: int = _MATCH_BITS) -> bool:
    """Whether one affine map takes enough spots, from all over either image, to keypoints that match them.

    Of a spot, only the `code`, `x` and `y` of a keypoint are needed.
    """
    codes = keypoints["code"]
    if min(len(codes), len(spots)) < _FEWEST_INLIERS:
        return False
    distances = np.bitwise_count(spots["code"][:, None] ^ np.concatenate([codes, codes ^ MIRROR_BITS]))
    bits = distances.min(axis=1)
    best = np.argsort(bits, kind="stable")[: min(_MATCHES, np.count_nonzero(bits <= within_bits))]
    if len(best) < _FEWEST_INLIERS:
        return False
    matched = places(spots[best]), places(keypoints[distances.argmin(axis=1)[best] % len(codes)])
    affine, inliers = cv2.estimateAffine2D(*matched, ransacReprojThreshold=2, maxIters=500)
    if (
        affine is None
        or inliers.sum() < _FEWEST_INLIERS
        or not 1 / _MAX_AREA_RATIO < area_ratio(affine) < _MAX_AREA_RATIO
    ):
        return False
    return any(
        _area_within(some[inliers.ravel() > 0]) >= _LEAST_SPREAD * _area_within(places(every))
        for some, every in zip(matched, (spots, keypoints), strict=True)
    )


def _area_within(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points))


def _candidate_pairs(images: Index, wanted: Index) -> set[Pair]:
    """Return, by their numbers, each image with the few wanted ones that share most keypoints or a fingerprint."""
    upright, posed = images.fingerprints[:, 0], wanted.fingerprints.ravel()
    ours, theirs, _ = near_codes(upright, make_bands(posed), _FINGERPRINT_DISTANCE)
    distances, theirs = np.bitwise_count(upright[ours] ^ posed[theirs]).astype(int), theirs // POSES
    pairs, bands = set(best_for_each_image(ours << 32 | theirs, -distances)), make_bands(wanted.keypoints["code"])
    for start, keypoints in images.stretches():
        ours, theirs, times = near_codes(keypoints["code"], bands, _KEYPOINT_DISTANCE)
        matches = Matches(images.owners(start + ours) << 32 | wanted.owners(theirs), ours, theirs, times)
        pairs.update(best_for_each_image(*count_votes(keypoints, wanted.keypoints, matches)))
    return pairs


def best_for_each_image(pairs: np.ndarray, scores: np.ndarray) -> Iterable[Pair]:
    """Take pairs as `image << 32 | other`, and return the few that score highest for each image."""
    pairs = pairs[np.lexsort((-scores, pairs >> 32))]
    pairs = pairs[np.arange(len(pairs)) - np.searchsorted(pairs >> 32, pairs >> 32) < _CANDIDATES]
    return as_tuples(pairs)


class Band(NamedTuple):
    """A random choice of bits. `values` are those that it takes, in order, each with one code that has it."""

    mask: np.uint64
    values: np.ndarray
    places: np.ndarray
    codes: np.ndarray


def make_bands(codes: np.ndarray) -> list[Band]:
    bits, bands = max(_FEWEST_BAND_BITS, len(codes).bit_length() + _SPARE_BITS), []
    for sort in draw_sorts(_BANDS, bits, 0) if len(codes) else ():
        values, firsts = np.unique(codes & (mask := bit_mask(sort)), return_index=True)
        bands.append(Band(mask, values, firsts, codes[firsts]))
    return bands


def near_codes(codes: np.ndarray, bands: list[Band], max_distance: int) -> np.ndarray:
    """Return three rows: places in `codes`, places of the bands' codes near them, and how many bands found each."""
    codes, found = np.ascontiguousarray(codes), [np.empty(0, np.int64)]
    for band in bands:
        at = np.searchsorted(band.values, codes & band.mask).clip(max=len(band.values) - 1)
        differing = codes ^ band.codes[at]
        near = np.flatnonzero((differing & band.mask == 0) & (np.bitwise_count(differing) <= max_distance))
        found.append(near << 32 | band.places[at[near]])
    pairs, times = np.unique(np.concatenate(found), return_counts=True)
    return np.array([pairs >> 32, pairs % 2**32, times])
