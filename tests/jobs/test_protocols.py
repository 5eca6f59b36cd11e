"""The papers' detection protocols, end to end at toy size."""

import csv
import json
import shutil

import pytest

import gunset
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.baselines.folders import yolo_folder
from tests.support import run_gunset, save_image

TOY = {"pretrained": False, "imgsz": 64, "epochs": 1, "batch": 8}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = yolo_folder(tmp_path_factory.mktemp("data"), {"train": 30}, names=("gun", "person"))
    for number in range(10):
        save_image(folder / f"images/train/{3 * number:04}-empty.jpg", seed=100 + number)
        (folder / f"labels/train/{3 * number:04}-empty.txt").touch()
    return folder


def rows(protocol, title):
    (table,) = (table for table in protocol["tables"] if table["title"] == title)
    return [dict(zip(table["header"], row, strict=True)) for row in table["rows"]]


def test_youtube_gdd_trains_with_and_without_persons_and_transfer(data, tmp_path):
    start = gunset.train(data, tmp_path / "start", model="yolov5n", suite="none", **TOY)
    options = TOY | {"pretrained": None, "model": tmp_path / "start/weights.pt"}

    first = gunset.train(data, tmp_path / "out", protocol="youtube-gdd", **options)

    runs = [first, *first["others"]]
    assert [(run["name"], run["settings"]["pretrained"], [*run["conditions"]["clean"]["classes"]]) for run in runs] == [
        ("scratch", False, ["gun"]),
        ("scratch with person", False, ["gun", "person"]),
        ("transfer", True, ["gun"]),
        ("transfer with person", True, ["gun", "person"]),
    ]
    assert len({run["weights_sha256"] for run in (start, *runs)}) == 5
    assert [row["Images"] for row in rows(first["protocol"], "Folds")] == [4] * 10 + [40]
    ablation = rows(first["protocol"], "Transfer learning and person boxes")
    papers = [row["AP50"][0] for row in ablation if (row["From"], row["Class"]) == ("paper", "gun")]
    assert papers == [0.677, 0.679, 0.75, 0.773]
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_distortions_augments_train_alone_and_scores_another_dataset(data, tmp_path, page):
    other = yolo_folder(tmp_path / "other", {"test": 6}, names=("pistol", "umbrella"), first_seed=500)
    for number in range(8):
        shutil.copy(data / f"images/train/{number:04}.jpg", other / f"images/test/copy{number}.jpg")
        (other / f"labels/test/copy{number}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    toy = ["--no-pretrained", "--imgsz", "64", "--epochs", "1", "--model", "yolov5n"]
    command = ["train", data, out := tmp_path / "out", "--protocol", "distortions", *toy]

    printed = run_gunset(*command, "--test-on", other, "--rename", "pistol=gun").stdout

    run = json.loads((out / "scores.json").read_bytes())
    splits = {row["file"]: row["split"] for row in csv.DictReader((out / "split.csv").read_text().splitlines())}
    unseen = sum(splits[f"images/train/{number:04}.jpg"] == "test" for number in range(8))
    assert (run["trained_on"], run["pictures"], len(run["conditions"])) == ({"train": 28, "val": 6}, 6, 17)
    assert "168/168" in (out / "medium/train.log").read_text(encoding="utf-8")
    assert (run["other"]["pictures"], len(run["other"]["conditions"])) == (6 + unseen, 5)
    assert {row["From"] for row in rows(run["protocol"], "Another dataset")} == {"ours", "paper"}
    assert all(text in printed for text in ("epochs: 1 in place of 100", "Impulse noise by class", "Deviations"))
    assert "| medium | blur-13 | paper | 792 | 58 | 232 |" in (out / "tables/protocol-08-blur.md").read_text("utf-8")
    page.goto((out / "report.html").as_uri())
    assert "imgsz: 64 in place of 416" in page.locator(".protocol .caveat").inner_text()
    assert page.locator("tr.paper").count() > 60


def test_imfdb_trains_with_and_without_negatives_and_scores_both_on_them(data, tmp_path):
    without = gunset.train(data, tmp_path, protocol="imfdb-detector", model="yolov8n", **TOY)

    (with_them,) = without["others"]
    split = {row["Part"]: row for row in rows(without["protocol"], "Split")}
    assert (split["train"]["Images"], split["test"]["Images"], without["pictures"]) == (36, 4, 4)
    assert sum(with_them["trained_on"].values()) == 36
    assert 6 <= with_them["trained_on"]["train"] - without["trained_on"]["train"] <= split["train"]["Negatives"]
    by_image = rows(without["protocol"], "Does an image hold a firearm?")
    assert [sum(row[count] for count in ("TP", "FP", "FN", "TN")) for row in by_image] == [4, 4, 669]
    assert [*rows(without["protocol"], "Anchors")[0].values()] == ["208×156", pytest.approx(1)]


def test_folds_by_name_leave_out_what_would_leak(tmp_path):
    data = yolo_folder(tmp_path / "data", {"train": 20})
    for number in range(20):
        for kind, suffix in (("images", "jpg"), ("labels", "txt")):
            shutil.copy(data / f"{kind}/train/{number:04}.{suffix}", data / f"{kind}/train/z{number:04}.{suffix}")
    (mine := tmp_path / "mine.yaml").write_text("split: {method: folds}\nbaselines: [{model: yolov8n, suite: none}]")

    run = gunset.train(data, tmp_path / "out", protocol=mine, **TOY)

    placed = [row for row in csv.DictReader((tmp_path / "out/split.csv").read_text().splitlines()) if row["split"]]
    assert len({(row["group"], row["split"]) for row in placed}) == len({row["group"] for row in placed}) == 20
    assert run["without_leaked"] is None
    assert run["protocol"]["deviations"][0].startswith(f"{40 - len(placed)} images were left out")
