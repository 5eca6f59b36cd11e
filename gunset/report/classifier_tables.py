"""The tables and curves of classifiers. A run is its name, its training record and its scores."""

import math
from collections.abc import Sequence
from typing import Any

from gunset.report.score_tables import Scores, Table, estimate

_RATES = ("sensitivity", "specificity")


def classifier_tables(runs: Sequence[Scores]) -> dict[str, Table]:
    """Return the comparison of the runs, their figures by class, and each one's confusion matrix."""
    comparison = Table(
        "Classifiers",
        ["Model", "Accuracy", "Sensitivity", "Specificity", "Loss", "Parameters", "Training, s", "Latency, ms"],
        [
            [
                *(run["name"], *(estimate(run, rate) for rate in ("accuracy", *_RATES)), estimate(run, "loss")),
                *(run["parameters"], *(estimate(run, time, ",.1f") for time in ("training_s", "latency_ms"))),
            ]
            for run in runs
        ],
    )
    by_class = Table(
        "Classifiers by class",
        ["Model", "Class", "Samples", "Sensitivity", "Specificity"],
        [
            [run["name"], name, own["samples"], *(estimate(own, rate) for rate in _RATES)]
            for run in runs
            for name, own in run["classes"].items()
        ],
    )
    confusions = {f"classifier_confusion_{number}": _confusion(run) for number, run in enumerate(runs, start=1)}
    return {"classifiers": comparison, "classifier_classes": by_class, **confusions}


def classifiers_view(runs: Sequence[Scores]) -> dict[str, Any]:
    """Return what `classifiers.html` needs."""
    return {
        "best": max(runs, key=lambda run: run["accuracy"] or 0),
        "tables": classifier_tables(runs),
        "runs": [{"run": run, "confusion": _confusion(run), **_curves(run)} for run in runs],
    }


def _confusion(run: Scores) -> Table:
    names, matrix = run["confusion"]["classes"], run["confusion"]["matrix"]
    rows = [[name, *row] for name, row in zip(names, matrix, strict=True)]
    return Table(f"Confusion of {run['name']}", ["True, taken for", *names], rows)


def _curves(run: Scores) -> dict[str, Any]:
    def lines(*names: str) -> dict[str, list[tuple[float, float]]]:
        by_epoch = {name.replace("_", " "): run[f"{name}_by_epoch"] for name in names}
        return {
            name: [(epoch / (len(values) - 1), value) for epoch, value in enumerate(values)]
            for name, values in by_epoch.items()
            if len(values) > 1 and None not in values
        }

    return {
        "loss": lines("train_loss", "val_loss"),
        "top_loss": max(1, math.ceil(max(*run["train_loss_by_epoch"], *run["val_loss_by_epoch"]))),
        "accuracy": lines("train_accuracy", "val_accuracy"),
        "rates": lines("val_sensitivity", "val_specificity"),
    }
