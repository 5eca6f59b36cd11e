"""The reports: each one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from gunset import __version__
from gunset.core.dataset import Dataset, concatenate
from gunset.core.files import write_atomically
from gunset.core.results import Part
from gunset.report.box_plots import box_plots
from gunset.report.galleries import make_galleries
from gunset.report.score_plots import Results, results_view
from gunset.report.score_tables import cell_text

_MOST_CLASSES, _HEADLINES = 100, 5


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
    showable = dataset if others is None else concatenate([dataset, others])
    samples, sections = make_galleries(dataset, showable, partners or {})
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
        sections=sections,
        headlines=[section for section in sections if section.kind.why] if arguments else None,
        most_headlines=_HEADLINES,
        path=arguments,
        summary=summary,
        **results_view(dataset, summary or {}, distorted or {}),
    )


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
