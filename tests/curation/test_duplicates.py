"""Drawn scenes whose relations are known. Real photographs are in test_duplicates_real.py."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from gunset.core.dataset import Dataset
from gunset.core.executor import using_workers
from gunset.core.fingerprint import fingerprint
from gunset.curation.duplicates import find_duplicates
from gunset.curation.duplicates.describe import FEATURES_METHOD
from gunset.curation.duplicates.verify import VERDICTS_METHOD

PISTOL = np.array([(0, 0), (40, 0), (40, 7), (14, 7), (11, 20), (1, 20)])
BOX = (60, 50, 160, 110)


def scene(seed, size=(480, 360)):
    """Clutter at several scales, like no scene of another seed."""
    rng = np.random.default_rng(seed)
    layers = [
        np.asarray(Image.fromarray(rng.normal(0, spread, (size[1] // step, size[0] // step)).astype("f4")).resize(size))
        for step, spread in ((60, 30), (20, 20), (7, 12), (2, 8))
    ]
    return Image.fromarray((125 + sum(layers)).clip(0, 255).astype(np.uint8)).convert("RGB")


def with_pistol(picture, at, tone=25, scale=1):
    picture = picture.copy()
    ImageDraw.Draw(picture).polygon((PISTOL * scale + at).ravel().tolist(), fill=(tone,) * 3)
    return picture


def with_bar(picture, top):
    picture = picture.copy()
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, top, 380, top + 40), fill="#b01010")
    draw.text((8, top), "BREAKING NEWS", fill="white", font=ImageFont.load_default(32))
    return picture


def recompressed(picture, quality):
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def dataset_of(folder, pictures, boxes=None, **columns):
    """`boxes` and each of `columns` map files to values. An image with boxes is labelled unless told otherwise."""
    rows, boxes = [], boxes or {}
    for file, picture in pictures.items():
        picture.save(folder / file, quality=90)
        row = {"file": file, "path": str(folder / file), "width": picture.width, "height": picture.height}
        row["status"] = "labelled" if file in boxes else "unlabelled"
        rows.append(row | {name: values[file] for name, values in columns.items() if file in values})
    names = "label", "x1", "y1", "x2", "y2"
    box_rows = [dict(zip(names, box, strict=True), file=file) for file, own in boxes.items() for box in own]
    return Dataset.from_rows(rows, box_rows, ["gun", "knife"])


def table_of(folder, pictures, **options):
    return find_duplicates(dataset_of(folder, pictures, **options)).table.set_index("file")


class MemoryCache:
    def __init__(self, saves_until_crash=None):
        self.values, self.saved, self.saves_until_crash = {}, [], saves_until_crash

    def load(self, method, keys):
        return {key: self.values[method, key] for key in keys if (method, key) in self.values}

    def save(self, method, values):
        if self.saves_until_crash == 0:
            self.saves_until_crash = None
            raise KeyboardInterrupt
        self.saves_until_crash = self.saves_until_crash and self.saves_until_crash - 1
        self.saved += [method] * len(values)
        self.values |= {(method, key): value for key, value in values.items()}


LOSSY_EDITS = {
    "shrunk": lambda p: p.resize((240, 180)),
    "enlarged": lambda p: p.resize((960, 720)),
    "squashed": lambda p: p.resize((416, 416)),
    "letterboxed": lambda p: ImageOps.pad(p, (480, 480), color="#727272"),
    "cropped": lambda p: p.crop((70, 30, 420, 300)),
    "captioned": lambda p: with_bar(p, 320),
    "tilted": lambda p: p.rotate(11, Image.Resampling.BILINEAR),
    "blurred": lambda p: p.filter(ImageFilter.GaussianBlur(2.5)),
    "recompressed": lambda p: recompressed(p, 25),
}
EDITS = LOSSY_EDITS | {
    "mirrored": ImageOps.mirror,
    "turned": lambda p: p.rotate(90, expand=True),
    "darkened": lambda p: ImageEnhance.Brightness(p).enhance(0.7),
    "stacked": lambda p: ImageOps.pad(ImageOps.mirror(p.crop((50, 40, 440, 350))), (640, 360)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_joins_its_original_and_no_other(tmp_path, edit):
    table = table_of(tmp_path, {"a.jpg": EDITS[edit](scene(1)), "b.jpg": scene(1), "c.jpg": EDITS[edit](scene(2))})

    assert table["cluster"].tolist() == table["group"].tolist() == ["a.jpg", "a.jpg", "c.jpg"]
    assert table["keep"].sum() == 2
    if edit in LOSSY_EDITS:
        assert table["twin"].tolist() == ["b.jpg", None, None]


@pytest.mark.parametrize("at", [(600, 350), (0, 0), (1240, 700), (500, 700)])
@pytest.mark.parametrize("size", [(1280, 720), (3840, 2160)])
def test_a_frame_in_which_a_small_pistol_appears_is_kept(tmp_path, at, size):
    empty = scene(3, (640, 360)).resize(size)
    armed = with_pistol(empty, at, tone=empty.getpixel(at)[0] - 50)

    table = table_of(tmp_path, {"a.jpg": empty, "b.jpg": armed, "c.jpg": recompressed(empty, 70)})

    assert table["cluster"].tolist() == table["siblings"].tolist() == ["a.jpg", "b.jpg", "a.jpg"]
    assert table["group"].nunique() == 1


def test_a_pistol_that_appears_on_a_plain_wall_is_not_trimmed_away(tmp_path):
    room = Image.new("RGB", (1920, 1080), (200, 200, 200))
    room.paste(scene(4, (700, 500)), (200, 400))

    assert table_of(tmp_path, {"a.jpg": room, "b.jpg": with_pistol(room, (1600, 200))})["keep"].all()


def test_a_bar_across_the_middle_or_beside_a_pistol_is_more_than_a_caption(tmp_path):
    armed = with_pistol(with_bar(scene(5), 320), (200, 150))

    table = table_of(tmp_path, {"a.jpg": scene(5), "b.jpg": with_bar(scene(5), 160), "c.jpg": armed})

    assert table["cluster"].nunique() == 3
    assert table["group"].nunique() == 1


@pytest.mark.parametrize("step_px", [2, 30])
def test_frames_of_a_moving_camera_are_kept_in_one_group(tmp_path, step_px):
    wide = scene(6, (700, 360))
    table = table_of(tmp_path, {f"{n}.jpg": wide.crop((n * step_px, 0, n * step_px + 480, 360)) for n in range(6)})

    assert table["siblings"].nunique() == 6
    assert table["group"].nunique() == 1


def test_images_that_each_overlap_the_next_do_not_chain_into_one_group(tmp_path):
    strip = scene(7, (160 * 31, 240))
    table = table_of(tmp_path, {f"{n:02}.jpg": strip.crop((160 * n, 0, 160 * n + 320, 240)) for n in range(30)})

    assert table["keep"].all()
    assert 2 <= table["group"].value_counts().max() <= 7


def test_one_outline_on_different_grounds_joins_nothing(tmp_path):
    rng, pictures = np.random.default_rng(0), {}
    for n in range(40):
        ground = Image.fromarray(rng.integers(90, 250, (n % 4 + 1, n % 3 + 2, 3), np.uint8)).resize((240, 200))
        pictures[f"{n}.jpg"] = with_pistol(ground, rng.integers(20, 100, 2), scale=rng.uniform(1.5, 3))

    assert table_of(tmp_path, pictures)["group"].nunique() == 40


def test_a_shared_frame_is_no_evidence_but_turns_within_it_are_found(tmp_path):
    def framed(seed, degrees):
        card = Image.new("RGB", (180, 180), "white")
        card.paste(scene(seed, (140, 60)), (20, 60))
        return ImageOps.expand(card, 60).rotate(degrees, Image.Resampling.BICUBIC)

    table = table_of(tmp_path, {f"{seed}-{turn}.jpg": framed(seed, turn) for seed in (1, 2) for turn in (0, 135, 45)})

    assert table["siblings"].tolist() == table["group"].tolist() == ["1-0.jpg"] * 3 + ["2-0.jpg"] * 3


def test_roboflow_names_nominate_siblings_and_pixels_confirm_them(tmp_path):
    names = [f"frame1_jpg.rf.{digit * 32}.jpg" for digit in "1234"]
    patched = with_pistol(ImageEnhance.Brightness(scene(8)).enhance(0.8), (100, 100))
    pictures = [scene(8), patched, with_pistol(scene(8), (300, 200)), scene(9)]

    table = table_of(
        tmp_path, {names[0]: pictures[0], names[1]: pictures[1], "b.jpg": pictures[2], names[3]: pictures[3]}
    )

    assert table["keep"].all()
    assert table["siblings"].tolist() == [names[0], names[0], "b.jpg", names[3]]
    assert table["group"].tolist() == ["b.jpg", "b.jpg", "b.jpg", names[3]]


@pytest.mark.parametrize(
    ("edit", "theirs", "agrees"),
    [
        ("mirrored", [("gun", 320, 50, 420, 110)], True),
        ("mirrored", [("gun", *BOX)], False),
        ("mirrored", [("knife", 320, 50, 420, 110)], False),
        ("turned", [("gun", 50, 320, 110, 420)], True),
        ("letterboxed", [("gun", 60, 110, 160, 170)], True),
        ("cropped", [("gun", 0, 20, 90, 80)], True),
        ("shrunk", [("gun", 30, 25, 80, 55), ("gun", 150, 100, 200, 150)], False),
        ("shrunk", [], False),
    ],
)
def test_labels_are_compared_once_aligned(tmp_path, edit, theirs, agrees):
    pictures = {"a.jpg": scene(1), "b.jpg": EDITS[edit](scene(1))}
    dataset = dataset_of(tmp_path, pictures, {"a.jpg": [("gun", *BOX)], "b.jpg": theirs})

    table, (finding,) = find_duplicates(dataset, precedence={"a.jpg": -1})

    assert table["keep"].tolist() == [True, not agrees]
    assert finding[:2] == ("copy" if agrees else "labels_disagree", "b.jpg")
    assert "a.jpg" in finding.message


def test_a_box_that_the_kept_crop_does_not_show_saves_the_whole_image(tmp_path):
    pictures = {"crop.jpg": scene(1).crop((170, 0, 480, 360)), "whole.jpg": scene(1)}
    dataset = dataset_of(tmp_path, pictures, {"crop.jpg": [], "whole.jpg": [("gun", *BOX)]})

    assert find_duplicates(dataset).table["keep"].tolist() == [False, True]
    assert find_duplicates(dataset, precedence={"crop.jpg": -1}).table["keep"].tolist() == [True, True]


@pytest.mark.parametrize(
    "flaw", [{"status": "unlabelled"}, {"status": "uncertain"}, {"status": "rejected"}, {"complete": False}]
)
def test_a_usable_image_is_never_dropped_for_a_sharper_one_that_is_not(tmp_path, flaw):
    boxes = {
        "small.jpg": [("gun", 30, 25, 80, 55)],
        "big.jpg": [] if "unlabelled" in flaw.values() else [("gun", *BOX)],
    }
    pictures = {"big.jpg": scene(1), "small.jpg": scene(1).resize((240, 180))}
    dataset = dataset_of(tmp_path, pictures, boxes, **{name: {"big.jpg": value} for name, value in flaw.items()})

    assert find_duplicates(dataset).table["twin"].tolist() == ["small.jpg", None]
    assert find_duplicates(dataset, precedence={"big.jpg": -1}).table["keep"].all()


def test_equal_files_in_two_class_folders_are_kept_once_in_each(tmp_path):
    labels = {"a.jpg": "gun", "b.jpg": "drill", "c.jpg": "gun", "d.jpg": "drill"}
    pictures = dict.fromkeys(labels, scene(1))

    table, findings = find_duplicates(dataset_of(tmp_path, pictures, dict.fromkeys(labels, ()), label=labels))

    assert table["twin"].tolist() == [None, None, "a.jpg", "b.jpg"]
    assert [finding.file for finding in findings if finding.kind == "labels_disagree"] == ["b.jpg"]


def test_images_without_pixels_stand_alone_but_for_their_source_group(tmp_path):
    rows = dataset_of(tmp_path, {"a.jpg": scene(1), "b.jpg": scene(1)}, group={"b.jpg": "film"}).images.to_dict(
        "records"
    )
    for name in ("c.jpg", "d.jpg"):
        (tmp_path / name).write_bytes(b"not an image")
        rows.append({"file": name, "path": str(tmp_path / name)})

    table = find_duplicates(Dataset.from_rows([*rows, {"file": "e.jpg", "group": "film"}])).table

    assert table["cluster"].tolist() == ["a.jpg", "a.jpg", "c.jpg", "d.jpg", "e.jpg"]
    assert table["group"].tolist() == ["a.jpg", "a.jpg", "c.jpg", "d.jpg", "a.jpg"]
    assert find_duplicates(Dataset.from_rows([])).table.columns.tolist() == table.columns.tolist()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    pictures = {f"{seed}-{edit}.jpg": EDITS[edit](scene(seed)) for seed in (1, 2) for edit in list(EDITS)[seed::2]}
    pictures |= {"armed.jpg": with_pistol(scene(1), (200, 200)), "alone.jpg": scene(3)}
    return dataset_of(tmp_path_factory.mktemp("mixed"), pictures)


def test_the_result_does_not_depend_on_order_or_workers(mixed, monkeypatch):
    expected = find_duplicates(mixed)
    monkeypatch.setattr("gunset.core.executor._TRIAL_S", 0)
    monkeypatch.setattr("gunset.core.executor._POOL_PAYS_AFTER_S", 0)

    with using_workers(2):
        table, findings = find_duplicates(Dataset(mixed.images[::-1], mixed.boxes, []))

    assert expected.table["group"].nunique() == 3
    pd.testing.assert_frame_equal(table[::-1].reset_index(drop=True), expected.table)
    assert findings == expected.findings


@pytest.mark.parametrize("saves", [0, 1, 2])
def test_a_search_that_was_killed_resumes_to_the_same_table(mixed, saves):
    cache = MemoryCache(saves_until_crash=saves)
    with pytest.raises(KeyboardInterrupt):
        find_duplicates(mixed, cache=cache)

    pd.testing.assert_frame_equal(find_duplicates(mixed, cache=cache).table, find_duplicates(mixed).table)


def test_a_new_image_costs_only_itself(mixed):
    cache = MemoryCache()
    find_duplicates(mixed.select(mixed.images["file"] != "2-cropped.jpg"), cache=cache)
    cache.saved.clear()

    table = find_duplicates(mixed, cache=cache).table

    assert cache.saved.count(FEATURES_METHOD) == 1
    assert 1 <= cache.saved.count(VERDICTS_METHOD) <= 4
    pd.testing.assert_frame_equal(table, find_duplicates(mixed).table)


@pytest.mark.parametrize(("picture", "kept"), [(scene(1, (160, 120)), 1), (Image.new("RGB", (160, 120)), 150)])
def test_many_like_images_take_a_few_comparisons_each(tmp_path, picture, kept):
    dataset, cache = dataset_of(tmp_path, {f"{n}.jpg": picture for n in range(150)}), MemoryCache()
    for n, path in enumerate(dataset.images["path"]):
        picture.save(path, comment=str(n))

    assert find_duplicates(dataset, cache=cache).table["keep"].sum() == kept
    assert cache.saved.count(VERDICTS_METHOD) <= 3 * 150


@given(st.sampled_from([1, 2, 9, 161, 2500]), st.sampled_from([1, 3, 40, 333]), st.integers(1, 12), st.integers(0, 99))
def test_any_shape_of_image_is_a_copy_of_its_own_bytes_and_of_no_other(tmp_path_factory, width, height, cells, seed):
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(seed)
    pattern = Image.fromarray(rng.integers(0, 2, (cells, cells), np.uint8) * 255)
    picture = pattern.resize((width, height), Image.Resampling.NEAREST)
    dataset = dataset_of(folder, {"a.png": picture, "b.png": picture, "c.jpg": picture, "d.jpg": scene(seed)})

    table = find_duplicates(dataset).table

    assert table["cluster"][1] == "a.png"
    assert table["group"][3] == "d.jpg"


def test_a_fingerprint_survives_resizing_and_tells_scenes_apart(tmp_path):
    dataset = dataset_of(tmp_path, {"a.jpg": scene(1), "b.png": scene(1).resize((200, 150)), "c.jpg": scene(2)})
    first, resized, other = map(fingerprint, dataset.images["path"])

    assert len(first) == 16
    near, far = ((int(first, 16) ^ int(second, 16)).bit_count() for second in (resized, other))
    assert near <= 4 < 20 <= far
