import cv2
import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg
from ultralytics.data.augment import RandomHSV
from ultralytics.data.dataset import YOLODataset
from ultralytics.utils.torch_utils import init_seeds

from gunset.baselines.yolo import augmentation, loader
from gunset.baselines.yolo.loader import MosaicLoader

SIDE = 128
SHAPES = [(200, 200), (90, 320), (320, 180), (60, 80)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Black images of four shapes. Each but every tenth has a red, green or blue rectangle, as class 0, 1 or 2."""
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number in range(42):
        (height, width), label = SHAPES[number % 4], number % 3
        image, rows = np.zeros((height, width, 3), np.uint8), ""
        if number % 10:
            (x1, y1), (x2, y2) = (np.rint(rng.uniform(*ends, 2) * (width, height)) for ends in ((0.1, 0.4), (0.6, 0.9)))
            image[int(y1) : int(y2), int(x1) : int(x2), 2 - label] = 255
            rows = f"{label} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} {(x2 - x1) / width} {(y2 - y1) / height}"
        cv2.imwrite(str(folder / f"images/{number}.png"), image)
        (folder / f"labels/{number}.txt").write_text(rows)
    return folder


def load(folder, device, room_bytes=2**30, **options):
    recipe = get_cfg(overrides={"imgsz": SIDE, **options})
    dataset = YOLODataset(str(folder / "images"), SIDE, data={"names": dict(enumerate("rgb"))}, augment=False)
    return MosaicLoader(dataset, recipe, 8, device, room_bytes)


def samples(batches):
    for batch in batches:
        for image, targets in zip(batch["img"].cpu().numpy(), batch["targets"].cpu().numpy(), strict=True):
            yield image, targets[targets.any(axis=1)]


@pytest.mark.parametrize(
    "options", [{}, {"mosaic": 0}, {"mosaic": 0.5, "flipud": 0.5, "translate": 0.3}, {"degrees": 40, "shear": 10}]
)
def test_boxes_lie_on_their_objects(folder, device, options, monkeypatch):
    monkeypatch.setattr(augmentation, "_LEAST_VISIBLE", 0)
    boxes = unboxed = coloured = 0
    for image, rows in samples(load(folder, device, hsv_s=0, hsv_v=0, **options)):
        is_object = image.astype(int) - image.min(axis=2, keepdims=True) > 127
        left = is_object.copy()
        for label, *corners in rows:
            x1, y1, x2, y2 = np.rint(corners).astype(int)
            inside = is_object[y1:y2, x1:x2, int(label)]
            left[max(0, y1 - 2) : y2 + 2, max(0, x1 - 2) : x2 + 2, int(label)] = False
            if "degrees" not in options:
                assert inside[1:-1, 1:-1].all()
            elif min(x1, y1) > 0 and max(x2, y2) < SIDE:  # A turned rectangle touches each side of its box.
                assert all(edge.any() for edge in (inside[:3], inside[-3:], inside[:, :3], inside[:, -3:]))
        boxes, unboxed, coloured = boxes + len(rows), unboxed + left.sum(), coloured + is_object.sum()

    assert boxes > 35
    assert unboxed < 0.005 * coloured  # A sliver of 2 px loses its box, as in Ultralytics.


@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_and_pixels_are_distributed_as_in_ultralytics(folder, device, mosaic):
    recipe, batches = get_cfg(overrides={"imgsz": SIDE, "mosaic": mosaic}), load(folder, device, mosaic=mosaic)
    dataset = YOLODataset(str(folder / "images"), SIDE, "ram", data={"names": dict(enumerate("rgb"))}, hyp=recipe)
    ours, theirs = [], []
    init_seeds(0)
    for batches.epoch in range(25):
        ours += [(len(rows), (rows[:, 3:] - rows[:, 1:3]).sum(), image.mean()) for image, rows in samples(batches)]
        items = (dataset[index] for index in range(len(dataset)))
        theirs += [(len(own["cls"]), own["bboxes"][:, 2:].sum() * SIDE, own["img"].numpy().mean()) for own in items]

    assert np.mean(ours, axis=0) == pytest.approx(np.mean(theirs, axis=0), rel=0.05)
    assert np.std(ours, axis=0) == pytest.approx(np.std(theirs, axis=0), rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_colours_change_as_in_ultralytics(device, seed):
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    image[:4] = image[:4, :, :1]
    np.random.seed(seed)
    colours = np.random.uniform(-1, 1, 3) * [0.3, 0.7, 0.4] + [0, 1, 1]
    np.random.seed(seed)
    expected = RandomHSV(0.3, 0.7, 0.4)({"img": image[..., ::-1].copy()})["img"][..., ::-1]
    canvas = torch.tensor(np.pad(image, ((0, 32), (0, 32), (0, 1))), device=device)

    found = augmentation.warp(
        canvas[None], torch.eye(2, 3, device=device)[None], torch.tensor(colours[None]).to(device)
    )

    # OpenCV has 180 hues, and one step moves a channel by up to 8.5.
    assert found[0].cpu().numpy().astype(int) == pytest.approx(expected.astype(int), abs=14)


def test_an_epoch_has_every_image_and_is_the_same_when_the_images_do_not_fit(folder, device, monkeypatch):
    monkeypatch.setattr(loader, "_BLOCK_IMAGES", 16)
    kept, streamed = load(folder, device), load(folder, device, room_bytes=0)
    first = [image for image, _ in samples(kept)]
    kept.epoch = streamed.epoch = 1
    still = load(folder, device, mosaic=0, scale=0, translate=0, fliplr=0, hsv_h=0, hsv_s=0, hsv_v=0)

    assert (kept.keeps_images, streamed.keeps_images) == (True, False)
    for before, (image, rows), (same_image, same_rows) in zip(first, samples(kept), samples(streamed), strict=True):
        assert (np.array_equal(image, same_image), np.array_equal(rows, same_rows)) == (True, True)
        assert not np.array_equal(image, before)
    assert len({rows.tobytes() for _, rows in samples(still) if len(rows)}) == 37


def test_no_box_of_a_crowded_image_is_lost():
    recipe = get_cfg(overrides={"imgsz": 640, "scale": 0, "translate": 0, "fliplr": 0})
    corners = np.stack(np.meshgrid(*[np.arange(0, 600, 20)] * 2), -1).reshape(-1, 2)
    rows = np.column_stack([np.ones(900), corners, corners + 10])
    mosaics = augmentation.draw_mosaics(np.array([[640, 640]]), recipe, 0, np.random.default_rng(0))

    (targets,) = loader.pad_targets(augmentation.move_boxes(mosaics, [rows], 640))

    assert (targets[:900].tolist(), targets[900:].any()) == (rows.tolist(), False)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="compiling for a CPU takes minutes")
def test_compiled_augmentation_draws_the_same_pixels(folder, device):
    plain, compiled = load(folder, device), load(folder, device)
    compiled.warp = torch.compile(compiled.warp, dynamic=False)

    for (expected, _), (found, _) in zip(samples(plain), samples(compiled), strict=True):
        assert abs(found.astype(int) - expected).max() <= 1
