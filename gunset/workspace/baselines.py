"""The train and evaluate steps."""

import json
from pathlib import Path
from typing import Any

from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.jobs.baseline import score_baseline, train_baseline
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.workspace.opening import Project

_SCORES = "scores-1"


def train(project: Project, key: str) -> None:
    dataset = _frozen(project)
    # A run is named for what it learns from, so a change to test alone, or to another baseline, does not repeat it.
    learnt_from = members.labels_digest(dataset.select(dataset.images["split"] != "test"), "split")
    runs = []
    for position, settings in enumerate(project.config.baselines):
        start = project.root / settings.model
        stamp = file_sha256(start) if start.is_file() else None
        folder = (
            project.store / "runs" / digest(learnt_from, stamp, settings.model_dump(exclude={"name", "device"}))[:16]
        )
        try:
            record = train_baseline(dataset, settings, folder, base=project.root)
        except GunsetError as error:
            raise project.error(str(error), "baselines", position) from error
        runs.append(
            {
                "name": settings.name or Path(settings.model).stem,
                "folder": folder.relative_to(project.root).as_posix(),
                **record,
            }
        )
    project.catalogue.record_step(project.name, "train", Step(key, {"baselines": runs}))


def evaluate(project: Project, key: str) -> None:
    dataset, catalogue = _frozen(project), project.catalogue
    scored_on = members.labels_digest(dataset.select(dataset.images["split"] != "train"), "split")
    runs: list[dict[str, Any]] = project.result("train")["baselines"]
    for run in runs:
        scores_key = f"{run['weights_sha256']}:{scored_on}"
        if not catalogue.load(_SCORES, [scores_key]):
            catalogue.save(
                _SCORES, {scores_key: json.dumps(score_baseline(dataset, project.root / run["folder"])).encode()}
            )
        run.update(
            json.loads(catalogue.load(_SCORES, [scores_key])[scores_key]), version=project.result("split")["version"]
        )
    catalogue.record_step(project.name, "evaluate", Step(key, {"baselines": runs}))


def _frozen(project: Project) -> Dataset:
    version = members.latest_version(project.catalogue, project.name)
    assert version is not None
    return members.load_version(project.catalogue, project.name, version)
