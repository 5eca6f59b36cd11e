import csv
import json
import re
import subprocess
import time

import psutil
import pytest
import yaml

import gunset
from gunset import GunsetError
from gunset.baselines.settings import BaselineSettings
from gunset.core.dataset import Dataset
from gunset.experiments.runs import plan_runs, with_controls
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.baselines.folders import contents, yolo_folder
from tests.support import GUNSET, run_gunset

TINY = ["--model", "yolov5n", "--no-pretrained", "--imgsz", "64", "--batch", "8", "--device", "cpu"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = yolo_folder(tmp_path_factory.mktemp("data"), {"train": 20, "test": 6})
    with (folder / "images/train/0000.jpg").open("ab") as picture:
        picture.write(b"trailer")  # Ultralytics rewrites a JPEG that ends like this.
    return folder


def videos(splits):
    """Return ten videos of three frames for each split."""
    images = [
        {"file": f"{split}/{n}.jpg", "group": f"{split}{n // 3}", "split": split, "status": "labelled"}
        for split in splits
        for n in range(30)
    ]
    boxes = [{"file": image["file"], "label": "gun", "x1": 0, "y1": 0, "x2": 9, "y2": 9} for image in images]
    return Dataset.from_rows(images, boxes, ["gun"])


@pytest.mark.parametrize(
    ("splits", "held_out"),
    [(["train", "test"], ["test"]), (["train", "val"], ["val"]), (["fold1", "fold2", "fold3"],) * 2],
)
def test_the_checkpoint_is_chosen_on_whole_groups_that_are_never_scored(splits, held_out):
    dataset = videos(splits)

    runs = plan_runs(dataset, BaselineSettings())

    assert [run.held_out for run in runs] == held_out
    for run in runs:
        images = run.arrange(dataset).images
        assert set(images["split"]) == {"train", "val", "test"}
        assert images.groupby("group")["split"].nunique().max() == 1
        assert (images["split"] == "test").equals(dataset.images["split"] == run.held_out)


def test_a_killed_training_goes_on_from_its_last_epoch(data, tmp_path, request):
    before, out = contents(data), tmp_path / "o'brien's [first] run"
    command = ["train", data, out, *TINY, "--epochs", "8", "--json"]
    with subprocess.Popen([GUNSET, *map(str, command)], stderr=subprocess.DEVNULL) as first:
        while not (out / "ultralytics/whole-last.pt").exists():
            assert first.poll() is None
            time.sleep(0.01)
        children = psutil.Process(first.pid).children()
        first.kill()
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        time.sleep(0.01)
    assert not (out / "weights.pt").exists()
    (out / "ultralytics/weights/last.pt").write_bytes(b"half of a checkpoint")

    done = run_gunset(*command)

    run = json.loads(done.stdout)
    resumed = (out / "train.log").read_text(encoding="utf-8").partition("Resuming training")[2]
    assert set(re.findall(r" ([18])/8 ", resumed)) == {"8"}
    assert (run["name"], len(run["val_ap50_by_epoch"]), run["trained_on"]) == ("yolov5nu", 8, {"train": 18, "val": 2})
    assert (run["split"], run["pictures"], len(run["conditions"])) == ("test", 6, 17)
    assert run["parameters"] == pytest.approx(2.5e6, rel=0.01)
    assert all(run[key] for key in ("version", "hardware", "gflops", "latency_ms", "weights_sha256"))
    assert run["versions"].keys() == {"python", "ultralytics", "gunset", "torch"}
    assert json.loads((out / "scores.json").read_bytes()) == run
    assert {"report.html", "weights.pt", "split.csv", "tables"} <= {path.name for path in out.iterdir()}
    assert contents(data) == before
    assert request.getfixturevalue("network_attempts").read_text() == ""

    weights = (out / "weights.pt").stat().st_mtime_ns
    assert "yolov5nu" in run_gunset(*command[:-1]).stdout
    assert "holds a training with other data or settings" in run_gunset(*command, "--seed", "1").stderr
    assert (out / "weights.pt").stat().st_mtime_ns == weights


def test_folds_are_each_held_out_once(data, tmp_path):
    options = {"pretrained": False, "imgsz": 64, "epochs": 1, "suite": "none", "options": {"mosaic": "0", "amp": False}}

    first = gunset.train(data, tmp_path, model="yolo11n", folds=2, **options)

    (second,) = first["others"]
    assert [run["name"] for run in (first, second)] == ["yolo11n fold1", "yolo11n fold2"]
    assert first["pictures"] == sum(second["trained_on"].values()) == 26 - second["pictures"]
    assert (second["versus"], second["repeats"]["runs"]) == (None, 2)
    assert len(list(csv.DictReader((tmp_path / "tables/leaderboard.csv").read_text().splitlines()))) == 2


def test_a_workspace_trains_each_seed_and_compares_them(data, tmp_path):
    baseline = {"model": "yolov8n", "pretrained": False, "imgsz": 64, "epochs": 1, "seeds": 2, "suite": "camera"}
    source = {"import": str(data), "licence": "CC0-1.0"}
    settings = {"classes": ["gun", "knife"], "sources": [source], "split": {"ratios": [50, 20, 30]}}
    (tmp_path / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"toy": settings | {"baselines": [baseline]}}}))

    first, second = gunset.build("toy", workspace=tmp_path)["baselines"]
    gunset.publish("toy", tmp_path / "release", workspace=tmp_path)

    assert (first["name"], second["name"], second["versus"]["name"]) == (
        "yolov8n seed0",
        "yolov8n seed1",
        first["name"],
    )
    assert first["weights_sha256"] != second["weights_sha256"]
    assert (first["version"], "fog-0.5" in first["conditions"]) == (1, True)
    assert "| Condition | AP50 | 95% interval |" in (tmp_path / "release/README.md").read_text(encoding="utf-8")
    assert "The worst misses" in (tmp_path / "release/report.html").read_text(encoding="utf-8")
    assert gunset.build("toy", workspace=tmp_path)["ran"] == []


def test_training_under_distortions_is_compared_with_a_control_and_declared_wherever_it_is_scored(data, tmp_path):
    plain = {"model": "yolov8n", "pretrained": False, "imgsz": 64, "epochs": 1, "device": "cpu"}
    settings = {"classes": ["gun", "knife"], "sources": [{"import": str(data), "licence": "CC0-1.0"}]}
    settings |= {"split": {"ratios": [50, 20, 30]}, "baselines": [plain | {"train_under": "paper", "suite": "none"}]}
    (tmp_path / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"toy": settings}}))

    run, control = gunset.build("toy", workspace=tmp_path)["baselines"]
    gunset.publish("toy", tmp_path / "release", weights=True, workspace=tmp_path)

    assert (run["name"], run["control"]["name"]) == ("yolov8n under paper", "yolov8n undistorted")
    assert (control["name"], control["control"], control["trained_under"]) == ("yolov8n undistorted", None, [])
    assert run["weights_sha256"] != control["weights_sha256"]
    assert len(run["control"]["conditions"]) == 17
    card = (tmp_path / "release/README.md").read_text(encoding="utf-8")
    assert (card.count("has seen these distortions"), card.count("Its control is yolov8n undistorted")) == (1, 1)
    assert "AP50 of its control" in (tmp_path / "release/report.html").read_text(encoding="utf-8")
    (weights,) = (tmp_path / "release").rglob("*under-paper.pt")
    tuned = run_gunset("train", data, tmp_path / "tuned", *TINY, "--pretrained", "--model", weights, "--epochs", 1)
    assert "It was trained with distortions (train_under: paper)" in tuned.stdout

    settings["baselines"].append(plain)
    (tmp_path / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"toy": settings}}))
    run, listed = gunset.build("toy", workspace=tmp_path)["baselines"]
    assert (run["control"]["name"], listed["folder"]) == ("yolov8n", control["folder"])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (
            [{"train_under": "paper"}, {"train_under": "camera"}, {"train_under": "camera", "imgsz": 64}],
            "yolo11n under paper: paper, yolo11n undistorted: all, yolo11n under camera: paper, "
            "yolo11n under camera: paper, yolo11n undistorted (2): all",
        ),
        (
            [{"name": "a", "train_under": "paper"}, {"name": "A undistorted", "imgsz": 64}],
            "a: paper, a undistorted (2): paper, A undistorted: paper",
        ),
        (
            [{"name": "a", "train_under": "camera", "suite": "none"}, {"name": "b", "suite": "none"}],
            "a: none, b: camera",
        ),
    ],
)
def test_a_control_is_trained_once_under_a_name_of_its_own(entries, expected):
    groups = with_controls([BaselineSettings(**entry) for entry in entries])

    assert ", ".join(f"{each.title}: {each.suite}" for group in groups for each in group) == expected


def test_new_settings_leave_the_keys_of_stored_runs_alone():
    assert BaselineSettings().of_training().keys() == {
        *("model", "pretrained", "imgsz", "epochs", "batch", "seed", "options", "without", "negatives"),
        *("equalise", "letterbox", "augment", "background"),
    }


def test_a_failed_download_says_so_and_trains_nothing(data, tmp_path, monkeypatch):
    monkeypatch.setenv("NETWORK_ATTEMPTS", str(tmp_path / "attempts.txt"))

    done = run_gunset("train", data, tmp_path / "out", "--epochs", "1")

    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "yolo11n.pt could not be downloaded" in done.stderr
    assert (tmp_path / "attempts.txt").read_text()
    assert not list((tmp_path / "out").rglob("*.pt"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "yolo9000"}, "neither a file nor a known model"),
        ({"device": "63"}, "has no device 63"),
        ({"options": {"mosiac": 0}}, "Ultralytics refuses .*mosiac"),
        ({"options": {"lr0": 0.1}}, "ignores lr0"),
        ({"imgsz": 100}, "multiple of 32"),
    ],
)
def test_a_bad_setting_gets_its_remedy(data, tmp_path, options, message):
    with pytest.raises(GunsetError, match=message):
        gunset.train(data, tmp_path, pretrained=False, **options)


def test_a_folder_of_the_users_is_not_trained_into(data, tmp_path):
    (tmp_path / "data").mkdir()

    with pytest.raises(GunsetError, match="not an empty folder"):
        gunset.train(data, tmp_path)
    with pytest.raises(GunsetError, match="never writes to"):
        gunset.train(data, data / "run")
