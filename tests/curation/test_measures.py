from unittest.mock import Mock

import numpy as np
import pytest

from gunset.core import images
from gunset.core.fingerprint import fingerprint_pixels
from gunset.curation.duplicates.describe import _fingerprints, describe_image
from gunset.curation.measures import inspect_image
from tests.support import save_image


@pytest.mark.parametrize(
    ("name", "size", "decodings"),
    [
        ("a.jpg", (400, 319), 1),
        ("a.jpg", (400, 320), 2),
        ("a.jpg", (638, 700), 1),
        ("a.jpg", (1280, 720), 2),
        ("a.jpg", (1920, 1080), 1),
        ("a.jpg", (2570, 2570), 1),
        ("a.png", (640, 480), 1),
    ],
)
def test_one_visit_gives_what_two_would(tmp_path, monkeypatch, name, size, decodings):
    path = str(save_image(tmp_path / name, size))
    expected, load = describe_image(path), Mock(wraps=images.load_image)
    monkeypatch.setattr("gunset.curation.measures.load_image", load)

    assert inspect_image(path)[1] == expected
    assert load.call_count == decodings


def test_fingerprints_are_imagehashs_in_every_pose():
    small = np.random.default_rng(0).integers(0, 255, (32, 32), np.uint8)
    poses = [np.rot90(side, turns) for side in (small, small.T) for turns in range(4)]

    found = _fingerprints(small.repeat(5, 0).repeat(5, 1)).tolist()

    assert found[0] == int(fingerprint_pixels(small), 16)
    assert sorted(found) == sorted(int(fingerprint_pixels(pose), 16) for pose in poses)
