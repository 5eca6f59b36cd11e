"""What a file's name says about where its image came from, and which names mean one class."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gunset.core.errors import GunsetError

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


def safe_name(text: str) -> str:
    """Return text as one file or folder name that every system accepts."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", text).strip(". ")
    name = name.encode()[:180].decode(errors="ignore") or "_"
    return f"_{name}" if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.I) else name


def class_key(name: str) -> str:
    """Return what is left of a class name without its case and separators: `Hand_Gun` is `handgun`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def renaming(names: Iterable[str], rename: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(rename, Mapping):
        raise GunsetError(f"rename is a dict, as in {{'pistol': 'gun'}}, and not {rename!r}.")
    new = {class_key(str(old)): str(name) for old, name in rename.items()}
    return {name: new.get(class_key(name), name) for name in names}


def match_classes(
    theirs: Sequence[str],
    ours: Sequence[str],
    rename: Mapping[str, str] | None,
    subject: str,
    *,
    aliases: Mapping[str, str | None] | None = None,
    option: str = "--rename",
) -> dict[str, str]:
    """Return our name for each of their classes that we have. `subject` starts the error, as in "M detects".

    `rename` is None for a command that has no such `option`. `aliases` gives further names of ours, by `class_key`.
    """
    by_key = {class_key(name): name for name in ours} | {key: name for key, name in (aliases or {}).items() if name}
    names = {
        old: new if new in ours else by_key[class_key(new)]
        for old, new in renaming(theirs, rename or {}).items()
        if class_key(new) in by_key
    }
    if not names:
        remedy = (
            "name them alike with --classes" if rename is None else f"add {option} {theirs[0]}={ours[0]} or the like"
        )
        raise GunsetError(
            f"{subject} {', '.join(theirs[:10])}, and none is a class of this dataset ({', '.join(ours[:10])}); "
            f"classes are matched by name, so {remedy}."
        )
    return names
