"""Scoring detectors on a dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gunset.baselines.assessment import compare
from gunset.baselines.class_names import in_classes, rename_classes
from gunset.baselines.distortions import choose_conditions, reference_size
from gunset.baselines.prediction import Predictions, predict, require_weights
from gunset.baselines.results_file import coco_categories, read_results
from gunset.baselines.user_cache import UserCache
from gunset.core.cache import Cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset, concatenate
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_outside
from gunset.formats.reading import read
from gunset.jobs.baseline import choose_split, condition_samples, distinct, score_model
from gunset.jobs.grouping import find_groups
from gunset.report.scores_page import write_scores_page
from gunset.report.table_files import write_tables

Paths = PathLike | Sequence[PathLike] | None
_ELSEWHERE = "[trained on]"


def evaluate(
    path: PathLike,
    *,
    model: Paths = None,
    predictions: Paths = None,
    split: str | None = None,
    robustness: bool = False,
    suite: str | None = None,
    condition: Sequence[str] | str = (),
    reference_px: int | None = None,
    rename: Mapping[str, str] | None = None,
    first_class_id: int | None = None,
    trained_on: PathLike | None = None,
    out: PathLike | None = None,
    tables: PathLike | None = None,
    device: str | None = None,
    plain: bool = False,
    cache: bool = True,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Return the scores of the first model or predictions file, with those of any further ones under `others`.

    `out` gets the report, and the folder `tables` its tables. `trained_on` is the dataset that the models learnt
    from, if it is another: pictures related to its own count as leaked.
    """
    weights, files, rename = _listed(model), _listed(predictions), rename or {}
    conditions = choose_conditions(suite or ("paper" if robustness else "none"), condition)
    if not weights and not files:
        raise GunsetError("There is nothing to score; name weights with --model, or a COCO file with --predictions.")
    if files and len(conditions) > 1:
        raise GunsetError("A predictions file cannot be run on distorted pictures; name weights with --model.")
    for output in filter(None, (out, tables)):
        for source in filter(None, (path, trained_on, *weights, *files)):
            require_outside(output, source)
    for file in weights:
        require_weights(file)
    reference_size([], reference_px)
    kept = UserCache() if cache else None
    with using_workers(workers):
        original = with_checksums(read(path, classes=classes, image_size=image_size))
        split = _choose_split(original, split)
        images = original.images
        in_split = images["split"].isna() if split is None else images["split"] == split
        categories = (
            coco_categories(Path(path), images["file"][in_split]) if files and original.format == "coco" else {}
        )
        given = {file: read_results(file, original, in_split, categories, first_class_id) for file in files}
        dataset = _with_groups(rename_classes(original, rename), split, trained_on, image_size, kept)
        run = partial(predict, device=device, plain=plain, cache=kept)
        if len(weights) > 1 and len(conditions) > 1:  # Models are comparable only under the same distortions.
            nothing = dataset.select([False] * len(dataset))
            reference_px = reference_size([run(file, nothing).facts["size_px"] for file in weights], reference_px)

        def detect(file: Path, part: Dataset, wanted: Mapping[str, Sequence[str]], rough: bool) -> Predictions:
            found = given[file] if file in given else run(file, part, wanted, reference_px=reference_px, rough=rough)
            return in_classes(dataset.classes, found, rename, str(file))

        sources = [*weights, *files]
        runs = compare(
            [
                {"name": name, "family": name, **score_model(dataset, split, partial(detect, file), conditions)}
                for name, file in zip(_names(sources), sources, strict=True)
            ]
        )
        if out is not None:
            write_scores_page(Path(out), Path(path).resolve().name, dataset, runs, condition_samples(dataset, runs))
    if tables is not None:
        write_tables(Path(tables), runs)
    return runs[0] | {"others": runs[1:]}


def _listed(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def _names(sources: list[Path]) -> list[str]:
    """Return each file's stem or, where that says nothing, the name of its run's folder."""
    plain = {"best", "last", "weights", "predictions"}
    parts = [[*source.resolve().parent.parts[1:], source.stem] for source in sources]
    return distinct([next((part for part in reversed(own) if part not in plain), own[-1]) for own in parts])


def _choose_split(dataset: Dataset, asked: str | None) -> str | None:
    parts = dataset.boxed().by_split()
    if not dataset.classes or not parts:
        raise GunsetError("No picture here has complete boxes to score against; run 'gunset audit' to see why.")
    if asked is not None:
        return choose_split(parts, asked)
    usual = [name for name in ("test", "val", None) if name in parts]
    if not usual:
        raise GunsetError(f"This dataset has no test or val pictures; add --split and {suggest('', map(str, parts))}")
    return usual[0]


def _with_groups(
    dataset: Dataset,
    split: str | None,
    trained_on: PathLike | None,
    image_size: tuple[int, int] | None,
    cache: Cache | None,
) -> Dataset:
    """Return the dataset with its groups, joined by what the models were trained on as an unlabelled split."""
    if trained_on is not None:
        other = read(trained_on, image_size=image_size)
        other = other.select(other.images["split"] != "test").under(_ELSEWHERE)
        # Only a video is the same group in two datasets.
        groups = other.images["group"]
        groups = groups.where(groups.isin(other.images["video"]), _ELSEWHERE + groups)
        # The dataset's other splits taught these models nothing, so they leak nothing.
        dataset = dataset.select([name in (split, "val") for name in dataset.images["split"]])
        other = Dataset(other.assign(group=groups, split=_ELSEWHERE, status="unlabelled").images, other.boxes[:0], [])
        dataset = concatenate([dataset, other])
    return dataset.assign(group=find_groups(dataset, cache=cache)[0]["group"])
