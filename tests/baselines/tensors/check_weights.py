import os
from pathlib import Path
from urllib.parse import urlsplit

import dill
import pytest
import requests
import torch
from ultralytics import YOLO
from ultralytics.nn import tasks
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo import fitting
from gunset.baselines.yolo.weights import load_model
from gunset.core.errors import GunsetError
from gunset.demonstration.site import serve
from gunset.experiments.protocols.definition import load_protocol

PROTOCOLS = ("youtube-gdd", "distortions", "imfdb-detector", "ensemble")
MODELS = sorted({baseline.model for name in PROTOCOLS for baseline in load_protocol(name, Path()).config.baselines})


@pytest.fixture(autouse=True)
def safe_loading(monkeypatch):
    monkeypatch.setattr(tasks, "SAFE_LOAD", True)


@pytest.fixture(scope="module")
def checkpoint():
    network = YOLO("yolov8n.yaml").model
    network.names[0] = "as published"
    return {"model": network.half(), "train_args": {"imgsz": 64}}


def test_every_protocols_models_are_downloaded_by_their_published_names(tmp_path, monkeypatch, checkpoint):
    (site := tmp_path / "site").mkdir()
    torch.save(checkpoint, tmp_path / "published.pt")
    for name in GITHUB_ASSETS_NAMES:
        (site / name).symlink_to(tmp_path / "published.pt")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "o'brien"))
    monkeypatch.setattr(fitting, "_architecture", lambda path, name: YOLO(tmp_path / "published.pt"))
    get, asked = requests.get, []
    with serve(site) as address:

        def from_the_stand_in(url, **options):
            asked.append(urlsplit(url).path.rpartition("/")[2])
            return get(address + asked[-1], **options)

        monkeypatch.setattr(requests, "get", from_the_stand_in)
        models = [fitting._first_model(BaselineSettings(model=name)) for name in [*MODELS, "yolov5su"]]

    assert asked == ["yolov3-tinyu.pt", "yolov5mu.pt", "yolov5su.pt", "yolov8l.pt", "yolov8s.pt", "yolov8x.pt"]
    assert {Path(model.ckpt_path).parent for model in models} == {tmp_path / "o'brien/gunset"}
    assert {model.names[0] for model in models} == {"as published"}


def test_weights_that_were_saved_with_dill_load(tmp_path, checkpoint):
    torch.save(checkpoint, tmp_path / "yolov5s.pt", pickle_module=dill)

    assert b"_load_type" in (tmp_path / "yolov5s.pt").read_bytes()
    assert load_model(tmp_path / "yolov5s.pt").names[0] == "as published"


def test_weights_that_would_run_code_are_refused_with_its_name(tmp_path, checkpoint):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(checkpoint | {"extra": MakesAFolder()}, tmp_path / "odd.pt", pickle_module=dill)

    with pytest.raises(GunsetError, match=r"would run \w+\.mkdir"):
        load_model(tmp_path / "odd.pt")
    assert not (tmp_path / "made").exists()
