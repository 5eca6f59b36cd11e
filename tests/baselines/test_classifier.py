"""Classifiers trained on drawn shapes."""

import json
from contextlib import nullcontext

import cv2
import numpy as np
import pytest
import torch

from gunset.baselines.classifier import training
from gunset.baselines.classifier.model import ClassifierDetector
from gunset.baselines.classifier.proposals import propose
from gunset.baselines.classifier.samples import BACKGROUND, NO_PROPOSALS, TO_TRAIN, write_samples
from gunset.baselines.classifier.scores import score_classifier
from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import close_run
from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.images import load_image
from gunset.core.progress import watched_by
from gunset.report.classifier_tables import classifier_tables, classifiers_view
from gunset.report.page import template

SHAPES = ["disc", "wedge"]


def drawn(folder, train, val, test):
    """Return images of 160×120 that each hold one bright shape, and dark patches that are none."""
    rng, images, boxes = np.random.default_rng(0), [], []
    for number, split in enumerate(["train"] * train + ["val"] * val + ["test"] * test):
        picture, file, label = np.full((120, 160, 3), 90, np.uint8), f"{number}.png", SHAPES[number % 2]
        for left, top in rng.integers(0, 110, (4, 2)):
            picture[top : top + 30, left : left + 45] = rng.integers(0, 70, 3)
        x, y, half = (int(rng.integers(*ends)) for ends in ((30, 130), (30, 90), (16, 26)))
        if label == "disc":
            cv2.circle(picture, (x, y), half, (230, 230, 230), -1)
        else:
            cv2.fillPoly(picture, [np.array([(-half, half), (half, half), (0, -half)]) + np.array([x, y])], (230,) * 3)
        cv2.imwrite(str(folder / file), picture)
        images.append({"file": file, "path": str(folder / file), "split": split, "status": "labelled"})
        boxes.append({"file": file, "label": label, "x1": x - half, "y1": y - half, "x2": x + half, "y2": y + half})
    return Dataset.from_rows(images, boxes, SHAPES)


def toy(**changes):
    return BaselineSettings(**{"model": "vgg-like", "imgsz": 48, "epochs": 4, "batch": 8, "device": "cpu"} | changes)


def train_classifier(dataset, settings, folder):
    training.train_classifier(dataset, settings, folder, Place(settings.device))
    return close_run(folder)


@pytest.fixture(scope="module", autouse=True)
def one_worker():
    with using_workers(1):
        yield


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return drawn(tmp_path_factory.mktemp("shapes"), 32, 8, 10)


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    # Training would fail if it opened a test image.
    blind = shapes.assign(path=shapes.images["path"].where(shapes.images["split"] != "test", "absent.png"))
    return folder, train_classifier(blind, toy(), folder)


@pytest.fixture(scope="module")
def run(shapes, trained):
    scores = score_classifier(trained[0] / "weights.pt", shapes.by_split()["test"], "cpu")
    return json.loads(json.dumps({"name": "<b>net"} | trained[1] | scores, allow_nan=False))


def test_it_tells_shapes_apart_in_images_it_never_saw(run):
    assert run["confusion"] == {"classes": SHAPES, "matrix": [[5, 0], [0, 5]]}
    assert (run["samples"], run["groups"], run["accuracy"]) == (10, 10, 1)
    assert run["trained_on"] == {"train": 32, "val": 8}
    assert run["train_loss_by_epoch"][-1] < run["train_loss_by_epoch"][0]


def test_the_weights_are_plain_and_the_scratch_is_gone(trained):
    folder, record = trained
    saved = torch.load(folder / "weights.pt", weights_only=True)

    assert (saved["kind"], saved["classes"]) == ("classifier", SHAPES)
    assert sum(tensor.numel() for tensor in saved["state"].values()) == record["parameters"]
    assert folder.name.encode() not in (folder / "weights.pt").read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == ["run.json", "train.log", "weights.pt"]


def test_a_killed_run_goes_on_from_its_last_epoch_to_the_same_weights(shapes, trained, tmp_path):
    def interrupt(steps):
        if (tmp_path / "data/last.pt").exists():
            raise KeyboardInterrupt

    with watched_by(lambda *task: nullcontext(interrupt)), pytest.raises(KeyboardInterrupt):
        train_classifier(shapes, toy(), tmp_path)
    steps = []
    with watched_by(lambda name, total: nullcontext((steps if "Training" in name else []).append)):
        record = train_classifier(shapes, toy(), tmp_path)

    assert steps[0] >= 4
    assert sum(steps) == 16
    assert record["weights_sha256"] == trained[1]["weights_sha256"]


def test_the_report_shows_the_scores_and_keeps_a_name_as_text(run):
    tables = classifier_tables([run])
    html = template("classifiers.html").render(classifiers=classifiers_view([run]))

    assert tables["classifier_confusion_1"].rows == [["disc", 5, 0], ["wedge", 0, 5]]
    assert [row[1:3] for row in tables["classifier_classes"].rows] == [["disc", 5], ["wedge", 5]]
    assert "1.000 <small>(0.692 to 1.000)" in html  # Ten of ten: 0.025 ** (1 / 10).
    assert html.count("<polyline") == 6
    assert "<b>" not in html


def test_with_a_background_class_it_finds_the_shapes(shapes, tmp_path):
    # With half as many epochs, whether it tells the shapes apart depends on the processor's rounding.
    train_classifier(shapes, toy(background=True, epochs=16), tmp_path)
    detector, test = ClassifierDetector(tmp_path / "weights.pt", "cpu"), shapes.by_split()["test"]
    pictures = [load_image(path).repeat(2, axis=0).repeat(2, axis=1) for path in test.images["path"]]

    *found, in_a_dot = detector.detect([*pictures, np.zeros((1, 400, 3), np.uint8)])

    best = np.array([rows[0] for rows in found])
    assert [detector.classes[int(index)] for index in best[:, 5]] == list(test.boxes["label"])
    assert pairwise_iou(best[:, :4], 2 * test.boxes[CORNERS]).diagonal().min() > 0.5
    assert detector.classes == SHAPES
    assert in_a_dot.shape == (0, 6)


def test_only_a_classifier_with_a_background_class_detects(trained):
    with pytest.raises(GunsetError, match="no background class"):
        ClassifierDetector(trained[0] / "weights.pt", "cpu")
    with pytest.raises(GunsetError, match="cannot be loaded as a classifier"):
        ClassifierDetector(trained[0] / "run.json", "cpu")


def test_proposals_hold_an_object_of_two_colours_and_its_parts():
    picture = np.full((240, 320, 3), 255, np.uint8)
    picture[40:80, 60:200], picture[80:160, 60:100] = (200, 0, 0), (160, 0, 40)
    wanted = [(60, 40, 200, 80), (60, 80, 100, 160), (60, 40, 200, 160)]

    assert pairwise_iou(wanted, propose(picture)).max(axis=1).min() > 0.8


def test_samples_are_whole_images_of_a_class_and_boxes_that_are_no_crowd(tmp_path):
    picture, path = np.zeros((100, 200, 3), np.uint8), str(tmp_path / "a.png")
    picture[:, 100:] = 200
    cv2.imwrite(path, picture)
    images = [("whole", "labelled", "pair"), ("boxed", "labelled", None), ("unseen", "unlabelled", None)]
    boxes = [("boxed", "light", 130, False), ("boxed", "many", 20, True), ("unseen", "dark", 20, False)]
    dataset = Dataset.from_rows(
        [{"file": file, "path": path, "status": status, "label": label} for file, status, label in images],
        [
            {"file": file, "label": label, "x1": x, "y1": 30, "x2": x + 40, "y2": 70, "crowd": crowd}
            for file, label, x, crowd in boxes
        ],
    )

    samples = write_samples(dataset, 48, NO_PROPOSALS, tmp_path / "crops")

    whole, box = samples.crops()
    assert (samples.labels, samples.groups) == (["pair", "light"], ["whole", "boxed"])
    assert (whole[0, 0], whole[24, 0], whole[24, 47]) == (100, 0, 200)
    assert (box == 200).all()


def test_no_part_of_a_crowd_is_background(shapes, tmp_path):
    dataset = shapes.select(shapes.images.index == 0)
    assert BACKGROUND in write_samples(dataset, 48, TO_TRAIN, tmp_path / "crops").labels

    dataset.boxes.loc[:, [*CORNERS, "crowd"]] = [0, 0, 160, 120, True]
    assert write_samples(dataset, 48, TO_TRAIN, tmp_path / "crops").labels == []


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda data: data.select(data.images["split"] != "val"), {}, "both train and val"),
        (lambda data: data.select(data.boxes["label"] == "disc"), {}, "only disc"),
        (lambda data: data.assign(label=data.boxes["label"]), {"background": True}, "to use as background"),
        (lambda data: data.assign(path=None), {}, "0.png has labels but no image"),
        (lambda data: data.assign(path=__file__), {}, "is not an image"),
        (lambda data: data, {"pretrained": True}, "no pretrained weights"),
        (lambda data: data, {"options": {"lr0": "fast"}}, "lr0 must be a number"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(shapes, tmp_path, change, settings, message):
    with pytest.raises(GunsetError, match=message):
        train_classifier(change(shapes), toy(**settings), tmp_path)
