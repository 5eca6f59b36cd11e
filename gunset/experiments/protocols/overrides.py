"""A protocol's baselines as they will be trained: with the user's changes, and fitted to the data."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from gunset.baselines.settings import LEAST_CLASSIFIER_PX, LEAST_YOLO_PX, STRIDE_PX, BaselineSettings
from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.experiments.protocols.definition import Protocol, ProtocolSettings

_FOR_ALL = {"pretrained", "epochs", "batch", "seeds", "device", "suite", "train_under", "plain"}


def override(protocol: Protocol, entry: ProtocolSettings) -> tuple[list[BaselineSettings], list[str]]:
    """Return the baselines, and a line for each setting that is no longer the protocol's."""
    models = list(dict.fromkeys(baseline.model for baseline in protocol.baselines))
    if len(entry.model) not in (0, 1, len(models)):
        raise GunsetError(f"{entry.protocol} trains {', '.join(models)}; name one model for all, or one for each.")
    instead = dict(zip(models, (entry.model or models) * len(models), strict=False))
    largest_px = max(baseline.imgsz for baseline in protocol.baselines)
    baselines, changes = [], defaultdict[str, dict[Any, None]](dict)
    for baseline in protocol.baselines:
        before = baseline.model_dump() | {"name": baseline.title}
        after = before | entry.model_dump(include=_FOR_ALL, exclude_none=True)
        after |= {"model": instead[baseline.model], "imgsz": _scaled(baseline, entry.imgsz or largest_px, largest_px)}
        after |= {"seed": baseline.seed + entry.seed, "options": baseline.options | entry.options}
        after["pretrained"] = after["pretrained"] and after["model"] != "vgg-like"
        baselines.append(BaselineSettings.from_options(**after))
        before, after = (_flat(settings) for settings in (before, after))
        for key in after.keys() - {"device"}:
            if after[key] != before.get(key):
                changes[key][f"{after[key]} in place of {before.get(key, 'the default')}"] = None
    return baselines, [f"{key}: {'; '.join(changes[key])}" for key in sorted(changes)]


def fit_to_data(
    protocol: Protocol, baselines: list[BaselineSettings], dataset: Dataset
) -> tuple[list[BaselineSettings], list[str]]:
    """Return the baselines less those that cannot be trained here or would repeat another, with a line for each."""
    classes, boxed = set(map(class_key, dataset.classes)), dataset.boxed()
    has_negatives = any((boxed.images["status"] == "negative") & (boxed.images["split"] != "test"))
    members = protocol.fusion.members if protocol.fusion else ()
    original = {baseline.title: baseline for baseline in protocol.baselines}
    kept: dict[str, BaselineSettings] = {}
    reasons = {}
    # Of two that have become alike, the one whose name is still true of it stays.
    for baseline in sorted(baselines, key=lambda own: len(_differences(own, original[own.title]))):
        present = tuple(name for name in baseline.without if class_key(name) in classes)
        fitted = baseline.model_copy(update={"without": present, "negatives": baseline.negatives and has_negatives})
        twin = next((other for other in kept.values() if not _differences(other, fitted)), None)
        if baseline.detects and boxed.boxes.empty:
            reasons[baseline.title] = "it needs boxes"
        elif twin is None or baseline.title in members:
            kept[baseline.title] = fitted
        else:
            lost = _differences(original[baseline.title], original[twin.title])
            lacking = {"without": " or ".join(original[twin.title].without + baseline.without), "negatives": "negative"}
            causes = [f"no {lacking[key]} images" if key in lacking else f"{key} overridden" for key in lost]
            reasons[baseline.title] = f"with {' and '.join(causes) or 'these settings'}, it equals '{twin.title}'"
    if not kept:
        raise GunsetError(
            "This --protocol trains detectors, and no image has been fully labelled with boxes; "
            "run 'gunset audit' to see why."
        )
    notes = [f"'{title}' was not trained: {reasons[title]}." for title in original if title in reasons]
    return [kept[title] for title in original if title in kept], notes


def _scaled(baseline: BaselineSettings, asked_px: int, largest_px: int) -> int:
    if baseline.imgsz == largest_px:
        return asked_px
    step, least = (1, LEAST_CLASSIFIER_PX) if baseline.is_classifier else (STRIDE_PX, LEAST_YOLO_PX)
    return max(least, round(baseline.imgsz * asked_px / largest_px / step) * step)


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in settings.items() if key != "options"}
    return own | settings["options"] | {"model": Path(settings["model"]).name}  # A report names no folder.


def _differences(first: BaselineSettings, second: BaselineSettings) -> list[str]:
    ours, theirs = first.of_training(), second.of_training()
    return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
