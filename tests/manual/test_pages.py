import json
import shutil
from pathlib import Path

import pytest

import gunset
from gunset.demonstration.site import serve
from tests.baselines.folders import BOX, yolo_folder
from tests.crawlers.clips import write_clip
from tests.manual.reader import PAGES, blocks, commands_in, follow

# What each page's commands leave behind.
MADE = {
    "README.md": ["their-dataset-audit.html", "cleaned/data.yaml", "armoury/out/data.yaml"],
    "auditing.md": ["their-dataset-audit.html"],
    "cleaning.md": ["cleaned/changes.csv", "resplit/images/val"],
    "formats.md": ["out/annotations/instances_train.json"],
    "duplicates.md": ["duplicates.csv", "clean/data.yaml"],
    "splitting.md": ["clean/images/val", "splits.html"],
    "gathering.md": ["out/sources.csv", "frames/frames.csv"],
    "baselines.md": ["run/weights.pt", "scores.html", "clip-predicted/drawn/clip.mp4", "blurred/data.yaml"],
    "python.md": ["audit.html"],
}
# tests/workspace/test_annotating_server.py and tests/app follow the first two. The others have their own tests below.
ELSEWHERE = {
    "annotating.md",
    "viewing.md",
    "building.md",
    "publishing.md",
    "protocols.md",
    "classifiers.md",
    "scale.md",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Fill the current folder with what the pages name, and yield the address that stands in for their site."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    data = yolo_folder(tmp_path / "their-dataset", {"train": 24, "test": 6}, names=("pistol", "rifle"))
    for name in ("guns", "labelled"):
        shutil.copytree(data, name)
    gallery = Path(shutil.copytree(data / "images/train", "site/range-day"))
    (gallery / "0000.jpg").rename(gallery / "picture.jpg")
    (gallery / "index.html").write_text("".join(f'<img src="{path.name}">' for path in sorted(gallery.iterdir())))
    shutil.copy(write_clip(tmp_path / "our-cameras/clip.mp4", 30), tmp_path)
    for name in ("ours.json", "theirs.json"):
        Path(name).write_text(json.dumps([{"image_id": "0024", "category_id": "pistol", "bbox": BOX, "score": 0.9}]))
    with serve(tmp_path / "site") as address:
        yield address


def test_no_page_has_commands_that_nobody_runs():
    with_commands = {
        page for page in PAGES for language, text in blocks(page) if language == "python" or [*commands_in(text)]
    }

    assert with_commands == MADE.keys() | ELSEWHERE


@pytest.mark.parametrize("page", MADE)
def test_a_pages_commands_work(page, site, tmp_path):
    follow(page, site)

    assert [name for name in MADE[page] if not (tmp_path / name).exists()] == []


def test_a_dataset_is_built_from_nothing_then_published_rebuilt_and_taken_from(site, tmp_path):
    built = follow("building.md", site)
    exported = gunset.read("yolo")
    follow("publishing.md", site)

    assert "for labels" in built
    assert (len(exported.usable()), exported.classes, [*exported.by_split()]) == (24, ["gun"], ["train", "val", "test"])
    assert len(gunset.read("whole")) == 24
    assert gunset.build("guns")["images"]["labelled"] == 23


def test_a_papers_protocol_and_ones_own_are_run(site):
    (own,) = (text for language, text in blocks("protocols.md") if language == "yaml")
    Path("mine.yaml").write_text(own)

    printed = follow("protocols.md", site, leave_out=["youtube-gdd"])  # tests/jobs/test_protocols.py runs that one.

    assert all(text in printed for text in ("In the dark", "gamma-5", "We train for 50 epochs"))
    assert Path("mine/wbf/ensemble.yaml").is_file()
