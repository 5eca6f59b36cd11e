import csv

import pytest
from PIL import Image
from pycocotools.coco import COCO

import gunset
from gunset.core.checksums import file_sha256
from gunset.release.licences import allows_sharing
from tests.support import save_picture, snapshot, write_files, yolo_files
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
    save_picture(workspace / "data/images/0.jpg", (200, 100), exif=exif)
    write_files(workspace / "bank-cctv", yolo_files([20, 21]))
    build(workspace, OPEN, {"import": "bank-cctv", "publish": False})

    assert gunset.publish("guns", "out") == {"version": 1, "pictures": 10, "withheld": 2}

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


def test_pictures_with_no_licence_are_exported_but_not_published(workspace):
    build(workspace, {"import": "data"})

    with pytest.raises(gunset.GunsetError, match=r"licence:.*publish: false.*export"):
        gunset.publish("guns", "out")

    gunset.export("guns", "out", to="coco")
    assert len(gunset.read("out")) == 10


def test_a_damaged_stored_picture_stops_the_release(workspace):
    build(workspace, OPEN)
    next(workspace.glob(".gunset/files/*/*")).write_bytes(b"rot")

    with pytest.raises(gunset.GunsetError, match="is damaged"):
        gunset.publish("guns", "out")
    assert not (workspace / "out").exists()


def test_a_picture_rejected_since_the_build_stops_the_release(workspace):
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
    assert "1 val and test pictures share a group" in (workspace / "out/README.md").read_text()


def test_only_known_open_licences_allow_sharing():
    shared = ["CC BY-SA 4.0", "CC-BY-4.0", "CC0", "Public domain", "CC BY", "MIT", "Apache-2.0", "GPLv3"]
    closed = [
        None,
        "",
        "unknown",
        "All rights reserved",
        "Standard YouTube License",
        "fair use",
        "not CC BY",
        "Mitchell",
    ]

    assert [licence for licence in shared + closed if allows_sharing(licence)] == shared
