"""Finding near 64-bit codes by sorting, so that no input makes the search quadratic.

Sorted by a random half of their bits, near codes often lie side by side. Two such *neighbours* count only within a
*bucket*, a run of codes whose first sorted bits are equal, so a new code can change nothing outside its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_SORTED_BITS = 31
_PLACE = 2**32 - 1
_AT_ONCE = 1 << 16  # Scratch arrays of this length stay in the processor's cache.
_FILTER_BITS = 22
_SPREADER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: the product's top bits depend on every bit.
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.int64)


class Sort(NamedTuple):
    """One way of sorting. Codes that differ in more than `max_distance` bits are no neighbours."""

    bits: np.ndarray
    bucket_bits: int
    max_distance: int


def draw_sorts(count: int, bucket_bits: int, max_distance: int) -> list[Sort]:
    rng = np.random.default_rng(0)
    # Early bits are a keypoint's low frequencies, which edits disturb least, so they are drawn more often.
    drawn = (np.argsort(rng.random(64) + np.arange(64) / 64)[:_SORTED_BITS] for _ in range(count))
    return [Sort(bits, bucket_bits, max_distance) for bits in drawn]


def bit_mask(sort: Sort) -> np.uint64:
    """Return the bits in which the codes of one bucket are equal."""
    return np.packbits(np.isin(np.arange(64), sort.bits[: sort.bucket_bits])).view(np.uint64)[0]


def find_neighbours(codes: np.ndarray, sort: Sort) -> np.ndarray:
    """Return the pairs of neighbours, as two rows of places in `codes` with the lower first."""
    keys = _sorted_keys(codes, np.arange(len(codes)), sort)
    return _near_pairs(codes, keys[:-1], keys[1:], sort)


def changed_neighbours(codes: np.ndarray, new_places: np.ndarray, sort: Sort) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs that the new codes bring, and the pairs of old codes that they come between."""
    keys = _sorted_keys(codes, _sharing_buckets(codes, codes[new_places], sort), sort)
    new = np.searchsorted(keys, _sorted_keys(codes, new_places.copy(), sort))
    starts_run, ends_run = np.diff(new, prepend=-2) > 1, np.diff(new, append=len(keys) + 1) > 1

    def near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        inside = (first >= 0) & (second < len(keys))
        return _near_pairs(codes, keys[first[inside]], keys[second[inside]], sort)

    before = new[starts_run] - 1
    return near(np.r_[before, new], np.r_[before, new] + 1), near(before, new[ends_run] + 1)


def _sharing_buckets(codes: np.ndarray, wanted: np.ndarray, sort: Sort) -> np.ndarray:
    """Return the places of all codes in the buckets of `wanted`, and in a few other buckets."""
    mask = bit_mask(sort)
    filter_bits = max(_FILTER_BITS, len(wanted).bit_length() + 4)

    def slots(some: np.ndarray) -> np.ndarray:
        return ((some & mask) * _SPREADER >> np.uint64(64 - filter_bits)).view(np.int64)

    is_wanted = np.zeros(1 << filter_bits, bool)
    is_wanted[slots(wanted)] = True
    return np.concatenate([np.flatnonzero(is_wanted.take(slots(codes[at]))) + at.start for at in _stretches(codes)])


def _sorted_keys(codes: np.ndarray, places: np.ndarray, sort: Sort) -> np.ndarray:
    """Put each place's sorted bits above it, in place, and sort."""
    worth = np.zeros(64, np.int64)
    worth[sort.bits] = 1 << np.arange(62, 62 - _SORTED_BITS, -1)
    tables = worth.reshape(8, 8) @ _BITS_OF_BYTE.T
    for at in _stretches(places):
        keys = places[at]
        for table, column in zip(tables, codes.take(keys).view(np.uint8).reshape(-1, 8).T, strict=True):
            keys |= table.take(column)
    places.sort()
    return places


def _near_pairs(codes: np.ndarray, keys: np.ndarray, next_keys: np.ndarray, sort: Sort) -> np.ndarray:
    found = []
    for at in _stretches(keys):
        in_one_bucket = np.flatnonzero((keys[at] ^ next_keys[at]) >> 63 - sort.bucket_bits == 0)
        first, second = keys[at].take(in_one_bucket) & _PLACE, next_keys[at].take(in_one_bucket) & _PLACE
        near = np.flatnonzero(np.bitwise_count(codes.take(first) ^ codes.take(second)) <= sort.max_distance)
        first, second = first.take(near), second.take(near)
        found.append(np.array([np.minimum(first, second), np.maximum(first, second)], np.uint32))
    return np.hstack(found)


def _stretches(array: np.ndarray) -> Iterator[slice]:
    return (slice(start, start + _AT_ONCE) for start in range(0, max(1, len(array)), _AT_ONCE))
