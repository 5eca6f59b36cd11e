"""The remembered search, on made-up keypoints with many near and equal codes."""

import hashlib
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gunset.core.cache import temporary_cache
from gunset.curation.duplicates import candidates
from gunset.curation.duplicates.index import Index, draw_sorts
from gunset.curation.duplicates.keypoints import KEYPOINT


def index_of(numbers, seed=0):
    """Each image has up to 12 of 60 common codes, each with a few bits flipped."""
    common = np.random.default_rng(seed).integers(0, 2, (60, 64), bool)
    codes = {}
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        bits = common[rng.integers(0, 60, rng.integers(13))]
        bits ^= rng.random(bits.shape) < rng.choice([0, 0.03, 0.12])
        codes[hashlib.sha256(b"%d" % number).hexdigest()] = np.packbits(bits, axis=1).view("u8").ravel()
    checksums = sorted(codes)
    starts = np.cumsum([0, *(len(codes[sha256]) for sha256 in checksums)])
    keypoints = np.zeros(starts[-1], KEYPOINT)
    keypoints["code"] = np.concatenate([codes[sha256] for sha256 in checksums])
    return Index(checksums, np.zeros((len(checksums), 8), "u8"), starts, keypoints, None)


def found(index, cache, name="guns"):
    parts = candidates.find_matches(index, cache, name)
    return {(a, b): count for part in parts for a, b, count in zip(part.ours, part.theirs, part.sorts, strict=True)}


def by_definition(index):
    bits = np.unpackbits(index.keypoints["code"].copy().view("u1")).reshape(-1, 64)
    owners = np.repeat(np.arange(len(index.checksums)), np.diff(index.starts))
    counts, bucket_bits = Counter(), max(0, len(bits).bit_length() - 3)
    for sort in draw_sorts(24, bucket_bits, 14):
        keys = bits[:, sort.bits].tolist()
        for a, b in pairwise(sorted(range(len(bits)), key=keys.__getitem__)):
            if keys[a][:bucket_bits] == keys[b][:bucket_bits] and (bits[a] != bits[b]).sum() <= 14:
                counts[min(a, b), max(a, b)] += owners[a] != owners[b]
    pairs = Counter((owners[a], owners[b]) for a, b in +counts)
    return {(a, b): count for (a, b), count in (+counts).items() if pairs[owners[a], owners[b]] > 1}


@pytest.fixture(autouse=True, scope="module")
def several_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidates, "_UNDIVIDED_BITS", 4)
        patch.setattr("gunset.curation.duplicates.index._AT_ONCE", 200)
        patch.setattr("gunset.curation.duplicates.index._FILTER_BITS", 8)
        yield


@given(st.integers(0, 99), st.lists(st.tuples(st.sampled_from([0, 0, 0, 1]), st.integers(45, 80)), max_size=3))
def test_a_search_gives_the_same_matches_whatever_was_searched_before(seed, history):
    with temporary_cache() as cache:
        for first, last in sorted(history, key=lambda stretch: stretch[1]):
            found(index_of(range(first, last), seed), cache)
        index = index_of(range(80), seed)

        assert found(index, cache) == by_definition(index) != {}


def test_only_newcomers_are_searched_for_unless_an_image_changed_or_a_search_was_cut_short(monkeypatch):
    searched, find_changes = [], candidates._find_changes
    monkeypatch.setattr(candidates, "_find_changes", lambda *a: (searched.append(a[2].sum()), find_changes(*a)))
    with temporary_cache() as cache:
        for count in (60, 62, 62):
            found(index_of(range(count)), cache)
        found(index_of(range(5)), cache, name="other")
        next(candidates.find_matches(index_of(range(63)), cache, "guns"))
        found(index_of(range(63)), cache)
        found(index_of(range(63), seed=1), cache)

    assert searched == [60, 2, 5, 1, 63, 63]
