import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import gunset
from tests.support import run_gunset, write_files, yolo_files


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = run_gunset("demo", folder, "--workers", 1)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def test_the_demo_finds_what_was_planted_and_its_detector_learns(demo):
    folder, printed = demo

    account = json.loads(run_gunset("status", "shapes", "--json", cwd=folder).stdout)

    assert account["dropped"] == {"copy": 9, "blank": 1, "blurred": 1, "dark": 1}
    assert sum(account["failed"].values()) == 3
    conditions = account["baselines"][0]["conditions"]
    assert len(conditions) == 17
    assert conditions["clean"]["ap50"] >= 0.5
    assert "drawn" in printed
    assert printed.split()[-1] == str(folder / "release/report.html")


def test_a_second_build_needs_no_site_and_does_nothing(demo):
    assert gunset.build("shapes", workspace=demo[0])["ran"] == []


def test_the_releases_report_shows_images_and_scores(demo, page):
    page.goto((demo[0] / "release/report.html").as_uri())

    assert "not photographs" in page.locator("header").inner_text()
    assert "lanczos" in page.locator("#baselines").inner_text()
    assert page.locator("#samples img").count() == 12


def test_ultralytics_opens_the_release_as_it_is(demo, tmp_path):
    (weights,) = demo[0].glob(".gunset/runs/*/weights.pt")
    write_files(tmp_path, {"Ultralytics/Arial.ttf": ""})
    command = [Path(sys.executable).with_name("yolo"), "val", f"model={weights}", "plots=False", f"project={tmp_path}"]
    env = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path), "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"}

    result = subprocess.run(
        [*command, f"data={demo[0]}/release/data.yaml"], env=env, capture_output=True, text=True, check=True
    )

    val = gunset.read(demo[0] / "release").by_split()["val"]
    row = next(line.split() for line in result.stdout.splitlines() if line.split()[:1] == ["all"])
    assert (int(row[1]), int(row[2])) == (len(val), len(val.boxes))
    assert float(row[5]) >= 0.5


def test_the_demo_on_ones_own_data_ends_with_an_export_and_a_report(tmp_path):
    data = write_files(tmp_path / "mine", yolo_files(range(10)))

    account = gunset.demo(tmp_path / "demo", data=data, epochs=1)

    assert len(gunset.read(account["output"])) == 10
    assert "yolov8n" in Path(account["report"]).read_text(encoding="utf-8")


def test_published_weights_work_and_hold_no_local_path(demo, tmp_path):
    for out in ("one", "two"):
        gunset.publish("shapes", tmp_path / out, weights=True, workspace=demo[0])

    weights = tmp_path / "one/weights/yolov8n.pt"
    assert bytes(demo[0]) not in weights.read_bytes()
    assert (tmp_path / "one/SHA256SUMS").read_text() == (tmp_path / "two/SHA256SUMS").read_text()
    scores = json.loads(run_gunset("evaluate", tmp_path / "one", "--model", weights, "--json").stdout)
    built = gunset.status("shapes", workspace=demo[0])["baselines"][0]
    assert scores["conditions"]["clean"]["ap50"] == pytest.approx(built["conditions"]["clean"]["ap50"], abs=0.01)
    plan = gunset.remove(gunset.read(tmp_path / "one").by_split()["train"].images["url"][0], workspace=demo[0])
    assert any("which learnt from it" in place for place in plan.elsewhere)
