"""What is kept of a removed image: enough to know its copies, and too little to see it by.

Whole keypoints would be too much, since their patches can be painted back into a blurred likeness. A *trace* keeps
only their hashes and places, without the size, direction and handedness by which a patch would be laid down.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from gunset.core.cache import Cache
from gunset.curation.duplicates.describe import POSES, describe_image, unpack_features
from gunset.curation.duplicates.index import Index, index_images
from gunset.curation.duplicates.keypoints import places
from gunset.curation.duplicates.lookup import best_for_each_image, lies_on, make_bands, near_codes

_SPOT = np.dtype([("code", "<u8"), ("x", "u1"), ("y", "u1")])
_FINGERPRINT_DISTANCE = 4
_NEAR_BITS, _FEWEST_VOTES = 12, 3


def take_trace(path: str) -> bytes | None:
    """Return the image's fingerprint in each quarter turn and mirroring, then its spots; None if it cannot be read."""
    if not (packed := describe_image(path)):
        return None
    features = unpack_features(packed)
    spots = np.zeros(len(features.keypoints), _SPOT)
    spots["code"] = features.keypoints["code"]
    spots["x"], spots["y"] = np.rint(places(features.keypoints)).T
    # Their order would give their sizes away.
    return features.fingerprints.astype("<u8").tobytes() + np.sort(spots).tobytes()


def match_traces(images: Mapping[str, str], traces: Mapping[str, bytes], cache: Cache) -> dict[str, str]:
    """Take paths by checksum, and return the key of a trace that each image resembles, for those that have one."""
    if not images or not traces:
        return {}
    index, keys = index_images(images, cache), list(traces)
    fingerprints = np.concatenate([np.frombuffer(trace, "<u8", POSES) for trace in traces.values()])
    spots = [np.frombuffer(trace, _SPOT, offset=8 * POSES) for trace in traces.values()]
    ours, theirs, _ = near_codes(index.fingerprints[:, 0], make_bands(fingerprints), _FINGERPRINT_DISTANCE)
    found = dict(zip(ours.tolist(), (theirs // POSES).tolist(), strict=True))
    for image, trace in _candidates(index, spots):
        if image not in found and lies_on(index.keypoints[index.starts[image] : index.starts[image + 1]], spots[trace]):
            found[image] = trace
    return {index.checksums[image]: keys[trace] for image, trace in found.items()}


def _candidates(index: Index, spots: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    bands, owners = make_bands(np.concatenate(spots)["code"]), np.repeat(range(len(spots)), [*map(len, spots)])
    for start, keypoints in index.stretches():
        ours, theirs, _ = near_codes(keypoints["code"], bands, _NEAR_BITS)
        pairs, votes = np.unique(index.owners(start + ours) << 32 | owners[theirs], return_counts=True)
        yield from best_for_each_image(pairs[votes >= _FEWEST_VOTES], votes[votes >= _FEWEST_VOTES])
