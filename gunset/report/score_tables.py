"""The tables of scores, defined once for the page, the terminal, CSV, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

Scores = Mapping[str, Any]
_COUNTS, _RATES = ("tp", "fp", "fn"), ("precision", "recall", "f1")
_COUNT_TITLES = ["TP", "FP", "FN", "Precision", "Recall", "F1"]


class Estimate(NamedTuple):
    value: float | None
    interval: Sequence[float] | None
    form: str = ".3f"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]
    note: str | None = None


def estimate(scores: Scores | None, name: str, form: str = ".3f") -> Estimate:
    return Estimate((scores or {}).get(name), (scores or {}).get(f"{name}_interval"), form)


def cell_text(cell: Any) -> str:
    if isinstance(cell, Estimate):
        if cell.value is None:
            return "–"
        low_to_high = " to ".join(format(end, f"z{cell.form}") for end in cell.interval or ())
        return format(cell.value, f"z{cell.form}") + (f" ({low_to_high})" if low_to_high else "")
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return f"{cell:.3f}" if cell <= 1 else f"{cell:,.1f}"
    return "–" if cell is None else f"{cell:,}"


def leaderboard(runs: Sequence[Scores]) -> Table:
    """Return a row for each run, best first, less the columns that no run has."""
    rows = [
        {
            "Model": run["name"],
            "AP50": estimate(clean := run["conditions"]["clean"], "ap50"),
            "AP": clean["ap"],
            "F1": clean["f1"],
            "AP50 without leaks": estimate(run["without_leaked"], "ap50"),
            "Mean drop": estimate(run, "mean_drop", ".1%"),
            "AP50 gain": estimate(run["versus"], "gain"),
            "Over": run["versus"] and run["versus"]["name"],
            "Parameters": run.get("parameters"),
            "GFLOPs": run.get("gflops"),
            "Latency, ms": estimate(run, "latency_ms", ",.1f"),
        }
        for run in sorted(runs, key=lambda run: -(run["conditions"]["clean"]["ap50"] or 0))
    ]
    header = [name for name in rows[0] if name == "AP50" or any(cell_text(row[name]) != "–" for row in rows)]
    return Table("Leaderboard", header, [[row[name] for name in header] for row in rows])


def overall_tables(runs: Sequence[Scores]) -> dict[str, Table]:
    repeats = {run["family"]: run["repeats"] for run in runs if run["repeats"]}
    rows = [[family, spread["runs"], spread["ap50"], spread["ap50_sd"]] for family, spread in repeats.items()]
    spreads = Table("Over seeds and folds", ["Model", "Runs", "Mean AP50", "Standard deviation"], rows)
    tables = {"leaderboard": leaderboard(runs), "repeats": spreads, "train_under": _over_controls(runs)}
    return {key: table for key, table in tables.items() if table.rows}


def _over_controls(runs: Sequence[Scores]) -> Table:
    rows = []
    for run in runs:
        if control := run.get("control"):
            own: list[list[Any]] = [
                [run["name"], name, run["conditions"][name]["ap50"], theirs["ap50"], estimate(theirs, "gain")]
                for name, theirs in control["conditions"].items()
            ]
            means = [None if own[0][2] is None else fmean(row[at] for row in own[1:]) for at in (2, 3)]
            rows += [own[0], [run["name"], "(mean of distorted)", *means, estimate(control, "mean_gain")]]
            rows += own[1:]
    header = ["Model", "Condition", "AP50", "AP50 of its control", "Gain"]
    note = (
        "A control has the same settings and seed, and was trained without the distortions. A negative gain is a cost. "
        "An interval covers the choice of images and not of the seed, so compare several seeds."
    )
    return Table("Training with distortions", header, rows, note)


def protocol_tables(summary: Scores) -> list[Table]:
    """A protocol's tables are kept as JSON, in which an estimate is a list."""

    def revived(row: list[Any]) -> list[Any]:
        return [Estimate(*cell) if isinstance(cell, list) else cell for cell in row]

    return [Table(**table)._replace(rows=list(map(revived, table["rows"]))) for table in summary["tables"]]


def run_tables(run: Scores) -> dict[str, Table]:
    clean, confusion = run["conditions"]["clean"], run["confusion"]
    names = [*confusion["classes"], "(background)"]
    thresholds = {"0.5, the paper's": clean}
    if run["tuned"]:
        thresholds[f"{run['tuned']['threshold']:.3f}, chosen on val"] = run["tuned"]
    return {
        "classes": Table(
            "By class",
            ["Class", "AP50", "AP", "VOC AP", *_COUNT_TITLES],
            [
                [name, estimate(own, "ap50"), own["ap"], run["voc"]["classes"].get(name), *_counts(own)]
                for name, own in clean["classes"].items()
            ]
            + [
                [
                    *("(mean of classes)", estimate(clean, "ap50"), clean["ap"], run["voc"]["ap"], None, None, None),
                    *(clean[f"mean_{rate}"] for rate in _RATES),
                ]
            ],
        ),
        "thresholds": Table(
            "All classes pooled",
            ["Threshold", *_COUNT_TITLES],
            [
                [name, *(own[count] for count in _COUNTS), *(estimate(own, rate) for rate in _RATES)]
                for name, own in thresholds.items()
            ],
        ),
        "pictures": Table(
            "By image",
            ["Holds", "TP", "FP", "FN", "TN", "Sensitivity", "Specificity", "Accuracy", "ROC AUC"],
            [
                [
                    *(name, *(own[count] for count in (*_COUNTS, "tn"))),
                    *(*(estimate(own, rate) for rate in ("sensitivity", "specificity", "accuracy")), own["auc"]),
                ]
                for name, own in [("(any class)", run["by_picture"]), *run["by_picture"]["classes"].items()]
            ],
        ),
        "scales": Table(
            "By scale",
            ["Boxes", "AP", "AR"],
            [[scale, clean[f"ap_{scale}"], clean[f"ar_{scale}"]] for scale in ("small", "medium", "large")],
        ),
        "confusion": Table(
            "Confusion",
            ["True, taken for", *names],
            [[name, *row] for name, row in zip(names, confusion["matrix"], strict=True)],
        ),
        "errors": Table(
            "Kinds of error", ["Kind", "Boxes"], [[kind.replace("_", " "), n] for kind, n in run["errors"].items()]
        ),
        "conditions": Table(
            "By condition",
            ["Condition", "AP50", "Drop", "AP", *_COUNT_TITLES],
            [
                [name, estimate(own, "ap50"), estimate(own, "drop", ".1%"), own["ap"], *_counts(own)]
                for name, own in run["conditions"].items()
            ],
        ),
    }


def caveats(run: Scores) -> list[str]:
    """Return what a reader must know before quoting the run's scores."""
    notes = []
    if leak := run["without_leaked"]:
        rest = f"On the other {leak['pictures']:,}, AP50 is {cell_text(estimate(leak, 'ap50'))}."
        notes.append(
            f"{leak['leaked']:,} of the {run['pictures']:,} images share a group with another split. "
            f"{rest if leak['ap50'] is not None else 'No box is left to score without them.'}"
        )
    if count := run.get("left_out"):
        notes.append(
            f"{count:,} images are unlabelled or partly labelled, and were left out. "
            "If they hold no object, give each an empty label file, so that false alarms on them count."
        )
    if suites := run.get("trained_under"):
        notes.append(
            f"It was trained with distortions (train_under: {', '.join(suites)}), so its scores under those say "
            "nothing of distortions that it has not seen."
        )
    if run["unknown_classes"]:
        more = f" and {len(run['unknown_classes']) - 10} more" * (len(run["unknown_classes"]) > 10)
        notes.append(f"It never names {', '.join(run['unknown_classes'][:10])}{more}, which therefore scores 0.")
    if run["conditions"]["clean"]["ap50"] is not None and run["conditions"]["clean"]["ap50_interval"] is None:
        notes.append(f"The images amount to {run['effective_groups']:.1f} equal groups, too few for an interval.")
    return notes


def _counts(scores: Scores) -> list[Any]:
    return [scores[name] for name in (*_COUNTS, *_RATES)]
