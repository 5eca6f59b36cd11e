from unittest.mock import Mock

import pytest

from gunset.core import images
from gunset.curation.duplicates.describe import describe_image
from gunset.curation.measures import inspect_image, measure_image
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
    expected, load = (measure_image(path), describe_image(path)), Mock(wraps=images.load_image)
    for module in ("measures", "duplicates.describe"):
        monkeypatch.setattr(f"gunset.curation.{module}.load_image", load)

    assert inspect_image(path) == expected
    assert load.call_count == decodings
