import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import gunset
from gunset.baselines.inference.results_file import read_results
from gunset.core.images import load_image
from tests.faults import samples
from tests.formats.test_messy_input import BOX, CSV_HEADER, ROW, boxes, coco
from tests.support import kinds_of, save_image, write_files


def test_mutated_files_give_a_result_or_a_gunset_error():
    command = [sys.executable, "-m", "tests.faults.fuzzer", "--inputs", "15", "--seconds", "500"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)

    assert (ran.returncode, ran.stderr) == (0, ""), ran.stdout
    read, refused, _ = (int(word) for word in ran.stdout.split() if word.isdecimal())
    assert read > refused > 20


@pytest.mark.parametrize("name", samples.DATASETS)
def test_each_sample_is_sound_before_it_is_mutated(tmp_path, name):
    dataset = gunset.read(write_files(tmp_path, samples.DATASETS[name]))

    assert "gun" in {*dataset.boxes["label"], *dataset.images["label"]}
    assert dataset.images["complete"].all()


LONG = 200_000
STILL_THE_SAME_BOX = {
    "blank lines in yaml": {"a.txt": ROW, "data.yaml": "\n" * LONG + "names: [gun]" + "\n" * LONG + "nc: 1"},
    "endless path in yaml": {"a.txt": ROW, "data.yaml": "names: [gun]\ntrain: " + "a/" * LONG},
    "unseen line among names": {"a.txt": ROW, "classes.txt": "\u200b\ngun"},
    "endless number among names": {"a.txt": ROW, "classes.txt": "gun\n" + "9" * 5000 + " mm"},
    "hairline box": {"x.json": coco({"bbox": [30, 30, 40, 40]}, {"bbox": [0, 0, 1e-320, 9]})},
}


@pytest.mark.parametrize("name", STILL_THE_SAME_BOX)
def test_odd_input_gives_the_right_box(tmp_path, name):
    assert boxes(gunset.read(write_files(tmp_path, {"a.jpg": 0} | STILL_THE_SAME_BOX[name]))) == [BOX]


def test_half_a_character_in_json_can_be_stored(tmp_path):
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": "\udc80", "file_name": "\ud83d.jpg"}]
    document = coco({"bbox": [30, 30, 40, 40]}, images=images).replace('"gun"', json.dumps("gun \ud83d"))

    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "x.json": document}))

    assert dataset.classes == ["gun \ufffd"]
    assert [finding.message for finding in dataset.findings] == ["its image \ufffd.jpg is not there"]


def test_text_that_fits_no_encoding_is_flagged(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "a.txt": ROW, "classes.txt": "拳銃".encode("shift-jis")}))

    assert kinds_of(dataset.findings) == ["encoding_assumed"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_as_pillow_would_turn_it(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(tmp_path / "a", (20, 15), format=kind, exif=exif)

    with path.open("rb") as stream:
        assert np.array_equal(load_image(path), ImageOps.exif_transpose(Image.open(stream)))


def test_a_turned_photograph_with_an_oddly_typed_tag_is_still_turned(tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72.0})
    path = save_image(tmp_path / "a.jpg", exif=exif)
    upright = load_image(path)
    before, after = path.read_bytes().split(b"\x01\x1a\x00\x05")
    path.write_bytes(before + b"\x01\x1a\x00\x02" + after)  # Its resolution is now text, and not a fraction.

    assert np.array_equal(load_image(path), upright)


def test_a_folder_with_an_unseen_name_is_no_class(tmp_path):
    dataset = gunset.read(write_files(tmp_path, {"gun/a.jpg": 0, "knife/b.jpg": 1, "\u200b/c.jpg": 2}))

    assert dataset.images["label"].tolist() == ["gun", "knife", None]


def test_an_image_with_too_many_boxes_waits(tmp_path):
    table = CSV_HEADER + "a.jpg,200,100,gun,30,30,70,70\n" * 3001 + "b.jpg,200,100,gun,30,30,70,70\n"

    dataset = gunset.read(write_files(tmp_path, {"a.jpg": 0, "b.jpg": 1, "labels.csv": table}))

    assert (dataset.images["complete"].tolist(), boxes(dataset)) == ([False, True], [BOX])
    assert "3,001 boxes, over the limit of 3,000" in dataset.findings[0].message


@pytest.mark.parametrize(
    ("change", "said"),
    [({"image_id": "9" * 5000}, "which this dataset lacks"), ({"bbox": [1e308] * 4}, "inf is not a number")],
)
def test_numbers_past_all_bounds_in_a_results_file_are_refused(tmp_path, change, said):
    prediction = {"image_id": 1, "category_id": 1, "bbox": [30, 30, 40, 40], "score": 1} | change
    dataset = gunset.read(write_files(tmp_path / "set", {"a.jpg": 0, "x.json": coco({"bbox": [30, 30, 40, 40]})}))
    write_files(tmp_path, {"results.json": json.dumps([prediction])})

    with pytest.raises(gunset.GunsetError, match=said):
        read_results(tmp_path / "results.json", dataset, dataset.is_usable, {"1": "gun"})


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_is_damaged_inside_is_refused(tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w", method) as archive:
        archive.writestr("a.txt", str(list(range(999))))
    path.write_bytes(path.read_bytes()[:45] + b"\xff" * 20 + path.read_bytes()[65:])

    with pytest.raises(gunset.GunsetError, match="download it again"):
        gunset.read(path)


@pytest.mark.parametrize("linked", [("images/a.jpg", "labels/a.txt"), ("labels/a.txt",)])
def test_a_dataset_of_links_into_a_cache_is_refused_with_the_remedy(tmp_path, linked):
    folder = write_files(tmp_path / "snapshot", {"images/a.jpg": 0, "labels/a.txt": ROW})
    for number, file in enumerate(linked):
        (folder / file).symlink_to((folder / file).rename(tmp_path / f"blob{number}"))

    with pytest.raises(gunset.GunsetError, match=r"symbolic links that lead outside .* 'cp -rL'"):
        gunset.read(folder)
