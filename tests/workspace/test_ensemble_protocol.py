import pytest
import yaml

import gunset
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.baselines.folders import yolo_folder
from tests.support import run_gunset


def test_one_line_builds_an_ensemble_that_is_published_and_used_like_any_detector(tmp_path):
    data = yolo_folder(tmp_path / "data", {"train": 30})
    entry = {"protocol": "ensemble", "model": "yolov8n", "pretrained": False, "imgsz": 128, "epochs": 1}
    settings = {"classes": ["gun", "knife"], "sources": [{"import": "data", "licence": "CC0-1.0"}]}
    settings |= {"split": {"ratios": [60, 20, 20]}, "baselines": [entry]}
    (tmp_path / "datasets.yaml").write_text(yaml.safe_dump({"datasets": {"toy": settings}}))

    account = gunset.build("toy", workspace=tmp_path)

    runs, (protocol,) = {run["role"]: run for run in account["baselines"]}, account["protocols"]
    members = [runs[f"{size} member"] for size in ("small", "middle", "large")]
    assert list(runs)[:4] == ["wbf", "nms", "soft-nms", "nmw"]
    assert [member["size_px"] for member in members] == [64, 64, 96]
    assert runs["wbf"]["parameters"] == sum(member["parameters"] for member in members)
    assert runs["wbf"]["latency_ms"] >= sum(member["latency_ms"] for member in members) - 0.1
    assert runs["wbf"]["versus"]["name"] in runs["wbf"]["fusion"]["members"] == [member["name"] for member in members]
    assert protocol["deviations"][0].startswith("The split is the dataset's frozen one")
    assert "Protocol: ensemble" in (tmp_path / "reports/toy.html").read_text(encoding="utf-8")
    assert gunset.build("toy", workspace=tmp_path)["ran"] == []
    assert gunset.verify(workspace=tmp_path) == []

    gunset.publish("toy", release := tmp_path / "release", weights=True, workspace=tmp_path)
    saved = release / "weights/ensemble-wbf"
    again = gunset.evaluate(release, model=saved / "ensemble.yaml")
    assert again["conditions"]["clean"]["ap50"] == pytest.approx(runs["wbf"]["conditions"]["clean"]["ap50"])
    assert again["parameters"] == runs["wbf"]["parameters"]
    assert "Overridden: epochs: 1 in place of 150" in (release / "README.md").read_text(encoding="utf-8")
    assert run_gunset("audit", data, "--model", saved, "--json").returncode == 0
