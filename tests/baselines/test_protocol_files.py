from pathlib import Path

import pytest

from gunset import GunsetError
from gunset.core.dataset import Dataset
from gunset.evaluation.distortions.conditions import SUITES
from gunset.experiments.plan import make_plan
from gunset.experiments.protocols.definition import ProtocolSettings
from gunset.experiments.protocols.overrides import fit_to_data
from gunset.experiments.protocols.tables import score_rows


def plan(protocol, base=Path(), **changes):
    return make_plan(ProtocolSettings(protocol=protocol, **changes), base)


def dataset(classes, negatives=False):
    images = [{"file": "a", "status": "labelled", "split": "train"}]
    images += [{"file": "b", "status": "negative", "split": "train"}] * negatives
    return Dataset.from_rows(images, [{"file": "a", "label": classes[0], "x1": 0, "y1": 0, "x2": 9, "y2": 9}], classes)


@pytest.mark.parametrize("name", ["youtube-gdd", "distortions", "imfdb-detector", "ensemble", "classifier"])
def test_a_papers_protocol_loads_unchanged_and_shows_each_of_its_figures(name):
    loaded = plan(name)
    tables = [table for table in loaded.protocol.tables if table.of in ("scores", "other dataset")]

    cells = [cell for table in tables for row in score_rows(table, loaded.protocol, [])[1] for cell in row]

    assert (loaded.overrides, loaded.baselines[0].seed) == ((), 0)
    assert {figures.condition for figures in loaded.protocol.figures} <= set(SUITES["paper"])
    shown = {cell[0] if isinstance(cell, list) else cell for cell in cells}
    assert {value for figures in loaded.protocol.figures for value in figures.values} <= shown


def test_the_papers_worst_drops_are_shares_of_its_clean_score():
    protocol = plan("distortions").protocol

    _, rows = score_rows(protocol.tables[-1], protocol, [])

    drops = {row[1]: [round(100 * cell[0], 1) for cell in row[3:]] for row in rows}
    assert drops == {
        "salt-and-pepper-0.05": [73.0, 42.2],
        "cutout-1x30": [16.9, 19.1],
        "blur-13": [5.6, 4.2],
        "gamma-5": [22.8, 17.9],
        "shrink-nearest": [29.8, 21.4],
    }


def test_overrides_keep_sizes_in_proportion_and_are_listed():
    changed = plan("Ensemble", imgsz=320, epochs=2, model="yolov8n,yolov8n,yolov8s,yolov5n", options={"mosaic": 0})

    assert [(each.model, each.imgsz) for each in changed.baselines] == [
        *(("yolov8n", 64), ("yolov8n", 128), ("yolov8s", 256)),
        *(("yolov5n", 320), ("yolov8n", 320)),
    ]
    assert [line.partition(":")[0] for line in changed.overrides] == ["epochs", "imgsz", "model", "mosaic"]
    assert "epochs: 2 in place of 150" in changed.overrides


@pytest.mark.parametrize(
    ("protocol", "changes", "data", "trained", "cause"),
    [
        ("youtube-gdd", {}, dataset(["gun"]), ["scratch", "transfer"], "no person"),
        ("youtube-gdd", {"pretrained": False}, dataset(["gun", "Person"]), ["scratch", "scratch with person"], "pretr"),
        (
            "youtube-gdd",
            {"pretrained": True},
            dataset(["gun", "person"]),
            ["transfer", "transfer with person"],
            "pretr",
        ),
        ("imfdb-detector", {}, dataset(["gun"]), ["positives only"], "no negative"),
        ("distortions", {"model": "yolov8n"}, dataset(["gun"]), ["medium"], "model overridden"),
    ],
)
def test_a_baseline_that_would_repeat_another_is_left_out_with_its_cause(protocol, changes, data, trained, cause):
    changed = plan(protocol, **changes)

    kept, notes = fit_to_data(changed.protocol, changed.baselines, data)

    assert [baseline.title for baseline in kept] == trained
    assert [cause in note for note in notes] == [True] * (len(changed.baselines) - len(kept))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("tables:\n  - {title: T, columns: [ap5O]}", r"mine.yaml:3: .*did you mean 'ap50'"),
        ("tables:\n  - {title: T, conditions: [blurr]}", r"mine.yaml:3: 'blurr' is not a condition"),
        ("split: {ratios: [80, 30]}", r"mine.yaml:2: .*add up to 110"),
        ("fusion: {members: [yolov8n, yolov8s]}", "'yolov8s' is not one of the detectors"),
    ],
)
def test_a_mistake_in_a_users_protocol_is_named(tmp_path, lines, message):
    (tmp_path / "mine.yaml").write_text(f"baselines: [{{model: yolov8n}}]\n{lines}\n")

    with pytest.raises(GunsetError, match=f"(?i){message}"):
        plan("mine.yaml", tmp_path)


def test_an_unknown_protocol_gets_the_nearest_name():
    with pytest.raises(GunsetError, match=r"(?i)did you mean .?distortions"):
        plan("distortion")
