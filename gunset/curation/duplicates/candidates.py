"""Which pairs are worth comparing. Here a pair is one number, `first << 32 | second`, until it is handed on.

A *match* is two keypoints that are neighbours in some sort, packed into one number: both images, then each one's
keypoint. It is kept with the number of those sorts. A newcomer can part two old neighbours but never join them, so
subtracting what it parts and adding what it brings gives exactly the matches of a search from nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import digest
from gunset.core.executor import worker_count
from gunset.core.progress import progress
from gunset.curation.duplicates.describe import FEATURES_METHOD, POSES, VIEW_SIDE
from gunset.curation.duplicates.index import IMAGE_BITS, Index, Sort, changed_neighbours, draw_sorts, find_neighbours
from gunset.curation.duplicates.keypoints import implied_poses
from gunset.curation.duplicates.traits import is_plain, palette_likeness

_METHOD = f"matches-1/{FEATURES_METHOD}"
_SORTS, _MAX_DISTANCE = 24, 14
_BUCKET_SLACK_BITS = 3
_KEYPOINT_BITS = 7
_PAIR_SHIFT = 2 * _KEYPOINT_BITS
_FIRST_SHIFT = _PAIR_SHIFT + IMAGE_BITS
_UNDIVIDED_BITS = 16  # A part holds the matches of about 2^19 keypoints.

Pair = tuple[int, int]

_FINGERPRINT_SORTS, _FINGERPRINT_DISTANCE = 12, 8
_CANDIDATES_EACH, _FINGERPRINT_CANDIDATES = 8, 3
_MIN_SORTS = 4  # A few matches that were each seen in only one sort are nearly always chance.
_FINGERPRINT_VOTES = 6
_NAME_VOTES = 10
_PROMISING_VOTES, _PROMISING_LIKENESS = 3, 0.96
_SECOND = 2**32 - 1


class Matches(NamedTuple):
    """`pairs` is `first image << 32 | second`, in order. `ours` and `theirs` are places in the index's keypoints."""

    pairs: np.ndarray
    ours: np.ndarray
    theirs: np.ndarray
    sorts: np.ndarray


def find_matches(index: Index, cache: Cache, name: str | None) -> Iterator[Matches]:
    """Yield, a part at a time, the matches of pairs that have several. They are remembered under `name`, if any."""
    codes, counts = index.keypoints["code"].copy(), np.diff(index.starts)
    ids = index.ids()
    bucket_bits = max(0, len(codes).bit_length() - _BUCKET_SLACK_BITS)
    # Parts are stretches of checksums, so an image stays in its part when others join.
    parts = 1 << max(0, bucket_bits - _UNDIVIDED_BITS)
    firsts = np.searchsorted(ids, np.array([(part << 64) // parts for part in range(1, parts)], np.uint64))
    memory = _Memory(cache, name, bucket_bits)
    is_new = memory.newcomers(ids, codes, counts)
    old: np.ndarray = np.flatnonzero(~is_new)
    with temporary_cache() as changes:
        if is_new.any():
            _find_changes(codes, index.starts, is_new, bucket_bits, firsts, changes)
            memory.forget()
        for part in range(parts):
            matches, sorts = memory.load(part) if len(old) else (np.empty(0, np.int64), np.empty(0, np.uint8))
            if is_new.any():
                first, second, ours, theirs = _unpack(matches)
                matches, sorts = _apply_changes(_pack(old[first], old[second], ours, theirs), sorts, changes, part)
                memory.save(part, matches, sorts)
            first, second, ours, theirs = _unpack(matches)
            yield Matches(first << 32 | second, index.starts[first] + ours, index.starts[second] + theirs, sorts)
    if is_new.any():
        memory.remember(ids, codes)


def _find_changes(
    codes: np.ndarray, starts: np.ndarray, is_new: np.ndarray, bucket_bits: int, firsts: np.ndarray, changes: Cache
) -> None:
    """Save what each sort gains and loses, by part: in a video, each keypoint has dozens of neighbours."""
    owners = np.repeat(np.arange(len(is_new), dtype=np.int32), np.diff(starts))
    new = None if is_new.all() else np.flatnonzero(np.repeat(is_new, np.diff(starts)))

    def search(sort: Sort) -> tuple[np.ndarray, ...]:
        return (find_neighbours(codes, sort),) if new is None else changed_neighbours(codes, new, sort)

    sorts = draw_sorts(_SORTS, bucket_bits, _MAX_DISTANCE)
    # A search from nothing takes too much memory to run beside another.
    with progress("Looking for similar images", _SORTS) as advance, ThreadPoolExecutor(min(4, worker_count())) as pool:
        for number, found in enumerate(map(search, sorts) if new is None else pool.map(search, sorts)):
            for kind, (ours, theirs) in zip(("gained", "lost"), found, strict=False):
                first, second = owners[ours].astype(np.int64), owners[theirs]
                matches = _pack(first, second, ours - starts.take(first), theirs - starts.take(second))
                matches = np.sort(matches[first != second])
                pieces = np.split(matches, np.searchsorted(matches, firsts << _FIRST_SHIFT))
                changes.save(kind, {f"{part} {number}": piece.tobytes() for part, piece in enumerate(pieces)})
            advance(1)


def _apply_changes(matches: np.ndarray, sorts: np.ndarray, changes: Cache, part: int) -> tuple[np.ndarray, np.ndarray]:
    keys = [f"{part} {number}" for number in range(_SORTS)]
    (gained, gains), (lost, losses) = (
        np.unique(np.frombuffer(b"".join(changes.load(kind, keys).values()), np.int64), return_counts=True)
        for kind in ("gained", "lost")
    )
    if len(matches):
        at = np.searchsorted(matches, lost).clip(max=len(matches) - 1)
        known = matches[at] == lost
        sorts = sorts.astype(np.int64)
        sorts[at[known]] -= losses[known]
        matches, sorts = matches[sorts > 0], sorts[sorts > 0]
    at = np.searchsorted(matches, gained)
    matches, sorts = np.insert(matches, at, gained), np.insert(sorts, at, gains)
    # Most matches are chance, and alone in their pair. No newcomer can give those a second one.
    several = in_runs(matches >> _PAIR_SHIFT)
    return matches[several], sorts[several].astype(np.uint8)


def in_runs(ordered: np.ndarray) -> np.ndarray:
    """Return which values equal one beside them."""
    repeated = ordered[1:] == ordered[:-1]
    return (np.r_[repeated, False] | np.r_[False, repeated])[: len(ordered)]


def _pack(first: np.ndarray, second: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return ((first << IMAGE_BITS | second) << _KEYPOINT_BITS | ours) << _KEYPOINT_BITS | theirs


def _unpack(matches: np.ndarray) -> tuple[np.ndarray, ...]:
    image, keypoint = (1 << IMAGE_BITS) - 1, (1 << _KEYPOINT_BITS) - 1
    images = matches >> _FIRST_SHIFT, matches >> _PAIR_SHIFT & image
    return *images, matches >> _KEYPOINT_BITS & keypoint, matches & keypoint


class _Memory:
    """The last search's matches. Its list of images is erased first and written last, so a kill leaves no mixture."""

    def __init__(self, cache: Cache, name: str | None, bucket_bits: int) -> None:
        self._cache, self._bucket_bits = cache, bucket_bits
        self._name = name and digest(name)[:16]

    def newcomers(self, ids: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return which images are new: all of them, if one has left or changed, or the buckets have."""
        record = np.frombuffer(self._load("pictures"), np.uint64)
        is_old = np.isin(ids, record[2:], assume_unique=True)
        now = [self._bucket_bits, int(codes.sum(where=np.repeat(is_old, counts)))]
        return ~is_old if is_old.sum() == len(record) - 2 and record[:2].tolist() == now else np.ones(len(ids), bool)

    def forget(self) -> None:
        self._save("pictures", b"")

    def remember(self, ids: np.ndarray, codes: np.ndarray) -> None:
        self._save("pictures", np.array([self._bucket_bits, codes.sum()], np.uint64).tobytes() + ids.tobytes())

    def load(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        count = len(packed := self._load(part)) // 9
        return np.frombuffer(packed, np.int64, count), np.frombuffer(packed, np.uint8)[8 * count :]

    def save(self, part: int, matches: np.ndarray, sorts: np.ndarray) -> None:
        self._save(part, matches.tobytes() + sorts.tobytes())

    def _load(self, what: str | int) -> bytes:
        return b"".join(self._cache.load(_METHOD, [f"{self._name} {what}"]).values()) if self._name else b""

    def _save(self, what: str | int, value: bytes) -> None:
        if self._name:
            self._cache.save(_METHOD, {f"{self._name} {what}": value})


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
    votes = Counter(dict(zip(as_tuples(pairs), counts.tolist(), strict=True)))
    votes.update(dict.fromkeys(as_tuples(_near_fingerprints(index.fingerprints)), _FINGERPRINT_VOTES))
    votes.update(dict.fromkeys(namesakes, _NAME_VOTES))
    return votes


def promising_pairs(votes: Mapping[Pair, int], traits: np.ndarray) -> set[Pair]:
    """Return the candidates that have the same colours and no plain ground. Nearly all of a scene's are such."""
    pairs = np.array([pair for pair, count in votes.items() if count >= _PROMISING_VOTES], int).reshape(-1, 2)
    pairs = pairs[~is_plain(traits)[pairs].any(axis=1)]
    palettes = traits[["palette"]]
    return set(map(tuple, pairs[palette_likeness(*palettes[pairs.T]) > _PROMISING_LIKENESS].tolist()))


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
    codes = fingerprints.ravel()
    first, second = np.hstack([find_neighbours(codes, sort) for sort in sorts]).astype(np.int64) // POSES
    pairs = np.unique((first << 32 | second)[first != second])
    distances = np.bitwise_count(fingerprints[pairs >> 32, :1] ^ fingerprints[pairs & _SECOND]).min(axis=1)
    return _best_for_each(pairs, -distances.astype(int), _FINGERPRINT_CANDIDATES)[0]


def _best_for_each(pairs: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep each of these ordered pairs that is among the `count` best of either of its images."""
    images, places = np.r_[pairs >> 32, pairs & _SECOND], np.tile(np.arange(len(pairs)), 2)
    order = np.lexsort((places, -scores[places], images))
    ranks = np.arange(len(order)) - np.searchsorted(images[order], images[order])
    kept = np.unique(places[order[ranks < count]])
    return pairs[kept], scores[kept]


def as_tuples(pairs: np.ndarray) -> Iterable[Pair]:
    return zip((pairs >> 32).tolist(), (pairs & _SECOND).tolist(), strict=True)
