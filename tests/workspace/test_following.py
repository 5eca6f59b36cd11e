"""Labels, marks and splits stay with an image when its file, or its dataset's name, changes."""

import shutil

import pytest
from PIL import Image, ImageDraw, ImageOps

import gunset
from tests.support import write_files
from tests.workspace.bench import GUN, OTHER_GUN, OTHER_GUN_BOX, source

SOURCES = source("a"), source("raw")


@pytest.fixture
def worked(bench):
    """Images 0 to 15 have imported labels, 20 to 23 a person's, and 1 is rejected."""
    bench.yolo("a", range(16)), bench.yolo("raw", range(20, 24), None)
    bench.build(*SOURCES, split={"ratios": [50, 25, 25]})
    bench.call("label", bench.yolo("answers", range(20, 24), OTHER_GUN))
    bench.call("mark", "1.jpg", reject=True)
    bench.build()
    return bench


def add_a_comment(path):
    path.write_bytes(b"\xff\xd8\xff\xfe\x00\x07notes" + path.read_bytes()[2:])


def encode_again(path):
    exif = Image.Exif()
    exif[315] = "the photographer"
    Image.open(path).save(path, quality=88, exif=exif)


def save_as_png(path):
    Image.open(path).save(path.with_suffix(".png"))
    path.unlink()


def in_test(bench):
    return sorted(stem for stem, split in bench.splits().items() if split == "test")


@pytest.mark.parametrize("edit", [add_a_comment, encode_again, save_as_png])
@pytest.mark.parametrize("moved", [False, True])
def test_an_image_that_is_saved_anew_keeps_its_labels_marks_and_split(worked, edit, moved):
    before = worked.boxes(), worked.splits()
    for path in [*worked.root.glob("a/images/*"), *worked.root.glob("raw/images/*")]:
        edit(path)
    if moved:
        (worked.root / "raw/images").rename(worked.root / "raw/photos")
    worked.yolo("a", range(30, 34))

    after = worked.boxes(), worked.splits()

    assert "1" not in after[0]
    assert [{stem: now[stem] for stem in then} for then, now in zip(before, after, strict=True)] == list(before)


def turn_by_exif(image):
    image.getexif()[274] = 6
    return image


@pytest.mark.parametrize(
    ("edit", "box"),
    [
        (lambda image: image.resize((400, 200)), (20, 10, 60, 30)),
        (ImageOps.mirror, (170, 5, 190, 15)),
        (turn_by_exif, (85, 10, 95, 30)),
    ],
)
def test_added_boxes_move_with_an_image_that_is_resized_or_turned(worked, edit, box):
    edited = edit(Image.open(path := worked.root / "raw/images/20.jpg"))
    edited.save(path, quality=92, exif=edited.getexif())

    assert worked.boxes()["20"] == [("gun", *box)]


@pytest.mark.parametrize(("answer", "boxes"), [("same", [OTHER_GUN_BOX]), ("new", None)])
def test_a_retouched_image_stops_the_build_until_the_user_says_what_it_is(worked, answer, boxes):
    image = Image.open(path := worked.root / "raw/images/20.jpg")
    ImageDraw.Draw(image).rectangle((90, 40, 120, 60), "black")
    image.save(path)

    with pytest.raises(gunset.GunsetError, match=r"raw/images/20.jpg .*--changed same"):
        worked.build()
    worked.call("build", changed=answer)

    assert worked.boxes().get("20") == boxes


def test_another_photograph_under_an_old_name_gets_no_labels(worked):
    write_files(worked.root, {"raw/images/20.jpg": 99})

    assert worked.boxes(waiting=True) == {"20": []}


@pytest.mark.parametrize("leaves_first", [False, True])
def test_crops_of_deleted_test_images_stay_out_of_train(worked, leaves_first):
    stems = [stem for stem in in_test(worked) if int(stem) < 20]
    crops = {stem: Image.open(worked.root / f"a/images/{stem}.jpg").crop((20, 0, 200, 100)) for stem in stems}
    for stem in stems:
        (worked.root / f"a/images/{stem}.jpg").unlink()
    if leaves_first:
        worked.yolo("a", range(30, 36))
        worked.build()
    for stem, crop in crops.items():
        crop.save(worked.root / f"a/images/crop{stem}.jpg")
        write_files(worked.root, {f"a/labels/crop{stem}.txt": GUN})
    worked.yolo("a", range(40, 44))

    worked.build()

    assert {split for stem, split in worked.splits().items() if "crop" in stem} == {"test"}


def test_a_renamed_dataset_keeps_its_work_and_so_does_renaming_it_back(worked):
    before = worked.boxes(), worked.splits()
    worked.publish()

    for worked.name in ("firearms", "guns"):
        worked.configure(*SOURCES, split={"ratios": [50, 25, 25]})
        assert (worked.boxes(), worked.splits()) == before
        assert worked.call("status")["left_behind"] == []


@pytest.mark.parametrize(("renamed_from", "waiting"), [("guns", 0), (False, 4)])
def test_a_dataset_with_only_some_of_a_former_ones_images_asks(worked, renamed_from, waiting):
    worked.name = "small"

    with pytest.raises(gunset.GunsetError, match="renamed_from: guns"):
        worked.build(source("raw"))

    assert worked.build(source("raw"), renamed_from=renamed_from)["waiting"] == waiting


def test_a_name_that_comes_back_beside_its_heir_does_not_silently_start_afresh(worked):
    worked.name = "firearms"
    worked.build(*SOURCES)
    worked.name = "guns"

    with pytest.raises(gunset.GunsetError, match="was renamed to firearms"):
        worked.build(*SOURCES, others={"firearms": {"classes": ["gun"], "sources": [source("a"), source("raw")]}})


def test_status_and_publish_notice_a_source_that_has_changed_but_not_one_that_is_away(worked):
    worked.yolo("a", [0], GUN + OTHER_GUN)

    status = worked.call("status")
    assert (status["changed_sources"], status["next"]) == (["a"], ["gunset build guns"])
    with pytest.raises(gunset.GunsetError, match="source a has changed"):
        worked.publish()

    worked.build()
    shutil.rmtree(worked.root / "a")
    assert len(gunset.read(worked.publish()).boxes) == 20


def test_a_split_that_has_emptied_stops_a_release_until_it_is_split_afresh(worked):
    worked.call("mark", [f"{stem}.jpg" for stem in in_test(worked)], reject=True)

    assert worked.build()["emptied_splits"] == ["test"]
    with pytest.raises(gunset.GunsetError, match=r"No image is left in test.*--resplit"):
        worked.publish()

    worked.call("build", resplit=True)
    assert "test" in gunset.read(worked.publish()).by_split()


def test_a_dataset_is_followed_though_its_files_change_their_format_too(worked):
    before = worked.boxes(), worked.splits()
    for path in [*worked.root.glob("*/images/*.jpg")]:
        save_as_png(path)
    worked.name = "firearms"

    worked.configure(*SOURCES, split={"ratios": [0.5, 0.25, 0.25]})

    assert (worked.boxes(), worked.splits()) == before
    assert worked.call("status")["split"]["grown_from"] == 1


def test_a_crop_of_a_deleted_test_image_is_held_out_of_a_sources_own_train(worked):
    path = worked.root / f"a/images/{min(in_test(worked), key=int)}.jpg"
    kept = worked.yolo("kept/train", [60])
    Image.open(path).crop((30, 0, 200, 100)).save(kept / "images/60.jpg")
    path.unlink()

    account = worked.build(*SOURCES, source("kept", split="keep"), split={"ratios": [50, 25, 25]})

    assert (account["split"]["held_out"], "60" in worked.splits()) == (1, False)


def test_a_dropped_copy_takes_the_labels_and_split_of_an_image_that_is_deleted(worked):
    ImageOps.mirror(Image.open(path := worked.root / "raw/images/20.jpg")).save(path.with_stem("copy"))
    split = worked.splits()["20"]
    assert worked.build()["dropped"]["copy"] == 1

    path.unlink()

    assert (worked.boxes()["copy"], worked.splits()["copy"]) == ([("gun", 170, 5, 190, 15)], split)
