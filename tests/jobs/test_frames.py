import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gunset
from tests.crawlers.clips import number_shown, write_clip
from tests.support import SHARED, run_gunset


@pytest.mark.parametrize("case", sorted(path.name for path in SHARED.glob("cases/video_*")))
def test_video_case(shared, tmp_path, case):
    expected = json.loads((shared / "cases" / case / "expected.json").read_text())
    video, entry = expected["video"], shared / "cases" / case / expected["entry"]
    if expected["outcome"] == "refuse":
        with pytest.raises(gunset.GunsetError, match=expected["mentions"][0]):
            gunset.frames(entry, tmp_path)
        return

    dataset = gunset.frames(entry, tmp_path, every_seconds=video["every_seconds"])

    assert dataset.images["time"].tolist() == pytest.approx([frame["time"] for frame in video["frames"]])
    assert [*map(number_shown, dataset.images["path"])] == [frame["shows"] for frame in video["frames"]]
    assert [finding.file for finding in dataset.findings] == expected["mentions"]
    for path in dataset.images["path"]:
        picture = Image.open(path)
        assert picture.size == (video["width"], video["height"])
        assert picture.getpixel((2, 2)) == pytest.approx((255, 0, 0), abs=70)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_real_videos_look_as_ffmpeg_shows_them(shared, tmp_path):
    dataset = gunset.frames(shared / "data/videos", tmp_path / "out", every_seconds=4, keep_static=True)

    assert [finding[:2] for finding in dataset.findings] == [("bad_video", "broken.mp4")]
    assert dataset.images["video"].value_counts().to_dict() == {
        **{"bottle-detection.mp4": 10, "gun2.mp4": 7, "no_duration.webm": 2},
        **{"ios9.mov": 1, "sideways movie.mov": 1, "vid.mp4": 1},
    }
    for row in dataset.images.groupby("video").tail(1).itertuples():
        select = ["-an", "-vf", f"select='gte(t,{row.time - 0.001})'", "-frames:v", "1", tmp_path / "oracle.png"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", shared / "data/videos" / row.video, *select], check=True)
        ours, theirs = (np.asarray(Image.open(path), dtype=int) for path in (row.path, tmp_path / "oracle.png"))
        assert ours.shape == theirs.shape == (row.height, row.width, 3)
        assert np.abs(ours - theirs).mean() < 2, row.video


def test_the_command_writes_jpegs_and_their_times(tmp_path):
    write_clip(tmp_path / "my clip: é.mp4", 35)

    result = run_gunset("frames", "my clip: é.mp4", "out", "--every-seconds", 1.5, cwd=tmp_path)

    table = pd.read_csv(tmp_path / "out/frames.csv")
    assert (result.returncode, result.stdout) == (0, "3 frames in out, listed in frames.csv.\n")
    assert table["time"].tolist() == [0, 1.5, 3]
    assert [number_shown(tmp_path / "out" / file) for file in table["file"]] == [0, 15, 30]


@pytest.mark.parametrize(
    ("video", "options", "cause"),
    [
        ("missing.mp4", {}, "missing.mp4 does not exist"),
        (".", {}, "holds no video"),
        (".", {"every_seconds": 0}, "every_seconds .*greater than 0"),
        (".", {"paper_rule": True, "keyframes": True}, "leave out keyframes"),
    ],
)
def test_a_mistake_gets_its_cause(tmp_path, video, options, cause):
    with pytest.raises(gunset.GunsetError, match=cause):
        gunset.frames(tmp_path / video, tmp_path / "out", **options)
