import json
import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from gunset.core.errors import GunsetError
from gunset.crawlers.settings import VideoSettings
from gunset.crawlers.video.selection import reason_to_skip
from tests.crawlers.clips import number_shown, numbered_frame, write_clip
from tests.crawlers.sites import Reply, use_mocks


def clip(folder, first=0, size=(160, 96)):
    """Return a video of three seconds whose frames count up from `first`."""
    frames = [numbered_frame(first + number, size) for number in range(3)]
    return Reply(write_clip(folder / "served.mp4", frames, rate=1).read_bytes(), headers={"Content-Type": "video/mp4"})


def shown_by_video(dataset):
    return {
        video.rpartition("/")[2]: [*map(number_shown, rows["path"])] for video, rows in dataset.images.groupby("video")
    }


@pytest.fixture
def tube(site, tmp_path, monkeypatch):
    """Put a page on a video site that yt-dlp knows through the tests' extractor, and return its address."""
    use_mocks(monkeypatch)

    def add(name, first=None, **facts):
        if first is not None:
            site.routes[f"/{name}.mp4"] = clip(tmp_path, first)
            facts["url"] = f"{site.url}/{name}.mp4"
        site.routes[f"/tube/{name}"] = json.dumps(facts)
        return f"{site.url}/tube/{name}"

    return add


def test_a_folder_is_read_once_and_left_as_it_was(tmp_path, run):
    for name in ("a/cam.mp4", "b/cam.MOV"):
        write_clip(tmp_path / "videos" / name, 30)
    for name in ("broken.mp4", "._cam.mp4", "notes.txt"):
        (tmp_path / "videos" / name).write_text("no video")
    before = {path: path.read_bytes() for path in (tmp_path / "videos").rglob("*.*")}

    first = run(videos="videos")
    written = [os.stat(path).st_mtime_ns for path in first.images["path"]]
    second = run(videos="videos")

    assert sorted(first.images[["video", "group", "time"]].values.tolist()) == [
        [name, name, time] for name in ("a/cam.mp4", "b/cam.MOV") for time in (0, 2)
    ]
    assert [finding[:2] for finding in second.findings] == [("bad_video", "broken.mp4")]
    assert str(tmp_path) not in str(first.findings) + first.images.drop(columns="path").to_csv()
    assert second.images.equals(first.images)
    assert [os.stat(path).st_mtime_ns for path in second.images["path"]] == written
    assert {path: path.read_bytes() for path in (tmp_path / "videos").rglob("*.*")} == before


def test_a_replaced_video_gives_frames_of_other_names(tmp_path, run):
    write_clip(tmp_path / "cam.mp4", 30)
    first = run(videos="cam.mp4")
    write_clip(tmp_path / "cam.mp4", [numbered_frame(500)] * 5)

    second = run(videos="cam.mp4")

    assert (shown_by_video(first), shown_by_video(second)) == ({"cam.mp4": [0, 20]}, {"cam.mp4": [500]})


def test_downloads_of_one_name_stay_apart_and_are_deleted(site, run, tmp_path):
    site.routes = {"/a/clip.mp4": clip(tmp_path, 100), "/b/clip.mp4": clip(tmp_path, 200)}
    (tmp_path / "list.txt").write_text("\n".join(f"{site.url}/{name}/clip.mp4" for name in ("a", "gone", "b")))

    dataset = run(videos="list.txt", contact="me@example.org", max_duration_seconds=600)

    found = sorted((row.url.split("/")[-2], row.time, number_shown(row.path)) for row in dataset.images.itertuples())
    assert found == [("a", 0, 100), ("a", 2, 102), ("b", 0, 200), ("b", 2, 202)]
    assert [finding[:2] for finding in dataset.findings] == [("video_gone", f"{site.url}/gone/clip.mp4")]
    assert not list((tmp_path / "out").rglob("*.mp4"))
    assert all("(me@example.org)" in hit.headers["User-Agent"] for hit in site.hits)
    site.hits.clear()
    assert run(videos="list.txt").images.equals(dataset.images)
    assert not site.hits


def test_a_video_is_not_downloaded_again_after_an_interrupted_extraction(site, run, tube, monkeypatch):
    url = tube("range", 300)
    with monkeypatch.context() as patch:
        patch.setattr("gunset.crawlers.video.source.sample_frames", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            run(videos=url)

    assert shown_by_video(run(videos=url)) == {"range": [300, 302]}
    assert site.paths.count("/range.mp4") == 1


def test_the_users_options_reach_yt_dlp_and_videos_can_be_kept(site, run, tmp_path):
    site.routes["/clip.mp4"] = clip(tmp_path)
    cookies = "# Netscape HTTP Cookie File\n127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\thunter2\n"
    (tmp_path / "my cookies.txt").write_text(cookies)

    run(videos=f"{site.url}/clip.mp4", keep_videos=True, yt_dlp="--cookies 'my cookies.txt' -o elsewhere.mp4")

    assert site.hits[-1].headers["Cookie"] == "session=hunter2"
    assert (tmp_path / "my cookies.txt").read_text() == cookies
    assert [path.read_bytes() for path in (tmp_path / "out/videos").iterdir()] == [site.routes["/clip.mp4"].body]
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*") if path.is_file())
    with pytest.raises(GunsetError, match=r"yt_dlp options are wrong.*--cokies"):
        run(videos=f"{site.url}/clip.mp4", yt_dlp=["--cokies", "x"], out="other")
    with pytest.raises(GunsetError, match="yt_dlp options leave it out"):
        run(videos=f"{site.url}/clip.mp4", yt_dlp="--max-filesize 10", out="other")


def test_a_search_is_filtered_and_a_private_video_costs_only_itself(site, run, tube):
    reuse = "Creative Commons Attribution license (reuse allowed)"
    entries = [
        {"url": tube("private", error="Private video. Sign in if you've been granted access to this video")},
        {"url": tube("game", 100, categories=["Gaming"])},
        {"url": tube("long", 200), "duration": 9000},
        {"url": tube("list", entries=[{"url": tube("range", 300, license=reuse, uploader="A club")}])},
        {"url": tube("show", 400)},
    ]
    search = {"videos": f"loopsearch5:{tube('guns', entries=entries)}", "private_hosts": "127.0.0.1"}
    search |= {"contact": "me@example.org", "max_duration_seconds": 600}

    first = run(**search, limit=1)

    assert shown_by_video(first) == {"range": [300, 302]}
    assert first.images[["licence", "author"]].values.tolist() == [["CC BY", "A club"]] * 2
    assert [finding.kind for finding in first.findings] == ["video_gone", "video_skipped", "video_skipped"]
    assert not {"/game.mp4", "/tube/long", "/tube/show"} & set(site.paths)
    site.hits.clear()
    assert sorted(shown_by_video(run(**search, keep_games=True))) == ["game", "range", "show"]
    assert site.paths == ["/tube/game", "/game.mp4", "/tube/show", "/show.mp4"]


def test_a_feed_is_a_playlist_to_yt_dlps_own_extractor(site, run, tmp_path):
    site.routes = {"/a.mp4": clip(tmp_path, 100), "/b.mp4": clip(tmp_path, 200)}
    items = "".join(f'<item><title>{name}</title><enclosure url="{site.url}/{name}.mp4"/></item>' for name in "ab")
    site.routes["/feed"] = f'<?xml version="1.0"?><rss><channel><title>Guns</title>{items}</channel></rss>'

    assert shown_by_video(run(videos=f"{site.url}/feed")) == {"a.mp4": [100, 102], "b.mp4": [200, 202]}


def test_a_recrawl_adds_a_playlists_new_videos_and_keeps_its_old_ones(site, run, tube):
    playlist = tube("list", entries=[{"url": tube("old", 100)}])
    run(videos=playlist)
    tube("list", entries=[{"url": tube("new", 200)}])

    assert shown_by_video(run(videos=playlist, recrawl=True)) == {"old": [100, 102], "new": [200, 202]}
    assert site.paths.count("/old.mp4") == 1


def test_three_403s_in_a_row_stop_the_source_and_the_next_run_goes_past_them(site, run, tube, tmp_path):
    site.routes["/no.mp4"] = Reply(status=403)
    refused = [tube(name, url=f"{site.url}/no.mp4") for name in "bcd"]
    (tmp_path / "list.txt").write_text("\n".join([tube("a", 0), *refused, tube("e", 0)]))

    with pytest.raises(GunsetError, match="HTTP Error 403"):
        run(videos="list.txt")

    assert "/tube/e" not in site.paths
    site.hits.clear()
    assert sorted(shown_by_video(run(videos="list.txt"))) == ["a", "e"]
    assert site.paths[0] == "/tube/e"


@pytest.mark.parametrize("options", [(), "-f best"])
def test_an_upscaled_format_is_never_taken(site, run, tube, tmp_path, options):
    site.routes["/360.mp4"] = clip(tmp_path, 360)
    heights = {"134": 360, "398-sr": 720}
    formats = [{"format_id": name, "url": f"{site.url}/{px}.mp4", "height": px} for name, px in heights.items()]

    assert shown_by_video(run(videos=tube("sizes", formats=formats), yt_dlp=options)) == {"sizes": [360, 362]}


def test_720p_is_preferred(site, run, tube, tmp_path):
    site.routes["/720.mp4"] = clip(tmp_path, 720)
    formats = [{"url": f"{site.url}/{height}.mp4", "height": height, "vcodec": "avc1"} for height in (360, 720, 1080)]

    assert shown_by_video(run(videos=tube("sizes", formats=formats))) == {"sizes": [720, 722]}


@pytest.mark.parametrize("error", ["Sign in to confirm you're not a bot", "Please sign in. Use --cookies"])
def test_a_bot_check_stops_the_source(site, run, tube, tmp_path, error):
    urls = [tube("a", 0), tube("b", error=error), tube("c", 0)]
    (tmp_path / "list.txt").write_text("\n".join(urls))

    with pytest.raises(GunsetError, match=f"challenge.*{error}") as caught:
        run(videos="list.txt")

    assert all(Path(path).exists() for path in caught.value.gathered.images["path"])
    assert site.paths == ["/tube/a", "/a.mp4", "/tube/b"]


@pytest.mark.parametrize(
    ("filters", "facts", "is_taken"),
    [
        ({}, {"title": "Best Warzone loadout"}, False),
        ({}, {"title": "Battlefield relics at the Washington GTAX show"}, True),
        ({"min_duration_seconds": 30}, {"duration": 29}, False),
        ({"min_duration_seconds": 30, "max_duration_seconds": 60}, {"duration": None}, True),
        ({"title_has": ["rifle", ".22"]}, {"title": "My .22 pistol"}, True),
        ({"title_has": "gun"}, {"title": "It has begun"}, False),
        ({"title_lacks": "airsoft"}, {"title": "AIRSOFT day"}, False),
        ({"only_categories": "sports"}, {"categories": ["Sports"]}, True),
        ({"only_categories": "sports"}, {}, False),
        ({"skip_categories": "Music"}, {"categories": ["Music"]}, False),
        ({"only_licences": "CC BY"}, {"licence": None}, False),
    ],
)
def test_filters(filters, facts, is_taken):
    assert (reason_to_skip(VideoSettings(videos="ytsearch:gun", **filters), facts) is None) == is_taken
