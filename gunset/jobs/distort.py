"""Writing distorted copies of a dataset."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gunset.core.dataset import Data
from gunset.core.executor import map_items, using_workers
from gunset.core.files import PathLike, new_folder, require_new_folder, require_outside, user_path
from gunset.core.findings import Findings
from gunset.evaluation.distortions.conditions import choose_conditions, reference_size, size_with_longer_side
from gunset.evaluation.distortions.views import shots_of, write_copies
from gunset.formats.reading import as_dataset
from gunset.formats.split_names import choose_split
from gunset.formats.writing import format_name, write


def distort(
    path: Data,
    out: PathLike,
    *,
    condition: Sequence[str] | str = (),
    suite: str | None = None,
    split: str | None = None,
    reference_px: int | None = None,
    to: str | None = None,
    classes: Sequence[str] | None = None,
    workers: int | None = None,
) -> Findings:
    """Write the dataset under one condition into `out`, or under several into a folder each; by default, the 17.

    Images and boxes are scaled to a longer side of `reference_px`, exactly as `evaluate` shows them to a model.
    """
    conditions = choose_conditions(suite or (None if condition else "paper"), condition)
    side_px, to = reference_size([], reference_px), to and format_name(to)
    require_outside(out, path)
    require_new_folder(user_path(out))
    with using_workers(workers):
        dataset = as_dataset(path, classes)
        if split is not None:
            dataset = dataset.select(dataset.images["split"] == choose_split(dataset.by_split(), split))
        dataset = dataset.select(dataset.images["status"] != "rejected")
        shots = shots_of(dataset, conditions)
        scaled = dataset.resized(np.array([size_with_longer_side(own.width, own.height, side_px) for own in shots]))
        with new_folder(user_path(out)) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
            paths = [[f"{scratch}/{name}-{number}.png" for name in conditions] for number in range(len(shots))]
            list(map_items(write_copies, [(s, side_px, p) for s, p in zip(shots, paths, strict=True)], "Distorting"))
            for name, copies in zip(conditions, zip(*paths, strict=True), strict=True):
                losses = write(scaled.assign(path=copies, sha256=None), folder / name, to, how="link")
                for copy in copies:
                    Path(copy).unlink()
            if len(conditions) == 1:
                for child in list((folder / name).iterdir()):
                    child.rename(folder / child.name)
                (folder / name).rmdir()
    return Findings(dataset.findings + losses)
