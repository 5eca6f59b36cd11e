"""Scoring detectors on a dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import pandas as pd

from gunset.baselines.inference.prediction import Predictions, find_weights, fuse_predictions, predict
from gunset.baselines.inference.python_models import Function, call_function, name_of, read_table
from gunset.baselines.inference.relabelling import in_classes, rename_classes
from gunset.baselines.inference.results_file import coco_categories, read_results
from gunset.baselines.settings import METHODS
from gunset.core.cache import Cache, UserCache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import on_cluster, using_workers
from gunset.core.files import PathLike, require_outside, user_path
from gunset.core.processes import in_background
from gunset.core.results import Scores
from gunset.curation.grouping import find_groups
from gunset.evaluation.distortions.conditions import choose_conditions, reference_size
from gunset.experiments.experiment import by_kind
from gunset.experiments.runs import distinct
from gunset.experiments.trial import Trial, beside_training, condition_samples
from gunset.formats.reading import as_beside, as_dataset
from gunset.formats.split_names import choose_split
from gunset.report.notebook import show_scores
from gunset.report.page import write_scores_page
from gunset.report.table_files import write_tables

Model = PathLike | Function
Predicted: TypeAlias = PathLike | pd.DataFrame
_PLAIN_STEMS = {"best", "last", "weights", "ensemble", "predictions", "labels"}


class _Shown(dict[str, Any]):
    dataset: Dataset

    def _repr_html_(self) -> str:
        return show_scores(self.dataset, self)


def for_notebooks(scores: Mapping[str, Any], dataset: Dataset) -> Scores:
    """Return the scores as a dict that a notebook shows as tables and images."""
    shown = _Shown(scores)
    shown.dataset = dataset
    return cast(Scores, shown)


def evaluate(
    path: Data,
    *,
    model: Model | Sequence[Model] | None = None,
    predictions: Predicted | Sequence[Predicted] | None = None,
    fusion: str = "wbf",
    split: str | None = None,
    robustness: bool = False,
    suite: str | None = None,
    condition: Sequence[str] | str = (),
    reference_px: int | None = None,
    rename: Mapping[str, str] | None = None,
    first_class_id: int | None = None,
    trained_on: Data | None = None,
    out: PathLike | None = None,
    tables: PathLike | None = None,
    device: str | None = None,
    plain: bool = False,
    cache: bool = True,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Scores:
    """Return the scores of the model, or of the fusion of several, with each one's own under `others`.

    A model is weights, or a function from an RGB array to its boxes. Predictions are a COCO results file or a table.
    Predictions, and models when `fusion` is "none", are only compared: the first one's scores are returned.
    `out` gets the report, and the folder `tables` its tables. `trained_on` is the dataset that the models learnt
    from, if it is another: images related to its own count as leaked.
    """
    models, given, rename = _listed(model), _listed(predictions), rename or {}
    conditions = choose_conditions(suite or ("paper" if robustness else "none"), condition)
    if not models and not given:
        raise GunsetError("There is nothing to score; name weights with --model, or a COCO file with --predictions.")
    if given and len(conditions) > 1:
        raise GunsetError("A predictions file cannot be run on distorted images; name weights with --model.")
    for output in filter(None, (out, tables)):
        for source in (path, trained_on, *models, *given):
            if isinstance(source, str | os.PathLike | Dataset):
                require_outside(output, source)
    method = next((name for name in METHODS if name == fusion.lower()), None)
    if method is None and fusion.lower() != "none":
        raise GunsetError(f"'{fusion}' is not a fusion; {suggest(fusion, [*METHODS, 'none'])}")
    reference_size([], reference_px)
    models = [each if callable(each) else find_weights(each) for each in models]
    names, kept = _names([*models, *given]), UserCache() if cache else None
    weights = {name: each for name, each in zip(names, models, strict=False) if isinstance(each, Path)}
    with using_workers(workers, scheduler):
        original = with_checksums(as_dataset(path, classes, image_size))
        split, dataset = _choose_split(original, split), rename_classes(original, rename)
        read = (_read_predictions(each, original, split, first_class_id) for each in given)
        found = dict(zip(names[len(models) :], read, strict=True))
        other = None if trained_on is None else as_beside(trained_on, image_size)
        run = partial(predict, device=device, plain=plain, cache=kept)
        if len(models) > 1 and len(conditions) > 1:  # Models are comparable only under the same distortions.
            nothing = dataset.select([False] * len(dataset))
            sizes = [run(file, nothing).facts["size_px"] for file in weights.values()]
            reference_px = reference_size(sizes, reference_px)

        detectors = {
            name: partial(call_function if callable(each) else run, each, reference_px=reference_px)
            for name, each in zip(names, models, strict=False)
        }
        # Weights run while the groups are sought. Groups can only take images out of val, so none is missed.
        ungrouped = Trial(dataset.assign(group=dataset.images["file"]), split, conditions)
        with in_background(1) as start:
            # Work on a cluster has no child here that Ctrl-C could kill.
            asked = {name: start(ungrouped.ask, detectors[name]) for name in weights if not on_cluster()}
            found |= {name: ungrouped.ask(detect) for name, detect in detectors.items() if name not in asked}
            dataset = _with_groups(dataset, split, other, kept)
            found |= {name: own.result() for name, own in asked.items()}
        found = {name: in_classes(dataset.classes, found[name], rename, name) for name in names}
        trial = Trial(dataset, split, conditions)
        runs = [{"name": name, "family": name, **trial.score(own)} for name, own in found.items()]
        if method and len(models) > 1:
            members, name = dict(list(found.items())[: len(models)]), distinct([*found, method])[-1]
            tuned, record = trial.tune(members, method)
            scores = trial.score(fuse_predictions([*members.values()], tuned))
            runs.append({"name": name, "family": name} | record | scores)
        results = by_kind(runs)
        first, *others = results["baselines"]
        if out is not None:
            write_scores_page(user_path(out), original.origin.name, dataset, results, condition_samples(dataset, runs))
    if tables is not None:
        write_tables(user_path(tables), results)
    return for_notebooks(first | {"others": others}, dataset)


def _listed(given: Any) -> list[Any]:
    """Return a list of paths, functions and tables."""
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given] * (given is not None)
    if any(isinstance(each, Mapping) for each in listed):
        raise GunsetError("Give rows of predictions as a table, as in predictions=pandas.DataFrame(rows).")
    return [each if callable(each) or isinstance(each, pd.DataFrame) else user_path(each) for each in listed]


def _names(sources: list[Any]) -> list[str]:
    def name(source: Any) -> str:
        if not isinstance(source, Path):
            return name_of(source) if callable(source) else "predictions"
        # Where a file's stem says nothing, its run's folder does.
        parts = [*source.resolve().parent.parts[1:], source.stem]
        return next((part for part in reversed(parts) if part not in _PLAIN_STEMS), source.stem)

    return distinct(list(map(name, sources)))


def _read_predictions(given: Any, dataset: Dataset, split: str | None, first_class_id: int | None) -> Predictions:
    in_split = dataset.images["split"].isna() if split is None else dataset.images["split"] == split
    if isinstance(given, pd.DataFrame):
        return read_table(given, dataset, in_split)
    has_ids = dataset.format == "coco" and dataset.origin.places
    categories = coco_categories(dataset.origin.places[0], dataset.images["file"][in_split]) if has_ids else {}
    return read_results(given, dataset, in_split, categories, first_class_id)


def _choose_split(dataset: Dataset, asked: str | None) -> str | None:
    parts = dataset.boxed().by_split()
    if not dataset.classes or not parts:
        raise GunsetError(
            "No image here has been fully labelled, so none can be scored; run 'gunset audit' to see why."
        )
    if asked is not None:
        return choose_split(parts, asked)
    usual = [name for name in ("test", "val", None) if name in parts]
    if not usual:
        raise GunsetError(f"This dataset has no test or val images; add --split and {suggest('', map(str, parts))}")
    return usual[0]


def _with_groups(dataset: Dataset, split: str | None, trained_on: Dataset | None, cache: Cache | None) -> Dataset:
    """Return the dataset with its groups, joined by what the models were trained on as an unlabelled split."""
    if trained_on is None:
        return dataset.assign(group=find_groups(dataset, cache=cache)[0]["group"])
    # The dataset's other splits taught these models nothing, so they leak nothing.
    dataset = dataset.select([name in (split, "val") for name in dataset.images["split"]])
    return beside_training(dataset, trained_on, cache)
