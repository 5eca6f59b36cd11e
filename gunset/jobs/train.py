"""Training a baseline, or a protocol's baselines, on any dataset, and scoring them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gunset.baselines.settings import BaselineSettings
from gunset.core.cache import Cache, UserCache, temporary_cache
from gunset.core.checksums import digest, with_checksums
from gunset.core.dataset import CORNERS, Data, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.file_names import safe_name
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path, write_atomically
from gunset.core.results import Scores
from gunset.core.tables import write_csv
from gunset.curation.augmentation import is_augmented
from gunset.curation.grouping import find_groups
from gunset.evaluation.distortions.conditions import reference_size
from gunset.experiments.experiment import Experiment, by_kind
from gunset.experiments.plan import Plan, make_plan
from gunset.experiments.protocols.definition import ProtocolSettings
from gunset.experiments.protocols.summary import protocol_summary
from gunset.experiments.runs import Run
from gunset.experiments.trial import condition_samples
from gunset.formats.reading import as_dataset
from gunset.jobs.evaluate import for_notebooks
from gunset.report.page import write_scores_page
from gunset.report.table_files import write_tables
from gunset.splits.placement import split_dataset
from gunset.splits.settings import SplitSettings

_STAMP = ".gunset-train"


def train(
    path: Data,
    out: PathLike,
    *,
    model: PathLike | Sequence[str] | None = None,
    protocol: PathLike | None = None,
    pretrained: bool | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    seeds: int | None = None,
    folds: int | None = None,
    keep_split: bool = False,
    test_on: Data | None = None,
    rename: Mapping[str, str] | None = None,
    device: str | None = None,
    suite: str | None = None,
    train_under: str | None = None,
    plain: bool | None = None,
    options: Mapping[str, Any] | None = None,
    cache: bool = True,
    classes: Sequence[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Scores:
    """Train into `out`, or go on with the same training there, and write `scores.json`, `report.html` and `tables/`.

    Return the first detector's record and scores, with the other detectors' under `others`, the classifiers' under
    `classifiers`, and the protocol's tables, overrides and deviations under `protocol`.
    """
    given: dict[str, Any] = {"model": model if isinstance(model, list | tuple | None) else str(model)}
    given |= {"pretrained": pretrained, "epochs": epochs, "imgsz": imgsz, "batch": batch, "options": options}
    given |= {"seed": seed, "seeds": seeds, "device": device, "suite": suite}
    given |= {"train_under": train_under, "plain": plain}
    other = test_on if isinstance(test_on, Dataset) else None
    if protocol is not None:
        given |= {
            "protocol": str(protocol),
            "test_on": test_on if other is None else other.origin.name,
            "rename": rename,
        }
    elif test_on is not None or rename:
        raise GunsetError("--test-on and --rename need a --protocol; score one model elsewhere with 'gunset evaluate'.")
    entry = BaselineSettings.from_options(**given) if protocol is None else ProtocolSettings.from_options(**given)
    plan, out = make_plan(entry, Path()), user_path(out)
    splitting = SplitSettings.from_options(folds=folds) if folds else plan.split
    for dataset_path in [path] if test_on is None else [path, test_on]:
        require_outside(out, dataset_path)
    if not (out / _STAMP).exists():
        require_new_folder(out)
    # Even with no lasting cache, an ensemble asks for its members' predictions again.
    with using_workers(workers, scheduler), nullcontext(UserCache()) if cache else temporary_cache() as kept:
        whole, may_keep = with_checksums(as_dataset(path, classes)), not folds and (keep_split or protocol is None)
        dataset, on_the_split = _split(_grouped(whole, plan, kept), splitting, may_keep)
        waits = ~whole.is_usable & (whole.images["status"] != "rejected")
        left_out = whole.images["split"][waits & may_keep].value_counts()
        on_the_split += [f"It was cross-validated over {folds} folds."] if folds else []
        reference_px = reference_size(settings.imgsz for settings in plan.baselines)
        experiment, version = Experiment(plan, dataset, Path(), reference_px, kept, test_on=other), _version(dataset)
        with _claimed(out, {_folder(run, plan): digest(version, run.recipe(Path())) for run in experiment.runs}):
            write_csv(dataset.images[["file", "group", "split"]], out / "split.csv")
            records = experiment.train(out, lambda run: _folder(run, plan))
            scored = [
                record | {"version": version} | experiment.score(run, out / record["folder"] / record["weights"])
                for run, record in zip(experiment.runs, records, strict=True)
            ]
            results = by_kind([each | {"left_out": int(left_out.get(each["split"], 0))} for each in scored])
            detectors, classifiers = results["baselines"], results["classifiers"]
            summary = plan.entry and protocol_summary(experiment, detectors + classifiers, on_the_split)
            results["protocols"] = [summary] if summary else []
            result = (detectors or [{}])[0] | {"others": detectors[1:], "classifiers": classifiers, "protocol": summary}
            write_atomically(out / "scores.json", json.dumps(result, indent=2).encode())
            write_tables(out / "tables", results)
            title = dataset.origin.name
            write_scores_page(out / "report.html", title, dataset, results, condition_samples(dataset, detectors))
    return for_notebooks(result, dataset)


def _grouped(dataset: Dataset, plan: Plan, cache: Cache) -> Dataset:
    dataset = dataset.boxed() if all(settings.detects for settings in plan.baselines) else dataset.usable()
    if (dataset.boxes.empty and dataset.images["label"].isna().all()) or dataset.images["path"].isna().any():
        raise GunsetError(
            "Training needs images that are fully labelled with boxes; run 'gunset audit' to see what this one lacks."
        )
    table, findings = find_groups(dataset, cache=cache)
    return dataset.without_repeats().assign(group=table["group"], siblings=table["siblings"]).noting(findings)


def _split(dataset: Dataset, settings: SplitSettings, may_keep: bool) -> tuple[Dataset, list[str]]:
    """Return the dataset in its own splits or in new ones, and what a protocol's report should say of that."""
    if may_keep and dataset.images["split"].nunique() > 1:
        return dataset, ["The dataset's own split was kept, in place of the protocol's."]
    augmented = is_augmented(dataset, dataset.findings)
    dataset = split_dataset(dataset, settings, siblings=dataset.images["siblings"], augmented=augmented).dataset
    # Folds by file name cut through groups.
    rank = dataset.images["split"].map({"train": 0, "val": 1, "test": 2})
    leaks = rank < rank.groupby(dataset.images["group"]).transform("max")
    note = f"{leaks.sum():,} images were left out of train or val, as the split cut their groups and they would leak."
    return dataset.assign(split=dataset.images["split"].mask(leaks, None)), [note] if leaks.any() else []


def _folder(run: Run, plan: Plan) -> str:
    is_the_baseline = plan.entry is None and run.role == plan.baselines[0].title
    return run.part or "." if is_the_baseline else safe_name(run.name.replace(" ", "-"))


def _version(dataset: Dataset) -> str:
    images, boxes = dataset.images[["file", "sha256", "split", "label"]], dataset.boxes[["file", "label", *CORNERS]]
    return digest(dataset.classes, images.to_numpy().tolist(), boxes.to_numpy().tolist())[:12]


@contextmanager
def _claimed(out: Path, keys: dict[str, str]) -> Iterator[None]:
    """Refuse to mix two trainings in a run's folder. One that never finished an epoch leaves nothing to mix."""
    out.mkdir(parents=True, exist_ok=True)
    (stamp := out / _STAMP).touch()
    try:
        with FileLock(out / f"{_STAMP}.lock", timeout=0):
            earlier = json.loads(stamp.read_bytes() or "{}")
            for folder, key in earlier.items():
                # A folder that this training does not use would be left with no report.
                if keys.get(folder) != key and any((out / folder).rglob("*.pt")):
                    raise GunsetError(
                        f"{out} holds a training with other data or settings; repeat those, or name a new folder."
                    )
            write_atomically(stamp, json.dumps(keys).encode())
            yield
    except Timeout as error:
        raise GunsetError(f"Another gunset is training in {out}; wait for it, or name another folder.") from error
