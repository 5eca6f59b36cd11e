"""What must never be published, and what need not be blocked."""

import shutil

import pytest
from PIL import Image, ImageDraw, ImageOps

import gunset
from gunset.demonstration.site import serve
from tests.support import save_image, snapshot, write_files
from tests.workspace.bench import GUN, source
from tests.workspace.test_links_and_takedowns import write_video

PUBLIC = {str(seed) for seed in range(12)}
SPLIT = {"ratios": [50, 25, 25]}


def watermark(image):
    ImageDraw.Draw(image).text((60, 40), "(c) STOCK", "white", font_size=16)
    return image


EDITS = {
    "padded": lambda image: ImageOps.pad(image, (260, 260)),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "cropped": lambda image: image.crop((14, 8, 200, 100)),
    "watermarked": watermark,
}


def add_edited_copies(originals, folder):
    for (name, edit), original in zip(EDITS.items(), originals, strict=True):
        edit(Image.open(original)).save(folder / f"images/{name}.jpg", quality=90)
        write_files(folder, {f"labels/{name}.txt": GUN})


def add_frames(folder, numbers):
    """Frames of a fixed camera, across which a small dark thing moves."""
    room = Image.open(save_image(folder.parent / "room.png", (640, 360), seed=77))
    for number in numbers:
        frame = room.copy()
        ImageDraw.Draw(frame).rectangle((60 + 90 * number, 150, 90 + 90 * number, 170), "black")
        write_files(folder, {f"labels/cam{number}.txt": GUN, f"images/cam{number}.jpg": b""})
        frame.save(folder / f"images/cam{number}.jpg")


def test_a_private_folder_within_a_public_source_is_withheld(bench):
    bench.yolo("a", range(12)), bench.yolo("a/private", range(20, 26))

    bench.build(source("a"), source("a/private", publish=False), split=SPLIT)

    assert bench.published() == PUBLIC


@pytest.mark.parametrize("elsewhere", [False, True])
def test_edited_copies_of_private_images_are_withheld_even_if_marked_to_be_kept(bench, elsewhere):
    private = source("private", publish=False)
    add_edited_copies(sorted(bench.yolo("private", range(20, 25), None).glob("images/*")), bench.yolo("a", range(12)))
    if elsewhere:
        bench.build(source("a"), split=SPLIT, others={"own": {"classes": ["gun"], "sources": [private]}})
        with pytest.raises(gunset.GunsetError, match="gunset build own --until gather"):
            bench.publish()
        gunset.build("own", until="gather", workspace=bench.workspace)
    else:
        bench.build(source("a"), private, split=SPLIT)
    bench.call("mark", [f"{name}.jpg" for name in EDITS], keep=True)
    bench.build()

    assert bench.published() == PUBLIC


def test_another_frame_of_a_private_camera_is_withheld_until_it_is_kept_after_being_named(bench):
    add_frames(bench.root / "private", [0])
    frame = Image.open(bench.root / "private/images/cam0.jpg")
    frame.paste(Image.open(save_image(bench.root / "visitor.png", (260, 360), seed=78)))
    frame.save(bench.yolo("a", [*range(12), 30]) / "images/30.jpg")
    bench.build(source("a"), source("private", publish=False, names=["gun"]), split=SPLIT)
    bench.call("mark", "30.jpg", keep=True)

    assert bench.call("publish", bench.new())["resemble_private"] == ["a/images/30.jpg"]

    assert bench.call("mark", "30.jpg", keep=True) == 1
    assert bench.published() == PUBLIC | {"30"}


def test_other_frames_of_a_private_video_are_withheld(bench):
    (bench.root / "videos/home").mkdir(parents=True)
    write_video(bench.root / "videos/home/clip.mp4")
    public = {"videos": "../videos", "every_seconds": 1, "licence": "CC0-1.0", "negative": True}
    bench.yolo("a", range(12))
    bench.build(source("a"), public, {"videos": "../videos/home", "every_seconds": 3, "publish": False})

    assert bench.published() == PUBLIC


def test_a_split_with_only_private_images_stops_the_release(bench):
    bench.yolo("a", range(12)), bench.yolo("cctv", range(20, 30))
    bench.build(source("a"), source("cctv", publish=False, split="test"))

    with pytest.raises(gunset.GunsetError, match="Every image in test is private"):
        bench.publish()


def test_words_that_only_resemble_an_open_licence_publish_nothing(bench):
    bench.yolo("a", range(12))
    bench.build(source("a", licence="CC BY 4.0 (labels only)"))

    with pytest.raises(gunset.GunsetError, match="not known to allow sharing"):
        bench.publish()


def test_a_pages_licence_publishes_none_of_its_images(bench):
    site = bench.yolo("site", range(6), None)
    footer = '<footer><a rel="license" href="https://creativecommons.org/licenses/by/4.0/">The text</a></footer>'
    write_files(site, {"index.html": "".join(f'<img src="images/{seed}.jpg">' for seed in range(6)) + footer})
    with serve(site) as address:
        bench.build({"gallery": address, "delay_seconds": 0})
    bench.call("label", bench.yolo("answers", range(6)))
    bench.build()

    assert not list(bench.publish().rglob("*.jpg"))


@pytest.mark.parametrize("arrive", ["before", "after"])
def test_edited_copies_of_removed_images_are_erased_or_held_and_named(bench, arrive):
    data = bench.yolo("a", [*range(12), *range(20, 25)])
    originals = [data / f"images/{seed}.jpg" for seed in range(20, 25)]
    if arrive == "before":
        add_edited_copies(originals, data)
    bench.build(source("a"), split=SPLIT)

    plans = [bench.remove(path, yes=True) for path in originals]
    if arrive == "after":
        add_edited_copies(originals, data)
    named = bench.build()["held"] + [file for plan in plans for file in (*plan.pictures, *plan.held)]

    assert {f"a/images/{name}.jpg" for name in EDITS} <= set(named)
    bench.call("build", resplit=True)
    assert bench.published() == PUBLIC


def test_a_removed_image_is_dropped_whatever_its_metadata(bench):
    path = bench.yolo("a", range(13)) / "images/12.jpg"
    bench.build(source("a"))
    bench.remove("12.jpg", yes=True)

    path.write_bytes(b"\xff\xd8\xff\xfe\x00\x04hi" + path.read_bytes()[2:])

    assert bench.build()["failed"] == {"taken_down": 1}
    assert path.read_bytes()[-900:] not in b"".join(snapshot(bench.workspace).values())


def test_other_frames_of_a_camera_are_held_until_they_are_kept_after_the_removal(bench):
    add_frames(data := bench.yolo("a", range(12)), range(2))
    bench.build(source("a"))
    bench.call("mark", "cam1.jpg", keep=True)

    assert bench.remove("cam0.jpg", yes=True).held == ["a/images/cam1.jpg"]
    assert "cam1" not in bench.splits()
    add_frames(data, range(2, 5))
    held = bench.build()["held"]
    assert held == [f"a/images/cam{number}.jpg" for number in range(1, 5)]

    assert bench.call("mark", held, keep=True) == 4
    assert set(bench.boxes()) == PUBLIC | {"cam1", "cam2", "cam3", "cam4"}


@pytest.mark.parametrize("target", ["{root}/videos/cam.mp4", "{root}/sent.mp4", "videos/cam.mp4", "cam.mp4"])
def test_a_local_video_is_removed_whole_and_gives_no_frames_under_another_name_or_setting(bench, target):
    (bench.root / "videos").mkdir()
    write_video(video := bench.root / "videos/cam.mp4")
    shutil.copy(video, bench.root / "sent.mp4")
    bench.yolo("a", range(3))
    assert bench.build(source("a"), {"videos": "../videos"})["sources"]["videos"] == 3

    assert len(bench.remove(target.format(root=bench.root), yes=True).pictures) == 3

    video.rename(video.with_stem("other"))
    assert bench.build(source("a"), {"videos": "../videos", "every_seconds": 0.7})["sources"]["videos"] == 0
    assert not list(bench.workspace.glob(".gunset/gathered/**/*.jpg"))


@pytest.mark.parametrize("gone", ["file", "source"])
def test_a_copy_stays_private_when_its_original_goes_until_its_source_says_to_publish(bench, gone):
    bench.yolo("a", range(13)), bench.yolo("private", [12, 50], None)
    private = [source("private", publish=False)]
    bench.build(source("a"), *private, split=SPLIT)
    (bench.root / "private/images/12.jpg").unlink()
    private = private if gone == "file" else []

    bench.build(source("a"), *private, split=SPLIT)
    assert bench.published() == PUBLIC

    bench.build(source("a", publish=True), *private, split=SPLIT)
    assert bench.published() == PUBLIC | {"12"}


def test_a_video_is_removed_from_frames_that_were_imported(bench):
    write_video(video := bench.root / "cam.mp4")
    gunset.frames(video, bench.root / "frames")
    bench.build(source("frames"))

    assert len(bench.remove(video, yes=True).pictures) == 3
    assert bench.build()["sources"] == {"frames": 0}


def test_a_source_that_another_dataset_calls_private_is_not_named(bench):
    bench.yolo("a", range(12)), bench.yolo("school-cameras", [20])
    others = {"own": {"classes": ["gun"], "sources": [source("school-cameras", publish=False)]}}
    bench.build(source("a"), source("school-cameras"), split=SPLIT, others=others)

    assert b"school-cameras" not in b"".join(snapshot(bench.publish()).values())
