"""The train and evaluate steps."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gunset.core.checksums import digest
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.evaluation.distortions.conditions import reference_size
from gunset.experiments.experiment import Experiment, Record, by_kind
from gunset.experiments.plan import make_plan
from gunset.experiments.protocols.summary import protocol_summary
from gunset.experiments.runs import Run, distinct, with_controls
from gunset.release.licences import require_sound_files
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.workspace.project import Project

_SCORES = "scores-4"


def train(project: Project, key: str) -> None:
    records, experiments = [], _experiments(project)
    require_sound_files(experiments[0].dataset)  # A damaged image can still decode, and would be learnt from.
    for position, experiment in enumerate(experiments):
        with _blaming(project, position):
            records += experiment.train(project.root, partial(_claim_folder, project, experiment.dataset))
    project.catalogue.record_step(project.name, "train", Step(key, {"baselines": records}))


def evaluate(project: Project, key: str) -> None:
    experiments, records = _experiments(project), iter(project.result("train")["baselines"])
    version = {"version": project.result("split")["version"]}
    scored = [[run | version for run in _scored_runs(project, each, records)] for each in experiments]
    results = by_kind([run for runs in scored for run in runs])
    results["protocols"] = []
    for experiment, runs in zip(experiments, scored, strict=True):
        if experiment.plan.entry:
            is_own = project.config.split.model_dump() == experiment.plan.split.model_dump()
            asked = json.dumps(experiment.plan.protocol.split).replace('"', "")
            notes = [] if is_own else [f"The split is the dataset's frozen one. The protocol's is split: {asked}."]
            own = by_kind(runs)  # Gains are over the protocol's own first run, whatever else the dataset trains.
            summary = protocol_summary(experiment, own["baselines"] + own["classifiers"], notes)
            results["protocols"].append(summary | version)
    project.catalogue.record_step(project.name, "evaluate", Step(key, results))


def _experiments(project: Project) -> list[Experiment]:
    version = members.latest_version(project.catalogue, project.name)
    assert version is not None
    dataset, plans, experiments = members.load_version(project.catalogue, project.name, version.version), [], []
    for position, entry in enumerate(project.config.baselines):
        with _blaming(project, position):
            plans.append(make_plan(entry, project.root))
    # Baselines are comparable only under the same distortions.
    reference_px = reference_size(settings.imgsz for plan in plans for settings in plan.baselines)
    names = distinct([plan.name for plan in plans])
    singles = [
        plan.baselines[0].model_copy(update={"name": name})
        for plan, name in zip(plans, names, strict=True)
        if plan.entry is None
    ]
    controlled = iter(with_controls(singles))  # One entry can be another's control.
    for position, (plan, name) in enumerate(zip(plans, names, strict=True)):
        plan = plan._replace(name=name, baselines=plan.baselines if plan.entry else next(controlled))
        prefix = f"{name}: " if plan.entry else ""
        with _blaming(project, position):
            experiments.append(Experiment(plan, dataset, project.root, reference_px, project.catalogue, prefix))
    return experiments


def _claim_folder(project: Project, dataset: Dataset, run: Run) -> str:
    folder = (project.store / "runs" / _identity(project, dataset, run)).relative_to(project.root).as_posix()
    version = project.result("split")["version"]
    project.catalogue.query("REPLACE INTO runs VALUES (?, ?, ?)", project.name, version, folder)
    return folder


def _identity(project: Project, dataset: Dataset, run: Run) -> str:
    """A run is named for what it learns from, so a change to test alone, or to another baseline, does not repeat it."""
    if run.members:
        return digest(run.method, [_identity(project, dataset, member) for member in run.members])[:16]
    learnt_from = members.labels_digest(dataset.select(dataset.images["split"] != run.held_out), "split")
    return digest(learnt_from, *run.recipe(project.root))[:16]


def _scored_runs(project: Project, experiment: Experiment, records: Iterator[Record]) -> Iterator[dict[str, Any]]:
    """Yield the experiment's records, which are the next in `records`, each with its scores."""
    datasets = [experiment.dataset, *([experiment.other.dataset] if experiment.other else [])]
    scored_on = [members.labels_digest(dataset, "split", "group") for dataset in datasets]
    for run in experiment.runs:
        record, how = next(records), (run.held_out, run.settings.scored_under, experiment.reference_px)
        key = digest(record["weights_sha256"], scored_on, (*how, experiment.other_conditions))
        if (scores := project.catalogue.load(_SCORES, [key]).get(key)) is None:
            scores = json.dumps(experiment.score(run, project.root / record["folder"] / record["weights"])).encode()
            project.catalogue.save(_SCORES, {key: scores})
        yield record | json.loads(scores)


@contextmanager
def _blaming(project: Project, position: int) -> Iterator[None]:
    """Put the line of a baseline in datasets.yaml before its errors."""
    try:
        yield
    except GunsetError as error:
        raise project.error(str(error), "baselines", position) from error
