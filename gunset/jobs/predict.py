"""Running a detector over images and videos."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd

from gunset.baselines.inference import prediction
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.core.dataset import CORNERS, Data, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items, using_workers
from gunset.core.files import PathLike, new_folder, require_outside, user_path
from gunset.core.images import IMAGE_SUFFIXES, header_or_reason
from gunset.core.progress import progress
from gunset.core.tables import write_csv
from gunset.crawlers.video.records import VIDEO_SUFFIXES
from gunset.formats.archive import is_archive
from gunset.formats.opening import open_tree
from gunset.report.thumbnails import write_drawn

_COLUMNS = ["file", "frame", "time", "label", *CORNERS, "score"]
_Files = dict[str, str]  # Paths by name.


class Predicted(dict[str, Any]):
    """The command's JSON. `table` has the boxes, with the columns of `boxes.csv`."""

    def __init__(self, summary: dict[str, Any], table: pd.DataFrame) -> None:
        super().__init__(summary)
        self.table = table

    if TYPE_CHECKING:  # A TypedDict could not have `table`.

        @overload  # type: ignore[override]
        def __getitem__(self, key: Literal["pictures", "frames"]) -> int: ...
        @overload
        def __getitem__(self, key: Literal["boxes"]) -> dict[str, int]: ...
        @overload
        def __getitem__(self, key: Literal["problems"]) -> dict[str, str]: ...
        @overload
        def __getitem__(self, key: Literal["out"]) -> str | None: ...
        def __getitem__(self, key: str) -> object: ...


def predict(
    source: Data,
    *,
    model: PathLike,
    out: PathLike | Literal[False] | None = None,
    min_score: float = 0.25,
    draw: bool = True,
    device: str | None = None,
    workers: int | None = None,
) -> Predicted:
    """Write `boxes.csv`, and under `drawn/` a copy of each image and video with its boxes, into a new folder.

    Return that folder as `out`, the counts of `pictures`, `frames` and `boxes` by label, and `problems` by file.
    Nothing is written with `out=False`, which is the default for a `Dataset`.
    """
    weights = prediction.find_weights(user_path(model))
    if out is None and not isinstance(source, Dataset):
        out = f"{user_path(source).resolve().stem}-predicted"
    if not 0 <= min_score <= 1:
        raise GunsetError(f"The confidence threshold must be from 0 to 1, not {min_score}.")
    if out:
        require_outside(out, source)
    images, videos = _list(source)
    problems: dict[str, str] = {}
    with using_workers(workers), new_folder(user_path(out)) if out else nullcontext() as folder:
        drawn = folder / "drawn" if draw and folder else None
        on_images, read = _in_images(images, weights, min_score, device, drawn, problems)
        on_frames, frames = _in_videos(videos, weights, min_score, device, drawn, problems)
        if not read and not frames:
            file, problem = next(iter(problems.items()), (str(source), "holds no image or video"))
            raise GunsetError(f"{file} {problem}; name an image, a video, or a folder of them.")
        boxes = pd.DataFrame([*on_images, *on_frames], columns=_COLUMNS).astype({"frame": "Int64"})
        if folder:
            write_csv(boxes.round({"time": 3, "score": 4} | dict.fromkeys(CORNERS, 1)), folder / "boxes.csv")
    counts = boxes["label"].value_counts().to_dict()
    summary = {"pictures": read, "frames": frames, "boxes": counts, "problems": problems}
    return Predicted({"out": str(user_path(out)) if out else None} | summary, boxes)


def _list(data: Data) -> tuple[_Files, _Files]:
    """Return the images and the videos."""
    if isinstance(data, Dataset):
        return data.images.set_index("file")["path"].dropna().to_dict(), {}
    source = user_path(data)
    if source.is_file() and not is_archive(source.name):
        alone = {source.name: str(source.resolve())}
        is_image = source.suffix.lower() in IMAGE_SUFFIXES or not isinstance(header_or_reason(source), str)
        return (alone, {}) if is_image else ({}, alone)
    if not source.exists():
        raise GunsetError(f"{source} does not exist; name an image, a video, or a folder of them.")
    tree = open_tree(source)[0]
    return {name: tree.path(name) for name in tree.images}, {n: tree.path(n) for n in tree.files(*VIDEO_SUFFIXES)}


def _in_images(
    files: _Files, weights: Path, min_score: float, device: str | None, drawn: Path | None, problems: dict[str, str]
) -> tuple[list[tuple[Any, ...]], int]:
    images, headers = [], map_items(header_or_reason, [*files.values()], "Opening images")
    for (file, path), header in zip(files.items(), headers, strict=True):
        if isinstance(header, str):
            problems[file] = header
        else:
            images.append({"file": file, "path": path, "width": header.width, "height": header.height})
    if not images:
        return [], 0
    found = prediction.predict(weights, Dataset.from_rows(images), device=device)
    boxes = found.boxes["clean"][found.boxes["clean"]["score"] >= min_score]
    if drawn:
        rows = np.column_stack([boxes[[*CORNERS, "score"]], [found.classes.index(name) for name in boxes["label"]]])
        places, names = boxes.groupby("file").indices, [str(image["file"]) for image in images]
        tasks = [(files[n], rows[places.get(n, [])], found.classes, _copy_of(n, drawn, ".jpg", files)) for n in names]
        list(map_items(write_drawn, tasks, "Drawing"))
    return [(file, None, None, *rest) for file, *rest in boxes.itertuples(index=False)], len(images)


def _in_videos(
    files: _Files, weights: Path, min_score: float, device: str | None, drawn: Path | None, problems: dict[str, str]
) -> tuple[list[tuple[Any, ...]], int]:
    if not files:
        return [], 0
    videos = [(file, Path(path), drawn and _copy_of(file, drawn, ".mp4", files)) for file, path in files.items()]
    task, rows, frames = (weights.resolve(), device, min_score, videos), [], 0
    with progress("Detecting, frames") as advance:
        for file, found in run_with_ultralytics("gunset.jobs.predict_videos:detect_in_child", task):
            if isinstance(found, str):
                problems[file] = found
            else:
                rows += [(file, *row) for row in found]
                frames += 1
                advance(1)
    return rows, frames


def _copy_of(file: str, drawn: Path, suffix: str, taken: _Files) -> Path:
    """`a.png` becomes `a.png.jpg`, so that it cannot meet the copy of an `a.jpg` beside it."""
    if file.lower().endswith(suffix):
        return drawn / file
    while (file := file + suffix) in taken:
        pass
    return drawn / file
