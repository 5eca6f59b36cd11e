import pandas as pd
import pytest
from PIL import Image, ImageOps

import gunset
from tests.support import run_gunset, save_image


@pytest.fixture
def folder(tmp_path):
    """A YOLO dataset in which b is a's cropped mirror image, and d is c with a box elsewhere."""
    images, labels = tmp_path / "data/images", tmp_path / "data/labels"
    original = Image.open(save_image(images / "a.jpg", size=(320, 240), seed=1, quality=95))
    ImageOps.mirror(original).crop((0, 0, 280, 240)).save(images / "b.jpg")
    for name in ("c", "d"):
        save_image(images / f"{name}.jpg", seed=2)
    labels.mkdir()
    for name, x in {"a": 0.25, "b": 0.857, "c": 0.25, "d": 0.75}.items():
        (labels / f"{name}.txt").write_text(f"0 {x} 0.5 0.2 0.2\n")
    return tmp_path / "data"


def test_the_command_writes_the_table_and_names_the_disagreement(folder, tmp_path):
    result = run_gunset("dedup", folder, "--csv", tmp_path / "found.csv", "--classes", "gun")

    table = pd.read_csv(tmp_path / "found.csv")
    assert table.columns.tolist() == ["file", "cluster", "group", "keep", "siblings", "twin"]
    assert table["cluster"].tolist() == ["images/a.jpg", "images/a.jpg", "images/c.jpg", "images/c.jpg"]
    assert table["keep"].tolist() == [True, False, True, True]
    assert "copies to drop: 1" in result.stdout
    assert "images/d.jpg is a copy of images/c.jpg, but" in result.stdout


def test_out_gets_the_kept_images_with_their_boxes_and_groups(folder, tmp_path):
    gunset.dedup(folder, out=tmp_path / "clean", csv=tmp_path / "clean/found.csv", classes=["gun"])

    clean = gunset.read(tmp_path / "clean")
    assert clean.images["file"].tolist() == ["images/a.jpg", "images/c.jpg", "images/d.jpg"]
    assert clean.boxes["label"].tolist() == ["gun"] * 3
    assert clean.images["group"].nunique() == 2
    assert (folder / "images/b.jpg").exists()


@pytest.mark.parametrize("option", ["csv", "out"])
def test_nothing_is_written_into_the_input(folder, option):
    with pytest.raises(gunset.GunsetError, match="never writes"):
        gunset.dedup(folder, **{option: folder / "new"})


def test_a_folder_in_use_is_refused_before_any_work(folder, tmp_path):
    result = run_gunset("dedup", folder, "--out", tmp_path, "--csv", tmp_path / "found.csv")

    assert result.returncode == 1
    assert "already exists" in result.stderr
    assert not (tmp_path / "found.csv").exists()
