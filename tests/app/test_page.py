"""The app in Chromium. What was stored is read once the server has stopped, and after a build."""

import os
import re
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from playwright.sync_api import expect

import gunset
from gunset.workspace.project import turn_to_write
from tests.support import save_image, snapshot, write_files, yolo_files
from tests.workspace.bench import GUN, GUN_BOX, OTHER_GUN, boxes_by_stem, source

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def showing(page, path, **options):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    with gunset.view(path, no_browser=True, **options) as viewer:
        page.goto(viewer.url)
        expect(page.locator(".tile").first).to_be_visible()
        yield viewer
        page.goto("about:blank")
    assert faults == []
    assert all(url.startswith("http://127.0.0.1:") for url in page.requested)


def in_workspace(page, bench, **options):
    return showing(page, "guns", workspace=bench.workspace, **options)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def answer(page, key, text):
    press(page, key)
    page.locator("dialog input[type=text]").fill(text)
    press(page, "Enter")


def filter_by(page, where, heading):
    press(page, "/")
    page.keyboard.insert_text(where)
    press(page, "Enter")
    expect(page.locator("#heading")).to_contain_text(heading)


def drag(page, start, end):
    """Take points in pixels of a 200×100 image."""
    canvas = page.locator("#canvas").bounding_box()
    for (x, y), button in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(canvas["x"] + x * canvas["width"] / 200, canvas["y"] + y * canvas["height"] / 100, steps=2)
        button()
    press(page, "Shift")


def test_a_path_is_browsed_audited_and_saved_from_but_never_changed(page, bench):
    data = write_files(bench.root / "data", yolo_files(range(300), ("gun", MARKUP), "train/"))
    write_files(data, {"test/images/7.jpg": 7, "test/labels/7.txt": OTHER_GUN})
    ImageOps.mirror(Image.open(data / "train/images/7.jpg")).save(data / "test/images/7.jpg", quality=60)
    write_files(data, {"train/labels/7.txt": "0 0.2 0.5 0.2 0.2"})
    before = snapshot(data)

    with showing(page, data):
        press(page, "End")
        expect(page.locator(".cursor")).to_contain_text("99.jpg")
        assert page.locator(".tile").count() < 60
        page.get_by_role("button", name=MARKUP).click()
        expect(page.locator("#heading")).to_have_text("149 images")
        page.get_by_label("Order").select_option("largest-box")
        page.reload()
        expect(page.locator(".cursor")).to_contain_text("111.jpg")
        press(page, "Space", "Shift+ArrowRight", "k")
        answer(page, "w", str(bench.root / "two"))
        filter_by(page, "split:val", "0 images")
        expect(page.locator("#blank")).to_have_text("Nothing matches this filter.")

        page.get_by_role("button", name="All images").click()
        page.get_by_role("button", name="Copies whose labels disagree").click(timeout=120_000)
        expect(page.locator(".tile .side")).to_have_count(2)
        laid_over = float(page.locator("rect.proposed").get_attribute("x"))

    assert laid_over == pytest.approx(140, abs=2)  # The other's box, mirrored.
    assert sorted(boxes_by_stem(gunset.read(bench.root / "two"))) == ["111", "125"]
    assert snapshot(data) == before


def test_a_path_becomes_a_workspace_in_which_marks_are_made_and_undone(page, bench):
    with showing(page, bench.yolo("guns", range(8))):
        answer(page, "e", str(bench.workspace))
        expect(page.get_by_role("button", name="Reject")).to_be_visible(timeout=120_000)
        page.wait_for_load_state("networkidle")
        press(page, "Shift+ArrowRight")
        answer(page, "x", MARKUP)
        press(page, "k", "ArrowRight", "s", "a", "Space")
        answer(page, "t", MARKUP)
        press(page, "ArrowRight")
        answer(page, "x", "by mistake")
        press(page, "u", "ArrowRight")
        answer(page, "x", "by mistake")

    with in_workspace(page, bench):
        press(page, "h")
        page.locator("dialog").get_by_role("button", name="Undo").first.click()
        expect(page.locator("#toast")).to_contain_text("Undone")
        page.get_by_role("button", name="Dropped images").click()
        expect(page.locator(".note")).to_have_text([f"was rejected: {MARKUP}"])

    assert sorted(bench.boxes()) == list("1234567")
    assert (
        gunset.load("guns", bench.workspace).images["tags"].tolist() == [MARKUP] * 2 + ["for-annotators"] + [MARKUP] * 5
    )
    assert bench.call("annotate_push", dry_run=True)["files"] == ["guns/images/2.jpg"]


def test_boxes_are_drawn_moved_reclassified_and_deleted_by_mouse_and_by_keys(page, bench):
    bench.yolo("a", range(6))
    bench.yolo("a", [6], None)
    bench.build(source("a", absent=["rifle"]), classes=("gun", "rifle"))

    def go_to(name, *keys):
        press(page, *keys)
        expect(page.locator("#facts h2")).to_contain_text(name)

    with in_workspace(page, bench):
        page.locator(".tile").first.click()
        go_to("0.jpg")
        drag(page, (100, 50), (100, 50))
        drag(page, (100, 50), (110, 55))
        drag(page, (160, 75), (180, 90))
        press(page, "Escape", "2")
        drag(page, (40, 30), (10, 10))
        press(page, "1")
        expect(page.locator("#facts")).to_contain_text("Drew 1 rifle box")
        go_to("1.jpg", "PageDown")
        press(page, "b", "Alt+ArrowRight", "Shift+ArrowDown", "Enter", "ArrowUp", "Escape", "Escape")
        page.reload()
        go_to("1.jpg")
        for key in ["ArrowRight", "b", "Delete", "PageDown", "b", "Delete", "u"]:  # Faster than the images load.
            page.keyboard.press(key)
        expect(page.locator("#toast")).to_contain_text("Undone. It was: delete a box in a/images/3.jpg")
        press(page, "Shift", "Escape", "g")
        expect(page.locator("#heading")).to_have_text("6 boxes")
        press(page, "End", "Shift+ArrowLeft", "2", "g")
        filter_by(page, "status:unlabelled", "1 image")
        go_to("6.jpg", "Enter")
        press(page, "n", "1", "c")

    boxes = bench.boxes()
    assert [(label, x1 + x2, y1 + y2) for label, x1, y1, x2, y2 in boxes.pop("6")] == [("gun", 200, 100)]
    assert boxes == {
        "0": [("gun", 60, 35, 180, 90), ("rifle", 10, 10, 40, 30)],
        "1": [("gun", 60, 30, 160, 71)],
        "2": [],
        "3": [GUN_BOX],
        **{stem: [("rifle", *GUN_BOX[1:])] for stem in "45"},
    }


def test_two_tabs_and_a_command_beside_them_lose_nothing(page, bench):
    bench.yolo("a", range(6))
    Image.open(bench.root / "a/images/5.jpg").save(bench.yolo("b", [5], GUN + OTHER_GUN) / "images/5.jpg", quality=60)
    bench.build(source("a"), source("b"))

    with in_workspace(page, bench) as viewer:
        other = page.context.browser.new_page()
        other.goto(f"{viewer.url}?open=a/images/0.jpg")
        expect(other.locator(".box")).to_have_count(1)
        other.route("**/api/state", lambda route: None)  # This tab hears of nothing that the first does.
        press(page, "Enter")
        expect(page.locator(".box")).to_have_count(1)
        press(page, "b", "ArrowRight", "Enter")
        press(other, "b", "ArrowDown", "Enter")
        expect(other.locator("#toast")).to_contain_text("changed elsewhere")
        drag(other, (10, 10), (30, 20))
        expect(page.locator(".box")).to_have_count(2)

        press(page, "Escape", "Escape")
        page.get_by_role("button", name="Copies whose labels disagree").click()
        expect(page.locator(".side").last).to_have_attribute("title", "a/images/5.jpg")
        with turn_to_write(bench.workspace / ".gunset"):
            page.keyboard.press("]")
            expect(page.locator("#toast")).to_contain_text("Not saved yet")
        expect(page.locator("#blank")).to_have_text("This queue is empty.")
        bench.call("mark", "1.jpg", reject=True)
        expect(page.get_by_role("button", name="Dropped images")).to_contain_text("2")
        other.close()

    assert bench.boxes() == {"0": [("gun", 10, 10, 30, 20), ("gun", 51, 30, 151, 70)]} | {
        stem: [GUN_BOX] for stem in "2345"
    }


def test_a_class_is_divided_by_looks_and_a_wrong_answer_comes_to_light(page, bench, monkeypatch):
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
    data = bench.yolo("a", range(24), "0 0.5 0.5 0.4 0.8")
    for seed in range(24):
        image = Image.open(path := save_image(data / f"images/{seed}.jpg", (200, 100), seed))
        pen, colour = ImageDraw.Draw(image), tuple(np.random.default_rng(seed).integers(0, 60, 3))
        pen.rectangle((60, 10, 140, 90), "white")
        pen.ellipse((70, 20, 130, 80), colour) if seed % 2 else pen.text((74, 12), "X", colour, font_size=70)
        image.save(path)
    bench.build(source("a", absent=["cross", "disc"]), classes=("gun", "cross", "disc"))

    def numbers():
        """The seeds of the crops from the cursor on."""
        script = "all => all.map(each => [each.dataset.at, each.matches('.cursor'), each.querySelector('.side').title])"
        tiles = sorted(page.locator(".tile").evaluate_all(script), key=lambda tile: int(tile[0]))
        return [int(re.findall(r"\d+", title)[0]) for *_, title in tiles][[tile[1] for tile in tiles].index(True) :]

    with in_workspace(page, bench):
        press(page, "d")
        for name in ("cross", "disc"):
            page.locator("dialog").get_by_role("checkbox", name=name).check()
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_text(re.compile("Your answers|could not be loaded"))).to_be_visible(timeout=300_000)
        if page.get_by_text("could not be loaded").count():
            pytest.skip("needs facebook/dinov2-small")
        answered = numbers()[:9]
        for seed in answered:  # Read ahead, and typed faster than they are stored.
            page.keyboard.press("12"[seed % 2], delay=60)
        press(page, "Shift")
        page.get_by_role("button", name="Proposed disc").click()
        expect(page.locator("#heading")).to_contain_text("The surest come first")
        answered += numbers()[:1]
        press(page, "2")
        page.get_by_role("button", name="Questions").click()
        expect(page.locator("#heading")).to_contain_text("The least sure come first")
        press(page, "p", "Enter")
        expect(page.locator("#blank")).to_contain_text("No gun box is left")
        divided = gunset.load("guns", bench.workspace).boxes

        bench.call(
            "label", _swapped(bench, wrong := min({*range(24)} - {*answered})), author="a team", empty="negative"
        )
        page.reload()
        page.get_by_role("button", name="Likely wrong classes").click()
        expect(page.locator("#heading")).to_contain_text("1 box looks more like another")
        assert numbers()[0] == wrong
        press(page, "m")
        expect(page.locator("#heading")).to_contain_text("Most alike first")
        expect(page.locator(".note").first).to_contain_text("likeness")
        alike = numbers()[:8]

    seeds = divided["file"].str.extract(r"(\d+)")[0].astype(int)
    assert divided["label"].tolist() == [("cross", "disc")[seed % 2] for seed in seeds]
    assert sorted(seeds[divided["author"] != "model dinov2-small"]) == sorted(answered)
    assert {seed % 2 for seed in alike} == {wrong % 2}


def _swapped(bench, seed):
    image, rows = (bench.root / f"a/images/{seed}.jpg").read_bytes(), f"{1 - seed % 2} 0.5 0.5 0.4 0.8"
    return write_files(bench.new(), {"1.jpg": image, "1.txt": rows, "classes.txt": "cross\ndisc"})


def test_without_the_embedding_model_the_page_says_why_and_goes_on(page, bench, monkeypatch):
    monkeypatch.setenv("GUNSET_EMBEDDING_MODEL", str(bench.root))
    bench.yolo("a", range(3))
    bench.build(source("a"))

    with in_workspace(page, bench):
        press(page, "m")
        expect(page.locator("#blank")).to_contain_text("Connect to Hugging Face once", timeout=120_000)
        page.go_back()
        expect(page.locator(".tile")).to_have_count(3)


def test_a_models_mistakes_are_those_that_evaluate_counts_and_are_shown_as_it_saw_them(page, bench, shared):
    dataset, weights = gunset.read(shared / "data/guns-knives-coco"), shared / "detector/knife-pistol.pt"
    dataset = dataset.select(dataset.images.index % 10 == 0)

    with showing(page, dataset, model=weights) as viewer:
        counts = {}
        for queue in ("miss", "false_alarm"):
            page.goto(f"{viewer.url}?queue={queue}&condition=gamma-5")
            expect(page.locator(".meant").first).to_be_attached(timeout=120_000)
            press(page, "-", "-")
            counts[queue] = page.locator(".meant").count()
        shown = page.locator(".tile img").first.evaluate("image => image.src")
        assert len(page.request.get(shown).body()) != len(page.request.get(shown.partition("&condition")[0]).body())

    scores = gunset.evaluate(dataset, model=weights, condition=["gamma-5"])["conditions"]["gamma-5"]
    assert counts == {"miss": scores["fn"], "false_alarm": scores["fp"]}
