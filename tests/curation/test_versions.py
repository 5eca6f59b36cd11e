"""Series, augmented versions, mosaics and repeated boxes, through the commands that they change."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import gunset
from gunset.core.boxes import find_repeats, pairwise_iou
from tests.support import save_image, write_files, yolo_files
from tests.workspace.bench import Bench, source

BOX = "0 .5 .5 .3 .3"


def save(folder, name, image):
    write_files(folder, {f"labels/{name}.txt": BOX})
    (folder / "images").mkdir(exist_ok=True)
    image.save(folder / f"images/{name}.jpg", quality=90)


def photograph(tmp_path, seed):
    return Image.open(save_image(tmp_path / "scratch.png", (240, 240), seed)).copy()


def roboflow_name(original, version):
    return f"{original}_jpg.rf.{hashlib.md5(f'{original} {version}'.encode()).hexdigest()}"


def shots(seed, count):
    """Frames whose colours drift slowly, with no detail in common: one place, from ever other angles."""
    rng = np.random.default_rng(seed)
    layout = rng.uniform(40, 215, (4, 4, 3))
    for _ in range(count):
        layout = (layout + rng.normal(0, 5, layout.shape)).clip(20, 235)
        ground = np.asarray(Image.fromarray(layout.astype(np.uint8)).resize((200, 150), Image.Resampling.BILINEAR))
        detail = np.kron(rng.normal(0, 14, (30, 40)), np.ones((5, 5)))[..., None]
        yield Image.fromarray((ground + detail).clip(0, 255).astype(np.uint8))


@pytest.fixture
def frames(tmp_path):
    data = write_files(tmp_path / "set", yolo_files(range(24), folder="train/") | yolo_files([24, 25], folder="test/"))
    for number, frame in enumerate(shots(1, 30)):
        save(data / ("test" if number % 10 == 5 else "train"), f"robbery_{number * 7:04}", frame)
    return data


def test_numbered_frames_are_a_series_and_numbered_photographs_are_not(frames):
    flagged = [f.file for f in gunset.audit(frames).findings if f.kind == "series"]
    images = gunset.split(frames).dataset.images

    assert flagged == [f"test/images/robbery_{number:04}.jpg" for number in (35, 105, 175)]
    assert images["group"].nunique() == 27


def test_a_split_that_was_frozen_before_a_series_was_seen_counts_its_leaks_and_is_not_published(frames, monkeypatch):
    bench = Bench(frames.parent)
    with monkeypatch.context() as earlier:
        earlier.setattr("gunset.curation.duplicates.series._has_an_order", lambda *_: False)
        assert bench.build(source("set"))["split"]["leaked"] == 0
    before = bench.splits()
    bench.call("mark", "train/images/0.jpg", keep=True)

    assert bench.build()["split"]["leaked"] > 0
    assert bench.splits() == before
    with pytest.raises(gunset.GunsetError, match="--resplit"):
        bench.publish()
    assert bench.call("build", resplit=True)["split"]["leaked"] == 0


@pytest.fixture
def augmented(tmp_path):
    """Version 0 of each photograph is its original. The last five have lost theirs."""
    data, rng = write_files(tmp_path / "set", {"classes.txt": "gun"}), np.random.default_rng(0)
    for seed in range(30):
        image = photograph(tmp_path, seed)
        speckled = np.array(ImageOps.grayscale(image).rotate(9, Image.Resampling.BILINEAR))
        speckled[rng.random(speckled.shape) < 0.02] = 255
        versions = [image, Image.fromarray(speckled), ImageOps.mirror(image).rotate(-12, Image.Resampling.BILINEAR)]
        for number, version in list(enumerate(versions))[seed >= 25 :]:
            save(data, roboflow_name(f"p{seed}", number), version)
    return data, {f"images/{roboflow_name(f'p{seed}', 0)}.jpg" for seed in range(25)}


def test_an_audit_says_which_images_are_originals(augmented):
    data, originals = augmented
    readme = "The following augmentation was applied to create 3 versions of each source image:\r\n* Random shear\r\n"
    audit = gunset.audit(write_files(data, {"README.roboflow.txt": readme}))

    (evidence,) = [f.message for f in audit.findings if f.kind == "augmented" and not f.file]
    assert set(audit.dataset.where("-finding:augmented").images["file"]) == originals
    assert "3 versions of each image (random shear)" in evidence
    assert "85 files share 30 Roboflow names" in evidence


@pytest.mark.parametrize("command", ["split", "clean", "build"])
def test_val_and_test_get_originals(augmented, tmp_path, command):
    data, originals = augmented
    if command == "build":
        Bench(tmp_path).build(source("set"))
        dataset = gunset.load("guns", workspace=tmp_path / "workspace")
    else:
        dataset = (
            gunset.split(data) if command == "split" else gunset.clean(data, tmp_path / "out", resplit=True)
        ).dataset

    scored = {file.removeprefix("set/") for file in dataset.where("split:val,test").images["file"]}
    assert len(scored) == 6
    assert scored <= originals


@pytest.mark.parametrize("named_by_roboflow", [True, False])
def test_a_mosaic_carries_no_photograph_into_two_splits(shared, tmp_path, named_by_roboflow):
    data, rng, parts = write_files(tmp_path / "set", {"classes.txt": "gun"}), np.random.default_rng(0), {}
    photographs = [Image.open(path).resize((400, 400)) for path in sorted(shared.glob("data/originals/*"))[300:340]]
    for seed, image in enumerate(photographs):
        versions = {0: (image, [seed])}
        if seed < 12:
            used, mosaic, (x, y) = [seed, *rng.choice(12, 3)], image.copy(), rng.integers(150, 250, 2).tolist()
            for tile, (left, top, right, bottom) in zip(
                used, [(0, 0, x, y), (x, 0, 400, y), (0, y, x, 400), (x, y, 400, 400)], strict=True
            ):
                mosaic.paste(ImageOps.fit(photographs[tile], (right - left, bottom - top)), (left, top))
            versions[1] = mosaic, used
        for number, (version, used) in versions.items():
            name = roboflow_name(f"p{seed}", number)
            save(data, name := name if named_by_roboflow else name[-12:], version)
            parts[f"images/{name}.jpg"] = set(used)

    images = gunset.split(data).dataset.images.assign(parts=lambda table: table["file"].map(parts))

    assert images.explode("parts").groupby("parts")["group"].nunique().max() == 1
    assert images["group"].nunique() >= 29
    assert images["parts"][images["split"].isin(["val", "test"])].map(len).max() == 1


def test_a_box_that_is_listed_twice_is_scored_exported_and_handed_on_once(tmp_path):
    bench = Bench(tmp_path)
    data = gunset.read(bench.yolo("set", range(12), f"{BOX}\n{BOX}"))
    perfect = data.boxes.drop_duplicates("file").assign(score=0.9)
    bench.build(source("set"))

    assert gunset.evaluate(data, predictions=perfect)["conditions"]["clean"]["ap50"] == 1
    assert len(gunset.read(bench.export()).boxes) == len(data.boxed().boxes) == 12


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4, st.integers(0, 1)), max_size=30))
def test_repeats_are_those_that_a_comparison_of_every_pair_finds(rows):
    table = np.array(rows, float).reshape(-1, 5)
    boxes, sets = np.add(table[:, :4], [0, 0, 50, 70]), table[:, 4]
    overlaps = np.tril(pairwise_iou(boxes, boxes) * (sets[:, None] == sets), -1)

    assert [row[0] for row in find_repeats(boxes, sets)] == np.flatnonzero((overlaps >= 0.95).any(axis=1)).tolist()


def test_a_mark_changes_no_other_image_among_real_copies(shared, tmp_path):
    real = gunset.read(shared / "data/guns-knives-yolo").where("file:kp*")
    real.write(tmp_path / "set")
    bench = Bench(tmp_path)
    bench.build(source("set"), classes=["knife"], ignore=["pistol"])
    before = gunset.load("guns", workspace=bench.workspace).images[["file", "split", "status"]]

    bench.call("mark", before["file"][before["split"] == "train"].iloc[0], keep=True)
    bench.build()

    pd.testing.assert_frame_equal(gunset.load("guns", workspace=bench.workspace).images[before.columns], before)


def test_real_rotations_and_videos_are_grouped_and_real_collections_are_not(shared):
    real = gunset.read(shared / "data/guns-knives-yolo").where("file:kp*,KravMagaTraining*,k1*")
    table = gunset.dedup(real).table.set_index(real.images["source_id"].str.partition("_")[0])
    rotations = table.loc[[f"kp{number}" for number in range(1091, 1420) if f"kp{number}" in table.index]]
    families = (rotations.index.str[2:].astype(int) - 1091) // 7

    assert rotations["group"].groupby(families).nunique().max() == 1
    assert rotations["group"].nunique() == families.nunique()
    assert table["group"][table.index.str.startswith("Krav")].nunique() == 1
    assert table["group"][table.index.str.startswith("k1")].value_counts().max() <= 2


def test_a_mosaic_is_no_copy_of_its_tiles_even_on_white(shared, tmp_path):
    data, mosaic = write_files(tmp_path / "set", {"classes.txt": "gun"}), Image.new("RGB", (320, 320))
    for at in range(4):
        image = Image.open(shared / f"data/originals/{124 + at}.jpg").resize((320, 320))
        save(data, "abcd"[at], image)
        mosaic.paste(image.resize((160, 160)), (at % 2 * 160, at // 2 * 160))
    save(data, "mosaic", mosaic)

    table = gunset.dedup(data).table

    assert (table["siblings"].nunique(), table["group"].nunique()) == (5, 1)


def test_an_original_with_a_caption_is_kept_before_its_rotation(shared, tmp_path):
    data, image = (
        write_files(tmp_path / "set", {"classes.txt": "gun"}),
        Image.open(shared / "data/originals/125.jpg").resize((320, 320)),
    )
    save(data, "original", image)
    save(data, "a rotation", image.rotate(12, Image.Resampling.BILINEAR))

    assert gunset.dedup(data).table["keep"].tolist() == [False, True]


def test_another_photograph_of_the_same_roboflow_name_is_no_version(augmented, tmp_path):
    data, _ = augmented
    for number in (1, 2):  # Two of its versions are one file, as when neither flip came up.
        save(data, roboflow_name("p3", number), ImageOps.mirror(photograph(tmp_path, 3)))
    save(data, roboflow_name("p3", 9), photograph(tmp_path, 99))

    assert gunset.dedup(data).table["group"].nunique() == 31
