"""One small set of boxes, as each of many tools would write it."""

import csv
import io
import json
import re
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import gunset
from tests.support import kinds_of, write_files

# In images of 200×100 px. c.jpg has been looked at, and shows nothing.
BOXES = [("a.jpg", "gun", 30, 30, 70, 70), ("a.jpg", "long knife", 100, 10, 190, 40), ("b.jpg", "gun", 5, 50, 25, 95)]
NAMES = ["gun", "long knife"]
FILES = ["a.jpg", "b.jpg", "c.jpg"]


def rows(template, file=None):
    """Return the boxes of one image, or of all, each put into the template."""
    return [
        template.format(
            file=own,
            stem=own[0],
            frame=FILES.index(own) + 1,
            name=name,
            id=NAMES.index(name),
            id1=NAMES.index(name) + 1,
            corners=(x1, y1, x2, y2),
            size=(x2 - x1, y2 - y1),
            centre=((x1 + x2) / 2, (y1 + y2) / 2),
            shares=(x1 / 200, y1 / 100, x2 / 200, y2 / 100),
        )
        for own, name, x1, y1, x2, y2 in BOXES
        if file in (None, own)
    ]


def lines(template, *header):
    return "\n".join([*header, *rows(template)]) + "\n"


def beside_each(folder, template):
    return {f"{folder}/{file[0]}.txt": "\n".join(rows(template, file)) for file in FILES}


def objects(file):
    return {
        key: [json.loads(row) for row in rows(text, file)]
        for key, text in (("bbox", f"[{XYWH}]"), ("category", "{id}"))
    }


XYXY, XYWH = "{corners[0]},{corners[1]},{corners[2]},{corners[3]}", "{corners[0]},{corners[1]},{size[0]},{size[1]}"
CREATE_ML = (
    '{{"label":"{name}","coordinates":{{"x":{centre[0]},"y":{centre[1]},"width":{size[0]},"height":{size[1]}}}}}'
)
CARD = """---
dataset_info:
  features:
  - name: objects
    sequence:
    - name: category
      dtype: {class_label: {names: {'0': gun, '1': long knife}}}
---"""
MAKE_SENSE = "{name}," + XYWH + ",{file},200,100"
WRITTEN = {
    "create-ml": {
        "annotations.json": json.dumps(
            [{"image": file, "annotations": list(map(json.loads, rows(CREATE_ML, file)))} for file in FILES], indent=1
        )
    },
    "metadata.jsonl": {
        "metadata.jsonl": "\n".join(json.dumps({"file_name": file, "objects": objects(file)}) for file in FILES),
        "README.md": CARD,
    },
    "metadata.csv": {
        "metadata.csv": "file_name,objects\n" + "\n".join(f'{file},"{objects(file)}"' for file in FILES),
        "README.md": CARD,
    },
    "metadata with ids as pandas writes them": {
        "metadata.jsonl": "\n".join(
            json.dumps({"file_name": file, "objects": json.loads(json.dumps(objects(file)), parse_int=float)})
            for file in FILES
        ),
        "README.md": CARD,
    },
    "open images": {
        "annotations-bbox.csv": lines(
            "{stem},xclick,/m/0{id},1,{shares[0]},{shares[2]},{shares[1]},{shares[3]},0",
            "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf",
        ),
        "class-descriptions-boxable.csv": "/m/00,gun\n/m/01,long knife\n",
    },
    "the open images toolkit": beside_each("Label", "{name} " + XYXY.replace(",", " ")),
    "make-sense": {
        "labels.csv": lines(
            MAKE_SENSE, "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height"
        )
    },
    "make-sense with no header": {"labels.csv": lines(MAKE_SENSE)},
    "retinanet": {"annotations.csv": lines("{file}," + XYXY + ",{name}") + "c.jpg,,,,,\n"},
    "keras-yolo": {
        "_annotations.txt": "\n".join(" ".join([file, *rows(XYXY + ",{id}", file)]) for file in FILES),
        "_classes.txt": "\n".join(NAMES),
    },
    "keras-yolo with its anchors": {
        "labels.txt": "\n".join(" ".join([f"/home/me/{file}", *rows(XYXY + ",{id}", file)]) for file in FILES),
        "model_data/voc_classes.txt": "\n".join(NAMES),
        "model_data/yolo_anchors.txt": "10,13,  16,30,  33,23",
    },
    "a table saved as text": {
        "labels.txt": lines("{file}\t{name}\t" + XYXY.replace(",", "\t"), "file\tclass\tx1\ty1\tx2\ty2")
        + "c.jpg\t\t\t\t\t"
    },
    "via's table": {
        "via.csv": lines(
            '{file},"{{""name"":""rect"",""x"":{corners[0]},""y"":{corners[1]},""width"":{size[0]},""height"":{size[1]}}}","{{""type"":""{name}""}}"',
            "filename,region_shape_attributes,region_attributes",
        )
        + "c.jpg,{},{}"
    },
    "kitti": beside_each("labels", "{name} 0.00 0 -1.57 " + XYXY.replace(",", " ") + " 1.5 1.6 3.9 1 1.7 20 -1.5"),
    "mot": {"gt/gt.txt": lines("{frame},{id1}," + XYWH + ",1,{id1},1.0"), "gt/labels.txt": "\n".join(NAMES)},
}
WITHOUT_NEGATIVES = ("open images", "make-sense", "make-sense with no header")


def in_a_spreadsheet(text, separator=";"):
    cells = csv.reader(io.StringIO(text))
    cells = [[cell.replace(".", ",") if cell.replace(".", "").isdecimal() else cell for cell in row] for row in cells]
    csv.writer(saved := io.StringIO(), delimiter=separator).writerows([*cells, [""] * len(cells[0])])
    return saved.getvalue()


SAVES = {
    "as written": lambda name, text: text,
    "by Notepad": lambda name, text: f"{text}\n\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda name, text: text.replace("\n", "\r\n").encode("utf-16"),
    "by Excel in Europe": lambda name, text: in_a_spreadsheet(text) if name.endswith((".csv", "gt.txt")) else text,
    "as Unicode text": lambda name, text: (in_a_spreadsheet(text, "\t") if ".csv" in name else text).encode("utf-16"),
}


def image_bytes(number):
    Image.new("RGB", (200, 100), (60 * number, 0, 0)).save(encoded := io.BytesIO(), "JPEG")
    return encoded.getvalue()


def written(folder, labels):
    return write_files(folder, {file: image_bytes(number) for number, file in enumerate(FILES)} | labels)


def boxes(dataset):
    return [(box.file.rpartition("/")[2], *box[1:6]) for box in dataset.boxes.itertuples(index=False)]


@pytest.mark.parametrize("saved", SAVES)
@pytest.mark.parametrize("tool", WRITTEN)
def test_each_tools_labels_give_the_same_boxes(tmp_path, tool, saved):
    dataset = gunset.read(written(tmp_path, {name: SAVES[saved](name, text) for name, text in WRITTEN[tool].items()}))

    assert (boxes(dataset), dataset.classes, dataset.findings) == (BOXES, NAMES, [])
    assert dataset.images["status"][2] == ("unlabelled" if tool in WITHOUT_NEGATIVES else "negative")


@pytest.mark.parametrize("tool", WRITTEN)
def test_a_damaged_row_leaves_its_image_incomplete_and_no_other(tmp_path, tool):
    number = "45" if tool.startswith(("metadata", "create")) else "0.95,0\n$" if tool == "open images" else "50"
    files = {name: re.sub(rf"\b{number}", "x", text) for name, text in WRITTEN[tool].items()}
    if tool == "create-ml":
        files = {name: text.replace(": x", ': "x"') for name, text in files.items()}

    dataset = gunset.read(written(tmp_path, files))

    assert boxes(dataset) == BOXES[:2]
    assert dataset.images["complete"].tolist()[:2] == [True, False]


@pytest.fixture
def hub_dataset(tmp_path, monkeypatch):
    """The same boxes in the `datasets` library, which has read them from an image folder."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    folder = written(tmp_path / "folder", {"metadata.jsonl": WRITTEN["metadata.jsonl"]["metadata.jsonl"]})
    loaded = datasets.load_dataset("imagefolder", data_dir=folder, cache_dir=tmp_path / "cache", split="train")
    kinds = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(datasets.ClassLabel(names=NAMES)),
    }
    features = datasets.Features({"image": datasets.Image(), "objects": kinds})
    images = [{"path": file, "bytes": (folder / file).read_bytes()} for file in FILES]
    return datasets.Dataset.from_dict({"image": images, "objects": loaded["objects"][:]}, features)


def test_parquet_from_the_datasets_library(tmp_path, hub_dataset):
    hub_dataset.select([0, 2]).to_parquet(tmp_path / "hub/data/train-00000-of-00001.parquet")
    hub_dataset.select([1]).to_parquet(tmp_path / "hub/data/validation-00000-of-00001.parquet")

    dataset = gunset.read(tmp_path / "hub")

    assert (boxes(dataset), dataset.classes, dataset.findings) == (BOXES, NAMES, [])
    assert dataset.images[["split", "status"]].values.tolist() == [
        ["train", "labelled"],
        ["train", "negative"],
        ["val", "labelled"],
    ]
    assert Path(dataset.images["path"][2]).read_bytes() == image_bytes(1)
    cut = tmp_path / "hub/data/train-00000-of-00001.parquet"
    cut.write_bytes(cut.read_bytes()[:-100])
    with pytest.raises(gunset.GunsetError, match="cannot be read as parquet"):
        gunset.read(tmp_path / "hub")


def packed(path, folder, *links):
    with tarfile.open(path, f"w:{path.suffix.replace('.tar', '')[1:]}") as archive:
        archive.add(folder, "set")
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    return path


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.bz2", ".tar.xz"])
def test_a_tar_is_read_whole_or_refused(tmp_path, suffix):
    folder = written(tmp_path / "set", WRITTEN["kitti"])
    archive = packed(tmp_path / f"set{suffix}", folder, ("set/d.jpg", "a.jpg"))

    dataset = gunset.read(archive)

    assert (boxes(dataset), len(dataset)) == (BOXES, 4)
    archive.write_bytes(archive.read_bytes()[: 4608 if suffix == ".tar" else archive.stat().st_size // 2])
    with pytest.raises(gunset.GunsetError, match="cannot be unpacked"):
        gunset.read(archive)


@pytest.mark.parametrize(
    "link", [("set/d.jpg", "../../outside.jpg"), ("../d.jpg", "set/a.jpg"), ("set/d.jpg", "d.jpg")]
)
def test_nothing_in_a_tar_leads_outside_it(tmp_path, link):
    (tmp_path / "outside.jpg").write_bytes(image_bytes(0))

    with pytest.raises(gunset.GunsetError, match=r"leads outside|cannot be unpacked"):
        gunset.read(packed(tmp_path / "set.tar", written(tmp_path / "set", {}), link))


UNREAD = {
    "b.json": '{"objects": [{"classTitle": "gun", "points": {"exterior": [[5, 50], [25, 95]]}}]}',
    "more.odgt": '{"ID": "b.jpg", "gtboxes": [{"tag": "gun", "box": [5, 50, 20, 45]}]}',
    "more.csv": "picture_id,where\nb.jpg,5 50 25 95\n",
    "b.mat": b"MATLAB 5.0",
    "info.dat": "b.jpg 1 5 50 20 45",
    "gt.txt": "b.jpg\n1\n5 50 20 45 0 0 0 0 0 0",
    "metadata.jsonl": '{"file_name": "b.jpg", "suffix": "<loc0512><loc0025><loc0972><loc0128> gun"}',
}


@pytest.mark.parametrize("name", UNREAD)
def test_labels_that_were_not_read_never_pass_for_none(tmp_path, name):
    with pytest.raises(gunset.GunsetError, match=name):
        gunset.read(written(tmp_path, {name: UNREAD[name]}))

    dataset = gunset.read(write_files(tmp_path, {"a.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "gun"}))

    assert dataset.images["complete"].tolist() == [True, False, True]
    assert ("unread_labels", "b.jpg") in [finding[:2] for finding in dataset.findings]


@pytest.mark.parametrize("name", ["annotations.zip", "labels.csv.gz"])
def test_labels_that_are_still_packed_are_named(tmp_path, name):
    assert len(gunset.read(written(tmp_path, {"train.zip": b"PK"}))) == 3
    with pytest.raises(gunset.GunsetError, match=f"{name} is packed"):
        gunset.read(written(tmp_path, {name: b"PK"}))


def hub_folder(folder, **boxes_by_split):
    """Each split gets one image with these objects."""
    for split, stated in boxes_by_split.items():
        row = {"file_name": "a.jpg", "objects": stated | {"category": ["gun"] * len(stated["bbox"])}}
        write_files(folder / split, {"a.jpg": 0, "metadata.jsonl": json.dumps(row)})
    return folder


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ({"bbox": [[120, 50, 190, 90], [90, 60, 180, 99]]}, {}, (10, 20, 50, 40)),
        ({"bbox": [[120, 50, 70, 40]]}, {}, (10, 20, 60, 60)),
        ({"bbox": [[5, 5, 150, 80]] * 40}, {}, (10, 20, 60, 60)),
        ({"bbox": []}, {"area": [800]}, (10, 20, 50, 40)),
    ],
)
def test_every_split_of_a_hub_dataset_is_read_in_one_way(tmp_path, train, test, expected):
    dataset = gunset.read(hub_folder(tmp_path, train=train, test={"bbox": [[10, 20, 50, 40]]} | test))

    assert boxes(dataset)[0][2:] == expected


def test_one_overhang_does_not_decide_how_boxes_are_written(tmp_path):
    with pytest.raises(gunset.GunsetError, match="or two corners"):
        gunset.read(hub_folder(tmp_path, train={"bbox": [[10, 20, 50, 40], [60, 20, 190, 40]]}))


def test_a_missing_frame_shifts_no_other(tmp_path):
    labels = "".join(f"{frame},1,{10 * frame},5,9,9,1,1,1\n" for frame in (1, 2, 3))
    files = {"img1/frame_000000.jpg": 0, "img1/frame_000002.jpg": 1, "gt/gt.txt": labels}

    assert gunset.read(write_files(tmp_path, files)).boxes["x1"].tolist() == [10, 30]


def test_a_cvat_video_is_one_group_and_has_no_negative_inside_a_track(tmp_path):
    shapes = "".join(f'<box frame="{frame}" xtl="1" ytl="2" xbr="9" ybr="8"/>' for frame in (0, 2))
    meta = "<meta><task><stop_frame>3</stop_frame></task></meta>"
    document = f"<annotations>{meta}<track label='gun'>{shapes}</track></annotations>"

    images = gunset.read(
        write_files(tmp_path, {f"frame_00000{n}.jpg": n for n in range(4)} | {"a.xml": document})
    ).images

    assert (images["status"].tolist(), images["group"].nunique()) == (
        ["labelled", "unlabelled", "labelled", "negative"],
        1,
    )


def test_an_id_that_a_spreadsheet_made_a_number_is_named(tmp_path):
    files = {name: text.replace("\nb,", "\n1.23E+12,") for name, text in WRITTEN["open images"].items()}

    with pytest.raises(gunset.GunsetError, match="a spreadsheet has turned an ImageID"):
        gunset.read(written(tmp_path, files))


def test_an_image_is_read_or_named_in_a_finding(tmp_path):
    others = {"no suffix": image_bytes(4), "d.jpg?w=640": image_bytes(5), "e.jp2": b"", ".old/f.jpg": image_bytes(6)}

    dataset = gunset.read(written(tmp_path, others))

    assert (len(dataset), sorted(kinds_of(dataset.findings))) == (5, ["passed_over", "unreadable"])


@pytest.mark.parametrize("attributes", [{"gun": ""}, {"gun": True}, {"type": "gun"}, {"type": {"gun": True}}])
def test_a_via_attribute_names_the_class(tmp_path, attributes):
    region = {
        "shape_attributes": {"name": "rect", "x": 30, "y": 30, "width": 40, "height": 40},
        "region_attributes": attributes,
    }
    folder = written(tmp_path, {"via.json": json.dumps({"a": {"filename": "a.jpg", "regions": [region]}})})

    assert boxes(gunset.read(folder)) == BOXES[:1]


@pytest.mark.parametrize("job", ["split", "dedup", "clean"])
@pytest.mark.parametrize("to", ["yolo", "coco", "voc"])
def test_a_polygon_survives(tmp_path, job, to):
    polygon = "0 0.1 0.2 0.8 0.3 0.4 0.9"
    files = {
        f"{kind}/{n}.{suffix}": content
        for n in range(12)
        for kind, suffix, content in (("images", "jpg", n), ("labels", "txt", polygon))
    }
    data = write_files(tmp_path / "set", files | {"classes.txt": "gun"})
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.DS_Store").touch()

    gunset.convert(data, tmp_path / to, to=to)
    getattr(gunset, job)(tmp_path / to, out=tmp_path / "out")
    gunset.convert(tmp_path / "out", tmp_path / "back", to="yolo")

    kept = [list(map(float, path.read_text().split())) for path in (tmp_path / "back/labels").rglob("*.txt")]
    assert kept == [pytest.approx(list(map(float, polygon.split())), abs=1e-4)] * 12


@pytest.mark.parametrize("after", ["0.9", "0.9 7", "0.2 0.4 0.98 0.3 0.6 0.7 0.9", "0.2 0.4 0.3 0.6 0 0 0.9 12"])
def test_a_folder_of_predictions_is_scored_whatever_follows_the_box(tmp_path, after):
    labels = {"a.txt": "0 0.25 0.5 0.2 0.4", "b.txt": "0 0.5 0.5 0.2 0.4", "c.txt": "", "classes.txt": "gun"}
    data = written(tmp_path / "set", labels)
    found = write_files(tmp_path / "found", {"a.txt": f"0 0.25 0.5 0.2 0.4 {after}\r\n".encode("utf-16")})

    assert gunset.evaluate(data, predictions=found)["conditions"]["clean"]["ap50"] == pytest.approx(51 / 101)
    with pytest.raises(gunset.GunsetError, match="save_conf"):
        gunset.evaluate(data, predictions=write_files(found, {"b.txt": labels["b.txt"]}))
