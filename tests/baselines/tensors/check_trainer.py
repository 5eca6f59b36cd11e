import json

import pytest
import torch
import yaml
from ultralytics import YOLO
from ultralytics.utils import USER_CONFIG_DIR

from gunset.baselines.scheduling import Place
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo import fitting, trainers
from gunset.baselines.yolo.checkpoints import Checkpoints
from gunset.baselines.yolo.step import Step
from gunset.core.errors import GunsetError
from tests.baselines.folders import yolo_folder


@pytest.fixture(autouse=True)
def fast_anywhere(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(fitting, "reason_for_ordinary_path", lambda settings, device: None)
    monkeypatch.setattr(fitting, "prepare", lambda device: device.removeprefix("cuda:"))
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda font: USER_CONFIG_DIR / font)


def train(folder, device, sharers=1, send=None, **settings):
    if not (data := folder / "data").exists():
        yolo_folder(data, {"train": 12, "val": 4})
        (data / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [gun, knife]\n")
    given = {"model": "yolov8n", "pretrained": False, "imgsz": 64, "epochs": 3, "batch": 8} | settings
    sent = []
    task = BaselineSettings(**given), Checkpoints(folder, {"train": 12, "val": 4}), Place(str(device), sharers)
    fitting.train(task, send or sent.append)
    return sent[-1]


def test_a_run_that_is_stopped_goes_on_and_leaves_plain_ultralytics_weights(tmp_path, device):
    def stop_in_the_second_epoch(message):
        if (tmp_path / "ultralytics/whole-last.pt").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, device, send=stop_in_the_second_epoch, train_under="all", options={"freeze": 2})
    assert len(json.loads((tmp_path / "ultralytics/notes.json").read_bytes())["epoch_s"]) == 1

    record = train(tmp_path, device, train_under="all", options={"freeze": 2})

    assert (record["training_path"], len(record["val_ap50_by_epoch"]), len(record["epoch_s"])) == ("fast", 3, 3)
    assert b"gunset." not in (tmp_path / "weights.pt").read_bytes()
    layers = YOLO(tmp_path / "weights.pt").model.model
    assert [bool(layers[at].bn.running_mean.any()) for at in (0, 3)] == [False, True]


def test_a_batch_that_does_not_fit_is_halved_and_recorded_unless_the_gpu_is_shared(tmp_path, device, monkeypatch):
    class Cramped(Step):
        def __call__(self, images, targets):
            if len(images) > 4:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().__call__(images, targets)

    monkeypatch.setattr(trainers, "Step", Cramped)

    with pytest.raises(GunsetError, match="out of memory beside other runs"):
        train(tmp_path, device, sharers=2, epochs=1)
    assert train(tmp_path, device, epochs=1)["batch"] == 4


def test_validation_gives_ultralytics_scores(shared, tmp_path, device):
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
        for path in sorted((shared / "data/guns-knives-yolo/test" / kind).iterdir())[::6]:
            (tmp_path / kind / path.name).symlink_to(path)
    (tmp_path / "data.yaml").write_text(
        yaml.safe_dump({"train": "images", "val": "images", "names": ["knife", "pistol"]})
    )
    arguments = {"model": shared / "detector/knife-pistol.pt", "data": str(tmp_path / "data.yaml"), "imgsz": 224}
    arguments |= {"device": device, "amp": False, "save_dir": str(tmp_path / "run"), "plots": False, "workers": 0}
    scores = []
    for kind in (trainers.FastTrainer, trainers.OrdinaryTrainer):
        trainer = trainers.configured(kind, BaselineSettings(), 1)(overrides=dict(arguments))
        trainer._setup_train()
        trainer.epoch, trainer.loss_items = (
            0,
            dict.fromkeys(["box_loss", "cls_loss", "dfl_loss"], torch.zeros((), device=device)),
        )
        scores.append(trainer.validator(trainer))

    assert scores[0]["metrics/mAP50(B)"] > 0.5
    assert scores[0] == pytest.approx({name: scores[1][name] for name in scores[0]}, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "named", "switch", "reason"),
    [
        ({"options": {"degrees": 10, "mixup": 0, "amp": False}}, "0", "1", None),
        ({}, "0", "", "GUNSET_FAST_GPU is not set"),
        ({"plain": True}, "0", "1", "plain is set"),
        ({"options": {"mixup": 0.1, "rect": True}}, "0", "1", "it sets mixup, rect"),
        ({"options": {"amp": True}}, "0", "1", "it runs in float16"),
        ({}, "0,1", "1", "it runs on several GPUs"),
        ({}, "mps", "1", "it runs on mps"),
    ],
)
def test_what_the_fast_path_does_not_cover_takes_the_ordinary_one(monkeypatch, settings, named, switch, reason):
    monkeypatch.setenv("GUNSET_FAST_GPU", switch)

    assert trainers.reason_for_ordinary_path(BaselineSettings(**settings), named) == reason
