import numpy as np
import pytest
from PIL import Image, ImageDraw

import gunset
from gunset.baselines.preparation import Preparation, shrink_and_equalise
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.training_data import lay_out
from gunset.core.dataset import CORNERS, Dataset


def written(tmp_path, size, box, **settings):
    """Lay out a white rectangle on black, once in train and once in val, and read that back."""
    picture = Image.new("RGB", size)
    ImageDraw.Draw(picture).rectangle([*box[:2], box[2] - 1, box[3] - 1], "white")
    picture.save(path := tmp_path / "shape.png")
    image = {"path": str(path), "width": size[0], "height": size[1], "status": "labelled"}
    images = [image | {"file": split, "split": split} for split in ("train", "val")]
    boxes = [dict(zip(CORNERS, box, strict=True), file=split, label="gun") for split in ("train", "val")]
    lay_out(Dataset.from_rows(images, boxes, ["gun"]), BaselineSettings(imgsz=416, **settings), tmp_path / "data")
    return gunset.read(tmp_path / "data")


def white_extent(path):
    rows, columns = np.nonzero(np.asarray(Image.open(path).convert("L")) > 127)
    is_sliver = min(len(set(rows)), len(set(columns))) < 2  # Too thin to keep a box.
    return [] if is_sliver else [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


@pytest.mark.parametrize("letterbox", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_each_augmented_box_hugs_the_shape_that_was_drawn(tmp_path, seed, letterbox):
    rng = np.random.default_rng(seed)
    size = rng.integers(300, 900, 2)
    sides = (size * rng.uniform(0.1, 0.5, 2)).astype(int)
    corner = rng.integers(0, size - sides) * (seed % 4 > 0)  # Some lie in the corner that a turn cuts off.

    dataset = written(tmp_path, tuple(size.tolist()), [*corner, *corner + sides], augment=True, letterbox=letterbox)

    assert dataset.images["split"].value_counts().to_dict() == {"train": 6, "val": 1}
    for image in dataset.images.itertuples():
        boxes = dataset.boxes[dataset.boxes["file"] == image.file][CORNERS].to_numpy()
        np.testing.assert_allclose(boxes, np.reshape(white_extent(image.path), (-1, 4)), atol=2)
        assert (max(image.width, image.height), image.width == image.height) == (416, letterbox)


def test_the_five_copies_are_the_papers(tmp_path):
    dataset = written(tmp_path, (416, 416), [298, 148, 318, 168], augment=True)

    train = dataset.boxes[dataset.boxes["file"].str.contains("train")].sort_values("file")[CORNERS].to_numpy()
    from_middle = (train[:, :2] + train[:, 2:]) / 2 - 208
    by_hand = [[100, -50], [-106.1, 35.4], [100, 50], [111.8, -3.1], [90, 120], [35.4, 106.1]]
    np.testing.assert_allclose(from_middle, by_hand, atol=0.1)


def test_equalisation_spreads_a_dim_picture():
    dim = np.random.default_rng(0).integers(40, 60, (208, 416, 1), np.uint8).repeat(3, axis=2)

    plain, equalised = (shrink_and_equalise(dim, 416, Preparation(equalise=on)) for on in (False, True))

    assert np.array_equal(plain, dim)
    assert equalised.std() > 2 * dim.std()
