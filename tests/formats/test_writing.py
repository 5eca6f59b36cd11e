import csv
from itertools import product

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

import gunset
from gunset.core.dataset import CORNERS, Dataset
from gunset.formats.image_files import Placement, place_image
from gunset.formats.writing import write
from tests.support import save_image, snapshot, write_files

CLASSES = ["gun", "air rifle", "no", "=1+1", "步枪 <&>", "7.62"]
STEMS = ["a", "A", "a.b", "café (1)", "=cmd", "-x_1", "classes", "train", "a-2"]


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    return str(save_image(tmp_path_factory.mktemp("picture") / "a.jpg", (200, 100)))


corners = st.tuples(st.floats(0, 150), st.floats(0, 60), st.floats(3, 50), st.floats(3, 40)).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)
pictures = st.tuples(
    st.sampled_from(STEMS),
    st.sampled_from(["train", "val", "test", None]),
    st.lists(st.tuples(st.sampled_from(CLASSES), corners), max_size=3),
)


def make(rows, path):
    images, boxes = [], []
    for number, (stem, split, found) in enumerate(rows):
        file, status = f"{number}/{stem}.jpg", "labelled" if found else "negative"
        images.append({"file": file, "path": path, "width": 200, "height": 100, "split": split, "status": status})
        boxes += [{"file": file, "label": label, **dict(zip(CORNERS, box, strict=True))} for label, box in found]
    return Dataset.from_rows(images, boxes, CLASSES)


def new_names(folder):
    with (folder / "manifest.csv").open(encoding="utf-8") as file:
        return {row["original"]: row["file"] for row in csv.DictReader(file)}


@pytest.mark.parametrize("to", ["yolo", "coco", "voc", "csv", "bbox-label-tool"])
@given(rows=st.lists(pictures, min_size=1, max_size=6))
def test_each_writer_round_trips(tmp_path_factory, picture, to, rows):
    dataset, out = make(rows, picture), tmp_path_factory.mktemp(to)

    write(dataset, out, to)

    back, names = gunset.read(out), new_names(out)
    assert len(back) == len(dataset)
    images, boxes = back.images.set_index("file"), back.boxes_by_file()
    for file, (_, split, found) in zip(dataset.images["file"], rows, strict=True):
        status = "labelled" if found else "unlabelled" if to == "bbox-label-tool" else "negative"
        assert tuple(images.loc[names[file], ["split", "status"]]) == (split, status)
        within = 0.5 if to == "bbox-label-tool" else 0.006
        assert [(b.label, b[2:6]) for b in boxes[names[file]]] == [(n, pytest.approx(b, abs=within)) for n, b in found]


@given(rows=st.lists(pictures, min_size=1, max_size=4))
def test_crops_read_back_as_class_folders(tmp_path_factory, picture, rows):
    rows = [*rows, ("z", "train", [("gun", (0, 0, 9, 9)), ("no", (0, 0, 9, 9))])]
    out = tmp_path_factory.mktemp("crops")

    write(make(rows, picture), out, "folders")

    back = gunset.read(out).images
    wanted = [
        (str(split), label.replace("<&>", "_&_"), round(b[2]) - round(b[0]))
        for _, split, found in rows
        for label, b in found
    ]
    assert sorted(zip(back["split"].map(str), back["label"], back["width"], strict=True)) == sorted(wanted)


@pytest.fixture
def two(picture):
    return make([("a", "train", [("air rifle", (20, 10, 120, 60))]), ("b", "train", [])], picture)


def test_supervision_reads_what_we_write(tmp_path, two):
    for to in ("yolo", "coco", "voc"):
        write(two, tmp_path / to, to)
    opener = supervision.DetectionDataset
    opened = [
        opener.from_yolo(*(str(tmp_path / "yolo" / p) for p in ("images/train", "labels/train", "data.yaml"))),
        opener.from_coco(*(str(tmp_path / "coco" / p) for p in ("images/train", "annotations/instances_train.json"))),
        opener.from_pascal_voc(*(str(tmp_path / "voc" / p) for p in ("JPEGImages", "Annotations"))),
    ]

    # supervision takes 1 off VOC's xmin and ymin.
    for theirs, shift in zip(opened, (0, 0, [1, 1, 0, 0]), strict=True):
        found = sorted((detections for _, _, detections in theirs), key=len)
        assert [len(detections) for detections in found] == [0, 1]
        assert theirs.classes[found[1].class_id[0]] == "air rifle"
        assert found[1].xyxy[0] + shift == pytest.approx([20, 10, 120, 60], abs=1e-3)


def test_pycocotools_reads_what_we_write(tmp_path, two):
    write(two, tmp_path / "out", "coco")

    theirs = COCO(tmp_path / "out/annotations/instances_train.json")

    (box,) = theirs.anns.values()
    assert (box["bbox"], box["area"], theirs.cats[box["category_id"]]["name"]) == ([20, 10, 100, 50], 5000, "air rifle")
    assert len(theirs.imgs) == 2


def test_unlabelled_and_incomplete_images_lie_where_no_trainer_looks(tmp_path):
    files = {f"train/images/{name}.jpg": seed for seed, name in enumerate(["good", "bare", "broken"])}
    files |= {"train/labels/good.txt": "0 .5 .5 .2 .2", "train/labels/broken.txt": "0 .5 .5 .2 .2\n0 .5"}
    before = snapshot(write_files(tmp_path / "in", files))

    findings = gunset.convert(tmp_path / "in", tmp_path / "out", to="yolo")

    assert [path.name for path in (tmp_path / "out/images/train").iterdir()] == ["good.jpg"]
    assert len(list((tmp_path / "out/unlabelled/train").glob("*.jpg"))) == 2
    assert "2 images lack complete boxes" in findings[-1].message
    assert snapshot(tmp_path / "in") == before


def test_a_writer_says_what_its_format_cannot_hold(tmp_path, two):
    two.boxes["crowd"] = True

    assert [finding.message for finding in write(two, tmp_path / "a", "yolo")] == [
        "As yolo, 1 boxes lose their crowd mark"
    ]
    assert write(two, tmp_path / "b", "coco") == []


def test_names_stay_text_in_a_spreadsheet(tmp_path, picture):
    write(make([("=cmd", None, [("=1+1", (1, 1, 9, 9))])], picture), tmp_path / "out", "csv")

    assert (tmp_path / "out/labels.csv").read_text().splitlines()[1].startswith("'=cmd.jpg,200,100,'=1+1,")


@pytest.mark.parametrize(("out", "cause"), [("in/out", "inside"), ("full", "already exists")])
def test_neither_the_input_nor_a_full_folder_is_written_to(tmp_path, out, cause):
    write_files(tmp_path, {"in/a.jpg": 0, "full/notes.txt": "mine"})
    with pytest.raises(gunset.GunsetError, match=cause):
        gunset.convert(tmp_path / "in", tmp_path / out, to="coco")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_stripped_images_are_upright_with_no_metadata(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif.update({274: orientation, 315: "secret"})
    source = save_image(tmp_path / f"in{suffix}", (64, 32), exif=exif, comment=b"secret")
    source.write_bytes(source.read_bytes() + b"secret trailer")

    assert place_image(Placement(str(source), str(tmp_path / "out"), "strip")) == suffix

    written = tmp_path / f"out{suffix}"
    assert b"secret" not in written.read_bytes()
    assert Image.open(written).size == ((64, 32) if orientation == 1 else (32, 64))
    if orientation == 1:
        assert np.array_equal(Image.open(written), Image.open(source))


@pytest.mark.parametrize("to", ["yolo", "coco", "voc", "csv", "bbox-label-tool"])
def test_partly_labelled_images_read_back_with_their_splits_boxes_and_statuses(tmp_path, to):
    rows = {"good": "0 .5 .5 .2 .2", "broken": "0 .5 .5 .2 .2\n0 .5", "lost": "0 .5", "bare": None}
    files = {"classes.txt": "gun"}
    for seed, (split, name) in enumerate(product(["train", "val"], rows)):
        files[f"{split}/images/{name}{seed}.jpg"] = seed
        files |= {} if rows[name] is None else {f"{split}/labels/{name}{seed}.txt": rows[name]}

    def facts(path):
        dataset = gunset.read(path)
        images = zip(dataset.images.itertuples(), dataset.box_lists(), strict=True)
        return {i.source_id: (i.split, i.status, i.complete, [b.corners for b in boxes]) for i, boxes in images}

    gunset.convert(write_files(tmp_path / "in", files), tmp_path / "out", to=to)
    gunset.convert(tmp_path / "out", tmp_path / "again", to="yolo")

    assert facts(tmp_path / "again") == facts(tmp_path / "in")
    assert facts(tmp_path / "again")["broken5"] == ("val", "labelled", False, [(80, 40, 120, 60)])
    assert len(gunset.read(tmp_path / "again/unlabelled").usable()) == 0


def test_a_tilde_is_home_in_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path / "home", {f"a/{seed}.jpg": seed for seed in range(3)})))
    monkeypatch.chdir(tmp_path)

    gunset.convert("~/a", "~/b", to="coco")
    gunset.dedup("~/a", csv="~/c.csv")
    gunset.init("~/d", data="~/a")

    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["a", "b", "c.csv", "d"]
    with pytest.raises(gunset.GunsetError, match="inside"):
        gunset.convert(tmp_path / "home/a", "~/a/out", to="coco")


@pytest.mark.parametrize("text", ["", "file,status,complete,covered,boxes\n", "file,status\na.jpg,labelled\n"])
def test_a_damaged_coverage_table_does_not_pass_its_images_as_complete(tmp_path, text):
    write_files(tmp_path, {"unlabelled/a.jpg": 0, "unlabelled/a.txt": "0 .5 .5 .2 .2", "unlabelled/coverage.csv": text})

    with pytest.raises(gunset.GunsetError, match=r"coverage\.csv is damaged"):
        gunset.read(tmp_path)
