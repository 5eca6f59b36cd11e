"""Saving a video's frames as upright JPEGs with square pixels."""

import hashlib
import io
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image

from gunset.core.progress import progress
from gunset.crawlers.journal import staging_folder
from gunset.crawlers.outcome import Failure, Row, now
from gunset.crawlers.settings import VideoSettings
from gunset.crawlers.video import variety
from gunset.crawlers.video.decoding import Video
from gunset.crawlers.video.images import to_image
from gunset.crawlers.video.rules import Rule, Stamp, by_step, by_time, whole_rate

_JPEG_QUALITY = 95  # OpenCV's default, with which YouTube-GDD's own images would have been saved.


class _Still(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]
    preview: Image.Image


def sample_frames(path: Path, stem: str, settings: VideoSettings, folder: Path) -> Row:
    """Save the frames that `settings` ask for, and return the video's record."""
    video = Video(path)
    rate = whole_rate(video.rate)

    def name(stamp: Stamp) -> str:
        if settings.paper_rule:
            return f"{stem}_{rate}_{2 * rate}_{(stamp.number + 1) // (2 * rate):06d}.jpg"
        return f"{stem}_{stamp.time:010.3f}s".replace(".", "-") + ".jpg"

    rule = by_step(2 * rate) if settings.paper_rule else by_time(settings.every_seconds, keyframes=settings.keyframes)
    return save_frames(video, rule, name, folder, keep_static=settings.keep_static, most=settings.max_frames_per_video)


def save_frames(
    video: Video,
    rule: Rule,
    name: Callable[[Stamp], str],
    folder: Path,
    *,
    keep_static: bool = True,
    most: int | None = None,
    check: Callable[[list[Row]], None] | None = None,
) -> Row:
    """Return `frames`, the rows of those saved, and `notes`. None is saved if `check` raises on the rows."""
    staging = staging_folder(folder) / uuid.uuid4().hex[:12]  # Workers extract side by side.
    staging.mkdir(parents=True)
    rows, signatures, last_kept, static = [], [], None, 0
    try:
        with progress("Extracting frames") as advance:
            for stamp, still in video.frames(rule, partial(_render, pixel_aspect=video.pixel_aspect)):
                advance(1)
                if not keep_static and last_kept and not variety.has_changed(last_kept, still.preview):
                    static += 1
                    continue
                last_kept = still.preview
                signatures.append(variety.signature(still.preview))
                (staging / name(stamp)).write_bytes(still.jpeg)
                rows.append(_row(name(stamp), stamp, still))
        if check:
            check(rows)
        if not rows:
            reason = next(iter(video.faults.values()), "it is too short")
            raise Failure("bad_video", f"it gave no frame: {reason}", final=True)
        kept = [rows[index] for index in variety.most_varied(signatures, most or len(rows))]
        for row in kept:
            (staging / row["file"]).replace(folder / row["file"])
    finally:
        shutil.rmtree(staging)
    notes = dict(video.faults)
    if static:
        notes["static_frames"] = f"{static:,} frames showed no change and were left out; see keep_static"
    if len(kept) < len(rows):
        notes["surplus_frames"] = f"the {len(kept):,} most varied of {len(rows):,} frames were kept"
    return {"frames": kept, "notes": notes}


def _row(file: str, stamp: Stamp, still: _Still) -> Row:
    row = {"file": file, "time": round(stamp.time, 6), "width": still.size[0], "height": still.size[1]}
    return row | {"sha256": hashlib.sha256(still.jpeg).hexdigest(), "gathered_at": now()}


def _render(frame: av.VideoFrame, pixel_aspect: float) -> _Still:
    image = to_image(frame, pixel_aspect)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return _Still(jpeg.getvalue(), image.size, variety.preview(image).convert("RGB"))
