"""Saving a video's frames as upright JPEGs with square pixels, less those that show nothing new."""

import hashlib
import io
import shutil
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from gunset.core.progress import progress
from gunset.crawlers.journal import staging_folder
from gunset.crawlers.outcome import Failure, Row, now
from gunset.crawlers.settings import VideoSettings
from gunset.crawlers.video.decoding import Video, to_image
from gunset.crawlers.video.rules import Rule, Stamp, by_step, by_time, whole_rate

_PREVIEW_SIDE_PX = 320
_COARSEST_CELL_PX = 4
# Out of 255, over 8×8 pixels. Noise and compression stay below this on a fixed camera.
_CHANGED_LEVELS = 14
_SIGNATURE_SIZE = (32, 18)

_JPEG_QUALITY = 95  # OpenCV's default, with which YouTube-GDD's own images would have been saved.


def preview(image: Image.Image) -> Image.Image:
    """Return a small copy, in which sensor noise has averaged out but a distant gun has not."""
    return image.reduce(min(_COARSEST_CELL_PX, max(1, max(image.size) // _PREVIEW_SIDE_PX)))


def has_changed(before: Image.Image, after: Image.Image) -> bool:
    """Whether any spot of two previews differs. A mean over the frame would miss a small object."""
    if before.size != after.size:
        return True
    difference = np.asarray(after, dtype=np.int16) - np.asarray(before, dtype=np.int16)
    rows = difference[1:] + difference[:-1]
    return bool(np.abs(rows[:, 1:] + rows[:, :-1]).max(initial=0) > 4 * _CHANGED_LEVELS)


def signature(small: Image.Image) -> np.ndarray:
    return np.asarray(small.resize(_SIGNATURE_SIZE, Image.Resampling.BOX))


def most_varied(signatures: Sequence[np.ndarray], count: int) -> list[int]:
    """Return the indices of `count` frames, each in turn the least like any that is already chosen."""
    if len(signatures) <= count:
        return list(range(len(signatures)))
    points = np.array(signatures, dtype=np.float32).reshape(len(signatures), -1)
    # Fades and flashes are unlike everything, and show nothing: they are chosen last.
    is_blank = np.array(signatures).std(axis=(1, 2)).max(axis=1) < 1
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    chosen = [int(np.where(is_blank, np.inf, distances).argmin())]
    nearest = np.where(is_blank, -1, np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.linalg.norm(points - points[chosen[-1]], axis=1))
        nearest[chosen[-1]] = -2
        chosen.append(int(nearest.argmax()))
    return sorted(chosen)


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
                if not keep_static and last_kept and not has_changed(last_kept, still.preview):
                    static += 1
                    continue
                last_kept = still.preview
                signatures.append(signature(still.preview))
                (staging / name(stamp)).write_bytes(still.jpeg)
                rows.append(_row(name(stamp), stamp, still))
        if check:
            check(rows)
        if not rows:
            reason = next(iter(video.faults.values()), "it is too short")
            raise Failure("bad_video", f"it gave no frame: {reason}", final=True)
        kept = [rows[index] for index in most_varied(signatures, most or len(rows))]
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
    return _Still(jpeg.getvalue(), image.size, preview(image).convert("RGB"))
