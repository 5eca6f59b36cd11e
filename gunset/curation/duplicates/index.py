"""What the search holds in memory of every image, and finding near 64-bit codes in it by sorting.

Sorted by a random half of their bits, near codes often lie side by side, and no input makes the search quadratic.
Two such *neighbours* count only within a *bucket*, a run of codes whose first sorted bits are equal, so a new code can
change nothing outside its own.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gunset.core.cache import Cache, compute_in_chunks
from gunset.core.errors import GunsetError
from gunset.curation.duplicates.describe import FEATURES_METHOD, POSES, describe_image, unpack_features
from gunset.curation.duplicates.keypoints import KEYPOINT
from gunset.curation.duplicates.traits import TRAITS

if TYPE_CHECKING:
    import pandas as pd

IMAGE_BITS = 24
_KEYPOINTS_METHOD, _SUMMARIES_METHOD = f"keypoints/{FEATURES_METHOD}", f"summaries/{FEATURES_METHOD}"
_SUMMARY = np.dtype([("fingerprints", "<u8", POSES), ("keypoints", "<u8"), ("traits", TRAITS)])
_LOADED_AT_ONCE = 2000

_SORTED_BITS = 31
_PLACE = 2**32 - 1
_AT_ONCE = 1 << 16  # Scratch arrays of this length stay in the processor's cache.
_FILTER_BITS = 22
_SPREADER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: the product's top bits depend on every bit.
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.int64)


class Index(NamedTuple):
    """The readable images, numbered by checksum so that the input's order is lost.

    Image `n` has `keypoints[starts[n] : starts[n + 1]]`, and a row of `fingerprints`, one for each pose.
    """

    checksums: list[str]
    fingerprints: np.ndarray
    starts: np.ndarray
    keypoints: np.ndarray
    traits: np.ndarray

    def ids(self) -> np.ndarray:
        """Return a number for each image that is the same in any index, and in order. A mosaic's tiles follow it."""
        starts = np.frombuffer(bytes.fromhex("".join(key[:16] for key in self.checksums)), ">u8")
        return starts + np.array([int(key[64:65] or 0) for key in self.checksums], np.uint64)

    def stretches(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the keypoints of a few thousand images at a time, each lot with the place of its first."""
        ends = [*self.starts[:-1:_LOADED_AT_ONCE].tolist(), len(self.keypoints)]
        return ((start, self.keypoints[start:end]) for start, end in pairwise(ends))

    def owners(self, places: np.ndarray) -> np.ndarray:
        """Return the number of the image that has each of these keypoints."""
        return np.searchsorted(self.starts, places, "right") - 1


def index_images(paths: Mapping[str, str], cache: Cache) -> Index:
    """Take each file by its checksum, and describe those that the cache lacks."""
    if len(paths) > 1 << IMAGE_BITS:
        raise GunsetError(f"{len(paths):,} images are past the limit of {1 << IMAGE_BITS:,}; divide the dataset.")
    checksums = sorted(paths)
    summaries = _summarise(paths, cache)
    checksums = [sha256 for sha256 in checksums if summaries[sha256]]
    table = np.frombuffer(b"".join(map(summaries.pop, checksums)), _SUMMARY)
    starts = np.r_[0, table["keypoints"].cumsum(dtype=int)]
    keypoints = np.empty(starts[-1] * KEYPOINT.itemsize, np.uint8)
    for first in range(0, len(checksums), _LOADED_AT_ONCE):
        loaded = cache.load(_KEYPOINTS_METHOD, keys := checksums[first : first + _LOADED_AT_ONCE])
        packed = np.frombuffer(b"".join(map(loaded.__getitem__, keys)), np.uint8)
        keypoints[starts[first] * KEYPOINT.itemsize :][: len(packed)] = packed
    return Index(checksums, table["fingerprints"].copy(), starts, keypoints.view(KEYPOINT), table["traits"])


def load_traits(images: "pd.DataFrame", cache: Cache) -> np.ndarray:
    """Return the `TRAITS` of each row, which needs its checksum. Those of an image that cannot be read are zero."""
    rows = list(zip(images["sha256"].tolist(), images["path"].tolist(), strict=True))
    summaries, nothing = (
        _summarise({sha256: str(path) for sha256, path in rows if path}, cache),
        bytes(_SUMMARY.itemsize),
    )
    return np.frombuffer(b"".join(summaries.get(sha256) or nothing for sha256, _ in rows), _SUMMARY)["traits"]


def described(keys: Iterable[str], cache: Cache) -> dict[str, bytes]:
    return cache.load(_SUMMARIES_METHOD, keys)


def _summarise(paths: Mapping[str, str], cache: Cache) -> dict[str, bytes]:
    summaries = described(paths, cache)
    missing = sorted(paths.keys() - summaries.keys())
    for chunk in compute_in_chunks(describe_image, missing, [paths[key] for key in missing], "Describing images"):
        summaries |= save_descriptions(chunk, cache)
    return summaries


def tile_key(sha256: str, number: int) -> str:
    """A key of a pair starts and ends with a checksum, by which a takedown finds it. So this one does too."""
    return f"{sha256}{number}{sha256}"


def save_descriptions(packed_by_key: dict[str, bytes], cache: Cache) -> dict[str, bytes]:
    """Save packed features by checksum, and return their summaries."""
    readable = {sha256: unpack_features(packed) for sha256, packed in packed_by_key.items() if packed}
    summaries = dict.fromkeys(packed_by_key, b"")
    for sha256, own in readable.items():
        summaries[sha256] = np.array((own.fingerprints, len(own.keypoints), own.traits), _SUMMARY).tobytes()
    cache.save(FEATURES_METHOD, packed_by_key)
    cache.save(_KEYPOINTS_METHOD, {sha256: features.keypoints.tobytes() for sha256, features in readable.items()})
    cache.save(_SUMMARIES_METHOD, summaries)  # Last, since it says that the others are there.
    return summaries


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
