"""A dataset that grows ends up as if it had been built at once, and costs little more than what is new."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from PIL import Image

import gunset
from gunset.store import members
from gunset.workspace.current import load_curated
from gunset.workspace.project import open_project
from gunset.workspace.steps import keys
from gunset.workspace.steps.curate import curate
from tests.support import write_files, yolo_files

RECIPE = "datasets: {guns: {classes: [gun], sources: [{import: ../data}]}}"


@pytest.fixture
def data(tmp_path):
    write_files(tmp_path, {"grown/datasets.yaml": RECIPE, "fresh/datasets.yaml": RECIPE})
    return write_files(tmp_path / "data", yolo_files(range(24)))


def query(workspace, sql):
    with closing(sqlite3.connect(workspace / ".gunset/catalogue.sqlite")) as catalogue:
        return catalogue.execute(sql).fetchall()


def add_shrunk_copy(data, number):
    Image.open(data / f"images/{number}.jpg").resize((160, 80)).save(data / f"images/small-{number}.jpg")
    write_files(data, {f"labels/small-{number}.txt": (data / f"labels/{number}.txt").read_text()})


def test_growing_gives_the_memberships_of_a_build_from_nothing(data, tmp_path):
    add_shrunk_copy(data, 1)
    gunset.build("guns", workspace=tmp_path / "grown")
    write_files(data, yolo_files([24, 25]) | {"labels/5.txt": "0 0.5 0.5 0.2 0.3"})
    for number in (2, 25):
        add_shrunk_copy(data, number)

    accounts = [gunset.build("guns", workspace=tmp_path / name) for name in ("grown", "fresh")]

    grown, fresh = (query(tmp_path / name, "SELECT * FROM memberships ORDER BY file") for name in ("grown", "fresh"))
    assert grown == fresh
    assert accounts[0]["dropped"] == {"copy": 3}


def test_a_version_stores_only_what_changed_and_older_ones_stay_whole(data, tmp_path):
    workspace, versions = tmp_path / "grown", []

    def build():
        version = gunset.build("guns", workspace=workspace)["split"]["version"]
        with open_project("guns", workspace, writing=False) as project:
            versions.append(members.load_version(project.catalogue, "guns", version))

    build()
    write_files(data, yolo_files([24]) | {"labels/5.txt": "0 0.5 0.5 0.2 0.3"})
    (data / "images/6.jpg").rename(tmp_path / "6.jpg")
    build()
    (tmp_path / "6.jpg").rename(data / "images/6.jpg")
    build()

    assert [len(version) for version in versions] == [24, 24, 25]
    assert query(workspace, "SELECT count(*) FROM frozen_pictures") == [(24 + 2 + 1,)]
    assert len(query(workspace, "SELECT DISTINCT split FROM version_pictures WHERE file LIKE '%/6.jpg'")) == 1
    with open_project("guns", workspace, writing=False) as project:
        for number, then in enumerate(versions, start=1):
            now = members.load_version(project.catalogue, "guns", number)
            assert now.images.equals(then.images)
            assert now.boxes.equals(then.boxes)


def test_what_curation_hands_on_is_what_it_stored(data, tmp_path):
    add_shrunk_copy(data, 3)
    write_files(data, {"images/unlabelled.jpg": 99, "labels/10.txt": "0 0.5 0.5 0.2 0.3\n0 0.1 0.1 0.1 0.1"})
    gunset.build("guns", workspace=tmp_path / "grown", until="gather")

    with open_project("guns", tmp_path / "grown", writing=True) as project:
        handed_on, stored = curate(project, keys.curate_key(project)), load_curated(project)

    pd.testing.assert_frame_equal(handed_on.images, stored.images, check_like=True)
    pd.testing.assert_frame_equal(handed_on.boxes, stored.boxes)


def test_status_and_frames_do_not_wait_for_pandas():
    modules = "gunset.cli.main, gunset.workspace.commands.status, gunset.jobs.frames, gunset.crawlers.video.source"
    code = f"import sys, {modules}; print('pandas' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
