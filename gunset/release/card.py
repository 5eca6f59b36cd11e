"""The dataset card, made from facts in the store."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from gunset import __version__
from gunset.core.dataset import Dataset
from gunset.core.results import Part
from gunset.release.about import About

_LABELLED_BY = {"import": "labelled by their source", "person": "labelled for this dataset", "model": "model-labelled"}


def render_card(dataset: Dataset, table: list[Part], about: About) -> str:
    images, summary = dataset.images, about.summary
    links = int(images["path"].isna().sum())
    parts = [
        f"---\n{yaml.safe_dump(_header(dataset, about), sort_keys=False, allow_unicode=True)}---",
        f"# {_text(about.name)}, release {about.number}",
        _text(about.abstract),
        f"It lists {len(images):,} images and {len(dataset.boxes):,} boxes. `manifest.csv` gives each "
        "image's source, licence and author, and `boxes.csv` its boxes. Cite it as `CITATION.cff` says.",
        links < len(images) and "`data.yaml` opens the images that it holds as YOLO, and `annotations/` as COCO.",
        links and f"{links:,} of the images are links. `gunset rebuild RELEASE OUT` fetches and checks them.",
        about.changes and f"## Changes since release {about.number - 1}",
        about.changes and _table(["Images", "Count"], about.changes.items()),
        "## Sources",
        _sources(dataset, about),
        f"Each image keeps its own licence. The labels' licence is {_text(about.licence or 'not stated')}.",
        "## Curation",
        f"{sum(summary['sources'].values()):,} images were gathered. "
        f"{summary['waiting']:,} still wait for labels and are not included.",
        _table(["Dropped as", "Images"], summary["dropped"].items()) if summary["dropped"] else "None was dropped.",
        summary["failed"] and _table(["Skipped while gathering", "Count"], summary["failed"].items()),
        *_annotation(dataset, about),
        *_splits(dataset, table, summary["split"]),
        *(part for run in summary["baselines"] for part in _baseline(run)),
        *_classifiers(summary["classifiers"]),
        *(part for protocol in summary["protocols"] for part in _protocol(protocol)),
        "## Intended use and limits",
        "The dataset is for research on detecting firearms for safety. Its images are those that its sources hold, "
        "not a sample of any camera's view. Scores on it do not show that a detector is fit for deployment, or for "
        "decisions about people.",
        "## The people shown",
        _text(about.consent or "The images may show people. No consent of theirs to this dataset is recorded."),
        f"To have an image removed, ask {_text(about.takedown or 'whoever published this release')}.",
        f"Made with gunset {__version__}.",
    ]
    return "\n\n".join(part for part in parts if isinstance(part, str)) + "\n"


def render_credits(dataset: Dataset, about: About) -> str:
    images = dataset.images
    credits = images.assign(place=images["page"].fillna(images["url"])).dropna(subset=["author", "place"], how="all")
    counts = credits[["author", "licence", "place"]].fillna("").value_counts(sort=False).sort_index()
    rows = ([*credit, count] for credit, count in counts.items())
    by_author = _table(["Author", "Licence", "Found at", "Images"], rows) if len(counts) else ""
    note = "Images were turned upright, and their metadata was removed."
    return f"# Credits\n\n{note}\n\n{_sources(dataset, about)}\n\n{by_author}\n"


def _header(dataset: Dataset, about: About) -> dict[str, Any]:
    held = dataset.select(dataset.images["path"].notna()).by_split()
    files = [{"split": "validation" if split == "val" else split, "path": f"images/{split}/*"} for split in held]
    return {
        "pretty_name": about.name,
        "license": "other",
        "license_name": "per-picture",
        "license_link": "CREDITS.md",
        "task_categories": ["object-detection"],
        "tags": ["gunset"],
        **({"configs": [{"config_name": "default", "data_files": files}]} if files else {}),
    }


def _sources(dataset: Dataset, about: About) -> str:
    rows = (
        [name, len(own), _some(own["licence"]), _some(own["author"]), about.homepages.get(name) or ""]
        for name, own in dataset.images.groupby("source")
    )
    return _table(["Source", "Images", "Licences", "Authors", "Homepage"], rows)


def _annotation(dataset: Dataset, about: About) -> list[str]:
    origins = ", ".join(f"{n:,} {_LABELLED_BY[by]}" for by, n in dataset.images["labelled_by"].value_counts().items())
    keys = ("annotator", "pictures", "reviews", "compared", "box_f1", "mean_iou")
    header = ["Annotator", "Images", "Reviews", "Compared with another", "Box F1", "Mean IoU"]
    agreement = [_table(header, ([*map(row.get, keys)] for row in about.annotators))] if about.annotators else []
    return ["## Annotation", f"Images: {origins}.", *agreement]


def _splits(dataset: Dataset, table: list[Part], split: Mapping[str, Any]) -> list[str]:
    leaks = f"**{split['leaked']:,} val and test images share a group with another split.**"
    rows = (
        [
            *(row[key] for key in ("name", "pictures", "negatives", "groups")),
            *row["classes"].values(),
            *row["scales"].values(),
            f"{row['scale_js']:.1e}",
        ]
        for row in table
    )
    return [
        "## Splits",
        f"This is version {split['version']} of the split, made by the {split['method']} method. A group holds copies, "
        f"and frames of one video or scene. {leaks if split['leaked'] else 'No group lies in two splits.'} "
        "JS is the divergence of box scales from the whole.",
        _table(["Split", "Images", "Negatives", "Groups", *dataset.classes, "Small", "Medium", "Large", "JS"], rows),
    ]


def _baseline(run: Mapping[str, Any]) -> list[str]:
    leak = run["without_leaked"]
    rows = {**run["conditions"], **({f"clean, less {leak['leaked']:,} leaked images": leak} if leak else {})}
    return [
        f"## Baseline: {_text(run['name'])}",
        f"{_text(run['summary'])} It was scored on {run['pictures']:,} "
        f"{run['split']} images. Distortions are applied with the longer side at {run['reference_px']} px. "
        f"Intervals come from resampling the {run['groups']:,} groups. A drop is the share of clean AP50 that is lost.",
        *(
            f"**This model has seen these distortions.** It was trained with `train_under: {suite}`, so its scores "
            "under that suite's conditions say nothing of distortions that it has not seen."
            for suite in run.get("trained_under", ())
        ),
        *_over_control(run.get("control")),
        _table(
            ["Condition", "AP50", "95% interval", "AP", "Drop", "95% interval"],
            (
                [name, s["ap50"], _interval(s, "ap50", ".3f"), s["ap"], s.get("drop"), _interval(s, "drop", "z.3f")]
                for name, s in rows.items()
            ),
        ),
    ]


def _over_control(control: Mapping[str, Any] | None) -> list[str]:
    if not control:
        return []
    gains = [("clean", control["conditions"]["clean"], "gain"), ("mean of the distorted", control, "mean_gain")]
    rows = [[name, own[key], _interval(own, key, "z.3f")] for name, own, key in gains]
    return [
        f"Its control is {_text(control['name'])}, which was trained in the same way but without the distortions.",
        _table(["Condition", "Gain in AP50 over the control", "95% interval"], rows),
    ]


def _classifiers(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    rows = [[run["name"], run["summary"], run["accuracy"], _interval(run, "accuracy", ".3f")] for run in runs]
    return ["## Classifiers", _table(["Name", "Model", "Accuracy", "95% interval"], rows)] if rows else []


def _protocol(protocol: Mapping[str, Any]) -> list[str]:
    changes = f" Overridden: {_text('; '.join(protocol['overrides']))}." if protocol["overrides"] else ""
    return [f"## Protocol: {_text(protocol['name'])}", f"`report.html` has its tables and deviations.{changes}"]


def _interval(scores: Mapping[str, Any], name: str, form: str) -> str | None:
    return " to ".join(format(end, form) for end in scores.get(f"{name}_interval") or ()) or None


def _some(values: Any) -> str:
    names = values.value_counts().index.tolist()
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _table(header: list[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return _text(value)
        return "–" if value is None else f"{value:.3f}" if isinstance(value, float) else f"{value:,}"

    lines = [map(cell, header), ["---"] * len(header), *(map(cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    """Return users' text so that Markdown shows it and does not obey it."""
    return re.sub(r"([\\`*\[\]<>|#]|(?<!\w)_)", r"\\\1", " ".join(text.split()))
