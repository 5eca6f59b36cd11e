import json
import subprocess
import sys
import unicodedata

import pytest

import gunset
from tests.support import SHARED

CASES = sorted(path.name for path in SHARED.glob("cases/*/") if not path.name.startswith("video_"))


@pytest.mark.parametrize("name", CASES)
def test_case_reads_as_expected(shared, name):
    expected = json.loads((shared / "cases" / name / "expected.json").read_text(encoding="utf-8"))
    entry = shared / "cases" / name / expected["entry"]
    if expected["outcome"] == "refuse":
        with pytest.raises(gunset.GunsetError) as refusal:
            gunset.read(entry)
        assert all(word in str(refusal.value).lower() for word in expected["mentions"])
        return

    dataset = gunset.read(entry)

    said = " ".join(" ".join(finding) for finding in dataset.findings).lower()
    assert all(word in said for word in expected.get("mentions", []))
    assert set(dataset.boxes["label"]) == set(expected["classes"]) <= set(dataset.classes)
    found = {(i.split, unicodedata.normalize("NFC", i.file.split("/")[-1])): i for i in dataset.images.itertuples()}
    assert found.keys() == {(image["split"], image["file"]) for image in expected["images"]}
    for image in expected["images"]:
        ours = found[image["split"], image["file"]]
        assert (ours.width, ours.height, ours.status) == (image["width"], image["height"], image["status"])
        boxes = sorted((box.label, box[2:6]) for box in dataset.boxes_by_file()[ours.file])
        wanted = sorted((box["label"], tuple(box["xyxy"])) for box in image["boxes"])
        assert boxes == [(label, pytest.approx(xyxy, abs=expected["tolerance_px"])) for label, xyxy in wanted]


def test_the_cases_reported_against_other_tools(shared):
    cases = sorted(shared.glob("more-cases/*/"))

    done = subprocess.run([sys.executable, shared / "more-cases/check.py", *cases], capture_output=True, text=True)

    assert done.stdout.strip() == "23/23", done.stdout + done.stderr
