"""How a notebook shows a dataset, an audit and scores. Styles are inline, and follow the notebook's own theme."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from gunset.core.dataset import CORNERS, Dataset
from gunset.core.images import UnreadableImage, load_image
from gunset.report.classifier_tables import classifier_tables
from gunset.report.kinds import by_kind, headcount
from gunset.report.page import template
from gunset.report.score_tables import Table, caveats, overall_tables, run_tables
from gunset.report.thumbnails import SIDE_PX, data_address, draw_boxes

_SAMPLES, _SHOWN_OF_A_KIND, _KINDS_SHOWN, _MOST_CLASSES, _MOST_BOXES = 12, 4, 4, 8, 50
_MOST_NOTES = 12


def show_dataset(dataset: Dataset) -> str:
    files = dataset.images["file"][dataset.images["path"].notna()].tolist()
    chosen = [files[int(at)] for at in np.linspace(0, len(files) - 1, min(_SAMPLES, len(files)))]
    title = "Its images" if len(chosen) == len(files) else f"{len(chosen)} of its images"
    return _render(_heading(dataset), [_contents(dataset)], {title: [[_figure(dataset, file)] for file in chosen]})


def show_audit(dataset: Dataset, partners: Mapping[tuple[str, str], str]) -> str:
    kinds, files = by_kind(dataset.findings), set(dataset.images["file"][dataset.images["path"].notna()])
    rows = [[kind.title, f"finding:{key}", headcount(findings)] for key, kind, findings in kinds]
    galleries = {}
    for key, kind, findings in kinds[:_KINDS_SHOWN]:
        shown = [finding.file for finding in findings if finding.file in files][:_SHOWN_OF_A_KIND]
        pairs = ([own, partners.get((key, own), "")] for own in shown)
        galleries[kind.title] = [[_figure(dataset, file) for file in pair if file in files] for pair in pairs]
    notes = (
        [f"{finding.message}." for finding in dataset.findings if not finding.file][:_MOST_NOTES]
        if kinds
        else ["The checks found nothing to fix."]
    )
    tables = [_contents(dataset), Table("Findings", ["Kind", "Filter", "Count"], rows)]
    return _render(_heading(dataset), tables, galleries, notes)


def show_scores(dataset: Dataset, scores: Mapping[str, Any]) -> str:
    tables = list(classifier_tables(scores["classifiers"]).values()) if scores.get("classifiers") else []
    if "conditions" not in scores:
        return _render(dataset.origin.name, tables, {})
    runs, own = [scores, *scores["others"]], run_tables(scores)
    keys = ["classes", *["conditions"] * (len(scores["conditions"]) > 1)]
    tables = [*(overall_tables(runs).values() if scores["others"] else ()), *(own[key] for key in keys), *tables]
    galleries = {
        title: [[_figure(dataset, mistake["file"], mistake)] for mistake in scores[key]]
        for key, title in (("misses", "The worst misses"), ("false_alarms", "The worst false alarms"))
    }
    heading = f"{scores['name']} on {scores['pictures']:,} {scores['split'] or ''} images of {dataset.origin.name}"
    notes = [f"{run['name']}: {caveat}" for run in runs for caveat in caveats(run)]
    return _render(heading, tables, galleries, [*notes, "Brackets hold 95% intervals."])


def _heading(dataset: Dataset) -> str:
    return f"{dataset.origin.name}: {len(dataset):,} images, {len(dataset.boxes):,} boxes"


def _contents(dataset: Dataset) -> Table:
    classes, rows = dataset.classes[:_MOST_CLASSES], []
    for split, part in dataset.by_split().items():
        statuses, counts = (
            part.images["status"],
            part.boxes["label"].value_counts().add(part.images["label"].value_counts(), fill_value=0),
        )
        waiting = (~part.is_usable & (statuses != "rejected")).sum()
        tallies = [(statuses == "negative").sum(), waiting, (statuses == "rejected").sum()]
        rows.append([split or "(none)", len(part), *map(int, tallies), *(int(counts.get(name, 0)) for name in classes)])
    cut = f"These are the first {len(classes)} of {len(dataset.classes)} classes." * (classes != dataset.classes)
    return Table("Splits", ["Split", "Images", "Negatives", "Waiting", "Rejected", *classes], rows, cut)


def _figure(dataset: Dataset, file: str, mistake: Mapping[str, Any] | None = None) -> tuple[str | None, str]:
    """Return a thumbnail with the image's boxes, or with a mistake alone, and its caption."""
    image = next(dataset.images[dataset.images["file"] == file].itertuples())
    caption = " · ".join(filter(None, [image.split, image.label, file.rpartition("/")[2]]))
    try:
        small = Image.fromarray(load_image(image.path or "", min_side_px=SIDE_PX))
    except UnreadableImage:
        return None, caption
    small.thumbnail((SIDE_PX, SIDE_PX))
    boxes = [mistake] if mistake else dataset.boxes[dataset.boxes["file"] == file][:_MOST_BOXES].to_dict("records")
    classes = list(dict.fromkeys([*dataset.classes, *(box["label"] for box in boxes)]))
    numbers = pd.DataFrame(boxes, columns=[*CORNERS, "score"]).astype("Float64").to_numpy(float, na_value=np.nan)
    rows = np.column_stack([numbers, [classes.index(box["label"]) for box in boxes]])
    scale = [small.width / image.width] * 4 + [1, 1]
    encoded = io.BytesIO()
    draw_boxes(np.asarray(small), rows * scale, classes).save(encoded, "JPEG", quality=80)
    return data_address("image/jpeg", encoded.getvalue()), caption


def _render(heading: str, tables: Sequence[Table], galleries: Mapping[str, Any], notes: Sequence[str] = ()) -> str:
    """A gallery is a list of figures that are kept side by side."""
    return template("notebook.html").render(heading=heading, tables=tables, galleries=galleries, notes=notes)
