"""Carrying out a plan on a split dataset: training, fusing and scoring."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gunset.baselines.classifier.scores import score_classifier
from gunset.baselines.classifier.training import train_classifier
from gunset.baselines.ensemble.detector import ENSEMBLE, save_ensemble
from gunset.baselines.inference.prediction import predict
from gunset.baselines.scheduling import Place, Training, train_all
from gunset.baselines.settings import model_title
from gunset.baselines.yolo.checkpoints import RECORD, WEIGHTS, close_run
from gunset.baselines.yolo.training import train_yolo
from gunset.core.cache import Cache
from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import Dataset
from gunset.curation.leaks import find_leaked
from gunset.evaluation.assessment import compare
from gunset.evaluation.distortions.conditions import SUITES, choose_conditions
from gunset.experiments.plan import Plan
from gunset.experiments.protocols.overrides import fit_to_data
from gunset.experiments.protocols.tables import conditions_of
from gunset.experiments.runs import Run, plan_runs, with_controls, without_classes
from gunset.experiments.trial import Other, Trial, read_other

Record = dict[str, Any]


class Experiment:
    """Files that the plan names are sought from `base`. `prefix` tells its runs from those of other experiments.

    `test_on` stands in for the other dataset that the plan names.
    """

    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        base: Path,
        reference_px: int,
        cache: Cache,
        prefix: str = "",
        test_on: Dataset | None = None,
    ) -> None:
        self.plan, self.dataset, self.reference_px = plan, dataset, reference_px
        self._base, self._cache, self._prefix, self._test_on = base, cache, prefix, test_on
        elsewhere = [conditions_of(table) for table in plan.protocol.tables if table.of == "other dataset"]
        self.other_conditions = choose_conditions("none", [name for names in elsewhere for name in names])
        baselines, self.untrained = plan.baselines, list[str]()
        if plan.entry:
            baselines, self.untrained = fit_to_data(plan.protocol, baselines, dataset)
            baselines = [each for group in with_controls(baselines) for each in group]
        by_title = {settings.title: plan_runs(dataset, settings) for settings in baselines}
        self.runs = [run for runs in by_title.values() for run in runs]
        if (fusion := plan.protocol.fusion) and by_title.keys() >= set(fusion.members):
            for members in zip(*(by_title[title] for title in fusion.members), strict=False):
                self.runs += [members[0]._replace(method=method, members=members) for method in fusion.methods]

    @cached_property
    def other(self) -> Other | None:
        entry = self.plan.entry
        if entry is None or entry.test_on is None:
            return None
        data = self._base / entry.test_on if self._test_on is None else self._test_on
        return read_other(data, entry.rename, self.dataset, self._cache)

    def train(self, root: Path, folder_of: Callable[[Run], str]) -> list[Record]:
        """Train each run in its folder under `root`, or go on with it there, and return the runs' records."""
        self.other  # noqa: B018  # A mistake in it should not wait for the training to end.
        folders, waiting = [folder_of(run) for run in self.runs], defaultdict[str | None, dict[str, Training]](dict)
        for run, folder in zip(self.runs, folders, strict=True):
            if not run.members and not (root / folder / RECORD).exists():
                waiting[run.settings.device][folder] = partial(self._train, run, root / folder)
        for device, trainings in waiting.items():
            train_all(list(trainings.values()), device)
        records: dict[str, Record] = {}
        for run, folder in zip(self.runs, folders, strict=True):
            if run.members:
                record = self._fuse(run, [records[member.name] for member in run.members], root, root / folder)
            else:
                record = self._described(run, close_run(root / folder))
            names = {"name": self._prefix + run.name, "family": self._prefix + run.role, "role": run.role}
            records[run.name] = names | {"folder": folder} | record
        return list(records.values())

    def score(self, run: Run, weights: Path) -> Record:
        """Return a run's scores. A detector's must then pass through `compare`."""
        if not run.settings.detects:
            dataset = run.arrange(self.dataset)
            in_test, leaked = dataset.images["split"] == "test", find_leaked(dataset.images)
            scores = score_classifier(weights, dataset.select(in_test & ~leaked), run.settings.device)
            return scores | {"split": run.held_out, "leaked": int((in_test & leaked).sum())}
        trial = self._trial(run)
        scores = trial.score(trial.ask(self._detector(run, weights))) | {"split": run.held_out}
        if self.other is None or not len(self.other.dataset):
            return scores
        trial = Trial(without_classes(self.other.dataset, run.settings.without), "test", self.other_conditions)
        elsewhere = trial.score(trial.ask(self._detector(run, weights)))
        return scores | {"other": {key: elsewhere[key] for key in ("pictures", "groups", "conditions")}}

    def _train(self, run: Run, folder: Path, place: Place) -> None:
        if run.settings.is_classifier:
            train_classifier(run.arrange(self.dataset), run.settings, folder, place)
        else:
            train_yolo(run.arrange(self.dataset), run.settings, folder, self._base, place)
        close_run(folder)

    def _described(self, run: Run, record: Record) -> Record:
        settings = run.settings
        model, epochs = model_title(settings.model), len(record.get("val_ap50_by_epoch", ())) or settings.epochs
        summary = (
            f"{model}, {'pretrained, then trained' if settings.pretrained else 'trained from scratch'} for {epochs} "
            f"epoch{'s' * (epochs > 1)} at {settings.imgsz} px on {record['hardware']}."
        )
        if settings.without:
            summary += f" It neither learnt {' or '.join(settings.without)} nor is scored on it."
        if (batch := record["settings"]["batch"]) != settings.batch:
            summary += f" For lack of memory, its batch was {batch} and not {settings.batch}."
        # Runs that differ only in `train_under` have this in common.
        recipe = digest(settings.of_training() | {"train_under": None}, run.held_out)[:12]
        return record | {"weights": WEIGHTS, "model": model, "summary": summary, "recipe": recipe}

    def _fuse(self, run: Run, members: Sequence[Record], root: Path, folder: Path) -> Record:
        assert run.method is not None
        trial, files = self._trial(run), {member["name"]: root / member["folder"] / WEIGHTS for member in members}
        found = {name: trial.ask(self._detector(run, weights)) for name, weights in files.items()}
        fusion, record = trial.tune(found, run.method)
        save_ensemble(folder, list(files.values()), max(own.facts["size_px"] for own in found.values()), fusion)
        return record | {"weights": ENSEMBLE, "weights_sha256": file_sha256(folder / ENSEMBLE)}

    def _trial(self, run: Run) -> Trial:
        return Trial(run.arrange(self.dataset), "test", SUITES[run.settings.scored_under])

    def _detector(self, run: Run, weights: Path) -> Callable[..., Any]:
        return partial(predict, weights, reference_px=self.reference_px, device=run.settings.device, cache=self._cache)


def by_kind(scored: Sequence[Record]) -> dict[str, list[Record]]:
    """Return scored runs as detectors, compared and with fusions first, and classifiers."""
    detectors = sorted((run for run in scored if "conditions" in run), key=lambda run: "fusion" not in run)
    return {"baselines": compare(detectors), "classifiers": [run for run in scored if "conditions" not in run]}
