import av
import numpy as np
import pytest
from PIL import Image

from gunset.core.errors import GunsetError
from gunset.crawlers.video.decoding import Video
from gunset.crawlers.video.rules import by_step, by_time
from tests.crawlers.clips import number_shown, numbered_frame, write_clip


def decode_every_frame(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray() for frame in container.decode(video=0)]


def shown(dataset):
    return [number_shown(path) for path in dataset.images["path"]]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("pyramid.mp4", "libx264", {"x264-params": "keyint=25:bframes=5:b-adapt=0:ref=4"}),
        ("open-gop.mp4", "libx264", {"x264-params": "keyint=22:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}),
        ("refresh.mkv", "libx264", {"x264-params": "keyint=20:intra-refresh=1"}),
        ("interlaced.ts", "libx264", {"x264-params": "keyint=25:interlaced=1"}),
        ("h264.avi", "libx264", {"g": "25"}),
        ("raw.h264", "libx264", {"g": "25"}),
        ("hevc.mp4", "libx265", {"x265-params": "keyint=22:log-level=none", "preset": "ultrafast"}),
        ("vp9.webm", "libvpx-vp9", {"g": "25", "cpu-used": "8"}),
        ("av1.mp4", "libsvtav1", {"g": "25", "preset": "12"}),
        ("mpeg4.avi", "mpeg4", {"bf": "2"}),
        ("mpeg2.mpg", "mpeg2video", {"bf": "2"}),
    ],
)
def test_chosen_frames_equal_those_of_a_full_decode(tmp_path, name, codec, options):
    path = write_clip(tmp_path / name, 100, rate=25, codec=codec, **options)
    every_frame, video = decode_every_frame(path), Video(path)

    for rule, numbers in ((by_step(7), range(6, 100, 7)), (by_time(1.2), range(0, 100, 30)), (by_step(1), range(100))):
        frames = list(video.frames(rule, lambda frame: frame.to_ndarray()))

        assert [stamp.time for stamp, _ in frames] == pytest.approx([number / 25 for number in numbers])
        assert all(np.array_equal(pixels, every_frame[n]) for (_, pixels), n in zip(frames, numbers, strict=True))
    assert not video.faults


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_frames_are_turned_and_mirrored_as_the_file_says(tmp_path, run, quarter_turns, is_mirrored):
    upright = numbered_frame(300)
    stored = np.rot90(upright[:, ::-1] if is_mirrored else upright, -quarter_turns)
    write_clip(tmp_path / "phone.mp4", [np.ascontiguousarray(stored)], display=(90 * quarter_turns, is_mirrored))

    assert shown(run(videos="phone.mp4")) == [300]


def test_keyframes_are_taken_no_closer_than_asked(tmp_path, run):
    write_clip(tmp_path / "clip.mp4", 100, **{"x264-params": "keyint=15:scenecut=0"})

    assert shown(run(videos="clip.mp4", keyframes=True, every_seconds=1)) == [0, 15, 30, 45, 60, 75, 90]
    assert shown(run(videos="clip.mp4", keyframes=True, every_seconds=4, out="sparse")) == [0, 45, 90]


def test_the_papers_rule_counts_frames_and_names_them(tmp_path, run):
    write_clip(tmp_path / "clip.mp4", 185, rate="30000/1001")

    dataset = run(videos="clip.mp4", paper_rule=True)

    assert shown(dataset) == [59, 119, 179]
    assert [file.partition("_")[2] for file in dataset.images["file"]] == [f"30_60_00000{n}.jpg" for n in (1, 2, 3)]


def test_a_recorder_whose_clock_starts_again_loses_no_frame(tmp_path, run):
    part = write_clip(tmp_path / "part.ts", 30).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)

    dataset = run(videos="joined.ts", every_seconds=1)

    assert (shown(dataset), dataset.images["time"].tolist()) == ([0, 10, 20] * 2, [0, 1, 2, 3, 4, 5])


def test_a_matroska_file_that_is_cut_off_says_so(tmp_path, run):
    path = write_clip(tmp_path / "cut.mkv", 200, g="10")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    dataset = run(videos="cut.mkv")

    assert shown(dataset)[:3] == [0, 20, 40]
    assert [finding[:2] for finding in dataset.findings] == [("video_cut_short", "cut.mkv")]


def test_damage_costs_only_the_frames_up_to_the_next_keyframe(tmp_path, run):
    path = write_clip(tmp_path / "damaged.mp4", 90, **{"x264-params": "keyint=30:scenecut=0:bframes=0"})
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[35]
    with path.open("r+b") as stream:
        stream.seek(packet.pos)
        stream.write(b"\xff" * packet.size)

    dataset = run(videos="damaged.mp4", every_seconds=1)

    assert shown(dataset) == [0, 10, 20, 30, 60, 70, 80]
    assert [finding.kind for finding in dataset.findings] == ["video_damaged"]


def test_a_playlist_in_disguise_does_not_lead_to_other_files(tmp_path, run):
    write_clip(tmp_path / "private.mp4", 10)
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")

    with pytest.raises(GunsetError, match="cannot be opened"):
        run(videos="clip.mp4")


@pytest.mark.parametrize("colour", [(30, 30, 30), (200, 90, 120)], ids=["dark", "as bright as the wall"])
def test_static_frames_go_but_one_with_a_small_new_object_stays(tmp_path, run, colour):
    rng = np.random.default_rng(0)
    wall = np.asarray(Image.fromarray(rng.integers(110, 140, (45, 80, 3), dtype=np.uint8)).resize((1280, 720)))
    frames = [(wall + rng.normal(0, 5, (720, 1280, 1))).astype(np.uint8) for _ in range(6)]
    for frame in frames[3:]:
        frame[401:411, 603:619] = colour
    write_clip(tmp_path / "camera.mp4", frames, rate=1, preset="ultrafast", crf="28", g="2")

    dataset = run(videos="camera.mp4", every_seconds=1)

    assert dataset.images["time"].tolist() == [0, 3]
    assert dataset.findings[0].message.startswith("4 frames showed no change")
    assert len(run(videos="camera.mp4", every_seconds=1, keep_static=True, out="all")) == 6


def test_the_most_varied_frames_cover_every_scene_however_brief(tmp_path, run):
    rng = np.random.default_rng(0)
    scenes = [np.kron(rng.integers(0, 256, (6, 8, 3)), np.ones((16, 20, 1))).astype(np.uint8) for _ in range(3)]
    scene_of_frame = [0] * 25 + [1, 3, 2, 2]
    scenes.append(np.zeros_like(scenes[0]))  # A fade to black.
    frames = [np.roll(scenes[scene], number % 3, axis=1) for number, scene in enumerate(scene_of_frame)]
    write_clip(tmp_path / "clip.mp4", frames, rate=1)

    dataset = run(videos="clip.mp4", every_seconds=1, max_frames_per_video=3)

    assert [scene_of_frame[int(time)] for time in dataset.images["time"]] == [0, 1, 2]
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 3
