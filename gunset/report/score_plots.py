"""The curves and images beside the tables of scores, and all else that training leaves to report."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from gunset.core.dataset import CORNERS, Dataset
from gunset.core.findings import Highlight
from gunset.report.classifier_tables import classifiers_view
from gunset.report.score_tables import Scores, caveats, overall_tables, protocol_tables, run_tables
from gunset.report.thumbnails import SIDE_PX, data_address, thumbnail

_MOST_CURVES, _MOST_RUNS_ILLUSTRATED, _MOST_BOXES_DRAWN = 8, 8, 20
_SAMPLE_PX = 320
_TRUTH_COLOUR = 2

Results = Mapping[str, Sequence[Scores]]


def scores_view(dataset: Dataset, runs: Sequence[Scores], samples: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return what `baselines.html` needs. A mistake is shown only if `dataset` has its image."""
    illustrated = [_mistakes(dataset, run) if at < _MOST_RUNS_ILLUSTRATED else {} for at, run in enumerate(runs)]
    best = max(runs, key=lambda run: run["conditions"]["clean"]["ap50"] or 0)
    distorted = {name: own["ap50"] or 0 for name, own in best["conditions"].items() if name != "clean"}
    return {
        "best": best,
        "worst": min(distorted, key=distorted.__getitem__, default=None),
        "tables": overall_tables(runs),
        "runs": [
            {
                "tables": run_tables(run),
                "caveats": caveats(run),
                "curves": _curves(run),
                "mistakes": mistakes,
                "run": run,
            }
            for run, mistakes in zip(runs, illustrated, strict=True)
        ],
        "roc": {run["name"]: roc for run in runs[:_MOST_CURVES] if (roc := run["by_picture"]["roc"])},
        "families": condition_rows(runs[:_MOST_CURVES]),
        "samples": {name: _sample(image) | {"file": name} for name, image in samples.items()},
    }


def condition_rows(runs: Sequence[Scores]) -> dict[str, dict[str, list[Scores | None]]]:
    """Return, by family of distortion and then condition, each run's scores. Every family starts from clean."""
    families: dict[str, dict[str, list[Scores | None]]] = defaultdict(dict)
    for name in dict.fromkeys(name for run in runs for name in run["conditions"] if name != "clean"):
        for step in ("clean", name):
            families[name.rpartition("-")[0]][step] = [run["conditions"].get(step) for run in runs]
    return families


def _curves(run: Scores) -> dict[str, dict[str, Any]]:
    names = list(run["precision_curves"])[:_MOST_CURVES]
    by_epoch = run.get("val_ap50_by_epoch", [])
    return {
        "precision": {name: _evenly(run["precision_curves"][name]) for name in names},
        "roc": {name: roc for name in names if (roc := run["by_picture"]["classes"][name]["roc"])},
        "training": {"val": _evenly(by_epoch)} if len(by_epoch) > 1 else {},
    }


def _evenly(values: Sequence[float]) -> list[tuple[float, float]]:
    return list(zip(np.linspace(0, 1, len(values)).tolist(), values, strict=True))


def _mistakes(dataset: Dataset, run: Scores) -> dict[str, list[dict[str, Any]]]:
    images, shown = dataset.images[dataset.images["path"].notna()], defaultdict(list)
    for key, title in (("misses", "The worst misses"), ("false_alarms", "The worst false alarms")):
        for mistake in run[key]:
            # A release renames its images and leaves out private ones, so a name alone is not enough.
            same = images[images["sha256"] == mistake["sha256"]]
            if same.empty:
                continue
            image = same.iloc[(same["file"] == mistake["file"]).argmax()]
            truth = dataset.boxes[dataset.boxes["file"] == image["file"]].to_dict("records")[:_MOST_BOXES_DRAWN]
            label = f"{mistake['score']:.2f} {mistake['label']}"
            drawn = {
                "boxes": truth,
                "highlights": [Highlight("", label, tuple(mistake[side] for side in CORNERS), True)],
            }
            colours = {true["label"]: _TRUTH_COLOUR for true in truth}
            shown[title].append(
                {**image, "address": thumbnail(image["path"], 2 * SIDE_PX), **drawn, "colours": colours}
            )
    return shown


def _sample(pixels: np.ndarray) -> dict[str, Any]:
    image, encoded = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SAMPLE_PX, _SAMPLE_PX))
    image.save(encoded, "JPEG", quality=85)
    address = data_address("image/jpeg", encoded.getvalue())
    return {
        "address": address,
        "width": image.width,
        "height": image.height,
        "boxes": [],
        "split": None,
        "label": None,
    }


def results_view(dataset: Dataset, results: Results, samples: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return what `results.html` needs."""
    detectors, classifiers = results.get("baselines"), results.get("classifiers")
    return {
        "protocols": [(summary, protocol_tables(summary)) for summary in results.get("protocols", ())],
        "classifiers": classifiers_view(classifiers) if classifiers else None,
        "scores": scores_view(dataset, detectors, samples) if detectors else None,
    }
