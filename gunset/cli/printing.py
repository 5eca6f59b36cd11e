"""What several commands print."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import typer

from gunset.core.findings import Finding
from gunset.core.results import Part, Summary

_SAID_IN_FULL = ("not_written", "not_taken", "undone", "cannot_balance", "group_cut", "no_class_names")
_PASSING_FAULTS = {"server_busy", "timeout", "network_error", "download_failed"}
_MOST_LINES = 12


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {'of class ' * name.isdecimal()}{name}" for name, count in counts.items() if count)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LINES]) + (
        f" and {len(names) - _MOST_LINES:,} more" if len(names) > _MOST_LINES else ""
    )


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[f"{value:,}" if isinstance(value, int) else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        typer.echo("  ".join(["", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))


def print_parts(table: list[Part]) -> None:
    classes = list(table[0]["classes"])[:6]
    header = ["", "images", "groups", *classes, *table[0]["scales"], "scale JS"]
    rows = [
        [
            r["name"],
            r["pictures"],
            r["groups"],
            *map(r["classes"].get, classes),
            *r["scales"].values(),
            f"{r['scale_js']:.1e}",
        ]
        for r in table
    ]
    print_table([header, *rows])
    if len(classes) < len(table[0]["classes"]):
        typer.echo(f"  These are the first {len(classes)} of {len(table[0]['classes']):,} classes.")


def print_findings(findings: Iterable[Finding]) -> None:
    findings = list(findings)
    in_full = [finding for finding in findings if finding.kind in _SAID_IN_FULL][:_MOST_LINES]
    for finding in in_full:
        typer.echo(f"Note: {' '.join(filter(None, finding[1:]))}.")
    rest = [finding for finding in findings if finding not in in_full]
    first = {finding.kind: finding for finding in reversed(rest)}
    for kind, count in Counter(finding.kind for finding in rest).most_common():
        typer.echo(
            f"Note: {count:,} {kind}{', such as' if count > 1 else ':'} {': '.join(filter(None, first[kind][1:]))}"
        )


def _notices(summary: Summary) -> Iterator[tuple[str, str]]:
    def folders(counts: Mapping[str, int]) -> str:  # All of them, since the user is asked to check each.
        return ", ".join(f"{folder} ({count:,})" for folder, count in counts.items())

    if summary["negative_folders"]:
        yield "Negatives", f"taken on your word: {folders(summary['negative_folders'])}"
    if summary["not_negative"]:
        yield "Not taken", f"as negatives, being named for a class or a weapon: {folders(summary['not_negative'])}"
    if summary["held"]:
        yield "Held", f"{some(summary['held'])} resemble a removed image; 'mark --keep' frees one, 'remove' erases it"
    if summary["changed_sources"]:
        yield "Changed", f"{some(summary['changed_sources'])}, since the last build"
    if summary["emptied_splits"]:
        yield "Emptied", f"no image is left in {some(summary['emptied_splits'])}, which stops a release"
    for name in summary["left_behind"]:
        yield "Note", f"datasets.yaml no longer names {name}; 'renamed_from: {name}' gives a dataset its work"
    yield from (("Note", note) for note in summary["notes"])


def print_summary(summary: Summary) -> None:
    def line(title: str, text: str) -> None:
        typer.echo(f"{title:<9} {text}")

    typer.echo(summary["name"])
    if summary["sources"]:
        sources = ", ".join(f"{count:,} from {name}" for name, count in summary["sources"].items())
        line("Gathered", f"{sum(summary['sources'].values()):,} images: {sources}")
    boxes = {"settled": summary["boxes_settled"], "in images that wait": summary["boxes_unsettled"]}
    if any(boxes.values()):
        line("Boxes", "; ".join(f"{tally(counts)} {words}" for words, counts in boxes.items() if counts))
    if summary["failed"]:
        may_pass = summary["failed"].keys() & _PASSING_FAULTS
        line("Skipped", tally(summary["failed"]) + ("; 'build --recrawl' tries those again" if may_pass else ""))
    if any(summary["images"].values()):
        line("Dropped", tally(summary["dropped"]) or "none")
        line("Waiting", f"{summary['waiting']:,} for labels" if summary["waiting"] else "none")
    for title, text in _notices(summary):
        line(title, text)
    if split := summary["split"]:
        notes = tally({"held out": split["held_out"], "LEAKED": split["leaked"]})
        grown = f", grown from version {split['grown_from']}" if split["grown_from"] != split["version"] else ""
        line("Split", f"version {split['version']}{grown}{f'; {notes}' if notes else ''}")
        print_parts(split["table"])
    for run in summary["baselines"]:
        scores = {name: s["ap50"] for name, s in run["conditions"].items() if s["ap50"] is not None}
        if scores:
            worst = min(scores, key=scores.__getitem__)
            ends = run["conditions"]["clean"]["ap50_interval"]
            sure = f" ({ends[0]:.3f} to {ends[1]:.3f})" if ends else ""
            clean = f"AP50 {scores['clean']:.3f}{sure}, AP {run['conditions']['clean']['ap']:.3f} on {run['split']}"
            low = f"; worst of {len(scores)} conditions: {worst}, AP50 {scores[worst]:.3f}" if len(scores) > 1 else ""
            line("Scores", f"{run['name']}: {clean}{low}")
        line("Weights", f"{run['folder']}/{run['weights']}")
    for model in summary["classifiers"]:
        line("Scores", f"{model['name']}: accuracy {model['accuracy']:.3f} on {model['split']}")
        line("Weights", f"{model['folder']}/{model['weights']}")
    for protocol in summary["protocols"]:
        changed = f"; overridden {', '.join(change.partition(':')[0] for change in protocol['overrides'])}"
        line("Protocol", f"{protocol['name']}: its tables are in the report{changed if protocol['overrides'] else ''}")
    if summary["report"]:
        line("Report", summary["report"])
    for command in summary["next"]:
        line("Next", command)
