"""Which pairs are worth comparing. Here a pair is one number, `first << 32 | second`, until it is handed on."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from gunset.core.cache import Cache
from gunset.curation.duplicates.features import VIEW_SIDE
from gunset.curation.duplicates.index import Index
from gunset.curation.duplicates.keypoints import implied_poses
from gunset.curation.duplicates.matches import Matches, find_matches, in_runs
from gunset.curation.duplicates.neighbours import draw_sorts, find_neighbours

Pair = tuple[int, int]

_FINGERPRINT_SORTS, _FINGERPRINT_DISTANCE = 12, 8
_CANDIDATES_EACH, _FINGERPRINT_CANDIDATES = 8, 3
_MIN_SORTS = 4  # A few matches that were each seen in only one sort are nearly always chance.
_FINGERPRINT_VOTES = 6
_NAME_VOTES = 10
_SECOND = 2**32 - 1


def find_candidate_pairs(index: Index, namesakes: Iterable[Pair], cache: Cache, name: str | None) -> Counter[Pair]:
    """Return votes for pairs of the index's images, each pair with its lower number first."""
    pairs, counts = np.empty((2, 0), np.int64)
    for matches in find_matches(index, cache, name):
        pairs, counts = map(
            np.concatenate, zip((pairs, counts), count_votes(index.keypoints, index.keypoints, matches), strict=True)
        )
        if len(pairs) > 2 * _CANDIDATES_EACH * len(index.checksums):
            pairs, counts = _best_for_each(pairs, counts, _CANDIDATES_EACH)
    pairs, counts = _best_for_each(pairs, counts, _CANDIDATES_EACH)
    votes = Counter(dict(zip(_as_tuples(pairs), counts.tolist(), strict=True)))
    votes.update(dict.fromkeys(_as_tuples(_near_fingerprints(index.fingerprints)), _FINGERPRINT_VOTES))
    votes.update(dict.fromkeys(namesakes, _NAME_VOTES))
    return votes


def pair_namesakes(names: Iterable[tuple[str, int]]) -> set[Pair]:
    """Pair each image with the next few of its name: a set of augmented versions, but not every `frame1`."""
    by_name = defaultdict(set)
    for name, image in names:
        by_name[name].add(image)
    ordered = [sorted(images) for images in by_name.values()]
    return {pair for images in ordered for step in range(1, 6) for pair in zip(images, images[step:], strict=False)}


def count_votes(first: np.ndarray, second: np.ndarray, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs and their votes. A match votes only if another puts the image in about the same pose.

    `first` and `second` are the keypoints in which the matches' `ours` and `theirs` lie.
    """
    flipped = first["mirrored"][matches.ours] ^ second["mirrored"][matches.theirs]
    sides = matches.pairs << 1 | flipped
    order = np.argsort(sides, kind="stable")
    order = order[in_runs(sides[order])]
    sides, agree = sides[order], np.zeros(len(order), bool)
    ours, theirs = first.take(matches.ours[order]), second.take(matches.theirs[order])
    start, end, turn = implied_poses(ours, theirs, flipped[order])
    for step in (1, 2):
        reach = (start[step:] - start[:-step]) * turn[:-step]
        alike = (sides[step:] == sides[:-step]) & (np.abs(turn[step:] - turn[:-step]) < 0.5 * np.abs(turn[step:]))
        alike &= np.abs(reach) > VIEW_SIDE / 16  # One blob, found on two levels, is one witness.
        alike &= np.abs(end[step:] - end[:-step] - reach) < 4 + 0.4 * np.abs(reach)
        agree[step:] |= alike
        agree[:-step] |= alike
    sides, firsts, votes = np.unique(sides[agree], return_index=True, return_counts=True)
    sure = np.add.reduceat(matches.sorts[order[agree]], firsts, dtype=int) >= _MIN_SORTS
    sides, votes = sides[sure], votes[sure]
    pairs, firsts = np.unique(sides >> 1, return_index=True)
    return pairs, np.maximum.reduceat(votes, firsts)


def _near_fingerprints(fingerprints: np.ndarray) -> np.ndarray:
    sorts = draw_sorts(_FINGERPRINT_SORTS, 0, _FINGERPRINT_DISTANCE)
    first, second = np.hstack([find_neighbours(fingerprints, sort) for sort in sorts]).astype(np.int64)
    pairs = np.unique(first << 32 | second)
    distances = np.bitwise_count(fingerprints[pairs >> 32] ^ fingerprints[pairs & _SECOND])
    return _best_for_each(pairs, -distances.astype(int), _FINGERPRINT_CANDIDATES)[0]


def _best_for_each(pairs: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep each of these ordered pairs that is among the `count` best of either of its images."""
    images, places = np.r_[pairs >> 32, pairs & _SECOND], np.tile(np.arange(len(pairs)), 2)
    order = np.lexsort((places, -scores[places], images))
    ranks = np.arange(len(order)) - np.searchsorted(images[order], images[order])
    kept = np.unique(places[order[ranks < count]])
    return pairs[kept], scores[kept]


def _as_tuples(pairs: np.ndarray) -> Iterable[Pair]:
    return zip((pairs >> 32).tolist(), (pairs & _SECOND).tolist(), strict=True)
