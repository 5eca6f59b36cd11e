"""The columns that a protocol's table can have, and where a run's scores hold each."""

from collections.abc import Mapping
from typing import Any

Scores = Mapping[str, Any]

# A condition's own, or those of one class in it.
_OF_A_CONDITION = {
    **{"ap50": "AP50", "ap": "AP", "tp": "TP", "fp": "FP", "fn": "FN"},
    **{"precision": "Precision", "recall": "Recall", "f1": "F1"},
    **{"mean_precision": "Mean precision", "mean_recall": "Mean recall", "mean_f1": "Mean F1"},
    **{"ap50_drop": "AP50 drop", "mean_f1_drop": "Mean F1 drop"},
}
_BY_IMAGE = {
    **{f"picture_{count}": count.upper() for count in ("tp", "fp", "fn", "tn")},
    **{"sensitivity": "Sensitivity", "specificity": "Specificity", "accuracy": "Accuracy", "auc": "ROC AUC"},
}
_OF_A_RUN = {
    **{"voc_ap": "VOC AP", "iou": "IoU", "giou": "GIoU", "gain": "AP50 gain", "over": "Over", "loss": "Loss"},
    **{"model": "Model", "imgsz": "Size", "pretrained": "Pretrained", "tuning": "Chosen on val"},
    **{"parameters": "Parameters", "gflops": "GFLOPs", "latency_ms": "Latency, ms", "training_s": "Training, s"},
}
TITLES = _OF_A_CONDITION | _BY_IMAGE | _OF_A_RUN


def measures_of(run: Scores) -> dict[tuple[str, str | None], dict[str, Any]]:
    """Return the run's figures by condition and class; None is all classes together."""
    if "conditions" not in run:  # A classifier.
        return {("clean", label): dict(own) for label, own in _with_classes(run)} | {("clean", None): _whole(run)}
    found = {(name, label): dict(own) for name, all in run["conditions"].items() for label, own in _with_classes(all)}
    if "by_picture" in run:
        for label, own in _with_classes(run["by_picture"]):
            named = {f"picture_{key}" if f"picture_{key}" in TITLES else key: value for key, value in own.items()}
            voc_ap = run["voc"]["classes"].get(label) if label else run["voc"]["ap"]
            found["clean", label] |= named | {"voc_ap": voc_ap}
        versus = run["versus"] or {}
        found["clean", None] |= _whole(run) | run["matches"] | versus | {"over": versus.get("name")}
    return found


def with_drops(figures: Scores, clean: Scores) -> dict[str, Any]:
    """A drop is the share of the clean score that is lost, for the paper's figures as for ours."""
    names = [name for name in ("ap50", "mean_f1") if clean.get(name) and figures.get(name) is not None]
    return {**figures, **{f"{name}_drop": 1 - figures[name] / clean[name] for name in names}}


def _with_classes(scores: Scores) -> list[tuple[str | None, Scores]]:
    return [(None, scores), *scores["classes"].items()]


def _whole(run: Scores) -> dict[str, Any]:
    settings = run.get("settings", {})
    pretrained = {True: "yes", False: "no"}.get(settings.get("pretrained"))
    return {**run, "imgsz": settings.get("imgsz"), "pretrained": pretrained}
