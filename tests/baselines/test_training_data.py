import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

import gunset
from gunset.baselines.inference.prediction import predict
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.preparation import Preparation, shrink_and_equalise
from gunset.baselines.yolo.training import lay_out
from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import CORNERS, Dataset

_ADD_PREPARATION = """
import sys, torch
saved = torch.load(sys.argv[1], weights_only=False)
torch.save(saved | {"preparation": {"equalise": True, "letterbox": True}}, sys.argv[2])
"""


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


def test_equalisation_spreads_a_dim_image():
    dim = np.random.default_rng(0).integers(40, 60, (208, 416, 1), np.uint8).repeat(3, axis=2)

    plain, equalised = (shrink_and_equalise(dim, 416, Preparation(equalise=on)) for on in (False, True))

    assert np.array_equal(plain, dim)
    assert equalised.std() > 2 * dim.std()


def test_weights_carry_their_preparation_to_wherever_they_are_used(real_test, real_weights, tmp_path):
    """The oracle is the same network with no preparation, on the images as training would see them."""
    some = real_test.select(real_test.images.index % 40 == 0)
    for number, path in enumerate(some.images["path"]):
        Image.open(path).crop((0, 0, 300, 200)).save(tmp_path / f"{number}.png")
    wide = some.assign(path=[str(tmp_path / f"{n}.png") for n in range(len(some))], height=200, split="val")
    subprocess.run([sys.executable, "-c", _ADD_PREPARATION, real_weights, weights := tmp_path / "own.pt"], check=True)
    settings = BaselineSettings(imgsz=224, equalise=True, letterbox=True)
    seen = lay_out(wide, settings, tmp_path / "data")
    seen = seen.assign(path=[str(tmp_path / "data" / file) for file in seen.images["file"]])

    ours, oracle = (
        predict(*pair, plain=True).boxes["clean"].drop_duplicates("file")
        for pair in ((weights, wide), (real_weights, seen))
    )

    back = ((oracle[CORNERS] - [0, 37, 0, 37]) * 300 / 224).clip(0, [300, 200] * 2)
    assert np.median(pairwise_iou(ours[CORNERS], back).diagonal()) > 0.97
    assert np.median(np.abs(ours["score"].to_numpy() - oracle["score"].to_numpy())) < 0.015
