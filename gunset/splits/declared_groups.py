"""Groups that the user or a source declares."""

import re

import pandas as pd

from gunset.core.errors import GunsetError
from gunset.core.file_names import stem_of
from gunset.core.groups import join_groups
from gunset.splits.settings import GroupBy, GroupingSettings

_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_./]?(0[1-9]|1[0-2])[-_./]?(0[1-9]|[12]\d|3[01])")
_FRAME_OF = re.compile(r"(.*?)[-_ .]*(?:frame|f)?[-_ ]*\d+(?:_jpe?g|_png)?(?:\.rf\.\w+)?", re.I)
_LACKING = {
    "video": "comes from no video and its name ends in no frame number",
    "day": "has no date such as 2026-03-14 in its path",
    "channel": "has no author",
}


def declared_groups(images: pd.DataFrame, settings: GroupingSettings) -> pd.Series:
    """Return each image's group, from `group_by`, from what the pattern captures in its file, or as it was."""
    keys, group_by, pattern = [], settings.group_by, settings.group_pattern
    if pattern:
        matches = [pattern.search(file) for file in images["file"]]
        if not any(matches):
            example = images["file"].iloc[0]
            raise GunsetError(f"The group pattern {pattern.pattern} matches no file; they are named like {example}.")
        keys.append([(m and "/".join(filter(None, m.groups() or [m[0]]))) or None for m in matches])
    if group_by:
        rows = images[["file", "video", "author"]].itertuples(index=False)
        keys.append([_key(group_by, *row) for row in rows])
        if None in keys[-1]:
            example = images["file"].iloc[keys[-1].index(None)]
            raise GunsetError(f"Cannot group by {group_by}: {example} {_LACKING[group_by]}; use a group pattern.")
    return join_groups(images["file"], *(pd.Series(key, dtype=object) for key in keys), images["group"])


def _key(group_by: GroupBy, file: str, video: str | None, author: str | None) -> str | None:
    folder = file.rpartition("/")[0]
    if group_by == "folder":
        return (video or file).rpartition("/")[0] or "."
    if group_by == "channel":
        return author
    if group_by == "day":
        return "-".join(day.groups()) if (day := _DAY.search(f"{video} {file}")) else None
    frame = _FRAME_OF.fullmatch(stem_of(file))
    # The folder is left out where the name says which clip it is, since a clip can be spread over train/ and test/.
    return video or (frame and (frame[1] or folder or "."))
