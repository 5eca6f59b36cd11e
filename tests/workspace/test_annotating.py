"""What `gunset annotate` does with no server."""

import json
import shutil
import socket

import pytest

import gunset
from gunset.annotation import server
from gunset.demonstration.site import serve
from tests.annotation.support import add_dataset, add_gun_dataset, boxes_of, fake_model, standing
from tests.support import run_gunset, write_files

GUN = "0 0.5 0.5 0.5 0.5"


@pytest.fixture(autouse=True)
def _no_named_server(monkeypatch):
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)


def test_accepted_person_boxes_complete_a_gun_dataset_and_the_card_says_so(tmp_path, monkeypatch):
    add_gun_dataset(tmp_path, "guns", [GUN] * 9 + ["", f"{GUN}\n0 broken row"], unlabelled=["person"])
    found = {"0.jpg": [("person", 1, 2, 30, 90, 0.9), ("person", 100, 2, 130, 90, 0.2), ("gun", 1, 1, 9, 9, 0.9)]}
    model = fake_model(monkeypatch, ["person", "gun"], found)
    done = gunset.annotate_accept("guns", model=model, class_map={"person": "person"}, workspace=tmp_path)
    # The image that lost a gun to its broken row is not the model's to complete.
    assert done == {"accepted": 10, "waiting": 1}
    assert boxes_of(tmp_path, "guns")["0.jpg"] == [("gun", 50, 25, 150, 75), ("person", 1, 2, 30, 90)]
    gunset.build("guns", workspace=tmp_path)
    gunset.publish("guns", tmp_path / "release", workspace=tmp_path)
    assert "10 model-labelled" in (tmp_path / "release/README.md").read_text(encoding="utf-8")
    assert len(gunset.annotate_push("guns", select="model-labelled", dry_run=True, workspace=tmp_path)["files"]) == 10


def test_a_model_can_turn_no_unseen_gun_into_background(tmp_path, monkeypatch):
    add_dataset(tmp_path, "new", 2)
    found = {"000.jpg": [("person", 1, 2, 30, 90, 0.9)]}
    with pytest.raises(gunset.GunsetError, match="lack boxes of gun"):
        gunset.annotate_accept("new", model=fake_model(monkeypatch, ["person"], found), workspace=tmp_path)
    done = gunset.annotate_accept("new", model=fake_model(monkeypatch, ["person", "gun"], found), workspace=tmp_path)
    assert done == {"accepted": 1, "waiting": 1}


def test_a_real_detectors_false_alarms_are_found_and_ranked(shared, tmp_path):
    pictures = sorted((shared / "data/guns-knives-yolo").rglob("test/images/*.jpg"))[::40]
    (tmp_path / "mixed/street").mkdir(parents=True)
    for picture in pictures:
        shutil.copy(picture, tmp_path / "mixed/street")
    add_dataset(tmp_path, "mixed", 0, classes={"weapon": ["knife", "pistol"]}, negative=True)
    options = "--select", "false-alarms", "--model", shared / "detector/knife-pistol.pt", "--dry-run", "--json"
    pushed = json.loads(run_gunset("annotate", "push", "mixed", *options, cwd=tmp_path).stdout)
    [row] = pushed["keywords"]
    assert (row["keyword"], row["false_alarms"]) == ("mixed/street", len(pushed["files"]))
    assert row["rate"] >= 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "gunset annotate serve"),
        ({"overlap": 10}, "from 0 to 1"),
        ({"size": 0}, "1 or more"),
        ({"select": "false-alarm"}, "did you mean 'false-alarms'"),
        ({"select": "label-errors", "dry_run": True}, "--model"),
        ({"class_map": {"a": "gun"}}, "--model"),
    ],
)
def test_a_push_that_cannot_work_says_why(tmp_path, options, message):
    add_dataset(tmp_path, "new", 1)
    with pytest.raises(gunset.GunsetError, match=message):
        gunset.annotate_push("new", workspace=tmp_path, **options)


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [
        ("127.0.0.1:{}", "secret", "Write LABEL_STUDIO_URL"),
        ("http://me:secret@127.0.0.1:{}", "secret", "no password"),
        ("http://127.0.0.1:{}", "", "Set LABEL_STUDIO_API_KEY"),
        ("http://127.0.0.1:{}", "secret\nmore", "Set LABEL_STUDIO_API_KEY"),
        ("http://127.0.0.1:{}", "secret", "does not answer"),
    ],
)
def test_a_server_that_is_down_or_badly_named_gets_a_message_with_no_secret(tmp_path, monkeypatch, url, token, message):
    add_dataset(tmp_path, "new", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LABEL_STUDIO_URL", url.format(deaf.getsockname()[1]))
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
        with pytest.raises(gunset.GunsetError, match=message) as raised:
            gunset.annotate_push("new", workspace=tmp_path)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("reply", [None, "<html>Welcome</html>", '{"hello": 1}', "[1]"])
def test_a_site_that_is_not_label_studio_is_called_so(tmp_path, monkeypatch, reply):
    add_dataset(tmp_path, "new", 1)
    with serve(write_files(tmp_path / "site", {"api/users/index.html": reply} if reply else {"index.html": ""})) as url:
        monkeypatch.setenv("LABEL_STUDIO_URL", url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", "secret")
        with pytest.raises(gunset.GunsetError, match="check LABEL_STUDIO_URL"):
            gunset.annotate_push("new", workspace=tmp_path)


def test_serve_refuses_a_taken_port_and_a_public_path_before_installing_anything(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for public_url, message in ((None, "--port"), ("https://example.org/label", "no path")):
            with pytest.raises(gunset.GunsetError, match=message), server.run_server(tmp_path, port, public_url):
                pass


@pytest.mark.parametrize("weights", ["run/wbf", "run/wbf/", "run/wbf/ensemble.yaml"])
def test_an_ensembles_boxes_are_credited_to_its_folder(tmp_path, monkeypatch, weights):
    add_dataset(tmp_path, "new", 1, classes=["gun"])
    fake_model(monkeypatch, ["gun"], {"000.jpg": [("gun", 10, 10, 60, 60, 0.9)]})

    gunset.annotate_accept("new", model=weights, workspace=tmp_path)

    assert standing(tmp_path, "new").boxes["author"].tolist() == ["model wbf"]
