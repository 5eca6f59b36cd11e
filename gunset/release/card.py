"""The dataset card, made from facts in the store."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from gunset import __version__
from gunset.core.dataset import Dataset

_LABELLED_BY = {"import": "labelled by their source", "person": "labelled for this dataset", "model": "model-labelled"}


def render_card(
    dataset: Dataset,
    table: list[dict[str, Any]],
    account: Mapping[str, Any],
    description: str | None,
    homepages: Mapping[str, str | None],
) -> str:
    images, split = dataset.images, account["split"]
    header = {"pretty_name": account["name"], "task_categories": ["object-detection"], "tags": ["gunset"]}
    origins = ", ".join(f"{n:,} {_LABELLED_BY[by]}" for by, n in images["labelled_by"].value_counts().items())
    leaks = f"**{split['leaked']:,} val and test pictures share a group with another split.**"
    parts = [
        f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---",
        f"# {_text(account['name'])}, version {split['version']}",
        _text(description or ""),
        f"It holds {len(images):,} pictures and {len(dataset.boxes):,} boxes. Of the pictures, {origins}. "
        "`data.yaml` opens them as YOLO and `annotations/` as COCO. `manifest.csv` gives each picture's source, "
        "licence and author, and `report.html` shows them.",
        "## Sources",
        _table(
            ["Source", "Pictures", "Licences", "Authors", "Homepage"],
            (
                [name, len(rows), _some(rows["licence"]), _some(rows["author"]), homepages.get(name) or ""]
                for name, rows in images.groupby("source")
            ),
        ),
        "## Curation",
        f"{sum(account['sources'].values()):,} pictures were gathered. "
        f"{account['waiting']:,} still wait for labels and are not included.",
        _table(["Dropped as", "Pictures"], account["dropped"].items()) if account["dropped"] else "None was dropped.",
        "## Splits",
        f"The split was made by the {split['method']} method. A group holds copies, and frames of one video or scene. "
        f"{leaks if split['leaked'] else 'No group lies in two splits.'} "
        "JS is the divergence of box scales from the whole.",
        _table(
            ["Split", "Pictures", "Negatives", "Groups", *dataset.classes, "Small", "Medium", "Large", "JS"],
            (
                [
                    *(row[key] for key in ("name", "pictures", "negatives", "groups")),
                    *row["classes"].values(),
                    *row["scales"].values(),
                    f"{row['scale_js']:.1e}",
                ]
                for row in table
            ),
        ),
        *(part for run in account["baselines"] for part in _baseline(run)),
        "## Intended use",
        "The dataset is for research on detecting firearms for safety. Scores on it do not show that a detector is fit "
        "for deployment, or for decisions about people.",
        f"Made with gunset {__version__}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _baseline(run: Mapping[str, Any]) -> list[str]:
    def interval(scores: Mapping[str, Any], name: str, form: str) -> str | None:
        return " to ".join(format(end, form) for end in scores.get(f"{name}_interval") or ()) or None

    settings, leak = run["settings"], run["without_leaked"]
    rows = {**run["conditions"], **({f"clean, less {leak['leaked']:,} leaked pictures": leak} if leak else {})}
    return [
        f"## Baseline: {_text(run['name'])}",
        f"{'Pretrained, then trained' if settings['pretrained'] else 'Trained from scratch'} for "
        f"{len(run['val_ap50_by_epoch'])} epochs at {settings['imgsz']} px, and scored on {run['pictures']:,} "
        f"{run['split']} pictures. Distortions are applied with the longer side at {run['reference_px']} px. "
        f"Intervals come from resampling the {run['groups']:,} groups. A drop is the share of clean AP50 that is lost.",
        _table(
            ["Condition", "AP50", "95% interval", "AP", "Drop", "95% interval"],
            (
                [name, s["ap50"], interval(s, "ap50", ".3f"), s["ap"], s.get("drop"), interval(s, "drop", "z.3f")]
                for name, s in rows.items()
            ),
        ),
    ]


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
