"""A protocol's tables of scores, with the paper's rows under ours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gunset.core.class_names import class_key
from gunset.evaluation.distortions.conditions import SUITES, choose_conditions
from gunset.experiments.protocols.definition import Protocol, TableSettings
from gunset.experiments.protocols.measures import TITLES, Scores, measures_of, with_drops

Figures = dict[tuple[str, str | None], dict[str, Any]]
_OTHER = "other dataset"
_WORST = "worst"
_FORMATS = dict.fromkeys(("ap50", "gain", "accuracy", "sensitivity", "specificity", "loss"), ".3f")
_FORMATS |= dict.fromkeys(("ap50_drop", "mean_f1_drop"), ".1%") | dict.fromkeys(("latency_ms", "training_s"), ",.1f")
_COUNTS = ("tp", "fp", "fn", "tn", "parameters")


def conditions_of(table: TableSettings) -> list[str]:
    """Return the conditions that a table names, with each family spelt out."""
    families = [[name for name in SUITES["all"] if _family(name) == asked] or [asked] for asked in table.conditions]
    return choose_conditions(None, [name for family in families for name in family if name != _WORST])


def score_rows(table: TableSettings, protocol: Protocol, runs: Sequence[Scores]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows. A cell with an interval is a list of its value, the interval and a format."""
    papers: dict[str, Figures] = defaultdict(lambda: defaultdict(dict))
    for each in protocol.figures:
        if each.of == table.of:
            papers[each.baseline][each.condition, each.label] |= dict(zip(each.columns, each.values, strict=True))
    rows: list[list[Any]] = []
    for role in table.baselines or dict.fromkeys([*protocol.roles, *papers]):
        scored = [(run["name"], run.get("other") if table.of == _OTHER else run) for run in runs if run["role"] == role]
        sources = [(name, "ours", measures_of(scores)) for name, scores in scored if scores]
        name = sources[0][0] if len(sources) == 1 else role
        rows += _rows(table, [*sources, (name, "paper", papers.get(role, {}))])
    shown = {"Baseline": True, "Condition": table.conditions != ("clean",), "Class": table.by_class}
    shown["From"] = bool(protocol.figures)
    header = [*shown, *(TITLES[column] for column in table.columns)]
    kept = [at for at, name in enumerate(header) if at >= len(shown) or shown[name]]
    return [header[at] for at in kept], [[row[at] for at in kept] for row in rows]


def _rows(table: TableSettings, sources: list[tuple[str, str, Figures]]) -> Iterator[list[Any]]:
    every = dict.fromkeys(class_key(label) for *_, figures in sources for _, label in figures if label)
    worst = [_worst(figures) if _WORST in table.conditions else {} for *_, figures in sources]
    for condition in [*conditions_of(table), *dict.fromkeys(family for own in worst for family in own)]:
        for key in [*(every if table.by_class else ()), None]:
            for (name, source, figures), own in zip(sources, worst, strict=True):
                chosen = own.get(condition, condition)
                for (found, label), values in figures.items():
                    if found == chosen and (label and class_key(label)) == key:
                        values = with_drops(values, figures.get(("clean", label), {}))
                        if any(values.get(column) is not None for column in table.columns):
                            yield [name, chosen, label or "(all)", source, *(_cell(values, c) for c in table.columns)]


def _worst(figures: Figures) -> dict[str, str]:
    """Return each family's condition with the lowest AP50."""
    scores = {name: own["ap50"] for (name, label), own in figures.items() if not label and own.get("ap50") is not None}
    ranked = sorted(scores.keys() - {"clean"}, key=lambda name: (scores[name], name))
    return {_family(name): name for name in ranked} | {_family(name): name for name in reversed(ranked)}


def _family(condition: str) -> str:
    return condition.rpartition("-")[0]


def _cell(values: Scores, column: str) -> Any:
    if column in _FORMATS:
        return [values.get(column), values.get(f"{column}_interval"), _FORMATS[column]]
    value = values.get(column)
    return round(value) if value is not None and column.removeprefix("picture_") in _COUNTS else value
