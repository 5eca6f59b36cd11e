import csv
import subprocess
import sys

import pytest
from PIL import Image
from pycocotools.coco import COCO

import gunset
from gunset.core.checksums import file_sha256
from tests.support import run_gunset, save_image, snapshot, write_files, yolo_files
from tests.workspace.test_build import configure

OPEN = {"import": "data", "licence": "CC-BY-4.0"}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    write_files(tmp_path / "data", yolo_files(range(10)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def build(workspace, *sources):
    configure(workspace, *sources)
    gunset.build("guns")


def test_a_release_opens_as_yolo_and_coco_and_holds_nothing_private(workspace):
    exif = Image.Exif()
    exif[315] = "home address"
    save_image(workspace / "data/images/0.jpg", (200, 100), exif=exif)
    write_files(workspace / "bank-cctv", yolo_files([20, 21]))
    build(workspace, OPEN, {"import": "bank-cctv", "publish": False})

    assert gunset.publish("guns", "out") == {"number": 1, "pictures": 10, "links": 0, "withheld": 2}

    released = gunset.read("out")
    assert (len(released), len(released.boxes), set(released.images["licence"])) == (10, 10, {"CC-BY-4.0"})
    assert sum(len(COCO(path).anns) for path in workspace.glob("out/annotations/*.json")) == 10
    with open("out/manifest.csv") as manifest:
        assert all(file_sha256(f"out/{row['file']}") == row["sha256"] for row in csv.DictReader(manifest))
    everything = b"".join(snapshot(workspace / "out").values())
    assert not [secret for secret in (b"home address", b"bank-cctv", bytes(workspace)) if secret in everything]


def test_publishing_twice_gives_the_same_bytes_and_never_overwrites(workspace):
    build(workspace, OPEN)

    gunset.publish("guns", "one")
    gunset.publish("guns", "two")

    assert snapshot(workspace / "one") == snapshot(workspace / "two")
    with pytest.raises(gunset.GunsetError, match="already exists"):
        gunset.publish("guns", "one")


def test_images_with_no_licence_are_exported_but_not_published(workspace):
    build(workspace, {"import": "data"})

    with pytest.raises(gunset.GunsetError, match=r"licence:.*publish: false.*export"):
        gunset.publish("guns", "out")

    gunset.export("guns", "out", to="coco")
    assert len(gunset.read("out")) == 10


def test_a_damaged_stored_image_stops_the_release(workspace):
    build(workspace, OPEN)
    next(workspace.glob(".gunset/files/*/*")).write_bytes(b"rot")

    with pytest.raises(gunset.GunsetError, match="is damaged"):
        gunset.publish("guns", "out")
    assert not (workspace / "out").exists()


def test_an_image_rejected_since_the_build_stops_the_release(workspace):
    build(workspace, OPEN)
    gunset.mark("guns", "3.jpg", reject=True)

    with pytest.raises(gunset.GunsetError, match="gunset build guns"):
        gunset.publish("guns", "out")


def test_a_sources_leaky_split_is_published_only_when_asked(workspace):
    files = {}
    for seed, split in enumerate(["train", "test"]):
        files |= {f"{split}/abcdefghijk_30_60_00000{seed}.jpg": seed + 50}
        files |= {f"{split}/abcdefghijk_30_60_00000{seed}.txt": "0 .5 .5 .2 .2"}
    write_files(workspace / "leaky", files)
    build(workspace, OPEN, {"import": "leaky", "names": "gun", "licence": "MIT", "split": "keep"})

    with pytest.raises(gunset.GunsetError, match="--allow-leaks"):
        gunset.publish("guns", "out")

    gunset.publish("guns", "out", allow_leaks=True)
    assert "1 val and test images share a group" in (workspace / "out/README.md").read_text()


def test_a_moved_release_opens_in_other_tools(workspace, monkeypatch):
    write_files(workspace / "data", yolo_files(range(20)) | {"labels/0.txt": ""})
    build(workspace, OPEN)
    gunset.publish("guns", "out")
    moved = (workspace / "out").rename(workspace / "elsewhere")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(workspace / "hf"))
    import datasets
    import mlcroissant
    import supervision

    train = gunset.read(moved).by_split()["train"]
    expected = sorted(train.boxes["x1"])
    yolo = supervision.DetectionDataset.from_yolo(
        *(str(moved / p) for p in ("images/train", "labels/train", "data.yaml"))
    )
    assert sorted(x for _, _, found in yolo for x in found.xyxy[:, 0]) == pytest.approx(expected, abs=0.01)

    hugging_face = datasets.load_dataset(str(moved))
    assert {name: len(rows) for name, rows in hugging_face.items()} == {"train": 16, "validation": 2, "test": 2}
    assert sorted(box[0] for row in hugging_face["train"] for box in row["objects"]["bbox"]) == pytest.approx(expected)
    assert hugging_face["test"][0]["image"].size == (200, 100)

    croissant = mlcroissant.Dataset(moved / "croissant.json")
    assert not croissant.metadata.issues.errors
    boxes = [row for row in croissant.records("boxes") if row["boxes/label"] and b"/train/" in row["boxes/file"]]
    assert sorted(row["boxes/x1"] for row in boxes) == pytest.approx(expected)
    assert [row["images/image"].size for row in croissant.records("images")] == [(200, 100)] * 20


def test_a_change_makes_the_next_release_and_its_card_says_what_changed(workspace):
    build(workspace, OPEN)
    gunset.publish("guns", "one")
    write_files(workspace / "data", yolo_files([30, 31]) | {"labels/1.txt": "0 .3 .3 .2 .2"})
    (workspace / "data/images/2.jpg").unlink()
    gunset.build("guns")

    assert gunset.publish("guns", "two")["number"] == 2

    changes = [(kind, file.split("/")[-1]) for kind, file, _ in gunset.diff("one", "two")]
    assert changes == [("added", "30.jpg"), ("added", "31.jpg"), ("removed", "2.jpg"), ("relabelled", "1.jpg")]
    card = (workspace / "two/README.md").read_text(encoding="utf-8")
    assert "| added | 2 |\n| removed | 1 |\n| replaced | 0 |\n| relabelled | 1 |\n| moved | 0 |" in card


def test_diff_follows_an_image_through_a_new_name_split_and_format(workspace):
    write_files(workspace / "a", yolo_files([1, 2, 3], folder="train/"))
    gunset.convert("a", "same", to="voc")
    write_files(
        workspace / "b",
        yolo_files([1], folder="test/") | yolo_files([2, 3], folder="train/") | {"train/images/3.jpg": 99},
    )
    for name in ("images/2.jpg", "labels/2.txt"):
        (workspace / "b/train" / name).rename(workspace / "b/train" / name.replace("2", "two"))

    assert gunset.diff("a", "same") == []
    assert [change[:2] for change in gunset.diff("a", "b")] == [
        ("replaced", "train/images/3.jpg"),
        ("moved", "test/images/1.jpg"),
    ]


def test_annotators_appear_under_pseudonyms(workspace):
    build(workspace, OPEN)
    moved = {f"labels/{seed}.txt": "0 .3 .3 .2 .2" for seed in range(10)}
    gunset.label("guns", write_files(workspace / "moved", yolo_files(range(10)) | moved), author="first@example.org")
    gunset.build("guns")

    gunset.publish("guns", "out")

    assert b"first@example.org" not in b"".join(snapshot(workspace / "out").values())
    assert (workspace / "out/manifest.csv").read_text().count("person,annotator 1") == 10


def test_verify_names_what_is_wrong_in_a_release_and_in_the_store(workspace):
    build(workspace, OPEN)
    gunset.publish("guns", "out")
    assert gunset.verify("out") == gunset.verify() == []

    write_files(workspace / "out", {"data.yaml": "names: [toy]", "extra.txt": ""})
    (workspace / "out/CREDITS.md").unlink()
    rotten, lost, *_ = sorted(workspace.glob(".gunset/files/*/*"))
    rotten.write_bytes(b"rot")
    lost.unlink()

    assert [f[:2] for f in gunset.verify("out")] == [
        ("missing", "CREDITS.md"),
        ("damaged", "data.yaml"),
        ("added", "extra.txt"),
    ]
    assert [(f.kind, f.file[-64:]) for f in gunset.verify()] == [("damaged", rotten.name), ("missing", lost.name)]
    assert run_gunset("verify", "out").returncode == 1


def test_a_killed_publish_leaves_no_release(workspace):
    build(workspace, OPEN)
    script = "import os, gunset.workspace.commands.publish as p; "
    script += "p.write_checksums = lambda *_: os._exit(9); p.publish('guns', 'out')"

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9

    assert not (workspace / "out").exists()
    assert gunset.publish("guns", "out")["number"] == 1
    assert not list(workspace.glob(".*.partial"))
