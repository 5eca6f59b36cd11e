"""Which pairs are worth comparing, found by sorting, so that no input makes the search quadratic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from gunset.core.fingerprint import fingerprint_pixels
from gunset.core.progress import progress
from gunset.curation.duplicates.features import VIEW_SIDE, unpack_features
from gunset.curation.duplicates.keypoints import implied_poses

Pair = tuple[int, int]

_KEYPOINT_SORTS, _KEYPOINT_BITS = 24, 14
_FINGERPRINT_SORTS, _FINGERPRINT_BITS = 12, 8
_NEIGHBOURS = 4
_MIN_VOTES = 2
_NOMINEES = 8
_FINGERPRINT_VOTES = 6
_NAME_VOTES = 10
_PICTURES_AT_ONCE = 500
_NONE = np.iinfo(np.int64).max
_INDEX = 2**32 - 1


def nominate_pairs(packed: Sequence[bytes], namesakes: Iterable[Pair]) -> dict[Pair, int]:
    """Return votes for pairs of indices into the packed features, each pair with its lower index first."""
    votes: dict[Pair, int] = defaultdict(int)
    if len(packed) < 2:
        return votes
    hashes, keypoints = zip(
        *((int(fingerprint_pixels(f.thumbnail), 16), f.keypoints) for f in map(unpack_features, packed)), strict=True
    )
    for first, second, count in _keypoint_votes(keypoints):
        pair = _ordered(first, second)
        votes[pair] = max(votes[pair], count)
    near = _nearest_codes(np.array(hashes, np.uint64), np.arange(len(packed)), _FINGERPRINT_SORTS, _FINGERPRINT_BITS)
    pictures, slots = np.nonzero(near != _NONE)
    for pair in set(map(_ordered, pictures.tolist(), (near[pictures, slots] & _INDEX).tolist())):
        votes[pair] += _FINGERPRINT_VOTES
    for pair in namesakes:
        votes[pair] += _NAME_VOTES
    return votes


def pair_namesakes(names: Iterable[tuple[str, int]]) -> set[Pair]:
    """Pair each picture with the next few of its name: a set of augmented versions, but not every `frame1`."""
    by_name = defaultdict(set)
    for name, picture in names:
        by_name[name].add(picture)
    ordered = [sorted(pictures) for pictures in by_name.values()]
    return {
        pair for pictures in ordered for step in range(1, 6) for pair in zip(pictures, pictures[step:], strict=False)
    }


def _ordered(first: int, second: int) -> Pair:
    return (first, second) if first < second else (second, first)


def _keypoint_votes(keypoints_by_picture: Sequence[np.ndarray]) -> Iterator[tuple[int, int, int]]:
    """Yield (picture, nominee, votes). A match votes only if another puts the picture in about the same pose."""
    counts = [len(keypoints) for keypoints in keypoints_by_picture]
    keypoints = np.frombuffer(b"".join(k.tobytes() for k in keypoints_by_picture), keypoints_by_picture[0].dtype)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    near = _nearest_codes(keypoints["code"].copy(), owners, _KEYPOINT_SORTS, _KEYPOINT_BITS)
    for low, high in pairwise([*np.cumsum([0, *counts])[:-1:_PICTURES_AT_ONCE], len(owners)]):
        found = np.sort(near[low:high], axis=1)
        ours, slots = np.nonzero((found != _NONE) & (np.diff(found, axis=1, prepend=-1) != 0))
        ours, theirs = ours + low, found[ours, slots] & _INDEX
        flipped = keypoints["mirrored"][ours] ^ keypoints["mirrored"][theirs]
        pairs = (owners[ours].astype(np.int64) << 32 | owners[theirs]) << 1 | flipped
        order = np.argsort(pairs, kind="stable")
        repeated = np.diff(pairs[order]) == 0
        order = order[(np.r_[repeated, False] | np.r_[False, repeated])[: len(order)]]
        pairs, agree = pairs[order], np.zeros(len(order), bool)
        start, end, turn = implied_poses(keypoints[ours[order]], keypoints[theirs[order]], flipped[order])
        for step in (1, 2):
            reach = (start[step:] - start[:-step]) * turn[:-step]
            alike = (pairs[step:] == pairs[:-step]) & (np.abs(turn[step:] - turn[:-step]) < 0.5 * np.abs(turn[step:]))
            alike &= np.abs(reach) > VIEW_SIDE / 16  # One blob, found on two levels, is one witness.
            alike &= np.abs(end[step:] - end[:-step] - reach) < 4 + 0.4 * np.abs(reach)
            agree[step:] |= alike
            agree[:-step] |= alike
        pairs, votes = np.unique(pairs[agree], return_counts=True)
        order = np.lexsort((-votes, pairs >> 33))
        pictures, nominees, votes = pairs[order] >> 33, pairs[order] >> 1 & _INDEX, votes[order]
        best = (np.arange(len(order)) - np.searchsorted(pictures, pictures) < _NOMINEES) & (votes >= _MIN_VOTES)
        yield from zip(pictures[best].tolist(), nominees[best].tolist(), votes[best].tolist(), strict=True)


def _nearest_codes(codes: np.ndarray, owners: np.ndarray, sorts: int, max_bits: int) -> np.ndarray:
    """Return a few near codes of other owners for each 64-bit code, as `distance << 32 | index`, or `_NONE`.

    Sorted by a random half of their bits, near codes often lie side by side.
    """
    rng = np.random.default_rng(0)
    nearest = np.full((_NEIGHBOURS, len(codes)), _NONE)
    columns = codes.view(np.uint16).reshape(-1, 4).T.copy()
    bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.int64)
    with progress("Looking for similar pictures", sorts) as advance:
        for sort in range(sorts):
            # Early bits are a keypoint's low frequencies, which edits disturb least, so they are drawn more often.
            chosen = np.argsort(rng.random(64) + np.arange(64) / 64)[:31]
            worth = np.zeros(64, np.int64)
            worth[chosen] = 1 << np.arange(62, 31, -1)
            keys = np.arange(len(codes))
            for column, (low, high) in zip(columns, worth.reshape(4, 2, 8) @ bits_of_byte.T, strict=True):
                keys |= np.add.outer(high, low).ravel().take(column)
            keys.sort()
            keys &= _INDEX
            in_order = codes.take(keys)
            distances = np.bitwise_count(in_order[1:] ^ in_order[:-1])
            close = np.flatnonzero(distances <= max_bits)
            close = close[owners[keys[close]] != owners[keys[close + 1]]]
            slot, score = nearest[sort % _NEIGHBOURS], distances[close].astype(np.int64) << 32
            for ours, theirs in ((keys[close], keys[close + 1]), (keys[close + 1], keys[close])):
                slot[ours] = np.minimum(slot[ours], score | theirs)
            advance(1)
    return nearest.T
