import numpy as np
import pytest

import gunset
from gunset import GunsetError
from gunset.core.dataset import CORNERS
from gunset.core.images import load_image
from gunset.evaluation.distortions.views import load_views, shots_of
from tests.baselines.folders import contents, yolo_folder
from tests.support import run_gunset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return yolo_folder(tmp_path_factory.mktemp("data"), {"train": 2, "test": 2})


def test_one_condition_gives_a_dataset_of_exactly_what_a_model_is_shown(data, tmp_path):
    before = contents(data)

    done = run_gunset("distort", data, tmp_path / "out", "--condition", "salt-and-pepper-0.05")

    assert done.returncode == 0, done.stderr
    source, copies = gunset.read(data), gunset.read(tmp_path / "out")
    assert copies.images["split"].tolist() == source.images["split"].tolist()
    assert copies.boxes["label"].tolist() == source.boxes["label"].tolist()
    assert copies.boxes[CORNERS].to_numpy() == pytest.approx(np.tile([104, 78, 312, 234], (4, 1)))
    for shot, path in zip(shots_of(source, ["salt-and-pepper-0.05"]), copies.images["path"], strict=True):
        assert (load_image(path) == load_views(shot, 416, 416)[0]).all()
    assert contents(data) == before


def test_by_default_each_of_the_17_conditions_gets_a_folder(data, tmp_path):
    gunset.distort(data, tmp_path / "out", split="test", reference_px=160, to="coco")

    assert len(list((tmp_path / "out").iterdir())) == 17
    clean, dark = (gunset.read(tmp_path / "out" / name) for name in ("clean", "gamma-3"))
    assert (dark.format, len(dark)) == ("coco", 2)
    original = load_image(data / "images/test/0002.jpg")
    assert (load_image(clean.images["path"][0]) == original).all()
    assert (load_image(dark.images["path"][0]) == np.rint(255 * (original / 255) ** 3)).all()


def test_a_bad_request_writes_nothing(data, tmp_path):
    for options, message in (
        ({"condition": "blurr-9"}, "did you mean 'blur-9'"),
        ({"suite": "papers"}, "did you mean 'paper'"),
        ({"split": "val"}, "no val images"),
        ({"reference_px": 0}, "cannot be 0 px"),
    ):
        with pytest.raises(GunsetError, match=message):
            gunset.distort(data, tmp_path / "out", **options)
    with pytest.raises(GunsetError, match="never writes to"):
        gunset.distort(data, data / "out")

    assert not list(tmp_path.iterdir())
