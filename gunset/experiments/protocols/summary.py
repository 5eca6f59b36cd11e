"""What a protocol's report says: its tables, the user's changes, and where it differs from the paper."""

from collections.abc import Sequence
from typing import Any

from gunset.core.boxes import SCALES
from gunset.core.dataset import Dataset
from gunset.experiments.experiment import Experiment, Record
from gunset.experiments.protocols.definition import TableSettings
from gunset.experiments.protocols.tables import score_rows
from gunset.report.box_plots import ANCHOR_INPUT_PX, anchors_of
from gunset.splits.divergence import compare_parts
from gunset.splits.folds import PAPER_FOLDS, split_by_folds

_YOLOV2_ANCHORS, _MOST_CLASSES = 5, 12


def protocol_summary(experiment: Experiment, scored: Sequence[Record], on_the_split: Sequence[str]) -> dict[str, Any]:
    """`on_the_split` says how the split differs from the protocol's."""
    plan, other = experiment.plan, experiment.other
    notes = [*on_the_split, *experiment.untrained]
    if other is not None:
        left_out = f", less {other.related:,} that are related to what was trained on" if other.related else ""
        notes.append(f"The other dataset is {other.name}: {len(other.dataset) + other.related:,} images{left_out}.")
    elif any(table.of == "other dataset" for table in plan.protocol.tables):
        notes.append("No other dataset was scored; name one with --test-on (test_on in datasets.yaml).")
    tables = []
    for table in plan.protocol.tables:
        if table.of in ("scores", "other dataset"):
            header, rows = score_rows(table, plan.protocol, scored)
        else:
            header, rows = _data_rows(table, experiment.dataset.usable())
        tables += [{"title": table.title, "note": table.note, "header": header, "rows": rows}] if rows else []
    return {
        "name": plan.name,
        "paper": plan.protocol.paper,
        "overrides": list(plan.overrides),
        "deviations": [*notes, *plan.protocol.deviations],
        "tables": tables,
    }


def _data_rows(table: TableSettings, dataset: Dataset) -> tuple[list[str], list[list[Any]]]:
    if table.of == "anchors":
        train = dataset.select(~dataset.images["split"].isin(["val", "test"]))
        if train.boxes.empty:
            return [], []
        anchors, fit = anchors_of(train, _YOLOV2_ANCHORS)
        sizes = ", ".join(f"{width:.0f}×{height:.0f}" for width, height in anchors)
        return [f"Width × height at {ANCHOR_INPUT_PX} px", "Mean IoU with train's boxes"], [[sizes, fit]]
    classes, folds = dataset.classes[:_MOST_CLASSES], min(PAPER_FOLDS, len(dataset))
    parts = split_by_folds(dataset, folds)[1] if table.of == "folds" else compare_parts(dataset)
    rows = [
        [
            *(part["name"], part["pictures"], part["negatives"], part["groups"], *map(part["classes"].get, classes)),
            *(*part["scales"].values(), [part["scale_js"], None, ".4f"]),
        ]
        for part in parts
    ]
    return ["Part", "Images", "Negatives", "Groups", *classes, *map(str.title, SCALES), "Scale JS"], rows
