import json
import os
import struct
import zipfile

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import gunset
from gunset.core.images import load_image
from tests.support import kinds_of, save_image, write_files

ROW = "0 0.25 0.5 0.2 0.4"
BOX = ("gun", 30, 30, 70, 70)
CSV_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def voc(name="gun", corners=(30, 30, 70, 70), size=(200, 100), file="a.jpg", head=""):
    sides = "".join(f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
    return (
        f"{head}<annotation><filename>{file}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{sides}</bndbox></object></annotation>"
    )


def coco(*annotations, images=({"id": 1, "file_name": "a.jpg"},)):
    rows = [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations]
    return json.dumps({"images": images, "annotations": rows, "categories": [{"id": 1, "name": "gun"}]})


def boxes(dataset):
    return [box[1:6] for box in dataset.boxes.itertuples(index=False)]


SAVED_ANOTHER_WAY = {
    "utf-16 label": {"a.txt": ROW.encode("utf-16"), "classes.txt": "gun".encode("utf-16")},
    "old mac line ends": {"a.txt": f"\r{ROW}\r", "classes.txt": "gun\rknife\r"},
    "commas": {"a.txt": "0,0.25,0.5,0.2,0.4", "classes.txt": "gun"},
    "commas and spaces": {"a.txt": "0, 0.25, 0.5, 0.2, 0.4", "classes.txt": "gun"},
    "semicolons and decimal commas": {"a.txt": "0;0,25;0,5;0,2;0,4", "classes.txt": "gun"},
    "comment and header": {"a.txt": f"# by hand\nclass x y w h\n{ROW}", "classes.txt": "gun"},
    "name for id": {"a.txt": "gun 0.25 0.5 0.2 0.4", "classes.txt": "gun"},
    "upper-case names": {"Labels/A.TXT": ROW, "Classes.TXT": "gun"},
    "label keeps the suffix": {"a.jpg.txt": ROW, "classes.txt": "gun"},
    "numbered names": {"a.txt": ROW, "classes.txt": "0: gun\n1: knife"},
    "yaml with tabs and a windows path": {"a.txt": ROW, "data.yaml": 'path: "D:\\sets"\nNames:\n\t0: gun\n'},
    "pose": {"a.txt": f"{ROW} 0.9 0.9 2 0.8 0.8 2", "data.yaml": "names: [gun]\nkpt_shape: [2, 3]"},
    "hidden folder": {"a.txt": ROW, "classes.txt": "gun", ".old/a.txt": "0 0.8 0.8 0.1 0.1"},
    "predictions beside": {"a.txt": ROW, "classes.txt": "gun", "runs/detect/val/labels/a.txt": "0 0.8 0.8 0.1 0.1"},
    "utf-16 xml": {"a.xml": voc(head='<?xml version="1.0" encoding="UTF-16"?>').encode("utf-16")},
    "xml with decimal commas": {"a.xml": voc(corners=("30,0", " 30 ", "7e1", "70.0"))},
    "xml with capitals": {"a.xml": voc().replace("object", "Object").replace("xmin", "Xmin")},
    "utf-16 json": {"x.json": coco({"bbox": [30, 30, 40, 40]}).encode("utf-16")},
    "json numbers as text": {"x.json": coco({"bbox": ["30", "30,0", 40, 40], "image_id": 1.0})},
    "json run lengths": {
        "x.json": coco({"segmentation": {"size": [100, 200], "counts": [3030, *[40, 60] * 39, 40, 13030]}})
    },
    "excel's unicode text": {
        "x.csv": (CSV_HEADER + "a.jpg,200,100,gun,30,30,70,70").replace(",", "\t").encode("utf-16")
    },
    "csv with a sep line": {"x.csv": "sep=;\nImage;Label;X Min;Y Min;X Max;Y Max\nC:\\x\\A.JPG;gun;30,0;30;70;70"},
    "csv in another order": {"x.csv": "ymax,xmax,ymin,xmin,class,filename\n70,70,30,30, gun ,a"},
    "csv of fractions": {"x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,gun,0.15,0.35,0.3,0.7"},
    "csv with full-width digits": {"x.csv": CSV_HEADER + "a.jpg,200,100,gun\0,\uff13\uff10\uff0e0,30,70,70"},
    "yaml pasted from a page": {"a.txt": ROW, "data.yaml": "nc:\xa01\nnames:\xa0[gun]"},
    "names on one line": {"a.txt": ROW, "class.txt": "['gun', 'knife']"},
    "count above the rows": {"a.txt": f"1\n{ROW}", "classes.txt": "gun"},
    "csv with the box's size": {"x.csv": CSV_HEADER + "a.jpg,40,40,gun,30,30,70,70"},
    "csv naming an image two ways": {"x.csv": CSV_HEADER + "a.jpg,200,100,,,,,\nA.JPG,200,100,gun,30,30,70,70"},
    "stale xml that names the image": {"a.xml": voc(), "0.xml": voc("knife")},
    "csv joined from two": {"x.csv": CSV_HEADER * 2 + "a.jpg,200,100,gun,30,30,70,70"},
}


@pytest.mark.parametrize("name", SAVED_ANOTHER_WAY)
def test_labels_saved_another_way_give_the_same_box(tmp_path, name):
    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, **SAVED_ANOTHER_WAY[name]}))

    assert boxes(dataset) == [BOX]
    assert dataset.is_usable.all()


def test_a_windows_code_page_keeps_its_accents_and_is_reported(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "a.txt": ROW, "classes.txt": "revólver".encode("cp1252")}))

    assert dataset.classes == ["revólver"]
    assert kinds_of(dataset.findings) == ["encoding_assumed"]


LOSES_A_ROW = {
    "unknown id": ({"a.txt": f"{ROW}\n7 0.5 0.5 0.1 0.1", "classes.txt": "gun"}, "a.txt:2"),
    "no area": ({"a.txt": f"{ROW}\n0 0.5 0.5 0 0.1", "classes.txt": "gun"}, "a.txt:2"),
    "outside": ({"a.txt": f"{ROW}\n0 1.3 0.5 0.1 0.1", "classes.txt": "gun"}, "a.txt:2"),
    "one row in pixels": ({"a.txt": f"{ROW}\n0 50 50 10 10", "classes.txt": "gun"}, "a.txt:2"),
    "short count": ({"a.txt": "2\n30 30 70 70 gun"}, "a.txt:1"),
    "coco category": (
        {"x.json": coco({"bbox": [30, 30, 40, 40]}, {"bbox": [1, 1, 5, 5], "category_id": 9})},
        "annotation 2",
    ),
    "csv word": ({"x.csv": CSV_HEADER + "a.jpg,200,100,gun,30,30,70,70\na.jpg,200,100,gun,x,1,2,3"}, "x.csv:3"),
    "csv shifted": ({"x.csv": CSV_HEADER + "a.jpg,200,100,gun,30,30,70,70\na.jpg,200,100,gun,1,5,10,20,30"}, "x.csv:3"),
    "csv shifted, with an index": (
        {"x.csv": f",{CSV_HEADER}0,a.jpg,200,100,gun,30,30,70,70\n1,a.jpg,200,100,gun,1,5,10,20,30"},
        "x.csv:3",
    ),
    "csv merged cell": ({"x.csv": CSV_HEADER + "a.jpg,200,100,gun,30,30,70,70\n,,,gun,90,10,120,40"}, "x.csv:3"),
    "second set has more": ({"a.xml": voc(), "x.csv": CSV_HEADER + "a.jpg,200,100,gun,100,10,150,40"}, "x.csv"),
    "image was resized": ({"a.xml": voc(size=(400, 200))}, "400×200"),
}


@pytest.mark.parametrize("name", LOSES_A_ROW)
def test_an_image_that_may_have_lost_a_box_is_not_complete(tmp_path, name):
    files, place = LOSES_A_ROW[name]

    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, **files}))

    assert boxes(dataset) == [BOX]
    assert not dataset.is_usable.any()
    assert any(place in finding.message for finding in dataset.findings)


def test_an_image_whose_only_row_is_bad_is_no_negative(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "a.xml": voc()[:60], "b.jpg": 1, "b.xml": voc()}))

    assert dataset.images["status"].tolist() == ["unlabelled", "labelled"]


REFUSED = {
    "thousands": ({"x.csv": "filename;class;xmin;ymin;xmax;ymax\na.jpg;gun;30;30;1.070;70"}, "x.csv:2.*thousands"),
    "two lists of names": (
        {"a.txt": ROW, "classes.txt": "gun\nknife", "data.yaml": "names: [knife, gun]"},
        "different names",
    ),
    "broken yaml": ({"a.txt": ROW, "data.yaml": "nc: 1\nnames: [gun"}, "data.yaml:2"),
    "unknown format": ({"_annotations.json": '[{"image": "a.jpg", "boxes": []}]'}, "_annotations.json"),
    "headerless csv": ({"_annotations.csv": "a.jpg,60,50,20,20,gun"}, "_annotations.csv: it has no header"),
    "labels of other images": ({"x.json": coco(images=[{"id": 1, "file_name": "z.jpg"}])}, "z.jpg"),
    "one split's empty file": ({"a.xml": voc(), "valid/_annotations.coco.json": ""}, "valid/_annotations.coco.json"),
    "nested json": ({"annotations.json": '{"images":' + "[" * 100_000}, "nested too deeply"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, name):
    files, cause = REFUSED[name]
    with pytest.raises(gunset.GunsetError, match=cause):
        gunset.read(write_files(tmp_path, {"a.jpg": 0, **files}))


def test_a_label_never_takes_the_image_of_its_name_from_another_split(tmp_path):
    files = {"train/images/1.jpg": 0, "valid/images/2.jpg": 1, "valid/labels/1.txt": ROW, "valid/labels/2.txt": ROW}

    dataset = gunset.read(write_files(tmp_path, files))

    assert dataset.boxes["file"].tolist() == ["valid/images/2.jpg"]
    assert "missing_picture" in kinds_of(dataset.findings)


def test_each_export_in_a_folder_keeps_its_own_class_order(tmp_path):
    one = {"x/images/a.jpg": 0, "x/labels/a.txt": ROW, "x/data.yaml": "names: [gun, knife]"}
    two = {"y/images/a.jpg": 1, "y/labels/a.txt": ROW, "y/data.yaml": "names: [knife, gun]"}

    assert gunset.read(write_files(tmp_path, one | two)).boxes["label"].tolist() == ["gun", "knife"]


@pytest.mark.parametrize("entry", ["train", "train/images", "train/labels", "data.yaml"])
def test_naming_part_of_a_yolo_dataset_still_finds_its_labels_and_names(tmp_path, entry):
    write_files(tmp_path, {"train/images/a.jpg": 0, "train/labels/a.txt": ROW, "data.yaml": "names: [gun]"})

    assert boxes(gunset.read(tmp_path / entry)) == [BOX]


def test_an_annotation_file_gives_only_its_own_images(tmp_path):
    write_files(
        tmp_path, {"val/a.jpg": 0, "train/a.jpg": 1, "annotations/instances_val.json": coco({"bbox": [30, 30, 40, 40]})}
    )

    dataset = gunset.read(tmp_path / "annotations/instances_val.json")

    assert dataset.images[["file", "split"]].to_numpy().tolist() == [["val/a.jpg", "val"]]


def test_an_image_in_two_lists_trains_and_is_reported(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "a.txt": ROW, "train.txt": "a.jpg", "val.txt": "a.jpg"}))

    assert dataset.images["split"].tolist() == ["train"]
    assert "in_two_splits" in kinds_of(dataset.findings)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif", "avif", "heic"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_each_image_format_is_read_upright_and_refused_when_cut(tmp_path, suffix, orientation):
    pillow_heif.register_heif_opener()  # To save one.
    exif = Image.Exif()
    exif[274] = orientation
    whole = save_image(tmp_path / f"whole.{suffix}", (128, 64), exif=exif.tobytes())
    (tmp_path / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    size = [64, 128] if orientation == 6 and suffix != "bmp" else [128, 64]

    dataset = gunset.read(tmp_path)

    assert dataset.images[["width", "height"]].to_numpy().tolist() == [size]
    assert list(load_image(whole).shape[1::-1]) == size
    assert [finding[:2] for finding in dataset.findings] == [("unreadable", f"cut.{suffix}")]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_drawn_on_the_stored_pixels_turns_with_them(tmp_path, orientation):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (10, 20, 50, 35))
    exif[274] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    write_files(tmp_path, {"a.xml": voc(corners=(10, 20, 50, 35))})

    assert boxes(gunset.read(tmp_path)) == [("gun", *ImageOps.exif_transpose(Image.open(tmp_path / "a.png")).getbbox())]


def test_an_image_past_the_pixel_limit_costs_only_itself(tmp_path):
    content = bytearray(save_image(tmp_path / "good.jpg").read_bytes())
    frame = content.index(b"\xff\xc0")
    content[frame + 5 : frame + 9] = struct.pack(">HH", 60_000, 60_000)
    (tmp_path / "huge.jpg").write_bytes(content)

    dataset = gunset.read(tmp_path)

    assert dataset.images["file"].tolist() == ["good.jpg"]
    assert "limit" in dataset.findings[0].message


def test_xml_entities_and_yaml_tags_do_nothing(tmp_path):
    secret = write_files(tmp_path, {"secret": "hunter2"}) / "secret"
    entity = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{secret.as_uri()}">]>'
    tag = f"names: [gun]\nx: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"
    files = {"a.jpg": 0, "a.xml": voc("&x;", head=entity), "b.jpg": 1, "b.txt": ROW, "data.yaml": tag}

    dataset = gunset.read(write_files(tmp_path / "set", files))

    assert dataset.classes == ["gun"]
    assert dataset.images["status"].tolist() == ["unlabelled", "labelled"]
    assert not (tmp_path / "ran").exists()


def test_no_path_or_link_leads_outside_the_dataset(tmp_path):
    write_files(tmp_path, {"private.jpg": 0, "set/a.jpg": 1})
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "../private.jpg"}]
    write_files(tmp_path, {"set/x.json": coco(images=images)})
    (tmp_path / "set/link.jpg").symlink_to(tmp_path / "private.jpg")

    dataset = gunset.read(tmp_path / "set")

    assert dataset.images["file"].tolist() == ["a.jpg"]
    assert kinds_of(dataset.findings) == ["link_outside", "missing_picture"]


@pytest.mark.parametrize("name", ["../escaped.txt", "a/../../escaped.txt", "..\\escaped.txt", "C:/escaped.txt"])
def test_a_zip_path_cannot_escape(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(gunset.GunsetError, match="leads outside"):
        gunset.read(tmp_path / "set.zip")


def test_a_zip_bomb_is_refused_unopened(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.txt", "w") as file,
    ):
        for _ in range(260):
            file.write(bytes(2**20))
    with pytest.raises(gunset.GunsetError, match="times its size"):
        gunset.read(tmp_path / "set.zip")


def test_damage_to_any_label_file_gives_a_dataset_or_a_clear_error(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    for number, files in enumerate(SAVED_ANOTHER_WAY.values()):
        folder = write_files(tmp_path / str(number), {"a.jpg": 0, **files})
        for name in files:
            whole = (folder / name).read_bytes()
            for start, length in rng.integers([len(whole), 12], size=(8, 2)):
                (folder / name).write_bytes(
                    whole[:start] + rng.choice([b"", b"[", b"-", b"9e99", b"\0"]) + whole[start + length :]
                )
                try:
                    dataset = gunset.read(folder)
                except gunset.GunsetError:
                    outcomes.add("refused")
                else:
                    outcomes.add("read")
                    assert all(0 <= x1 < x2 <= 200 and 0 <= y1 < y2 <= 100 for _, x1, y1, x2, y2 in boxes(dataset))
            (folder / name).write_bytes(whole)
    assert outcomes == {"read", "refused"}


def test_stray_files_do_not_hide_class_folders(tmp_path):
    strays = {"notes.txt": "", "version.txt": "1.0", "train/naval guns/a.jpg.json": '{"url": "x"}'}

    dataset = gunset.read(write_files(tmp_path, {"train/naval guns/a.jpg": 0, "train/drills/b.jpg": 1, **strays}))

    assert dataset.images["label"].tolist() == ["drills", "naval guns"]


def test_a_file_name_from_a_windows_code_page_matches_its_label(tmp_path):
    labels = coco({"bbox": [30, 30, 40, 40]}, images=[{"id": 1, "file_name": "café.jpg"}])

    dataset = gunset.read(write_files(tmp_path, {os.fsdecode("café.jpg".encode("cp1252")): 0, "x.json": labels}))

    assert (dataset.images["file"].tolist(), boxes(dataset)) == (["café.jpg"], [BOX])


def test_a_png_damaged_in_the_middle_is_left_out(tmp_path):
    content = bytearray(write_files(tmp_path, {"good.png": 0}).joinpath("good.png").read_bytes())
    content[5000:5100] = bytes(100)

    assert gunset.read(write_files(tmp_path, {"bad.png": bytes(content)})).images["file"].tolist() == ["good.png"]


@pytest.mark.parametrize(("named", "splits"), [("one", ["train", "train", "val"]), ("two", ["val", "train", "train"])])
def test_a_config_that_is_named_gives_the_split_and_the_names(tmp_path, named, splits):
    files = {f"images/{n}.jpg": n for n in range(3)} | {f"labels/{n}.txt": "0 .5 .5 .2 .2" for n in range(3)}
    files |= {"train.txt": "images/0.jpg\nimages/1.jpg", "val.txt": "images/2.jpg"}
    files |= {"learn.txt": "images/1.jpg\nimages/2.jpg", "check.txt": "images/0.jpg"}
    files |= {"one.yaml": "names: [one]\ntrain: train.txt\nval: val.txt"}
    files |= {"two.yaml": "names: [two]\ntrain: learn.txt\nval: check.txt"}

    dataset = gunset.read(write_files(tmp_path, files) / f"{named}.yaml")

    assert (dataset.images["split"].tolist(), dataset.classes) == (splits, [named])


def test_a_folds_config_gives_its_own_train_and_val(tmp_path):
    files = {f"images/fold{n}/{n}.jpg": n for n in (1, 2)} | {f"labels/fold{n}/{n}.txt": "" for n in (1, 2)}
    write_files(tmp_path, files | {"fold1.yaml": "names: [gun]\ntrain: [images/fold2]\nval: images/fold1"})

    assert gunset.read(tmp_path / "fold1.yaml").images["split"].tolist() == ["val", "train"]
    assert gunset.read(tmp_path).images["split"].tolist() == ["fold1", "fold2"]


def test_a_mask_is_matched_by_its_index(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {f"{n}.jpg": n for n in range(3)}))
    backwards = dataset.images.sort_values("file", ascending=False)

    assert dataset.select(backwards["file"] == "2.jpg").images["file"].tolist() == ["2.jpg"]
    with pytest.raises(gunset.GunsetError, match="index"):
        dataset.select(backwards["file"][:2] == "2.jpg")
