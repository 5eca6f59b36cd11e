"""The classifier protocol, end to end at toy size, as the manual has it."""

import json
import shutil

import pytest

import gunset
from tests.baselines.folders import yolo_folder
from tests.crawlers.clips import write_clip
from tests.manual.reader import follow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    yolo_folder(folder / "guns", {"train": 10})
    write_clip(folder / "clip.mp4", 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        printed = follow("classifiers.md", quick={"train": "--imgsz 48 --epochs 1 --workers 1"})
    assert all(text in printed for text in ("True, taken for", "1.615", "in 3 video frames"))
    result = json.loads(((out := folder / "run") / "scores.json").read_bytes())
    for weights in out.rglob("weights.pt"):  # They come to 400 MB.
        weights.unlink()
    return out, result


def test_it_trains_the_four_classifiers_and_the_detector(trained):
    _, result = trained
    runs = {run["name"]: run for run in result["classifiers"]}

    # torchvision publishes 25,557,032 and 44,549,160 for 1,000 classes, and each class has 2,049.
    assert runs["resnet50"]["parameters"] == 25_557_032 - 998 * 2049
    assert runs["resnet101"]["parameters"] == 44_549_160 - 998 * 2049
    assert [(name, run["trained_on"], run["samples"]) for name, run in runs.items()] == [
        (name, {"train": 6, "val": 2}, 2) for name in ("vgg-like", "vgg16", "resnet50", "resnet101")
    ]
    assert (result["name"], result["pictures"]) == ("detector", 2)
    assert list(result["conditions"]["clean"]["classes"]) == ["gun", "knife"]


def test_its_report_has_the_papers_figures_and_the_deviations(trained):
    out, result = trained
    table, html = result["protocol"]["tables"][0], (out / "report.html").read_text(encoding="utf-8")
    rows = [dict(zip(table["header"], row, strict=True)) for row in table["rows"]]

    assert [row["Accuracy"][0] for row in rows if row["From"] == "paper"] == [0.984, 0.8975, 0.937, 0.8333]
    assert all(text in html for text in ("Confusion of resnet101", "epochs: 1 in place of 30", "batch normalisation"))
    assert str(out) not in html


def test_a_classifier_is_not_scored_on_what_leaks_from_train(tmp_path):
    data = yolo_folder(tmp_path / "data", {"train": 6, "val": 2, "test": 4})
    shutil.copy(data / "images/train/0000.jpg", data / "images/test/0008.jpg")

    (run,) = gunset.train(data, tmp_path / "out", model="vgg-like", imgsz=48, epochs=1, cache=False, workers=1)[
        "classifiers"
    ]

    assert (run["samples"], run["leaked"]) == (3, 1)
