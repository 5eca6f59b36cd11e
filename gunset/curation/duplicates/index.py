"""What the search holds in memory of every image: its fingerprint and keypoints. The rest stays in the cache."""

import struct
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gunset.core.cache import Cache, compute_in_chunks
from gunset.core.errors import GunsetError
from gunset.curation.duplicates.features import FEATURES_METHOD, describe_image, unpack_features
from gunset.curation.duplicates.keypoints import KEYPOINT

IMAGE_BITS = 24
_KEYPOINTS_METHOD, _SUMMARIES_METHOD = f"keypoints/{FEATURES_METHOD}", f"summaries/{FEATURES_METHOD}"
_SUMMARY = struct.Struct("<QQ")  # The fingerprint, and the number of keypoints.
_LOADED_AT_ONCE = 2000


class Index(NamedTuple):
    """The readable images, numbered by checksum so that the input's order is lost.

    Image `n` has `keypoints[starts[n] : starts[n + 1]]`.
    """

    checksums: list[str]
    fingerprints: np.ndarray
    starts: np.ndarray
    keypoints: np.ndarray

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
    summaries = cache.load(_SUMMARIES_METHOD, checksums)
    missing = [sha256 for sha256 in checksums if sha256 not in summaries]
    for chunk in compute_in_chunks(describe_image, missing, [paths[key] for key in missing], "Describing images"):
        summaries |= save_descriptions(chunk, cache)
    checksums = [sha256 for sha256 in checksums if summaries[sha256]]
    fingerprints, counts = np.frombuffer(b"".join(map(summaries.__getitem__, checksums)), "<u8").reshape(-1, 2).T
    starts = np.r_[0, counts.cumsum(dtype=int)]
    keypoints = np.empty(starts[-1] * KEYPOINT.itemsize, np.uint8)
    for first in range(0, len(checksums), _LOADED_AT_ONCE):
        loaded = cache.load(_KEYPOINTS_METHOD, keys := checksums[first : first + _LOADED_AT_ONCE])
        packed = np.frombuffer(b"".join(map(loaded.__getitem__, keys)), np.uint8)
        keypoints[starts[first] * KEYPOINT.itemsize :][: len(packed)] = packed
    return Index(checksums, fingerprints.copy(), starts, keypoints.view(KEYPOINT))


def save_descriptions(described: dict[str, bytes], cache: Cache) -> dict[str, bytes]:
    """Save packed features by checksum, and return their summaries."""
    readable = {sha256: unpack_features(packed) for sha256, packed in described.items() if packed}
    summaries = dict.fromkeys(described, b"")
    summaries |= {sha256: _SUMMARY.pack(f.fingerprint, len(f.keypoints)) for sha256, f in readable.items()}
    cache.save(FEATURES_METHOD, described)
    cache.save(_KEYPOINTS_METHOD, {sha256: features.keypoints.tobytes() for sha256, features in readable.items()})
    cache.save(_SUMMARIES_METHOD, summaries)  # Last, since it says that the others are there.
    return summaries
