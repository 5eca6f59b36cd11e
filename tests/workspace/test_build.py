import json
import shutil
import sqlite3
import subprocess
import sys

import pytest
import yaml
from PIL import Image, ImageFilter, ImageOps

import gunset
from gunset.demonstration.site import serve
from tests.support import GUNSET, run_gunset, save_image, snapshot, write_files, yolo_files

EVERY_STEP = ["gather", "curate", "split"]


def configure(folder, *sources, classes=("gun",), **settings):
    classes = classes if isinstance(classes, dict) else list(classes)
    dataset = {"classes": classes, "sources": list(sources or [{"import": "data"}]), **settings}
    (folder / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"guns": dataset}}, sort_keys=False))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    write_files(tmp_path / "data", yolo_files(range(20)))
    configure(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def frozen(folder, columns="file, split"):
    with sqlite3.connect(folder / ".gunset/catalogue.sqlite") as db:
        latest = "SELECT max(version) FROM versions"
        return db.execute(f"SELECT {columns} FROM version_pictures WHERE version = ({latest}) ORDER BY file").fetchall()


def test_a_second_build_does_nothing_and_the_source_is_untouched(workspace):
    before = snapshot(workspace / "data")

    first, second = gunset.build("guns"), gunset.build("guns")

    assert (first["ran"], second["ran"]) == (EVERY_STEP, [])
    assert [row["pictures"] for row in second["split"]["table"]] == [16, 2, 2, 20]
    assert snapshot(workspace / "data") == before


@pytest.mark.parametrize(
    ("source", "settings", "ran", "version"),
    [
        ({"licence": "MIT"}, {}, ["curate"], 1),
        ({"homepage": "https://example.org"}, {}, [], 1),
        ({}, {"quality": {"min_side_px": 32}}, ["curate"], 1),
        ({}, {"split": {"ratios": [60, 20, 20]}}, ["split"], 2),
        ({}, {"classes": {"firearm": ["gun"]}}, ["curate", "split"], 2),
    ],
)
def test_a_changed_setting_reruns_only_what_it_changes(workspace, source, settings, ran, version):
    gunset.build("guns")
    configure(workspace, {"import": "data", **source}, **settings)

    account = gunset.build("guns")

    assert (account["ran"], account["split"]["version"]) == (ran, version)


def test_until_stops_after_its_step(workspace):
    assert gunset.build("guns", until="gather")["ran"] == ["gather"]
    assert gunset.build("guns", until="annotate")["ran"] == ["curate"]
    assert gunset.status("guns")["next"] == ["gunset build guns"]


def test_a_moved_workspace_has_nothing_to_do(workspace, tmp_path_factory):
    gunset.build("guns")
    moved = shutil.copytree(workspace, tmp_path_factory.mktemp("elsewhere") / "moved")

    assert gunset.build("guns", workspace=moved)["ran"] == []


def test_growth_keeps_old_images_where_they_are_until_resplit(workspace):
    gunset.build("guns")
    before = frozen(workspace)
    write_files(workspace / "data", yolo_files(range(20, 50)))

    grown = gunset.build("guns")["split"]

    assert set(before) < set(frozen(workspace))
    assert (grown["version"], grown["grown_from"], [row["pictures"] for row in grown["table"]]) == (
        2,
        1,
        [40, 5, 5, 50],
    )
    again = gunset.build("guns", resplit=True)["split"]
    assert (again["version"], again["grown_from"]) == (3, 3)


def test_renaming_a_source_moves_nothing(workspace):
    gunset.build("guns")
    before = set(frozen(workspace, "sha256, split"))
    write_files(workspace / "data", yolo_files(range(20, 30)))
    configure(workspace, {"import": "data", "name": "renamed"})

    gunset.build("guns")

    assert before < set(frozen(workspace, "sha256, split"))


def test_an_edited_label_is_appended_and_the_old_version_keeps_its_own(workspace):
    gunset.build("guns")
    (workspace / "data/labels/3.txt").write_text("0 0.25 0.5 0.2 0.4")

    gunset.build("guns")

    with sqlite3.connect(workspace / ".gunset/catalogue.sqlite") as db:
        old, new = db.execute("SELECT boxes FROM version_pictures WHERE file LIKE '%/3.jpg' ORDER BY version")
        assert db.execute("SELECT count(*) FROM labellings").fetchone() == (21,)
    assert json.loads(new[0])[0][:5] == ["gun", 30, 30, 70, 70] != json.loads(old[0])[0][:5]


def test_a_mark_that_joins_two_frozen_splits_asks_for_a_resplit(workspace):
    gunset.build("guns")
    one_of = {split: file for file, split in frozen(workspace)}
    gunset.mark("guns", [one_of["train"], one_of["test"]], group="same range")

    with pytest.raises(gunset.GunsetError, match="--resplit"):
        gunset.build("guns")

    gunset.build("guns", resplit=True)
    assert dict(frozen(workspace))[one_of["train"]] == dict(frozen(workspace))[one_of["test"]]


def test_a_newcomer_that_links_two_splits_is_held_out_and_nothing_moves(workspace):
    gunset.build("guns")
    before = frozen(workspace)
    one_of = {split: file for file, split in before}
    # It is a mirrored copy of a train image, is kept, and is marked as one group with a test image.
    ImageOps.mirror(Image.open(workspace / one_of["train"])).save(workspace / "data/images/link.jpg")
    rows = (workspace / one_of["train"].replace("images", "labels")).with_suffix(".txt").read_text()
    write_files(workspace / "data", {"labels/link.txt": rows})
    gunset.build("guns", until="curate")
    gunset.mark("guns", "link.jpg", keep=True)
    gunset.mark("guns", ["link.jpg", one_of["test"]], group="same range")

    split = gunset.build("guns")["split"]

    assert (frozen(workspace), split["held_out"], split["leaked"]) == (before, 1, 0)
    assert "link two splits" in (workspace / "reports/guns.html").read_text(encoding="utf-8")


def test_unlabelled_and_incomplete_images_wait_and_are_never_negatives(workspace):
    write_files(
        workspace / "data", {"images/new.jpg": 90, "images/bad.jpg": 91, "labels/bad.txt": "0 .5 .5 .2 .2\n0 .5"}
    )

    account = gunset.build("guns")
    gunset.export("guns", "out")

    assert (account["waiting"], account["images"]["negative"], len(frozen(workspace))) == (2, 0, 20)
    assert gunset.read("out").images["status"].tolist() == ["labelled"] * 20


def test_labels_come_back_to_their_images_even_if_resized(workspace):
    write_files(workspace / "data", {"images/new.jpg": 90})
    gunset.build("guns")
    gunset.export("guns", "todo", waiting=True)
    (picture,) = (workspace / "todo").rglob("*.jpg")
    Image.open(picture).resize((100, 50)).save(picture)
    picture.with_suffix(".txt").write_text("0 0.25 0.5 0.2 0.4")

    assert gunset.label("guns", "todo").pictures == 1

    assert gunset.build("guns")["waiting"] == 0
    assert json.loads(dict(frozen(workspace, "file, boxes"))["data/images/new.jpg"])[0][:5] == ["gun", 30, 30, 70, 70]


def test_a_label_that_no_class_claims_stops_the_build_until_mapped_or_ignored(workspace):
    write_files(workspace / "data", yolo_files(range(21), ["Hand_Gun", "rifle", "car"]))
    configure(workspace, classes={"gun": ["handgun"]})
    with pytest.raises(gunset.GunsetError, match=r"datasets.yaml:7: no class claims '(rifle|car)' \(7 boxes\), '"):
        gunset.build("guns")

    configure(
        workspace, {"import": "data", "classes": {"rifle": "gun"}, "ignore": ["car"]}, classes={"gun": ["handgun"]}
    )
    account = gunset.build("guns")

    assert (account["boxes_read"], account["images"]["negative"]) == ({"gun": 14}, 7)


def test_a_source_that_never_labelled_a_class_must_say_why(workspace):
    configure(workspace, classes=["gun", "person"])
    with pytest.raises(gunset.GunsetError, match=r"absent: \[person\].*unlabelled: \[person\]"):
        gunset.build("guns")

    configure(workspace, {"import": "data", "unlabelled": ["person"]}, classes=["gun", "person"])
    assert gunset.build("guns")["waiting"] == 20
    configure(workspace, {"import": "data", "absent": ["person"]}, classes=["gun", "person"])
    assert gunset.build("guns")["waiting"] == 0


@pytest.mark.parametrize("empty", ["negative", "unlabelled", "rejected"])
def test_a_source_says_what_an_empty_label_file_means(workspace, empty):
    (workspace / "data/labels/0.txt").write_text("")
    configure(workspace, {"import": "data", "empty": empty})

    assert gunset.build("guns")["images"][empty] == 1


@pytest.mark.parametrize(("negative", "negatives", "waiting"), [(False, 0, 2), (True, 1, 1)])
def test_class_folders_wait_for_boxes_and_a_gun_folder_is_never_vouched_for(workspace, negative, negatives, waiting):
    write_files(workspace / "more", {"Drills/a.jpg": 90, "Machine_Guns/b.jpg": 91})
    configure(workspace, {"import": "data"}, {"import": "more", "negative": negative})

    account = gunset.build("guns")

    assert (account["images"]["negative"], account["waiting"]) == (negatives, waiting)


def test_a_copy_is_dropped_but_one_that_calls_a_gun_background_is_uncertain(workspace):
    label = (workspace / "data/labels/1.txt").read_text()
    write_files(workspace / "data", {"images/x.jpg": 1, "labels/x.txt": label, "images/y.jpg": 2, "labels/y.txt": ""})

    account = gunset.build("guns")

    assert account["dropped"] == {"copy": 1}
    assert (account["images"]["uncertain"], account["images"]["negative"], len(frozen(workspace))) == (1, 0, 20)


def test_a_persons_answer_outranks_a_copy_with_more_boxes(workspace):
    ImageOps.mirror(Image.open(workspace / "data/images/2.jpg")).save(workspace / "data/images/y.jpg")
    write_files(workspace, {"data/labels/y.txt": ""})
    gunset.build("guns", until="curate")
    write_files(workspace / "answer", {"y.jpg": (workspace / "data/images/y.jpg").read_bytes(), "y.txt": ""})

    gunset.label("guns", "answer")
    gunset.build("guns")

    assert [file for file, _ in frozen(workspace) if file.endswith(("/y.jpg", "/2.jpg"))] == ["data/images/y.jpg"]


def test_poor_images_are_rejected_when_crawled_and_only_flagged_when_the_users_own(workspace):
    write_files(workspace / "site", {"index.html": '<img src="sharp.jpg"><img src="soft.jpg">', "sharp.jpg": 90})
    for path, seed in (("site/soft.jpg", 91), ("data/images/soft.jpg", 92)):
        Image.open(save_image(workspace / path, (320, 240), seed)).filter(ImageFilter.GaussianBlur(9)).save(
            workspace / path
        )
    with serve(workspace / "site") as address:
        site = {"gallery": address, "delay_seconds": 0}
        configure(workspace, {"import": "data"}, site)
        assert gunset.build("guns")["dropped"] == {"blurred": 1}

    configure(workspace, {"import": "data", "quality": "reject"}, site)
    assert gunset.build("guns")["dropped"] == {"blurred": 2}  # With the site gone, so nothing was crawled again.
    gunset.mark("guns", f"{address}soft.jpg", keep=True)
    assert gunset.status("guns")["dropped"] == {"blurred": 1}


def test_a_mark_outlasts_builds_and_can_be_undone(workspace):
    gunset.build("guns")
    before = frozen(workspace)

    gunset.mark("guns", ["5.jpg", workspace / "data/images/6.jpg"], reject=True)
    assert gunset.build("guns")["dropped"] == {"marked": 2}
    gunset.mark("guns", ["5.jpg", "6.jpg"], undo=True)
    gunset.build("guns")

    assert frozen(workspace) == before


def test_a_source_can_keep_its_split_or_be_test_only(workspace):
    write_files(workspace / "published", yolo_files([30, 31], folder="train/") | yolo_files([32], folder="valid/"))
    write_files(workspace / "cctv", yolo_files([40, 41]))
    configure(
        workspace, {"import": "data"}, {"import": "published", "split": "keep"}, {"import": "cctv", "split": "test"}
    )

    gunset.build("guns")

    pinned = [split for file, split in frozen(workspace) if not file.startswith("data/")]
    assert pinned == ["test", "test", "train", "train", "val"]


def test_group_by_keeps_a_folder_in_one_split(workspace):
    shutil.rmtree(workspace / "data")
    for day in range(5):
        write_files(workspace / "data", yolo_files(range(day * 4, day * 4 + 4), folder=f"day{day}/"))
    configure(workspace, {"import": "data", "group_by": "folder"})

    gunset.build("guns")

    assert len({(file.split("/")[1], split) for file, split in frozen(workspace)}) == 5


KILL_AT_A_STATEMENT = """
import os, signal, sqlite3, sys
import gunset

left, connect = int(sys.argv[1]), sqlite3.connect

def count(statement):
    global left
    left -= 1
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(count)
    return connection

sqlite3.connect = traced
gunset.build("guns")
print(-left)
"""


def test_a_build_killed_at_any_point_resumes_to_the_same_dataset_and_split(workspace):
    def build(kill_at):
        return subprocess.run(
            [sys.executable, "-c", KILL_AT_A_STATEMENT, str(kill_at)], capture_output=True, check=False
        )

    write_files(workspace / "data", {"images/x.jpg": 1, "images/y.jpg": 90})
    statements = int(build(0).stdout)
    columns = 'file, sha256, split, "group", boxes'
    expected = frozen(workspace, columns), gunset.status("guns")

    for kill_at in range(10, statements, statements // 9):
        shutil.rmtree(workspace / ".gunset")
        assert build(kill_at).returncode == -9
        gunset.build("guns")
        assert (frozen(workspace, columns), gunset.status("guns")) == expected


def test_two_builds_at_once_take_turns(workspace):
    builds = [subprocess.Popen([GUNSET, "build", "guns"], stdout=subprocess.PIPE, text=True) for _ in range(2)]

    first_lines = sorted(build.communicate()[0].splitlines()[0] for build in builds)

    assert first_lines == ["Nothing to do.", "Ran gather, curate, split."]
    assert json.loads(run_gunset("status", "guns", "--json", cwd=workspace / "data").stdout)["images"]["labelled"] == 20


def test_a_newer_store_is_refused_and_a_later_migration_keeps_the_data(workspace, monkeypatch):
    from gunset.store import schema

    gunset.build("guns")
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE files ADD COLUMN extra TEXT"])
        assert gunset.build("guns")["ran"] == []

    with pytest.raises(gunset.GunsetError, match="format 4, newer"):
        gunset.status("guns")
