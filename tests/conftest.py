import os
import shutil

import pytest
from hypothesis import settings

import gunset
from tests.support import SHARED
from tests.typed import check_every_result
from tests.workspace.bench import Bench

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
check_every_result()


@pytest.fixture(scope="session")
def shared():
    """The folder of real datasets and reader cases, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture(scope="session")
def youtube_gdd(shared):
    labels = shared / "data/youtube-gdd/YouTube-GDD_test_labels.zip"
    return gunset.read(labels, classes=["person", "gun"], image_size=(1280, 720))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Bench(tmp_path)


@pytest.fixture
def page():
    """A Chromium page. Its `requested` lists every address that it has asked for."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        opened = browser.new_page()
        opened.requested = []
        opened.on("request", lambda request: opened.requested.append(request.url))
        yield opened
        browser.close()
