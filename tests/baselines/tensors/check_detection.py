import numpy as np
import pytest
import torch
from PIL import Image

from gunset.baselines.inference.detection import detect_shots
from gunset.baselines.yolo.detector import YoloDetector, best_boxes
from gunset.core.boxes import match_boxes
from gunset.evaluation.distortions.conditions import SUITES, distort, needs_host, resize
from gunset.evaluation.distortions.tensor_canvas import distort_at_random, distort_batch, resize_batch
from gunset.evaluation.distortions.views import Shot
from gunset.evaluation.nms import MIN_SCORE, suppress


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)


@pytest.mark.parametrize("shape", [(48, 64), (37, 51), (1, 30), (3, 2)])
def test_a_batch_is_distorted_as_each_image_is_on_the_host(device, shape):
    images, checksums = noise(3, *shape), ["ab" * 32, "cd" * 32, "ef" * 32]
    sent = torch.tensor(images, device=device)
    for name in (name for name in SUITES["all"] if not needs_host(name)):
        expected = np.stack([distort(image, name, sha256) for image, sha256 in zip(images, checksums, strict=True)])

        gap = abs(distort_batch(sent, name, checksums).cpu().numpy().astype(int) - expected)

        # OpenCV works in fixed point, and shrinking rounds twice.
        assert gap.max() <= {"blur": 1, "shrink": 2, "motion-blur": 1, "defocus": 1}.get(name.rpartition("-")[0], 0), (
            name
        )
        assert (sent.cpu().numpy() == images).all()


@pytest.mark.parametrize("size", [(20, 15), (40, 30), (100, 75)])
def test_a_batch_is_resized_as_each_image_is_on_the_host(device, size):
    found = resize_batch(torch.tensor(noise(1, 48, 64), device=device), size)[0].cpu().numpy()

    assert abs(found.astype(int) - resize(noise(48, 64), size)).max() <= 1


@pytest.mark.parametrize("suite", ["paper", "camera"])
def test_training_distorts_about_half_of_the_images(device, suite):
    images = torch.tensor(noise(200, 32, 32), device=device)

    distorted = distort_at_random(images, suite, 32, np.random.default_rng(0))

    assert 80 < (distorted != images).flatten(1).any(1).sum() < 120
    assert (images.cpu().numpy() == noise(200, 32, 32)).all()


def test_a_batch_keeps_the_boxes_that_opencv_keeps_of_each_image(device):
    rng, outputs = np.random.default_rng(0), []
    for count, spread in [(0, 1), (1, 9), (50, 40), (300, 600), (900, 12), (2000, 20)]:
        scores = np.zeros((2, 2000))
        scores[:, :count] = rng.permutation(2 * count).reshape(2, count) / 4000 + 0.01
        outputs.append(np.vstack([rng.uniform(0, spread, (2, 2000)), rng.uniform(40, 60, (2, 2000)), scores]))
    outputs = np.array(outputs, np.float32)

    rows, counts = best_boxes(torch.tensor(outputs, device=device), 100)

    for output, own, count in zip(outputs, rows.cpu().numpy(), counts.tolist(), strict=True):
        labels, places = np.nonzero(output[4:] > MIN_SCORE)
        centres, halves = output[:2, places], output[2:4, places] / 2
        expected = suppress(np.vstack([centres - halves, centres + halves, output[4 + labels, places], labels]).T)
        assert own[:count] == pytest.approx(expected)
    assert [count < 100 for count in counts.tolist()] == [True, True, True, False, True, True]


@pytest.mark.parametrize("reference_px", [224, 416])
def test_the_devices_boxes_are_the_hosts_for_images_of_several_shapes(
    shared, device, tmp_path, monkeypatch, reference_px
):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    shots, conditions = [], ["clean", "cutout-3x10", "blur-3", "jpeg-50"]
    for number, path in enumerate(sorted((shared / "data/guns-knives-yolo/test/images").iterdir())[::32]):
        image = Image.open(path).resize([(300, 300), (600, 420), (210, 300), (300, 210)][number % 4])
        image.save(saved := tmp_path / f"{number}.png")
        shots.append(Shot(str(saved), f"{number:016x}", *image.size, conditions[: 4 if number % 3 else 1]))
    detector = YoloDetector(shared / "detector/knife-pistol.pt", device.type, plain=True)
    expected = [rows for own in detect_shots(detector, shots, reference_px) for rows in own]
    detector.distorts_on_device, detector.batch_pixels = True, 12 * 224**2

    found = [rows for own in detect_shots(detector, shots, reference_px) for rows in own]

    sure = [rows[rows[:, 4] > 0.3] for rows in expected]
    assert sum(map(len, sure)) > 15
    for ours, theirs in zip(found, sure, strict=True):
        pairs = match_boxes(theirs[:, :4], ours[:, :4], 0.97)
        assert [ours[j, 4:].tolist() for _, j, _ in pairs] == [
            pytest.approx(theirs[i, 4:], abs=0.02) for i, _, _ in pairs
        ]
        assert len(pairs) == len(theirs)
