"""Training a baseline on any dataset, and scoring it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gunset.baselines.assessment import compare
from gunset.baselines.distortions import reference_size
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.training import train_yolo
from gunset.baselines.user_cache import UserCache
from gunset.core.cache import Cache
from gunset.core.checksums import digest, file_sha256, with_checksums
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, write_atomically
from gunset.core.tables import write_csv
from gunset.formats.reading import read
from gunset.jobs.baseline import condition_samples, plan_runs, score_run
from gunset.jobs.grouping import find_groups
from gunset.report.scores_page import write_scores_page
from gunset.report.table_files import write_tables
from gunset.splits.placement import split_dataset
from gunset.splits.settings import SplitSettings

_STAMP = ".gunset-train"


def train(
    path: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    pretrained: bool = True,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    folds: int | None = None,
    device: str | None = None,
    suite: str | None = None,
    options: Mapping[str, Any] | None = None,
    cache: bool = True,
    classes: Sequence[str] | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Train into `out`, or go on with the same training there, and write `scores.json`, `report.html` and `tables/`.

    Return the first run's record and scores, with those of further seeds and folds under `others`.
    """
    shaping = {"pretrained": pretrained, "epochs": epochs, "imgsz": imgsz, "batch": batch, "options": options}
    settings = BaselineSettings.from_options(
        model=model and str(model), seed=seed, seeds=seeds, device=device, suite=suite, **shaping
    )
    splitting, out, kept = SplitSettings.from_options(folds=folds), Path(out), UserCache() if cache else None
    require_outside(out, path)
    if not (out / _STAMP).exists():
        require_new_folder(out)
    with using_workers(workers):
        dataset = _grouped_and_split(with_checksums(read(path, classes=classes)), splitting, kept)
        runs, version = plan_runs(dataset, settings), _version(dataset)
        start = file_sha256(settings.model) if Path(settings.model).is_file() else None
        with _claimed(out, digest(version, start, settings.of_training(), settings.seeds > 1)):
            write_csv(dataset.images[["file", "group", "split"]], out / "split.csv")
            scored = []
            for run in runs:
                folder = out / run.part
                record = train_yolo(run.arrange(dataset), run.settings, folder, Path())
                scores = score_run(dataset, run, folder, reference_size([settings.imgsz]), kept)
                scored.append(run.names() | {"folder": run.part or ".", "version": version} | record | scores)
            scored = compare(scored)
            result = scored[0] | {"others": scored[1:]}
            write_atomically(out / "scores.json", json.dumps(result, indent=2).encode())
            write_tables(out / "tables", scored)
            samples = condition_samples(dataset, scored)
            write_scores_page(out / "report.html", Path(path).resolve().name, dataset, scored, samples)
    return result


def _grouped_and_split(dataset: Dataset, settings: SplitSettings, cache: Cache | None) -> Dataset:
    """Return the dataset in its own splits or, if it has none to test on or folds are asked for, in new ones."""
    dataset = dataset.boxed()
    if dataset.boxes.empty or dataset.images["path"].isna().any():
        raise GunsetError("Training needs pictures with complete boxes; run 'gunset audit' to see what this one lacks.")
    table, _ = find_groups(dataset, cache=cache)
    dataset = dataset.assign(group=table["group"])
    if settings.folds or dataset.images["split"].nunique() < 2:
        return split_dataset(dataset, settings, siblings=table["siblings"]).dataset
    return dataset


def _version(dataset: Dataset) -> str:
    pictures, boxes = dataset.images[["file", "sha256", "split"]], dataset.boxes[["file", "label", *CORNERS]]
    return digest(dataset.classes, pictures.to_numpy().tolist(), boxes.to_numpy().tolist())[:12]


@contextmanager
def _claimed(out: Path, key: str) -> Iterator[None]:
    """Refuse to mix two trainings in one folder. One that never finished an epoch leaves nothing to mix."""
    out.mkdir(parents=True, exist_ok=True)
    (stamp := out / _STAMP).touch()
    try:
        with FileLock(out / f"{_STAMP}.lock", timeout=0):
            if stamp.read_text() != key and any(out.rglob("*.pt")):
                raise GunsetError(
                    f"{out} holds a training with other data or settings; repeat those, or name a new folder."
                )
            write_atomically(stamp, key.encode())
            yield
    except Timeout as error:
        raise GunsetError(f"Another gunset is training in {out}; wait for it, or name another folder.") from error
