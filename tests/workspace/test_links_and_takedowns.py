import shutil
import sqlite3
from unittest.mock import Mock

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

import gunset
from gunset.core.images import load_image
from gunset.curation.duplicates.describe import FEATURES_METHOD, unpack_features
from gunset.demonstration.site import serve
from gunset.release.detail import fingerprints, matches_detail
from gunset.report.thumbnails import thumbnail
from tests.support import kinds_of, run_gunset, save_image, snapshot, write_files
from tests.workspace.test_build import configure

LOCAL = {"private_hosts": ["127.0.0.1"], "delay_seconds": 0}


def write_video(path, size=(320, 240), crf=18):
    ground = Image.open(save_image(path.with_name("ground.bmp"), (320, 240), seed=77))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": str(crf)})
        stream.width, stream.height = size
        for number in range(110):
            frame = ground.copy()
            ImageDraw.Draw(frame).rectangle((2 * number, 90, 2 * number + 50, 130), "black")
            container.mux(stream.encode(av.VideoFrame.from_image(frame.resize(size))))
        container.mux(stream.encode(None))


def write_gallery(site, names):
    write_files(site, {"index.html": "".join(f'<img src="{name}.jpg">' for name in names)})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a served gallery, which the workspace in the current folder has built and labelled."""
    monkeypatch.chdir(tmp_path)
    write_gallery(write_files(tmp_path / "site", {f"{n}.jpg": n for n in range(8)}), range(8))
    write_video(tmp_path / "site/clip.mp4")
    (tmp_path / "ws").mkdir()
    monkeypatch.chdir(tmp_path / "ws")
    with serve(tmp_path / "site") as address:
        configure(
            tmp_path / "ws",
            {"gallery": address, "name": "web", "licence": "CC0", **LOCAL},
            {"videos": f"{address}clip.mp4", **LOCAL},
        )
        gunset.build("guns")
        gunset.export("guns", "../todo", waiting=True)
        for picture in (tmp_path / "todo").rglob("*.jpg"):
            picture.with_suffix(".txt").write_text("0 0.25 0.5 0.2 0.4")
        gunset.label("guns", "../todo")
        gunset.build("guns")
        yield address


def test_a_links_only_release_rebuilds_to_the_same_images_and_labels(site, tmp_path):
    assert gunset.publish("guns", "../links", links_only=True)["links"] == 11
    gunset.export("guns", "../whole")

    rebuilt = gunset.rebuild("../links", "../again", **LOCAL)

    assert not list((tmp_path / "links").rglob("*.jpg"))
    assert "data:image" not in (tmp_path / "links/report.html").read_text(encoding="utf-8")
    assert len(gunset.read("../links").boxes) == 11
    assert kinds_of(rebuilt.checks) == ["checksum"] * 11
    assert gunset.diff("../whole", "../again") == []


def test_a_stopped_rebuild_resumes_without_fetching_again(site, tmp_path, monkeypatch):
    gunset.publish("guns", "../links", links_only=True)
    with monkeypatch.context() as full_disk:
        full_disk.setattr("gunset.jobs.rebuild.write_csv", Mock(side_effect=OSError("No space left")))
        with pytest.raises(OSError, match="No space"):
            gunset.rebuild("../links", "../again", **LOCAL)
    shutil.rmtree(tmp_path / "site")

    assert kinds_of(gunset.rebuild("../links", "../again", **LOCAL).checks) == ["checksum"] * 11


def test_dead_swapped_and_resized_links_are_each_reported(site, tmp_path):
    gunset.publish("guns", "../links", links_only=True)
    served = tmp_path / "site"
    (served / "0.jpg").unlink()
    write_files(served, {"1.jpg": 99})
    Image.open(served / "2.jpg").resize((400, 200), Image.Resampling.LANCZOS).save(served / "2.jpg")
    Image.open(served / "3.jpg").save(served / "3.jpg", quality=60)
    write_video(served / "clip.mp4", (640, 480), crf=24)

    checks, before, after = gunset.rebuild("../links", "../again", **LOCAL)

    found = sorted((check.file.split("/")[-1].split("-")[0], check.kind) for check in checks)
    assert found[:5] == [("0", "gone"), ("1", "changed"), ("2", "resized"), ("3", "fingerprint"), ("4", "checksum")]
    assert found[8:] == [("clip", "resized")] * 3
    assert (before[-1]["pictures"], after[-1]["pictures"]) == (11, 9)
    again = gunset.read("../again")
    (box,) = again.boxes[again.boxes["file"].str.contains("/2-")].itertuples(index=False)
    assert box[2:6] == (60, 60, 140, 140)
    for frame in again.images.dropna(subset="time").itertuples():
        assert np.flatnonzero(load_image(frame.path, grey=True)[190:250].max(0) < 12)[0] == pytest.approx(
            frame.time * 100, abs=2
        )


def test_only_unlicensed_images_are_links_by_default_and_private_hosts_are_not_trusted(site):
    result = run_gunset("publish", "guns", "../mixed")

    assert "3 of them are links" in result.stdout
    checks = gunset.rebuild("../mixed", "../again", delay_seconds=0).checks
    assert kinds_of(checks) == ["checksum"] * 8 + ["gone"] * 3
    assert all("private address" in check.message for check in checks if check.kind == "gone")


def test_a_release_cannot_name_a_file_outside_itself(site, tmp_path):
    gunset.publish("guns", "../mixed")
    manifest = tmp_path / "mixed/manifest.csv"
    manifest.write_text(manifest.read_text().replace("images/train/", "images/train/../../../", 1))

    with pytest.raises(gunset.GunsetError, match=r"manifest\.csv:\d+ cannot be used"):
        gunset.rebuild("../mixed", "../again", **LOCAL)


def test_the_detail_survives_resizing_but_sees_a_small_gun_appear(tmp_path):
    frame = Image.open(save_image(tmp_path / "a.jpg", (1280, 720)))
    detail = fingerprints((str(tmp_path / "a.jpg"), True))[1]
    frame.resize((640, 360)).save(tmp_path / "small.jpg", quality=50)
    ImageDraw.Draw(frame).rectangle((620, 350, 660, 370), "black")
    frame.save(tmp_path / "gun.jpg")

    assert [matches_detail(str(tmp_path / name), detail) for name in ("small.jpg", "gun.jpg")] == [True, False]


def test_a_takedown_leaves_no_trace_and_the_image_does_not_come_back(site, tmp_path):
    served, workspace = tmp_path / "site", tmp_path / "ws"
    Image.open(served / "3.jpg").resize((150, 75)).save(served / "small.jpg")
    write_files(served / "more", {"index.html": '<img src="../small.jpg">'})
    first = [
        {"gallery": site, "name": "web", "licence": "CC0", **LOCAL},
        {"gallery": f"{site}more/", "name": "more", **LOCAL},
    ]
    configure(workspace, *first)
    gunset.build("guns")
    gunset.publish("guns", "../one")
    with sqlite3.connect(workspace / ".gunset/catalogue.sqlite") as db:
        sql = "SELECT substr(value, 5) FROM computed JOIN sightings ON key = sha256 WHERE method = ? AND url = ?"
        view = bytes(unpack_features(db.execute(sql, (FEATURES_METHOD, f"{site}3.jpg")).fetchone()[0])[-1])
    db.close()
    traces = [(served / name).read_bytes()[-900:] for name in ("3.jpg", "small.jpg")]
    traces += [thumbnail(str(served / "3.jpg"))[-900:].encode(), view[-300:]]

    def traces_left():
        return [trace in b"".join(snapshot(workspace).values()) for trace in traces]

    assert traces_left() == [True] * 4
    declined = run_gunset("remove", f"{site}3.jpg", input="n\n")
    assert (declined.returncode, traces_left()) == (1, [True] * 4)
    assert "more/small-" in declined.stdout
    assert f"release 1 of guns, written to {tmp_path / 'one'}" in declined.stdout

    assert gunset.remove(f"{site}3.jpg", yes=True).done

    assert traces_left() == [False] * 4
    assert gunset.verify() == []
    Image.open(served / "3.jpg").resize((300, 150)).save(served / "large.jpg")
    write_files(served / "new", {"index.html": '<img src="../large.jpg"><img src="other.jpg">', "other.jpg": 50})
    configure(workspace, *first, {"gallery": f"{site}new/", "name": "new", **LOCAL})
    traces.append((served / "large.jpg").read_bytes()[-900:])
    account = gunset.build("guns", recrawl=True)
    assert (account["sources"], account["failed"]["taken_down"]) == ({"web": 7, "more": 0, "new": 2}, 2)
    (held,) = account["held"]
    assert held.startswith("new/large-")
    gunset.remove(held, yes=True)
    gunset.build("guns")
    assert traces_left() == [False] * 5
    assert gunset.publish("guns", "../two")["number"] == 2
    assert kinds_of(gunset.diff("../one", "../two")) == ["removed"]


def test_a_takedown_never_deletes_the_users_own_file_but_names_it(tmp_path):
    configure(write_files(tmp_path, {"data/a.jpg": 0, "data/b.jpg": 1}))
    gunset.build("guns", workspace=tmp_path)

    removal = gunset.remove("a.jpg", yes=True, workspace=tmp_path)
    write_files(tmp_path, {"data/c.jpg": 2})

    assert removal[:2] == (["data/a.jpg"], ["your own file a.jpg, in data"])
    assert (tmp_path / "data/a.jpg").exists()
    assert gunset.build("guns", workspace=tmp_path)["sources"] == {"data": 2}


def test_a_videos_address_takes_down_its_frames_and_names_the_kept_video(tmp_path):
    write_video(tmp_path / "clip.mp4")
    with serve(tmp_path) as address:
        configure(tmp_path, {"videos": f"{address}clip.mp4", "keep_videos": True, **LOCAL})
        gunset.build("guns", workspace=tmp_path)

    removal = gunset.remove(f"{address}clip.mp4", yes=True, workspace=tmp_path)

    assert len(removal.pictures) == 3
    assert [place.startswith("the kept video") for place in removal.elsewhere] == [True]
    assert not list(tmp_path.glob(".gunset/**/*.jpg"))
    assert gunset.verify(workspace=tmp_path) == []
