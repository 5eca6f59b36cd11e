"""Splitting a dataset afresh, with no leak."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gunset.core.dataset import Data
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path, write_atomically
from gunset.core.findings import Findings
from gunset.core.tables import write_csv
from gunset.curation.grouping import find_groups
from gunset.formats.reading import as_dataset
from gunset.formats.writing import write
from gunset.report.page import render_report
from gunset.splits.declared_groups import declared_groups
from gunset.splits.placement import Split, split_dataset
from gunset.splits.settings import GroupingSettings, SplitSettings


def split(
    path: Data,
    *,
    csv: PathLike | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    method: str = "balanced",
    ratios: Sequence[float] | str | None = None,
    folds: int | None = None,
    seed: int = 0,
    group_by: str | None = None,
    group_pattern: str | re.Pattern[str] | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Split:
    """Return the dataset in its new splits. `csv` gets each image's group and split, and `out` the dataset."""
    settings = SplitSettings.from_options(method=method, ratios=ratios, folds=folds, seed=seed)
    grouping = GroupingSettings.from_options(group_by=group_by, group_pattern=group_pattern)
    for output in filter(None, (csv, out, report)):
        require_outside(output, path)
    if out is not None:
        require_new_folder(user_path(out))
    with using_workers(workers, scheduler):
        dataset = as_dataset(path, classes, image_size)
        dataset = dataset.assign(group=declared_groups(dataset.images, grouping))
        table, _ = find_groups(dataset, scene_links=grouping.group_by is None)
        result = split_dataset(dataset.assign(group=table["group"]), settings, siblings=table["siblings"])
        placed, findings = result.dataset, dataset.findings + result.findings
        if out is not None:
            findings += write(placed.select(placed.images["split"].notna()), user_path(out))
        if report is not None:
            page = render_report(dataset.origin.name, replace(placed, findings=findings), result.table)
            write_atomically(user_path(report), page.encode(errors="replace"))
    if csv is not None:
        write_csv(placed.images[["file", "group", "split"]], user_path(csv))
    return result._replace(findings=Findings(findings))
