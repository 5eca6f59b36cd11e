"""The train and evaluate steps."""

import json
from collections.abc import Iterator
from typing import Any

from gunset.baselines.assessment import compare
from gunset.baselines.distortions import reference_size
from gunset.baselines.training import train_yolo
from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.jobs.baseline import Run, distinct, plan_runs, score_run
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.workspace.opening import Project

_SCORES = "scores-2"


def train(project: Project, key: str) -> None:
    dataset, records = _frozen(project), []
    for position, run in _runs(project, dataset):
        # A run is named for what it learns from, so a change to test alone, or to another baseline, does not repeat it.
        learnt_from = members.labels_digest(dataset.select(dataset.images["split"] != run.held_out), "split")
        start = project.root / run.settings.model
        stamp = file_sha256(start) if start.is_file() else None
        folder = project.store / "runs" / digest(learnt_from, stamp, run.settings.of_training())[:16]
        trained_on = project.name, project.result("split")["version"], folder.relative_to(project.root).as_posix()
        project.catalogue.query("REPLACE INTO runs VALUES (?, ?, ?)", *trained_on)
        try:
            record = train_yolo(run.arrange(dataset), run.settings, folder, project.root)
        except GunsetError as error:
            raise project.error(str(error), "baselines", position) from error
        records.append(run.names() | {"folder": trained_on[-1]} | record)
    project.catalogue.record_step(project.name, "train", Step(key, {"baselines": records}))


def evaluate(project: Project, key: str) -> None:
    dataset, catalogue = _frozen(project), project.catalogue
    scored_on = members.labels_digest(dataset, "split", "group")
    # Baselines are comparable only under the same distortions.
    reference_px = reference_size(settings.imgsz for settings in project.config.baselines)
    scored: list[dict[str, Any]] = []
    for (_, run), record in zip(_runs(project, dataset), project.result("train")["baselines"], strict=True):
        scores_key = digest(record["weights_sha256"], scored_on, run.held_out, run.settings.suite, reference_px)
        if not catalogue.load(_SCORES, [scores_key]):
            scores = score_run(dataset, run, project.root / record["folder"], reference_px, catalogue)
            catalogue.save(_SCORES, {scores_key: json.dumps(scores).encode()})
        scores = json.loads(catalogue.load(_SCORES, [scores_key])[scores_key])
        scored.append(record | scores | {"version": project.result("split")["version"]})
    catalogue.record_step(project.name, "evaluate", Step(key, {"baselines": compare(scored)}))


def _runs(project: Project, dataset: Dataset) -> Iterator[tuple[int, Run]]:
    """Yield every run, with its baseline's place in datasets.yaml."""
    baselines = project.config.baselines
    for position, name in enumerate(distinct([settings.title for settings in baselines])):
        for run in plan_runs(dataset, baselines[position].model_copy(update={"name": name})):
            yield position, run


def _frozen(project: Project) -> Dataset:
    version = members.latest_version(project.catalogue, project.name)
    assert version is not None
    return members.load_version(project.catalogue, project.name, version.version)
