import json
import re
import shlex

import pandas as pd
import pytest
from PIL import Image, ImageOps

import gunset
from tests.support import SHARED, run_gunset, snapshot, write_files, yolo_files


@pytest.fixture
def messy(tmp_path):
    files = yolo_files(range(12), folder="train/") | yolo_files([20, 21], folder="val/")
    files |= yolo_files([3, 21, 30], folder="test/") | {
        "train/images/again.jpg": 5,
        "train/labels/again.txt": files["train/labels/5.txt"],
        "train/images/broken.jpg": "<html>",
        "train/images/bare.jpg": 40,
        "train/labels/1.txt": "0 .5 .5 .2 .2\n0 .5 .5 .2 .2",
        "train/labels/2.txt": "0 .5 .5 .2 .2\n0 .5 oops",
        "train/labels/gone.txt": "0 .5 .5 .2 .2",
    }
    return write_files(tmp_path / "messy", files)


def test_every_change_is_made_and_listed_and_test_stays(messy, tmp_path):
    before = snapshot(messy)

    summary = json.loads(run_gunset("clean", messy, tmp_path / "out", "--json").stdout)

    assert pd.read_csv(tmp_path / "out/changes.csv")[["file", "change"]].to_numpy().tolist() == [
        ["train/images/1.jpg", "box_removed"],
        ["train/images/2.jpg", "set_aside"],
        ["train/images/3.jpg", "removed"],
        ["train/images/again.jpg", "removed"],
        ["train/images/bare.jpg", "set_aside"],
        ["train/images/broken.jpg", "removed"],
        ["train/labels/gone.txt", "removed"],
        ["val/images/21.jpg", "removed"],
    ]
    cleaned = gunset.audit(tmp_path / "out")
    assert (summary["splits"], summary["findings"]) == ({"train": 10, "val": 1, "test": 3}, {"unlabelled": 2})
    assert (cleaned.dataset.format, cleaned.findings) == ("yolo", [])
    assert len(cleaned.dataset.where("file:2.jpg").boxes) == 1
    assert snapshot(messy) == before


@pytest.mark.parametrize("resplit", [False, True])
def test_cleaning_twice_changes_nothing(messy, tmp_path, resplit):
    gunset.clean(messy, tmp_path / "once", resplit=resplit)

    assert gunset.clean(tmp_path / "once", tmp_path / "twice").changes.empty
    assert gunset.diff(tmp_path / "once", tmp_path / "twice") == []


def test_a_new_split_lists_each_image_that_moved(messy, tmp_path):
    result = gunset.clean(messy, tmp_path / "out", resplit=True)

    moved = {file for file, split in result.dataset.usable().images[["file", "split"]].to_numpy() if split not in file}
    assert moved == set(result.changes["file"][result.changes["change"] == "moved"]) != set()


def test_class_folders_keep_their_classes(tmp_path):
    data = write_files(tmp_path / "set", {"gun/1.jpg": 1, "gun/2.jpg": 1, "gun/3.jpg": "", "drill/4.jpg": 4})

    gunset.clean(data, tmp_path / "out")

    assert gunset.read(tmp_path / "out").images["label"].tolist() == ["drill", "gun"]


def test_a_group_that_train_cannot_spare_goes_to_train(tmp_path):
    data = gunset.read(
        write_files(tmp_path / "set", yolo_files(range(10), folder="train/") | yolo_files([20, 21], folder="test/"))
    )
    data.images.loc[data.images["source_id"] != "21", "group"] = "one video"

    result = gunset.clean(data, tmp_path / "out")

    assert result.changes.to_numpy().tolist() == [["test/images/20.jpg", "moved", "from test to train"]]


def test_a_copy_with_other_labels_is_left_for_a_person(tmp_path):
    data = write_files(tmp_path / "set", yolo_files([1, 2], folder="test/") | {"test/labels/3.txt": "0 .1 .1 .1 .1"})
    ImageOps.mirror(Image.open(data / "test/images/1.jpg")).save(data / "test/images/3.jpg", quality=95)

    printed = run_gunset("clean", data, tmp_path / "out").stdout

    assert "1   Copies whose labels disagree" in printed
    assert len(gunset.read(tmp_path / "out").boxes) == 3


REAL = {
    name: []
    for name in (
        "frames-voc",
        "guns-bboxtool",
        "guns-knives-coco",
        "guns-knives-yolo",
        "lookalikes-folders",
        "originals",
        "rendered-coco",
    )
} | {"youtube-gdd/YouTube-GDD_test_labels.zip": ["--image-size", "1280x720"]}


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("name", REAL)
def test_what_an_audit_recommends_removes_its_findings_adds_none_and_loses_no_box(name, tmp_path):
    data, size = SHARED / "data" / name, (1280, 720) if REAL[name] else None
    printed = run_gunset("audit", data, *REAL[name], "--csv", "findings.csv", cwd=tmp_path).stdout
    (command,) = re.findall(r"gunset .*", printed)

    assert run_gunset(*shlex.split(command)[1:], cwd=tmp_path).returncode == 0

    kinds, after = set(pd.read_csv(tmp_path / "findings.csv")["kind"]), gunset.audit(tmp_path / "DIR", image_size=size)
    fixed = {"leak", "series", "copy", "unlabelled", "unreadable", "repeated_box", "in_two_splits"}
    assert after.summary()["findings"].keys() <= kinds - fixed
    changes, manifest = (pd.read_csv(tmp_path / f"DIR/{table}.csv") for table in ("changes", "manifest"))
    given = gunset.read(data, image_size=size).boxes["file"].value_counts()
    kept = after.dataset.boxes["file"].map(manifest.set_index("file")["original"]).value_counts()
    repeats = changes["file"][changes["change"] == "box_removed"].value_counts()
    unremoved = given.drop(changes["file"][changes["change"] == "removed"], errors="ignore")
    assert kept.add(repeats, fill_value=0).to_dict() == unremoved.to_dict()


def test_a_dispute_between_copies_outlasts_a_new_split_and_a_leak(tmp_path):
    files = yolo_files(range(12), folder="train/") | {"test/images/x.jpg": 1, "test/labels/x.txt": "", "LICENSE": "CC0"}
    data = write_files(tmp_path / "set", files)

    kept, resplit = (gunset.clean(data, tmp_path / str(again), resplit=again) for again in (False, True))

    assert kept.changes["reason"].tolist() == [
        "is a copy of test/images/x.jpg, in test, and their labels disagree (1 box)"
    ]
    assert ("labels_disagree", "test/images/x.jpg") in [finding[:2] for finding in kept.findings]
    assert resplit.dataset.where("file:1.jpg,x.jpg").images["split"].tolist() == ["train", "train"]
    assert (tmp_path / "True/LICENSE").read_text() == "CC0"


def test_a_split_that_ends_empty_is_named(tmp_path):
    data = write_files(tmp_path / "set", yolo_files(range(3), folder="train/") | {"test/images/9.jpg": 9})

    assert "split_emptied" in gunset.clean(data, tmp_path / "out").summary()["findings"]
