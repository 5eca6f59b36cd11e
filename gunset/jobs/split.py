"""Splitting a dataset afresh, with no leak."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gunset.core.cache import temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path, write_atomically
from gunset.core.findings import Finding, Findings
from gunset.core.tables import write_csv
from gunset.curation.augmentation import is_augmented
from gunset.curation.grouping import find_groups
from gunset.curation.leaks import find_leaked
from gunset.formats.reading import as_dataset
from gunset.formats.writing import write, written_names
from gunset.report.page import render_report
from gunset.splits.declared_groups import declared_groups
from gunset.splits.divergence import compare_parts, compare_with_unsplit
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
    with using_workers(workers, scheduler), temporary_cache() as cache:
        dataset = with_checksums(as_dataset(path, classes, image_size))
        dataset = dataset.assign(group=declared_groups(dataset.images, grouping))
        search = partial(find_groups, scene_links=grouping.group_by is None, cache=cache)
        table, found = search(dataset)
        versions = {"siblings": table["siblings"], "augmented": is_augmented(dataset, found)}
        result = split_dataset(dataset.assign(group=table["group"]), settings, **versions)
        result = result if settings.method == "folds" else _without_late_leaks(result, search)
        placed, findings = result.dataset, dataset.findings + result.findings
        if out is not None:
            findings += write(placed.select(placed.images["split"].notna()), user_path(out))
        if report is not None:
            page = render_report(dataset.origin.name, replace(placed, findings=findings), compare_with_unsplit(placed))
            write_atomically(user_path(report), page.encode(errors="replace"))
    if csv is not None:
        write_csv(placed.images[["file", "group", "split"]], user_path(csv))
    return result._replace(findings=Findings(findings))


def _without_late_leaks(result: Split, search: Callable[..., Any]) -> Split:
    """Hold out what an audit of the written dataset would call a leak, as a search of fewer images can find more."""
    dataset, findings = result.dataset, list(result.findings)
    while True:
        placed = dataset.select(dataset.images["split"].notna())
        groups = search(placed, names=written_names(placed))[0]["group"]
        leaked = placed.images["file"][find_leaked(placed.images.assign(group=groups))]
        if leaked.empty:
            return Split(dataset, compare_parts(dataset), findings)
        findings += [Finding("links_splits", file, "shares a scene with an image in another split") for file in leaked]
        dataset = dataset.assign(split=dataset.images["split"].mask(dataset.images["file"].isin(leaked), None))
