import os
import socket
import sys
import threading

import psutil
import pytest
import yaml
from PIL import Image, ImageOps

import gunset
from gunset import GunsetError
from gunset.core.cluster import Cluster
from gunset.core.executor import map_items, on_cluster, using_workers
from gunset.core.images import header_or_reason
from tests.cluster import cluster, running_cluster  # noqa: F401
from tests.crawlers.clips import write_clip
from tests.manual.reader import follow
from tests.support import run_gunset, snapshot, write_files, yolo_files

# ruff: noqa: F811


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Thirty images, a mirrored copy, a blank one and a broken one, named from a folder that no worker stands in."""
    write_files(tmp_path / "data", yolo_files(range(30)) | {"images/broken.jpg": "no image"})
    ImageOps.mirror(Image.open(tmp_path / "data/images/3.jpg")).save(tmp_path / "data/images/mirrored.jpg")
    Image.new("RGB", (200, 100)).save(tmp_path / "data/images/blank.jpg")
    monkeypatch.chdir(tmp_path)
    return "data"


def forbid_here(monkeypatch, *functions):
    for function in functions:
        monkeypatch.setattr(function, lambda *_, **__: pytest.fail("this ran in the driver"))


def test_even_short_work_runs_on_the_workers_and_keeps_its_order(cluster):
    with using_workers(None, cluster.address), using_workers(1):
        assert on_cluster()
        results = list(map_items(lambda number: (number, os.getpid()), range(300), ""))

    assert not on_cluster()
    assert [number for number, _ in results] == list(range(300))
    assert {pid for _, pid in results} <= cluster.worker_pids()


def test_an_audit_on_the_cluster_equals_the_local_one(cluster, data, monkeypatch):
    local = gunset.audit(data)
    forbid_here(monkeypatch, "gunset.core.images._open")

    spread = gunset.audit(data, scheduler=cluster.address)

    assert {"copy", "blank", "unreadable"} <= local.summary()["findings"].keys()
    assert spread.findings == local.findings
    assert spread.dataset.images.equals(local.dataset.images)


def test_frames_on_the_cluster_equal_the_local_ones(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"videos/1.mp4": "no video"}))
    for number in (0, 2, 3, 4):
        write_clip(tmp_path / f"videos/{number}.mp4", 30 + 20 * number)
    local = gunset.frames("videos", "local", limit=3)
    forbid_here(monkeypatch, "av.open")

    spread = gunset.frames("videos", "spread", limit=3, scheduler=cluster.address)

    columns = ["file", "time", "video", "sha256"]
    assert set(local.images["video"]) == {"0.mp4", "2.mp4", "3.mp4"}
    assert spread.images[columns].equals(local.images[columns])
    assert spread.findings == local.findings
    assert sorted(os.listdir("spread")) == sorted(os.listdir("local"))


def test_a_build_whose_worker_is_killed_equals_the_local_one(cluster, data, tmp_path, monkeypatch):
    recipe = yaml.safe_dump({"datasets": {"guns": {"classes": ["gun"], "sources": [{"import": "../data"}]}}})
    write_files(tmp_path, {"local/datasets.yaml": recipe, "spread/datasets.yaml": recipe})
    gunset.build("guns", workspace="local")
    gunset.export("guns", "local/out", workspace="local")
    died = tmp_path / "died"

    def die_at_the_next_picture():
        import gunset.curation.duplicates.describe as features

        def die_once(view, find=features.find_keypoints):
            if not died.exists():
                died.touch()
                psutil.Process().kill()
            return find(view)

        features.find_keypoints = die_once

    before = cluster.worker_pids()
    cluster.client.run(die_at_the_next_picture)
    built = run_gunset("build", "guns", "--scheduler", cluster.address, cwd="spread")
    gunset.export("guns", "spread/out", workspace="spread", scheduler=cluster.address)

    assert built.returncode == 0, built.stderr
    assert died.exists()
    assert cluster.worker_pids() != before
    assert snapshot(tmp_path / "spread/out") == snapshot(tmp_path / "local/out")


def test_the_manuals_command_runs(cluster, data, tmp_path):
    write_files(tmp_path, {"datasets.yaml": "datasets: {guns: {classes: [gun], sources: [{import: data}]}}"})

    assert "Ran gather, curate, split" in follow("scale.md", replacements={"tcp://head:8786": cluster.address})


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_an_image_does_not_call_it_unreadable(cluster, data):
    only_ours = "/proc/self/cwd/data/images/0.jpg"  # Another place in each process, like a disk that is not shared.

    with using_workers(None, cluster.address), pytest.raises(GunsetError, match=f"cannot see {only_ours}"):
        list(map_items(header_or_reason, [only_ours], ""))


def test_another_version_of_gunset_is_refused(cluster, data, monkeypatch):
    theirs = gunset.__version__
    monkeypatch.setattr(gunset, "__version__", "99")

    with pytest.raises(GunsetError, match=f"has gunset {theirs}; install gunset 99 there"):
        gunset.dedup(data, scheduler=cluster.address)


def test_a_scheduler_with_no_workers_or_that_stops_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr("gunset.core.cluster._FIRST_WORKER_S", 0)
    with running_cluster(tmp_path, workers=0) as idle:
        with pytest.raises(GunsetError, match="has no workers"):
            gunset.dedup(tmp_path, scheduler=idle.address)

        pool = Cluster(idle.client, idle.address)
        future = pool.submit(abs, [1])
        threading.Timer(0.2, psutil.Process(idle.scheduler.pid).kill).start()
        with pytest.raises(GunsetError, match="stopped answering"):
            pool.result(future)


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{port}", "carrier-pigeon://127.0.0.1:{port}", "", "127.0.0.1:port"]
)
def test_an_address_that_does_not_answer_is_a_clear_error(address, tmp_path, monkeypatch):
    monkeypatch.setattr("gunset.core.cluster._CONNECT_S", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(GunsetError, match="No Dask scheduler answers"):
            gunset.dedup(tmp_path, scheduler=address.format(port=closed.getsockname()[1]))


def test_without_dask_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "gunset.core.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)

    with pytest.raises(GunsetError, match="pip install distributed"):
        gunset.dedup(tmp_path, scheduler="unused")
