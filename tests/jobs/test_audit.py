import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import gunset
from gunset.core.findings import highlights_of
from gunset.curation.label_checks import find_label_errors
from gunset.report.box_plots import find_anchors
from gunset.report.kinds import KINDS
from gunset.report.page import render_report
from gunset.splits.divergence import compare_parts
from tests.support import kinds_of, run_gunset, save_image, snapshot, write_files, yolo_files

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty") / "set"
    names = ["gun", "Gun", MARKUP]
    files = yolo_files(range(0, 36, 3), names, "train/") | yolo_files([100, 101], names, "test/")
    files |= {
        "train/images/broken.jpg": "<html>",
        "train/labels/3.txt": "0 .5 .5 .2 .2\n0 .5 .5 .2 .2\n0 .1 .2 .01 .3\n0 .5 .5 0 .2\n0 1.4 .5 .1 .1",
        "train/images/again.jpg": 6,
        "train/labels/again.txt": "0 .2 .2 .1 .1",
    }
    write_files(folder, files)
    ImageOps.mirror(Image.open(folder / "train/images/0.jpg")).save(folder / f"test/images/{MARKUP}.jpg")
    spoilers = {
        "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(9)),
        "dark": lambda picture: picture.point(lambda level: level // 10),
        "blown_out": lambda picture: picture.point(lambda level: 215 + level // 6),
        "blank": lambda picture: picture.point(lambda level: 90),
        "tiny": lambda picture: picture.resize((40, 30)),
    }
    for seed, (name, spoil) in enumerate(spoilers.items(), start=200):
        path = save_image(folder / f"train/images/{name}.jpg", (320, 240), seed)
        spoil(Image.open(path)).save(path)
    return folder


def test_each_planted_fault_is_found_and_nothing_else(faulty):
    before = snapshot(faulty)

    found = sorted((kind, file.rpartition("/")[2]) for kind, file, _ in gunset.audit(faulty).findings)

    poor = ["blank", "blown_out", "blurred", "dark", "tiny"]
    assert found == sorted(
        [
            *((kind, f"{kind}.jpg") for kind in poor),
            *(("unlabelled", f"{name}.jpg") for name in [*poor, MARKUP]),
            *((kind, "3.jpg") for kind in ("repeated_box", "tiny_box", "empty_box", "box_outside")),
            *[("class_imbalance", "")] * 2,
            ("class_spelling", ""),
            *[("class_not_in_split", "")] * 3,
            ("unreadable", "broken.jpg"),
            ("labels_disagree", "again.jpg"),
            ("copy", f"{MARKUP}.jpg"),
            ("leak", f"{MARKUP}.jpg"),
        ]
    )
    assert snapshot(faulty) == before


def test_a_small_crisp_gun_on_white_is_a_good_image(tmp_path):
    picture = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(picture).polygon([(600, 300), (720, 300), (720, 380), (690, 380), (685, 325), (600, 325)], "#333")
    picture.save(tmp_path / "a.jpg")

    assert gunset.audit(tmp_path).summary()["findings"] == {"unlabelled": 1}


def test_json_stands_alone_on_standard_output(faulty, tmp_path):
    summary = json.loads(run_gunset("audit", faulty, "--json", cwd=tmp_path).stdout)

    assert (summary["images"], summary["leaked"], summary["boxes"]["gun"]) == (21, 1, 15)
    assert not list(tmp_path.iterdir())


def test_the_report_opens_offline_leads_with_the_leak_and_keeps_names_as_text(faulty, tmp_path, page):
    result = run_gunset("audit", faulty, cwd=tmp_path)
    page.goto((tmp_path / "set-audit.html").as_uri())

    assert "Report: set-audit.html" in result.stdout
    assert page.locator(".headline code").first.inner_text() == f"gunset clean {faulty} DIR"
    assert page.locator("#leak .pair img").count() == 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert MARKUP in page.locator("#counts").inner_text()
    assert [url for url in page.requested if not url.startswith("data:")] == [page.url]
    frame, box = (page.locator(f"#tiny_box {part}").first.bounding_box() for part in ("img", ".box"))
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(0.4, abs=0.01)


def test_against_finds_what_two_datasets_share(tmp_path):
    ours, theirs = write_files(tmp_path / "a", yolo_files([1, 2, 3])), write_files(tmp_path / "b", yolo_files([7, 8]))
    Image.open(ours / "images/2.jpg").resize((300, 150)).save(theirs / "images/1.jpg")

    result = gunset.audit(ours, against=theirs, out=tmp_path / "report.html")

    assert result.findings == [("shared", "images/2.jpg", "is a copy of [other]/images/1.jpg, in the other dataset")]


def test_label_errors_come_worst_first():
    def rows(*boxes):
        return [dict(zip(["file", "label", "x1", "y1", "x2", "y2", "score"], box, strict=False)) for box in boxes]

    files = ["right", "missing", "wrong", "loose", "unsure"]
    truth = rows(*((file, "gun", 0, 0, 100, 100) for file in files))
    dataset = gunset.Dataset.from_rows([{"file": file} for file in files], truth, ["gun", "knife"])
    predictions = rows(
        ("right", "gun", 2, 2, 100, 100, 0.9),
        ("right", "knife", 2, 2, 100, 100, 0.7),
        ("missing", "gun", 150, 0, 190, 40, 0.8),
        ("wrong", "knife", 0, 0, 100, 95, 0.95),
        ("loose", "gun", 20, 20, 80, 80, 0.9),
        ("unsure", "gun", 150, 0, 190, 40, 0.4),
    )

    found = find_label_errors(dataset, pd.DataFrame(predictions))

    assert [f[:2] for f in found] == [("wrong_class", "wrong"), ("missing_box", "missing"), ("loose_box", "loose")]
    assert highlights_of(found[0]) == (
        ("wrong", "model: knife 0.95", (0, 0, 100, 95), True),
        ("wrong", "gun", (0, 0, 100, 100), False),
    )


def test_a_model_finds_boxes_that_were_removed_or_renamed(shared, tmp_path):
    real = gunset.read(shared / "data/guns-knives-yolo/train")
    chosen = real.images[real.images["file"].str.contains("armas")][:20]
    for number, image in enumerate(chosen.itertuples()):
        label = (shared / "data/guns-knives-yolo/train/labels" / f"{image.source_id}.txt").read_text()
        spoilt = "" if number < 10 else "\n".join(f"0{row[1:]}" for row in label.splitlines())
        with open(image.path, "rb") as picture:
            write_files(tmp_path, {f"{number}.jpg": picture.read(), f"{number}.txt": spoilt})

    findings = gunset.audit(tmp_path, classes=["Knife", "Pistol"], model=shared / "detector/knife-pistol.pt").findings

    missing, wrong = ({int(f.file[:-4]) for f in findings if f.kind == kind} for kind in ("missing_box", "wrong_class"))
    assert len(missing & set(range(10))) >= 5
    assert len(wrong) >= 5
    assert wrong <= set(range(10, 20))


def test_anchors_find_the_clusters_of_sizes():
    anchors, fit = find_anchors(np.array([[10, 20], [12, 20], [100, 40], [100, 44]] * 5, float), count=2)

    assert anchors.tolist() == [[11, 20], [100, 42]]
    assert fit == pytest.approx(np.mean([10 / 11, 11 / 12, 40 / 42, 42 / 44]))


def test_the_report_stays_under_20_mb_when_every_image_is_noise_with_every_fault(tmp_path):
    noise = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(2, size=(240, 240, 3), dtype=np.uint8) * 255).save(noise)
    files = [f"{number}{'x' * 200}.png" for number in range(150)]
    images = [{"file": file, "path": str(noise), "width": 240, "height": 240} for file in files]
    findings = [gunset.Finding(kind, file, "y" * 999) for kind in KINDS for file in files]
    dataset = gunset.Dataset.from_rows(images, findings=findings)

    assert 10e6 < len(render_report("noise", dataset, compare_parts(dataset)).encode()) < 20e6


def test_against_compares_labels_only_in_classes_that_both_have(tmp_path):
    ours = write_files(tmp_path / "a", yolo_files([1, 2, 3]) | {"images/again.jpg": 2, "labels/again.txt": ""})
    theirs = write_files(tmp_path / "b", yolo_files([1, 2, 8], ["weapon"]) | {"labels/1.txt": "0 .1 .1 .1 .1"})

    alone, beside, renamed = (
        gunset.audit(ours, **options).findings
        for options in ({}, {"against": theirs}, {"against": theirs, "rename": {"weapon": "gun"}})
    )

    with pytest.raises(gunset.GunsetError, match="did you mean 'weapon'"):
        gunset.audit(ours, against=theirs, rename={"weapn": "gun"})
    assert set(alone) < set(beside) < set(renamed)
    assert kinds_of(set(beside) - set(alone)) == ["shared"] * 3
    assert ("labels_disagree", "images/1.jpg") in {finding[:2] for finding in renamed}
    assert ("labels_disagree", "images/2.jpg") not in {finding[:2] for finding in set(renamed) - set(alone)}


def test_classes_with_no_box_are_something_to_fix(tmp_path):
    write_files(tmp_path, {"classes.txt": "gun", "images/1.jpg": 1, "labels/1.txt": ""})

    assert gunset.audit(tmp_path).summary()["findings"] == {"no_boxes": 1}


def test_every_leak_can_be_seen_enlarged_and_copied_on_a_phone_in_the_dark(tmp_path, page):
    names = [f"a_long_class_name_{number}" for number in range(40)]
    files = yolo_files(range(45), names, "train/") | yolo_files(range(30), names, "test/")
    data = write_files(tmp_path / "set", files | {"images/99.jpg": 99, "labels/99.txt": "0 .5 .5 .01 .5"})
    gunset.audit(data, out=tmp_path / "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto((tmp_path / "report.html").as_uri())

    page.locator("#leak summary").click()
    last = page.locator("#leak .zoom").last

    assert page.locator("#leak .pair:visible").count() == 30
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"
    assert page.locator("#counts tr").nth(1).inner_text().split() == ["Images", "45", "30", "1", "76"]
    assert page.locator("#tiny_box .meant").count() == 1
    page.set_viewport_size({"width": 1280, "height": 800})
    before = last.locator("img").first.bounding_box()["width"]
    last.locator("img").first.click()
    assert last.locator("img").first.bounding_box()["width"] > 3 * before
    last.locator(".path").first.click()
    assert page.evaluate("getSelection().toString()") == "test/images/9.jpg"
