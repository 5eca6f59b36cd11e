"""What a file's name says about where its image came from."""

import re
from collections.abc import Iterable
from fnmatch import translate
from typing import NamedTuple

# YouTube ids have 11 characters, which can include `_` and `-`. Some published names carry the rest of a URL.
_VIDEO_FRAME = re.compile(
    r"(?P<video>[\w-]{11})(?P<junk>[&?#+].*)?_(?P<fps>\d{1,3})_(?P<step>\d{1,3})_(?P<number>\d{6})"
)
_ROBOFLOW = re.compile(r"(?P<original>.+)\.rf\.[0-9A-Za-z]{16,32}")


class VideoFrame(NamedTuple):
    """YouTube-GDD's `id_fps_step_n`: the zero-based frame `number * step - 1` of the video."""

    video: str
    fps: int
    step: int
    number: int


def stem_of(file: str) -> str:
    name = file.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def parse_video_frame(file: str) -> VideoFrame | None:
    match = _VIDEO_FRAME.fullmatch(stem_of(file))
    return VideoFrame(match["video"], int(match["fps"]), int(match["step"]), int(match["number"])) if match else None


def roboflow_original(file: str) -> str | None:
    """Return the `<original>` of a name `<original>.rf.<hash>`, which augmented siblings share."""
    match = _ROBOFLOW.fullmatch(stem_of(file))
    return match["original"] if match else None


def fits_pattern(files: Iterable[str], pattern: str) -> list[bool]:
    """Say which files have a name, a folder or a run of those that fits the pattern, in any letter case.

    `*` is any text and `?` any character. A leading `/` or `./` ties the pattern to the start of the path.
    """
    pattern = pattern.strip().replace("\\", "/")
    start = "/" if pattern.startswith(("/", "./")) else "*/"
    glob = pattern.removeprefix("./").strip("/").replace("**/", "*").replace("[", "[[]")
    compiled = re.compile(translate(f"{start}{glob}/*"), re.IGNORECASE)
    return [compiled.match(f"/{file}/") is not None for file in files]


def safe_name(text: str) -> str:
    """Return text as one file or folder name that every system accepts."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", text).strip(". ")
    name = name.encode()[:180].decode(errors="ignore") or "_"
    return f"_{name}" if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.I) else name
