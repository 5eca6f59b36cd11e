import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

import gunset
from gunset.core.cache import UserCache
from gunset.core.checksums import file_sha256
from gunset.demonstration.site import serve
from gunset.store.catalogue import Step, open_catalogue
from gunset.store.decisions import load_marks
from gunset.workspace.project import open_project
from tests.support import kinds_of, run_gunset, write_files, yolo_files
from tests.workspace.test_build import configure

CATALOGUE = Path(".gunset/catalogue.sqlite")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    write_files(tmp_path / "data", yolo_files(range(6)))
    configure(tmp_path, {"import": "data", "licence": "CC0"})
    monkeypatch.chdir(tmp_path)
    gunset.build("guns")
    return tmp_path


def stored(picture):
    sha256 = file_sha256(picture)
    return Path(".gunset/files", sha256[:2], sha256)


def flip_in(path, text):
    """Change one bit of each occurrence, as SQLite would never notice."""
    content = path.read_bytes()
    assert text in content
    path.write_bytes(content.replace(text, text[:-1] + bytes([text[-1] ^ 1])))


def test_a_changed_value_in_the_catalogue_is_found_and_put_back(workspace):
    gunset.mark("guns", "0.jpg", group="range day")
    flip_in(CATALOGUE, b"range day")

    assert "differs from the backup" in gunset.verify()[0].message
    repaired = run_gunset("verify", "--repair")

    assert (repaired.returncode, repaired.stdout[:9]) == (0, "repaired:")
    with open_project("guns", None, writing=False) as project:
        assert [mark.group for mark in load_marks(project.catalogue, "guns").values()] == ["range day"]


def test_a_lost_catalogue_is_not_started_afresh(workspace):
    CATALOGUE.unlink()

    with pytest.raises(gunset.GunsetError, match=r"missing or empty.*verify --repair"):
        gunset.build("guns")

    assert kinds_of(gunset.verify(repair=True)) == ["repaired"]
    assert gunset.build("guns")["ran"] == []


def test_a_damaged_backup_never_takes_the_catalogues_place(workspace):
    for path in (CATALOGUE, CATALOGUE.with_name("backup.sqlite")):
        path.write_bytes(path.read_bytes()[:9000])

    [finding] = gunset.verify(repair=True)

    assert (finding.kind, "has no sound backup" in finding.message) == ("damaged", True)


def test_a_damaged_cached_value_is_not_used(tmp_path):
    with open_catalogue(tmp_path) as catalogue:
        catalogue.save("method", {"a": b"first value", "b": b"second"})
    flip_in(tmp_path / "catalogue.sqlite", b"first value")

    with open_catalogue(tmp_path) as catalogue:
        assert catalogue.load("method", ["b"]) == {"b": b"second"}
        for use in (catalogue.check_computed, lambda: catalogue.load("method", ["a"])):
            with pytest.raises(gunset.GunsetError, match="verify --repair"):
                use()


def test_a_damaged_image_stops_export_and_build_until_it_is_repaired(workspace):
    write_files(workspace / "data", yolo_files([6]))
    gunset.build("guns", until="gather")
    for name in ("0.jpg", "6.jpg"):
        stored(f"data/images/{name}").write_bytes(b"rot")

    for command in (lambda: gunset.export("guns", "out"), lambda: gunset.build("guns")):
        with pytest.raises(gunset.GunsetError, match="is damaged in the store"):
            command()

    assert kinds_of(gunset.verify(repair=True)) == ["repaired"] * 2
    assert gunset.build("guns")["images"]["labelled"] == 7


def test_a_crawled_image_is_fetched_again_or_else_can_be_removed(tmp_path, monkeypatch):
    site = write_files(tmp_path / "site", {"index.html": '<img src="a.jpg"><img src="b.jpg">', "a.jpg": 0, "b.jpg": 1})
    monkeypatch.chdir(tmp_path)
    with serve(site) as address:
        configure(tmp_path, {"gallery": address, "delay_seconds": 0})
        gunset.build("guns")
        for name in ("a.jpg", "b.jpg"):
            stored(site / name).write_bytes(b"rot")  # The crawler's file is the same one.
        (site / "b.jpg").unlink()

        repaired, left = gunset.verify(repair=True)

    assert (repaired.kind, Path(repaired.file).read_bytes()) == ("repaired", (site / "a.jpg").read_bytes())
    assert (left.kind, "its source no longer gives" in left.message) == ("damaged", True)
    gunset.remove(left.message.split()[1].rstrip(","), yes=True)
    assert gunset.verify() == []


def test_damaged_weights_are_named_and_dropped_for_the_next_build(workspace):
    weights = write_files(workspace / ".gunset/runs/a", {"weights.pt": "learnt", "run.json": "{}"}) / "weights.pt"
    run = {"name": "nano", "folder": ".gunset/runs/a", "weights": weights.name, "weights_sha256": file_sha256(weights)}
    with open_project("guns", None, writing=True) as project:
        project.catalogue.record_step("guns", "train", Step("key", {"baselines": [run]}))
    assert gunset.verify() == []
    weights.write_text("rot")

    assert [finding[:2] for finding in gunset.verify()] == [("damaged", ".gunset/runs/a/weights.pt")]
    assert kinds_of(gunset.verify(repair=True)) == ["repaired"]
    assert (weights.parent.exists(), gunset.verify()) == (False, [])
    assert gunset.status("guns")["next"] == ["gunset build guns"]


def test_a_publish_that_fails_takes_no_number_and_leaves_an_empty_folder_empty(workspace, monkeypatch):
    (workspace / "out").mkdir()
    with monkeypatch.context() as full_disk:
        full_disk.setattr(
            "gunset.workspace.commands.publish.write_checksums", Mock(side_effect=OSError("No space left"))
        )
        with pytest.raises(OSError, match="No space"):
            gunset.publish("guns", "out")
    write_files(workspace / "out", {".gunset.partial/images/left-by-a-kill.jpg": 0})
    gunset.mark("guns", "0.jpg", reject=True)
    gunset.build("guns")

    assert gunset.publish("guns", "out")["number"] == 1
    assert (len(gunset.read("out")), gunset.verify("out"), list(workspace.glob("out/.*"))) == (5, [], [])


def test_a_release_whose_boxes_are_cut_short_gives_no_negatives(workspace):
    gunset.publish("guns", "out")
    Path("out/boxes.csv").write_bytes(b"".join(Path("out/boxes.csv").read_bytes().splitlines(keepends=True)[:-1]))

    with pytest.raises(gunset.GunsetError, match=r"boxes\.csv cannot be used \(it has no row for images/"):
        gunset.rebuild("out", "again")


def test_a_manifest_that_pandas_has_saved_again_reads_the_same(workspace):
    gunset.publish("guns", "out")
    manifest = shutil.copytree("out", workspace / "saved") / "manifest.csv"
    manifest.write_bytes(manifest.read_bytes().replace(b",200,100,", b",200.0,100.0,"))

    assert gunset.diff("out", "saved") == []


def test_a_takedown_names_exports_clears_the_users_cache_and_leaves_other_datasets_alone(workspace, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: workspace / "cache")
    gone, kept = (file_sha256(f"data/images/{n}.jpg") for n in (0, 1))
    UserCache().save("boxes", {f"{gone}:clean": b"a", f"{kept}:clean": b"b"})
    write_files(workspace / "more", yolo_files([10, 11, 12]))
    datasets = {name: {"classes": ["gun"], "sources": [{"import": name}]} for name in ("data", "more")}
    Path("datasets.yaml").write_text(json.dumps({"datasets": datasets}))
    for name in datasets:
        gunset.build(name)
        gunset.export(name, f"{name}-export")
    datasets["data"]["classes"] = ["knife"]  # A build would now refuse it, which must not stop a takedown.
    Path("datasets.yaml").write_text(json.dumps({"datasets": datasets}))
    shutil.copy(CATALOGUE, CATALOGUE.with_name("catalogue.damaged"))

    removal = gunset.remove("data/images/0.jpg", yes=True)

    assert [place for place in removal.elsewhere if "the export" in place] == [f"the export in {workspace}/data-export"]
    assert list(UserCache().load("boxes", [f"{gone}:clean", f"{kept}:clean"])) == [f"{kept}:clean"]
    assert [path.name for path in [*workspace.glob("reports/*"), *workspace.glob(".gunset/*damaged*")]] == ["more.html"]
    with closing(sqlite3.connect(CATALOGUE.with_name("backup.sqlite"))) as backup:
        assert backup.execute("SELECT sha256 FROM tombstones").fetchall() == [(gone,)]


def test_a_takedown_names_each_folder_that_one_release_was_written_to(workspace):
    configure(workspace, {"import": "data", "licence": "CC0-1.0"})
    gunset.build("guns")

    numbers = [gunset.publish("guns", folder)["number"] for folder in ("first", "second")]

    assert numbers == [1, 1]
    places = gunset.remove("data/images/0.jpg").elsewhere
    assert [sum(str(workspace / folder) in place for place in places) for folder in ("first", "second")] == [1, 1]


def test_nothing_is_trained_on_a_damaged_image_that_still_decodes(workspace):
    path = stored("data/images/0.jpg")
    path.write_bytes(Path("data/images/1.jpg").read_bytes())
    configure(workspace, {"import": "data"}, baselines=[{"model": "yolov8n", "pretrained": False}])

    with pytest.raises(gunset.GunsetError, match="is damaged in the store"):
        gunset.build("guns")

    assert not list(workspace.glob(".gunset/runs/*"))
