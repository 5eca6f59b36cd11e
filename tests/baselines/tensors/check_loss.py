import copy

import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.ops import xyxy2xywh

from gunset.baselines.yolo import loss
from gunset.baselines.yolo.loader import pad_targets
from gunset.baselines.yolo.step import Step

SIDE = 96


def network(name, device, class_weights=None):
    torch.manual_seed(0)
    model = DetectionModel(f"{name}.yaml", nc=3, verbose=False).to(device, memory_format=torch.channels_last)
    model.args, model.class_weights = get_cfg(overrides={"imgsz": SIDE, "epochs": 3}), class_weights
    model.criterion = model.init_criterion()
    for name, weight in model.named_parameters():
        weight.requires_grad = ".dfl" not in name
    return model.train()


def batch_of(counts, device, seed=0):
    """Return images, our targets and Ultralytics' batch. Boxes overlap, and some are smaller than a stride."""
    rng, boxes = np.random.default_rng(seed), []
    for count in counts:
        centres, halves = rng.uniform(0, SIDE, (count, 2)), rng.uniform(2, 40, (count, 2))
        corners = np.hstack([centres - halves, centres + halves]).clip(0, SIDE)
        boxes.append(np.column_stack([rng.integers(3, size=count), corners]).astype(np.float32))
    images = torch.from_numpy(rng.integers(256, size=(len(counts), SIDE, SIDE, 3), dtype=np.uint8)).to(device)
    rows = torch.from_numpy(np.concatenate(boxes))
    theirs = {"img": images.permute(0, 3, 1, 2) / 255, "cls": rows[:, :1], "bboxes": xyxy2xywh(rows[:, 1:]) / SIDE}
    theirs["batch_idx"] = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)).float()
    return images, torch.from_numpy(pad_targets(boxes)).to(device), theirs


def gradients(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


@pytest.mark.parametrize(
    ("name", "class_weights"),
    [("yolo11n", None), ("yolov8n", torch.tensor([0.5, 1, 1.5])), ("yolov3-tiny", None), ("yolo26n", None)],
)
def test_losses_and_summed_gradients_equal_ultralytics(name, class_weights, device):
    ours = network(name, device, class_weights)
    theirs, step = copy.deepcopy(ours), Step(ours, SIDE, bfloat16=False)
    # A GPU's fused kernels round otherwise, which a network of random weights magnifies.
    tolerance = 1e-5 if device.type == "cpu" else 2e-3

    for seed, counts in enumerate([(3, 0, 7, 1), (0, 0, 0, 0), (2, 70, 0, 5), (1, 2, 3, 4), (90, 1, 1, 1)]):
        images, targets, batch = batch_of(counts, device, seed)
        total, expected = theirs(batch)
        total.sum().backward()

        parts = step(images, targets)

        assert parts.tolist() == pytest.approx([part.item() for part in expected.values()], rel=tolerance)
        assert (gradients(ours) - gradients(theirs)).norm() <= tolerance * gradients(theirs).norm()
        for model in (ours, theirs):
            getattr(model.criterion, "update", int)()
    means = [[value for key, value in model.state_dict().items() if "running" in key] for model in (ours, theirs)]
    torch.testing.assert_close(*means, rtol=tolerance, atol=tolerance)


def test_crowded_images_are_assigned_one_at_a_time_to_the_same_effect(device, monkeypatch):
    images, targets, _ = batch_of((40, 0, 9), device)
    whole = Step(network("yolov8n", device), SIDE, bfloat16=False)(images, targets)
    monkeypatch.setattr(loss, "_MOST_PAIRS", 1)

    assert Step(network("yolov8n", device), SIDE, bfloat16=False)(images, targets).tolist() == whole.tolist()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="compiling for a CPU takes minutes")
def test_the_compiled_loss_gives_the_same_gradients(device):
    models = [network("yolov8n", device) for _ in range(2)]
    plain, compiled = (Step(model, SIDE, bfloat16=False) for model in models)
    compiled.losses[0].compile()

    for seed in range(4):
        images, targets, _ = batch_of((3, 0, 7, 1), device, seed)
        assert compiled(images, targets).tolist() == pytest.approx(plain(images, targets).tolist(), rel=1e-4)

    assert (gradients(models[0]) - gradients(models[1])).norm() <= 1e-3 * gradients(models[0]).norm()
