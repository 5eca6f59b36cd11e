"""Working on a `Dataset` in memory."""

import ast
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pillow_heif
import pytest
import torch
import yaml
from PIL import Image

import gunset
from gunset import GunsetError
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.baselines.folders import yolo_folder
from tests.manual.reader import ROOT

CORNERS = {"x1": 40, "y1": 30, "x2": 120, "y2": 90}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Train 0000 to 0011, of which 0003 has no labels and 0005 a bad row; test 0012 to 0017, and a copy of 0000."""
    folder = yolo_folder(tmp_path_factory.mktemp("data"), {"train": 12, "test": 6})
    (folder / "labels/train/0003.txt").unlink()
    (folder / "labels/train/0005.txt").write_text("1 0.5 0.5 0.5 0.5\nbroken\n")
    for kind, suffix in (("images", "jpg"), ("labels", "txt")):
        (folder / f"{kind}/test/copy.{suffix}").write_bytes((folder / f"{kind}/train/0000.{suffix}").read_bytes())
    return folder


@pytest.fixture
def dataset(folder):
    return gunset.read(folder)


def always_a_gun(image):
    height, width = image.shape[:2]
    return [{"label": "Gun", "x1": width / 4, "y1": height / 4, "x2": 0.75 * width, "y2": 0.75 * height, "score": 0.9}]


def test_jobs_give_the_same_for_a_dataset_as_for_its_path(folder, dataset, tmp_path):
    assert gunset.audit(dataset).findings == gunset.audit(folder).findings
    assert gunset.dedup(dataset).table.equals(gunset.dedup(folder).table)
    assert gunset.split(dataset).dataset.images.equals(gunset.split(folder).dataset.images)
    assert gunset.convert(dataset, tmp_path / "a", to="voc") == gunset.convert(folder, tmp_path / "b", to="voc")
    assert gunset.diff(tmp_path / "a", gunset.read(tmp_path / "b")) == []
    assert len(gunset.diff(dataset, dataset.where("split:train"))) == 7
    gunset.distort(dataset.where("split:test"), tmp_path / "c", condition="blur-3")
    assert len(gunset.read(tmp_path / "c")) == 7


def test_an_audit_reports_only_what_holds_now(dataset):
    audited = gunset.audit(dataset).dataset

    again = gunset.audit(audited.select(~audited.images["file"].str.contains("copy|0005")))

    assert {"leak", "bad_row"} <= set(audited.findings.table["kind"])
    assert not {"leak", "bad_row"} & set(again.findings.table["kind"])


def test_nothing_is_written_into_the_folder_that_a_dataset_came_from(folder, dataset):
    chosen = gunset.split(dataset.where("label:gun")).dataset

    with pytest.raises(GunsetError, match="never writes to"):
        chosen.write(folder / "new")
    with pytest.raises(GunsetError, match="never writes to"):
        gunset.evaluate(chosen, model=always_a_gun, out=folder / "scores.html")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: replace(d, boxes=d.boxes[d.boxes["label"] == "gun"]), "is 'labelled' but has no boxes"),
        (lambda d: replace(d, boxes=d.boxes.assign(label="rifle")), "rifle is a label that .classes lacks"),
        (lambda d: replace(d, images=d.images[1:]), "has boxes but no row"),
        (lambda d: replace(d, boxes=d.boxes.assign(x2=0.0)), "has a box with no area"),
        (lambda d: d.assign(status="negative"), "is 'negative' but has boxes"),
        (lambda d: replace(d, boxes=d.boxes.assign(x2=900.0)), "reaches outside"),
        (lambda d: replace(d, boxes=d.boxes.assign(**d.boxes[[*CORNERS]] / 160)), "in fractions"),
        (lambda d: d.assign(width=320), "is 160×120 and not 320×120"),
        (lambda d: d.where("tag:absent"), "has no images"),
        (lambda d: d.assign(status="rejected"), "only rejected images"),
    ],
)
def test_a_slip_in_the_tables_is_not_saved(dataset, tmp_path, edit, message):
    with pytest.raises(GunsetError, match=message):
        edit(dataset).write(tmp_path / "out")


def test_a_function_and_its_table_score_as_its_coco_file_does(dataset, tmp_path):
    files = dataset.images["file"]
    entries = [{"file_name": file, "category_id": "gun", "bbox": [40, 30, 80, 60], "score": 0.9} for file in files]
    (tmp_path / "found.json").write_text(json.dumps(entries))
    table = pd.DataFrame({"file": dataset.images["path"], "label": "gun", **CORNERS, "score": 0.9})

    first = gunset.evaluate(dataset, model=always_a_gun, predictions=[table, tmp_path / "found.json"])
    only_test = gunset.evaluate(dataset.where("split:test"), predictions=table.assign(file=files))

    clean = first["conditions"]["clean"]
    assert (first["name"], clean["tp"], clean["fp"], clean["fn"]) == ("always_a_gun", 4, 3, 3)
    assert [run["conditions"] for run in (*first["others"], only_test)] == [first["conditions"]] * 3
    assert (first["without_leaked"]["leaked"], first["unknown_classes"]) == (1, ["knife"])
    assert json.loads(json.dumps(first)) == first


def test_a_function_gets_distorted_images_at_the_reference_size_and_can_be_fused(dataset):
    shapes = set()

    def in_daylight(image):
        shapes.add(image.shape)
        found = pd.DataFrame(always_a_gun(image))
        return found if image.mean() > 70 else found[:0]

    fused = gunset.evaluate(dataset, model=[in_daylight, lambda image: []], condition="gamma-5")

    own = fused["others"][0]["conditions"]
    assert (own["clean"]["tp"], own["gamma-5"]["tp"], shapes) == (4, 0, {(312, 416, 3)})
    assert [run["name"] for run in (fused, *fused["others"])] == ["wbf", "in_daylight", "lambda"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "returned None; return a table"),
        (np.zeros((1, 6)), "return a table"),
        ([{"label": "gun", **CORNERS}], "a box with no 'score'"),
        ([{"label": "gun", **CORNERS, "score": 90}], "not from 0 to 1"),
        ([{"label": "gun", **CORNERS, "x2": 20, "score": 1}], "not a width and height"),
        ([{"label": "gun", "x1": 0.1, "y1": 0.1, "x2": 0.5, "y2": 0.5, "score": 1}], "in fractions"),
        ([{"label": 0, **CORNERS, "score": 1}], "matched by name"),
    ],
)
def test_what_a_function_gets_wrong_is_named(dataset, answer, message):
    with pytest.raises(GunsetError, match=message):
        gunset.evaluate(dataset, model=lambda image: answer)


def test_predict_returns_boxes_that_score_as_the_weights_do(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    few, weights = gunset.read(shared / "data/guns-knives-coco"), shared / "detector/knife-pistol.pt"
    few = few.select(np.arange(len(few)) % 20 == 0)

    table = gunset.predict(few, model=weights, min_score=0).table

    scores = gunset.evaluate(few, model=weights, predictions=table)
    assert scores["conditions"]["clean"]["ap50"] > 0.4
    assert scores["others"][0]["conditions"] == scores["conditions"]
    assert list(tmp_path.iterdir()) == []

    Image.new("RGB", (300, 300)).save(tmp_path / "black.png")
    blacked_out = scores.dataset.assign(path=str(tmp_path / "black.png"))
    assert gunset.evaluate(blacked_out, model=weights)["conditions"]["clean"]["tp"] == 0


def test_tables_and_answers_are_taken_as_people_write_them(dataset):
    row = {"label": torch.tensor(0), **CORNERS, "score": torch.tensor(0.75)}
    table = pd.DataFrame([row | {"file": "0012.jpg"}]).rename(columns=str.upper)

    first = gunset.evaluate(
        dataset, model=lambda image: [row], predictions=[table, pd.DataFrame([])], rename={0: "gun"}
    )

    assert [run["conditions"]["clean"]["tp"] for run in (first, *first["others"])] == [4, 1, 0]


def test_pytorch_and_supervision_get_only_images_whose_boxes_are_complete(dataset):
    pairs, theirs = dataset.where("split:train").to_torch(), dataset.where("split:train").to_supervision()

    images, targets = next(iter(torch.utils.data.DataLoader(pairs, 2, collate_fn=pairs.collate)))

    assert (len(pairs), len(theirs), theirs.classes) == (10, 10, ["gun", "knife"])
    assert (images[0].shape, images[0].dtype) == ((3, 120, 160), torch.float32)
    assert [pairs.classes[target["labels"].item()] for target in targets] == ["gun", "knife"]
    assert targets[1]["boxes"].tolist() == theirs[1][2].xyxy.tolist() == [[*CORNERS.values()]]
    assert theirs[1][2].class_id.tolist() == [1]


def test_a_loaded_workspace_is_filtered_saved_and_handed_back_without_undoing_later_labels(folder, tmp_path):
    settings = {"classes": ["gun", "knife"], "sources": [{"import": str(folder)}]}
    (tmp_path / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"toy": settings}}))
    gunset.build("toy", workspace=tmp_path)
    gunset.export("toy", tmp_path / "export", workspace=tmp_path)

    loaded = gunset.load("toy", workspace=tmp_path)

    assert loaded.images["status"].value_counts().to_dict()["rejected"] == len(loaded.where("finding:copy")) == 1
    loaded.where("-split:none").write(tmp_path / "old", to="yolo")
    assert gunset.diff(tmp_path / "old", tmp_path / "export") == []
    one = loaded.where("file:0002.jpg")
    replace(one, boxes=one.boxes.assign(x2=150.0)).write(tmp_path / "edited")
    for name in ("edited", "old"):
        gunset.label("toy", tmp_path / name, workspace=tmp_path)
    assert gunset.load("toy", tmp_path).where("file:0002.jpg").boxes["x2"].tolist() == [150]
    other = loaded.where("file:0004.jpg")
    replace(other, boxes=other.boxes[:0]).assign(status="negative").write(tmp_path / "emptied")
    assert gunset.label("toy", tmp_path / "emptied", workspace=tmp_path).changes["negatives"] == 1
    replace(one, boxes=one.boxes.assign(label="knife")).write(tmp_path / "voc", to="voc")
    assert "No file names gun" in str(gunset.label("toy", tmp_path / "voc", dry_run=True, workspace=tmp_path).findings)
    with pytest.raises(GunsetError, match=r"save it with \.write"):
        gunset.label("toy", one, workspace=tmp_path)
    with pytest.raises(GunsetError, match="never writes to"):
        loaded.write(folder / "inside")


def test_the_walkthrough_runs_and_shows_images_tables_and_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # The mock of an offline machine would refuse the kernel its loopback.
    yolo_folder(tmp_path / "their-dataset", {"train": 14, "test": 6}, names=("pistol", "<b>rifle"))
    notebook = nbformat.read(ROOT / "docs/walkthrough.ipynb", 4)
    slow = "import time\ngunset.evaluate(fresh, model=lambda image: time.sleep(0.3) or []);"
    notebook.cells.append(nbformat.v4.new_code_cell(slow))

    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    shown = [own[-1]["data"]["text/html"] for own in outputs]
    assert [shown[at].count("<img") for at in (0, 1)] == [12, 10]
    assert ("&lt;b&gt;rifle" in shown[0], "By condition" in shown[5], "worst misses" in shown[5]) == (True,) * 3
    assert [output["output_type"] for output in outputs[-1]] == ["display_data"]
    assert len(gunset.read(tmp_path / "fresh")) == 20


def test_reading_leaves_pillow_as_it_was(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48))).save(tmp_path / "phone.heic")
    Image.new("1", (20_000, 10_000)).save(tmp_path / "huge.png")
    script = """
import sys, warnings
from PIL import Image
before = Image.MAX_IMAGE_PIXELS
import gunset
print(gunset.read(sys.argv[1]).images["width"].tolist(), Image.MAX_IMAGE_PIXELS == before, "HEIF" in Image.OPEN)
print([each for each in warnings.filters if "PIL" in str(each)])
"""

    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("[20000, 64] True False\n[]\n", "")


def test_type_checkers_see_each_public_name_where_it_is_loaded_from():
    tree = ast.parse(Path(gunset.__file__).read_text(encoding="utf-8"))

    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("gunset")]

    declared = {alias.asname: node.module for node in imports for alias in node.names}
    assert declared == {name: getattr(gunset, name).__module__ for name in gunset.__all__}
