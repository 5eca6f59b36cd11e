"""Every score of one model, and how several models compare."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.executor import worker_count
from gunset.core.progress import progress
from gunset.evaluation.average_precision import explain_errors, precision_curves, score_conditions, voc_scores
from gunset.evaluation.counts import PAPER_IOU, PAPER_SCORE, count_boxes, count_images, fit_of_matches, worst_mistakes
from gunset.evaluation.intervals import Resamples, estimate, interval, mean_of_known, ratio
from gunset.evaluation.matching import IGNORED, Matcher

_DRAWS, _CONDITION_DRAWS = "ap50_by_draw", "ap50_by_condition_and_draw"


def assess(
    dataset: Dataset,
    predictions: dict[str, pd.DataFrame],
    *,
    threshold: float | None = None,
    leaked: pd.Series | None = None,
) -> dict[str, Any]:
    """Return the scores of predictions by condition, `clean` among them. Pass the result through `compare`.

    `threshold` is the one chosen on val. `leaked` says which images the model may have met in training.
    """
    resamples = Resamples(dataset.images["group"])
    groups, clean = resamples.effective_groups, Matcher(dataset, predictions["clean"])
    conditions, ap50 = score_conditions(dataset, predictions), {}

    def resample(name: str) -> tuple[np.ndarray, dict[str, Any]]:
        matcher = clean if name == "clean" else Matcher(dataset, predictions[name])
        return resamples.average_precision(matcher, matcher.coco(0.5)), count_boxes(matcher, PAPER_SCORE, resamples)

    with progress("Scoring", len(conditions)) as advance, ThreadPoolExecutor(worker_count()) as pool:
        for (name, scores), (by_class, counts) in zip(conditions.items(), pool.map(resample, conditions), strict=True):
            ap50[name] = mean_of_known(by_class)
            if name == "clean":
                clean_draws = dict(zip(dataset.classes, by_class.tolist(), strict=True))
            for (label, own), draws in zip(counts.pop("classes").items(), by_class, strict=True):
                scores["classes"][label] |= own | {"ap50_interval": interval(draws, groups)}
            scores |= counts | {"ap50_interval": interval(ap50[name], groups)}
            advance(1)
    drops = {name: ratio(ap50["clean"] - draws, ap50["clean"]) for name, draws in ap50.items() if name != "clean"}
    for name, draws in drops.items():
        conditions[name] |= estimate("drop", draws, groups)
    counted = clean.predictions.row[(clean.predictions.score >= PAPER_SCORE) & (clean.coco(PAPER_IOU) != IGNORED)]
    tuned = None if threshold is None else {"threshold": threshold, **count_boxes(clean, threshold, resamples)}
    return {
        "pictures": len(dataset),
        "groups": len(resamples.times),
        "effective_groups": groups,
        "conditions": conditions,
        **estimate("mean_drop", np.mean(list(drops.values()) or [np.array([np.nan])], axis=0), groups),
        "tuned": tuned,
        "without_leaked": _without(leaked, dataset, predictions["clean"]),
        "voc": voc_scores(clean),
        "matches": fit_of_matches(clean),
        "by_picture": count_images(clean, PAPER_SCORE, resamples, None)
        | {
            "classes": {
                name: count_images(clean, PAPER_SCORE, resamples, at) for at, name in enumerate(dataset.classes)
            }
        },
        "precision_curves": precision_curves(clean),
        **explain_errors(dataset, predictions["clean"].iloc[counted], PAPER_IOU),
        **worst_mistakes(clean),
        _DRAWS: clean_draws,
        _CONDITION_DRAWS: {name: draws.tolist() for name, draws in ap50.items()},
    }


def _without(leaked: pd.Series | None, dataset: Dataset, predictions: pd.DataFrame) -> dict[str, Any] | None:
    if leaked is None or not leaked.any():
        return None
    rest = dataset.select(~leaked)
    scores = {"leaked": int(leaked.sum()), "pictures": len(rest), "ap": None, "ap50": None, "ap50_interval": None}
    if len(rest):
        resamples, matcher = Resamples(rest.images["group"]), Matcher(rest, predictions)
        draws = mean_of_known(resamples.average_precision(matcher, matcher.coco(0.5)))
        scores["ap"] = score_conditions(rest, {"clean": predictions})["clean"]["ap"]
        return scores | estimate("ap50", draws, resamples.effective_groups)
    return scores


def compare(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return assessed runs, each with a `name`, a `family` and a `split`, with `versus`, `repeats` and `control`.

    `versus` is a run's gain in AP50, on the classes that both know and on images that were drawn alike for both.
    It is over the run that `against` names, or its control, or else the first single model on those images.
    `repeats` is the spread over its family's seeds and folds, which no resampling of images shows.
    `control` has the gains of a run with `train_under` over the same run without it.
    """
    by_name = {run["name"]: run for run in runs}
    controls = {run["name"]: _over_control(run, runs) for run in runs}
    against = {name: control["name"] for name, control in controls.items() if control}
    against |= {run["name"]: run["against"] for run in runs if "against" in run}
    first = {run["split"]: run for run in reversed(runs) if run["name"] not in against}
    families = defaultdict(list)
    for run in runs:
        families[run["family"]].append(run["conditions"]["clean"]["ap50"])
    compared = []
    for run in runs:
        other = by_name[against[run["name"]]] if run["name"] in against else first[run["split"]]
        versus = repeats = None
        if other is not run and (shared := [name for name in run[_DRAWS] if name in other[_DRAWS]]):
            ours, theirs = (mean_of_known(np.array([each[_DRAWS][name] for name in shared])) for each in (run, other))
            versus = {"name": other["name"], **estimate("gain", ours - theirs, run["effective_groups"])}
        if len(scores := [score for score in families[run["family"]] if score is not None]) > 1:
            repeats = {"runs": len(scores), "ap50": float(np.mean(scores)), "ap50_sd": float(np.std(scores, ddof=1))}
        own = {key: run[key] for key in run if key not in (_DRAWS, _CONDITION_DRAWS, "against", "recipe")}
        compared.append(own | {"versus": versus, "repeats": repeats, "control": controls[run["name"]]})
    return compared


def _over_control(run: dict[str, Any], runs: list[dict[str, Any]]) -> dict[str, Any] | None:
    if "train_under" not in run.get("settings", ()):
        return None
    controls = [own for own in runs if own.get("recipe") == run["recipe"] and "train_under" not in own["settings"]]
    control = next((own for own in controls if own["conditions"].keys() >= run["conditions"].keys()), None)
    if control is None:
        return None
    gains = {name: np.subtract(draws, control[_CONDITION_DRAWS][name]) for name, draws in run[_CONDITION_DRAWS].items()}
    groups, distorted = run["effective_groups"], [draws for name, draws in gains.items() if name != "clean"]
    return {
        "name": control["name"],
        "conditions": {
            name: {"ap50": control["conditions"][name]["ap50"], **estimate("gain", draws, groups)}
            for name, draws in gains.items()
        },
        **estimate("mean_gain", np.mean(distorted, axis=0), groups),
    }
