"""The reports: each one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from gunset import __version__
from gunset.core.dataset import Dataset, concatenate
from gunset.core.executor import map_items
from gunset.core.files import write_atomically
from gunset.core.findings import Finding
from gunset.core.results import Part
from gunset.report.box_plots import box_plots
from gunset.report.kinds import by_kind
from gunset.report.score_plots import Results, results_view
from gunset.report.score_tables import cell_text
from gunset.report.thumbnails import thumbnail

# These keep the page under 20 MB whatever the dataset: a thumbnail of pure noise takes about 50 kB.
_MOST_THUMBNAILS, _SHOWN_OF_A_KIND, _SAMPLES = 280, 18, 12
_LISTED_OF_A_KIND, _MOST_BOXES_DRAWN, _MOST_CLASSES = 100, 20, 100
_HEADLINES = 5


def render_report(
    title: str,
    dataset: Dataset,
    table: list[Part],
    *,
    description: str | None = None,
    partners: Mapping[tuple[str, str], str] | None = None,
    others: Dataset | None = None,
    arguments: str | None = None,
    summary: Mapping[str, Any] | None = None,
    distorted: Mapping[str, np.ndarray] | None = None,
) -> str:
    """Return the page.

    `table` compares the splits. `partners` gives, by (kind, file), the image to show beside a finding's own,
    which may be one of `others`.
    With `arguments`, which name the dataset in commands, it opens with what to fix. `summary` tells of a build.
    `distorted` is one image under each condition that the build's baselines were scored in.
    """
    partners = partners or {}
    showable = dataset if others is None else concatenate([dataset, others])
    images = showable.images.set_index("file")
    drawable = set(images.index[images["path"].notna()])
    kinds = by_kind(dataset.findings)

    own = dataset.images[dataset.images["path"].notna()]
    labelled = own["file"][own["status"] == "labelled"].tolist() or own["file"].tolist()
    samples = [labelled[int(at)] for at in np.linspace(0, len(labelled) - 1, min(_SAMPLES, len(labelled)))]
    wanted, room = dict.fromkeys(samples), _MOST_THUMBNAILS - len(samples)
    sections: list[dict[str, Any]] = []
    for key, kind, findings in kinds:
        illustrated = [f for f in findings if f.file in drawable and key != "unreadable"]
        shown: list[tuple[Finding, list[str]]] = []
        for finding in _varied(illustrated, images["group"]):
            files = [file for file in (finding.file, partners.get((key, finding.file), "")) if file in drawable]
            if (room := room - len(files)) >= 0:
                wanted.update(dict.fromkeys(files))
                shown.append((finding, files))
        done = {finding for finding, _ in shown}
        listed = [finding for finding in findings if finding not in done][:_LISTED_OF_A_KIND]
        sections.append({"key": key, "kind": kind, "count": len(findings), "shown": shown, "listed": listed})

    boxes = showable.select(images.index.isin(list(wanted))).boxes_by_file()
    drawn = map_items(thumbnail, images.loc[list(wanted), "path"].tolist(), "Drawing the report")
    thumbnails = {
        file: {"address": address, "boxes": boxes[file][:_MOST_BOXES_DRAWN], **images.loc[file]}
        for file, address in zip(wanted, drawn, strict=True)
    }
    counts = table[-1]["classes"]
    return template("report.html").render(
        title=title,
        description=description,
        version=__version__,
        format=dataset.format,
        statuses=dataset.images["status"].value_counts().to_dict(),
        table=table,
        classes=sorted(counts, key=lambda name: -counts[name])[:_MOST_CLASSES],
        colour_of={name: index % 8 for index, name in enumerate(showable.classes)},
        plots=box_plots(dataset.select(dataset.images["status"] != "rejected")),
        samples=samples,
        thumbnails=thumbnails,
        sections=sections,
        headlines=[section for section in sections if section["kind"].why][:_HEADLINES] if arguments else None,
        path=arguments,
        summary=summary,
        **results_view(dataset, summary or {}, distorted or {}),
    )


def _varied(findings: list[Finding], groups: Mapping[str, str]) -> list[Finding]:
    """Return the first few, taking one from each group before a second from any."""
    seen: set[str] = set()
    first: list[Finding] = []
    later: list[Finding] = []
    for finding in findings:
        (later if groups[finding.file] in seen else first).append(finding)
        seen.add(groups[finding.file])
        if len(first) == _SHOWN_OF_A_KIND:
            break
    return (first + later)[:_SHOWN_OF_A_KIND]


def template(name: str) -> Any:
    environment = Environment(
        loader=PackageLoader("gunset.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell_text"] = cell_text
    environment.filters["count"] = "{:,}".format
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["brief"] = lambda text, most=300: text if len(text) <= most else f"{text[: most - 1]}…"
    return environment.get_template(name)


def write_scores_page(
    path: Path, title: str, dataset: Dataset, results: Results, samples: Mapping[str, np.ndarray]
) -> None:
    """`samples` is one image under each condition."""
    page = template("scores.html").render(title=title, version=__version__, **results_view(dataset, results, samples))
    write_atomically(path, page.encode(errors="replace"))
