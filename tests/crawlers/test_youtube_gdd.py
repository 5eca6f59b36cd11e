import json
from collections import Counter

import cv2
import numpy as np
import pytest

from gunset.core.errors import GunsetError
from tests.crawlers.clips import number_shown, write_clip
from tests.crawlers.sites import Reply, use_mocks

LABEL = "1 0.5 0.25 0.25 0.125\n0 0.5 0.5 1 1\n"


def write_labels(folder, *names, text=LABEL):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.txt").write_text(text)


def read_every_frame(path, step):
    """The paper's way: count the frames from one, and keep every `step`th."""
    capture, kept, count = cv2.VideoCapture(str(path)), {}, 0
    while (frame := capture.read()[1]) is not None:
        count += 1
        if count % step == 0:
            kept[count // step] = frame
    return kept


@pytest.mark.parametrize(("rate", "fps"), [(24, 24), ("24000/1001", 24), ("30000/1001", 30), (60, 60)])
def test_frames_equal_those_of_a_read_every_frame_loop(site, run, tmp_path, rate, fps):
    video = write_clip(tmp_path / "video.mp4", 8 * fps + 3, rate=rate, g="70")
    site.routes["/-a_bcdefghi.mp4"] = Reply(video.read_bytes(), headers={"Content-Type": "video/mp4"})
    names = [
        f"{split}/-a_bcdefghi&t=7s_{fps}_{2 * fps}_00000{n}" for split, n in (("train", 1), ("train", 3), ("val", 4))
    ]
    write_labels(tmp_path / "labels", *names)

    dataset = run(youtube_gdd="labels", video_url=site.url + "/{id}.mp4")

    loop = read_every_frame(video, 2 * fps)
    for row, n in zip(dataset.images.itertuples(), (1, 3, 4), strict=True):
        same_way = cv2.imdecode(cv2.imencode(".jpg", loop[n])[1], cv2.IMREAD_COLOR)
        assert np.abs(cv2.imread(row.path).astype(int) - same_way).mean() < 0.5
        assert (row.file, number_shown(row.path)) == (f"-a_bcdefghi_{fps}_{2 * fps}_00000{n}.jpg", 2 * fps * n - 1)
    assert dataset.images[["split", "status", "group"]].values.tolist() == [
        [split, "labelled", "-a_bcdefghi"] for split in ("train", "train", "val")
    ]
    first = dataset.boxes_by_file()[dataset.images["file"][0]]
    assert [tuple(box)[1:6] for box in first] == [("gun", 60, 18, 100, 30), ("person", 0, 0, 160, 96)]


def test_videos_that_are_gone_or_changed_are_listed_and_give_no_frame(site, run, tmp_path):
    write_clip(tmp_path / "own/A title [goodgoodgoo].mp4", 130, rate=30)
    write_clip(tmp_path / "own/fasterfaste.mp4", 130, rate=60)
    write_clip(tmp_path / "own/trimmedtrim.mp4", 100, rate=30)
    videos = ["goodgoodgoo", "fasterfaste", "trimmedtrim", "gonegonegon"]
    write_labels(tmp_path / "labels", *(f"test/{v}_30_60_00000{n}" for v in [*videos, "notlistedno"] for n in (1, 2)))
    write_labels(tmp_path / "labels", "test/goodgoodgoo_30_60_000002", text="")
    (tmp_path / "list.txt").write_text("\r\n".join(videos))
    source = {"youtube_gdd": "labels", "video_list": "list.txt", "video_folder": "own", "video_url": site.url + "/{id}"}

    dataset = run(**source)

    assert dataset.images[["video", "status"]].values.tolist() == [[videos[0], "labelled"], [videos[0], "negative"]]
    assert {finding.file: finding.kind for finding in dataset.findings if finding.file} == {
        "fasterfaste": "frame_rate_changed",
        "trimmedtrim": "video_changed",
        "gonegonegon": "video_gone",
        "notlistedno": "video_skipped",
    }
    assert len(list((tmp_path / "out").glob("*.jpg"))) == len(dataset.boxes) == 2
    assert run(**source).findings == dataset.findings
    assert (site.paths, len(list((tmp_path / "own").iterdir()))) == (["/gonegonegon"], 3)


def test_the_version_at_the_labelled_frame_rate_is_downloaded(site, run, tmp_path, monkeypatch):
    use_mocks(monkeypatch)
    site.routes["/30.mp4"] = write_clip(tmp_path / "video.mp4", 60, rate=30).read_bytes()
    formats = [{"url": f"{site.url}/{fps}.mp4", "fps": fps, "height": 720, "vcodec": "avc1"} for fps in (30, 60)]
    site.routes["/tube/abcdefghijk"] = json.dumps({"formats": formats})
    write_labels(tmp_path / "labels", "train/abcdefghijk_30_60_000001")

    assert number_shown(run(youtube_gdd="labels", video_url=site.url + "/tube/{id}").images["path"].item()) == 59


def test_labels_in_which_a_gun_is_class_0_are_not_taken_for_persons(run, tmp_path):
    write_clip(tmp_path / "own/abcdefghijk.mp4", 60, rate=30)
    for folder in ("labels", "labels_only_gun"):
        write_labels(tmp_path / folder, "train/abcdefghijk_30_60_000001", text="0 0.5 0.5 0.5 0.5")

    with pytest.raises(GunsetError, match="no box of class 1"):
        run(youtube_gdd="labels", video_folder="own")
    assert run(youtube_gdd="labels_only_gun", video_folder="own").boxes["label"].tolist() == ["gun"]


def test_every_published_label_is_traced_to_a_listed_video(shared, site, run):
    published = shared / "data/youtube-gdd"
    site.routes = {"/watch": Reply(status=429)}

    with pytest.raises(GunsetError, match="rate limit") as caught:
        run(
            youtube_gdd=published / "YouTube-GDD_test_labels.zip",
            video_list=published / "configs/videolist.txt",
            video_url=site.url + "/watch?v={id}",
        )

    kinds = Counter(finding.kind for finding in caught.value.gathered.findings)
    assert kinds["challenge"] == 1
    assert not {"bad_name", "bad_row", "no_labels", "video_skipped"} & kinds.keys()
