"""Rebuilding YouTube-GDD, which is published as labels alone, from the videos that the labels' names point to."""

import math
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from gunset.core.boxes import rescaled
from gunset.core.checksums import digest
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.file_names import VideoFrame, parse_video_frame
from gunset.core.findings import Finding
from gunset.core.progress import progress
from gunset.crawlers.journal import Journal
from gunset.crawlers.lists import read_video_list
from gunset.crawlers.outcome import Failure, Outcome, Row
from gunset.crawlers.settings import YouTubeGddSettings
from gunset.crawlers.video.decoding import Video
from gunset.crawlers.video.downloads import Downloader
from gunset.crawlers.video.extraction import save_frames
from gunset.crawlers.video.records import (
    add_failure,
    add_frames,
    extract_ahead,
    find_videos,
    has_frames,
    local_key,
    run_extraction,
)
from gunset.crawlers.video.rules import by_number, whole_rate
from gunset.formats.reading import read

_NOMINAL_SIZE = (1280, 720)  # The labels are fractions, so they are scaled to each frame's real size.


def rebuild_youtube_gdd(settings: YouTubeGddSettings, journal: Journal, base: Path, contact: str | None) -> Outcome:
    labels = _read_labels(base / settings.youtube_gdd)
    outcome = Outcome(findings=list(labels.findings), classes=labels.classes)
    wanted = _frames_by_video(labels, settings, base, outcome)
    own = find_videos(base / settings.video_folder, journal) if settings.video_folder else {}
    # yt-dlp's own name for a download is `Title [id].mp4`.
    on_disk = {path.stem.removesuffix("]")[-11:]: path for path in own.values()}
    urls = {video: settings.video_url.replace("{id}", video) for video in wanted}
    downloader = Downloader(settings, [urls[video] for video in wanted if video not in on_disk], journal, base, contact)
    origins = {v: local_key(v, on_disk[v]) if v in on_disk else f"video {urls[v]}" for v in wanted}
    keys = {video: f"{origins[video]} {digest(sorted(images))}" for video, images in wanted.items()}
    at_hand = [video for video in list(wanted)[: settings.limit] if video in on_disk]
    extract_ahead({keys[v]: partial(_extract, list(wanted[v]), journal.folder, on_disk[v]) for v in at_hand}, journal)
    boxes, done = labels.boxes_by_file(), 0
    with progress("Rebuilding YouTube-GDD", min(len(wanted), settings.limit or len(wanted))) as advance:
        for video, images in sorted(wanted.items(), key=lambda item: journal.refused_at(urls[item[0]])):
            key, extract = keys[video], partial(_run_extraction, list(images), journal.folder)
            try:
                record = journal.get(key) or {}
                if not has_frames(record, journal):
                    if outcome.stopped or (settings.limit and done >= settings.limit):
                        continue
                    with journal.recording_failure(key):
                        if video in on_disk:
                            record = extract(on_disk[video])
                        else:
                            record = downloader.fetch(urls[video], extract, rate=next(iter(images)).fps)
                    if "frames" not in journal.put(key, record):
                        raise Failure("download_failed", "the address is a list's, not a video's; check video_url")
                add_frames(outcome, _with_labels(record, images, boxes, outcome), video, url=urls[video])
                done += 1
            except Failure as failure:
                lost = Failure(failure.kind, f"{failure.message} (labelled frames lost: {len(images)})")
                add_failure(outcome, lost, video)
            advance(1)
    return outcome


def _read_labels(path: Path) -> Dataset:
    # The authors also publish labels_only_gun.zip, where 0 is a gun and not a person.
    classes = ["gun"] if "only_gun" in path.name else ["person", "gun"]
    labels = read(path, classes=classes, image_size=_NOMINAL_SIZE)
    if "gun" not in set(labels.boxes["label"]):
        raise GunsetError(f"{path} has no box of class 1, gun; if 0 is a gun there, put 'only_gun' in its name.")
    return labels


def _frames_by_video(
    labels: Dataset, settings: YouTubeGddSettings, base: Path, outcome: Outcome
) -> dict[str, dict[VideoFrame, Any]]:
    """Return each video's labelled frames, with their rows in the published labels."""
    wanted: dict[str, dict[VideoFrame, Any]] = {}
    for image in labels.images.sort_values("file").itertuples():
        frame = parse_video_frame(image.file)
        if not frame or frame.number * frame.step == 0:
            outcome.findings.append(Finding("bad_name", image.file, "its name is not id_fps_step_n"))
        elif wanted.setdefault(frame.video, {}).setdefault(frame, image) is not image:
            outcome.findings.append(Finding("bad_name", image.file, "another label file means the same frame"))
    if not wanted:
        raise GunsetError(f"{settings.location} has no label named id_fps_step_n; name YouTube-GDD's labels.")
    if settings.video_list:
        listed, findings = read_video_list(base / settings.video_list)
        outcome.findings += findings
        outcome.findings += [Finding("video_skipped", v, "it is not in video_list") for v in wanted.keys() - listed]
        outcome.findings += [Finding("no_labels", v, "no label file names it") for v in set(listed) - wanted.keys()]
        wanted = {video: images for video, images in wanted.items() if video in listed}
    return dict(sorted(wanted.items()))


def _run_extraction(frames: Collection[VideoFrame], folder: Path, path: Path) -> Row:
    return run_extraction(partial(_extract, frames, folder, path))


def _extract(frames: Collection[VideoFrame], folder: Path, path: Path) -> Row:
    """Save all of a video's labelled frames, or none if anything says that it is not the video that was labelled."""
    video = Video(path)
    # The names round up even 25.001 to 26.
    if changed := {frame.fps for frame in frames} - {whole_rate(video.rate), math.ceil(video.rate)}:
        message = f"it has {video.rate:.5g} frames a second, but was labelled at {min(changed)}"
        raise Failure("frame_rate_changed", message, final=True)
    names = {frame.number * frame.step - 1: _name(frame) for frame in frames}

    def check(rows: list[Row]) -> None:
        if video.faults:
            raise Failure(*next(iter(video.faults.items())))
        if len(rows) < len(names):
            message = f"it ends before the labelled frame {max(names):,}, so it has been edited"
            raise Failure("video_changed", message, final=True)

    return save_frames(video, by_number(names), lambda stamp: names[stamp.number], folder, check=check)


def _with_labels(record: Row, images: dict[VideoFrame, Any], boxes: dict[str, list[Any]], outcome: Outcome) -> Row:
    """Add the frames' boxes to `outcome`, and return the record with their splits and statuses."""
    by_name = {_name(frame): image for frame, image in images.items()}
    frames = []
    for frame in record["frames"]:
        image = by_name[frame["file"]]
        frames.append(frame | {"split": image.split, "status": image.status, "complete": image.complete})
        sizes = (image.width, image.height), (frame["width"], frame["height"])
        for box in boxes[image.file]:
            corners = dict(zip(CORNERS, rescaled(box[2:6], *sizes), strict=True))
            outcome.boxes.append(box._asdict() | corners | {"file": frame["file"]})
    return record | {"frames": frames}


def _name(frame: VideoFrame) -> str:
    return f"{frame.video}_{frame.fps}_{frame.step}_{frame.number:06d}.jpg"
