"""Scoring detectors on a dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gunset.baselines.class_names import in_classes, rename_classes
from gunset.baselines.distortions import choose_conditions, reference_size
from gunset.baselines.prediction import Predictions, find_weights, fuse_predictions, predict
from gunset.baselines.results_file import coco_categories, read_results
from gunset.baselines.settings import METHODS
from gunset.baselines.user_cache import UserCache
from gunset.core.cache import Cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_outside, user_path
from gunset.core.processes import in_background
from gunset.formats.reading import read
from gunset.formats.split_names import choose_split
from gunset.jobs.experiment import by_kind
from gunset.jobs.grouping import find_groups
from gunset.jobs.runs import distinct
from gunset.jobs.scoring import Trial, beside_training, condition_samples
from gunset.report.scores_page import write_scores_page
from gunset.report.table_files import write_tables

Paths = PathLike | Sequence[PathLike] | None


def evaluate(
    path: PathLike,
    *,
    model: Paths = None,
    predictions: Paths = None,
    fusion: str = "wbf",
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
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Return the scores of the model, or of the fusion of several, with each one's own under `others`.

    Predictions files, and models when `fusion` is "none", are only compared: the first one's scores are returned.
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
    weights, method = list(map(find_weights, weights)), next((name for name in METHODS if name == fusion.lower()), None)
    if method is None and fusion.lower() != "none":
        raise GunsetError(f"'{fusion}' is not a fusion; {suggest(fusion, [*METHODS, 'none'])}")
    reference_size([], reference_px)
    kept = UserCache() if cache else None
    with using_workers(workers, scheduler):
        original = with_checksums(read(path, classes=classes, image_size=image_size))
        split = _choose_split(original, split)
        images = original.images
        in_split = images["split"].isna() if split is None else images["split"] == split
        categories = (
            coco_categories(user_path(path), images["file"][in_split]) if files and original.format == "coco" else {}
        )
        given = {file: read_results(file, original, in_split, categories, first_class_id) for file in files}
        dataset = rename_classes(original, rename)
        other = None if trained_on is None else read(trained_on, image_size=image_size)
        run = partial(predict, device=device, plain=plain, cache=kept)
        if len(weights) > 1 and len(conditions) > 1:  # Models are comparable only under the same distortions.
            nothing = dataset.select([False] * len(dataset))
            reference_px = reference_size([run(file, nothing).facts["size_px"] for file in weights], reference_px)

        def detect(file: Path, part: Dataset, wanted: Mapping[str, Sequence[str]], rough: bool) -> Predictions:
            found = given[file] if file in given else run(file, part, wanted, reference_px=reference_px, rough=rough)
            return in_classes(dataset.classes, found, rename, str(file))

        # The models run while the groups are sought. Groups can only take images out of val, so none is missed.
        sources, ungrouped = [*weights, *files], Trial(dataset.assign(group=images["file"]), split, conditions)
        with in_background(1) as start:
            asked = [start(ungrouped.ask, partial(detect, file)) for file in sources]
            dataset = _with_groups(dataset, split, other, kept)
            found = {name: own.result() for name, own in zip(_names(sources), asked, strict=True)}
        trial = Trial(dataset, split, conditions)
        runs = [{"name": name, "family": name, **trial.score(own)} for name, own in found.items()]
        if method and len(weights) > 1:
            members, name = dict(list(found.items())[: len(weights)]), distinct([*found, method])[-1]
            tuned, record = trial.tune(members, method)
            scores = trial.score(fuse_predictions([*members.values()], tuned))
            runs.append({"name": name, "family": name} | record | scores)
        results = by_kind(runs)
        first, *others = results["baselines"]
        if out is not None:
            write_scores_page(
                user_path(out), user_path(path).resolve().name, dataset, results, condition_samples(dataset, runs)
            )
    if tables is not None:
        write_tables(user_path(tables), results)
    return first | {"others": others}


def _listed(paths: Paths) -> list[Path]:
    return [user_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def _names(sources: list[Path]) -> list[str]:
    """Return each file's stem or, where that says nothing, the name of its run's folder."""
    plain = {"best", "last", "weights", "ensemble", "predictions"}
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


def _with_groups(dataset: Dataset, split: str | None, trained_on: Dataset | None, cache: Cache | None) -> Dataset:
    """Return the dataset with its groups, joined by what the models were trained on as an unlabelled split."""
    if trained_on is None:
        return dataset.assign(group=find_groups(dataset, cache=cache)[0]["group"])
    # The dataset's other splits taught these models nothing, so they leak nothing.
    dataset = dataset.select([name in (split, "val") for name in dataset.images["split"]])
    return beside_training(dataset, trained_on, cache)
