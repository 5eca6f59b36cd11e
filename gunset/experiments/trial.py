"""Scoring detectors on a split or on a second dataset: what `train`, `evaluate` and `build` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gunset.baselines.ensemble.fusion import Fusion
from gunset.baselines.ensemble.tuning import merits, tune_fusion
from gunset.baselines.inference.prediction import Predictions
from gunset.baselines.inference.relabelling import rename_classes
from gunset.baselines.settings import Method
from gunset.core.boxes import areas
from gunset.core.cache import Cache
from gunset.core.checksums import with_checksums
from gunset.core.class_names import match_classes
from gunset.core.dataset import CORNERS, Data, Dataset, concatenate
from gunset.core.errors import GunsetError
from gunset.curation.grouping import find_groups
from gunset.curation.leaks import find_leaked
from gunset.evaluation.assessment import assess
from gunset.evaluation.counts import best_threshold
from gunset.evaluation.distortions.views import load_views, shots_of
from gunset.evaluation.matching import Matcher
from gunset.formats.reading import as_dataset

# bfloat16 changes the fate of an odd box, so it is used only where one box moves AP by less than this.
_MOST_AP_OF_ONE_BOX = 0.003
_ELSEWHERE = "[trained on]"


class Trial:
    """A split to score on, or the images in none, with the val images on which anything is chosen."""

    def __init__(self, dataset: Dataset, split: str | None, conditions: Sequence[str]) -> None:
        dataset = dataset.without_repeats()
        images, usable = dataset.images, dataset.images["file"].isin(dataset.boxed().images["file"])
        in_split = images["split"].isna() if split is None else images["split"] == split
        # A val image of a scored group would let that group choose its own threshold.
        in_val = usable & (images["split"] == "val") & ~images["group"].isin(images["group"][in_split])
        self._split, self._conditions = split, conditions
        self._left_out = int((in_split & ~usable & (images["status"] != "rejected")).sum())
        self._scored, self._val = dataset.select(usable & in_split), dataset.select(in_val)
        self._both = dataset.select((usable & in_split) | in_val)
        self._leaked = find_leaked(images.assign(split=images["split"].mask(in_split, "scored")))[usable & in_split]

    def ask(self, detect: Callable[..., Predictions]) -> Predictions:
        """`detect` gets images, the conditions wanted of each file, and `allow_bfloat16`, as `predict` does."""
        wanted: dict[str, Sequence[str]] = dict.fromkeys(self._val.images["file"], ("clean",))
        wanted |= dict.fromkeys(self._scored.images["file"], self._conditions)
        counts = self._scored.boxes["label"].value_counts()
        allow_bfloat16 = bool(len(counts) and 1 / (counts.min() * len(counts)) <= _MOST_AP_OF_ONE_BOX)
        return detect(self._both, wanted, allow_bfloat16=allow_bfloat16)

    def score(self, found: Predictions) -> dict[str, Any]:
        threshold = best_threshold(Matcher(self._val, found.boxes["clean"]))
        scores = assess(self._scored, found.boxes, threshold=threshold, leaked=self._leaked)
        unknown = [name for name in self._scored.boxes["label"].unique() if name not in found.classes]
        facts = {"split": self._split, "reference_px": found.reference_px, **found.facts, "unknown_classes": unknown}
        return facts | scores | {"left_out": self._left_out}

    def tune(self, members: Mapping[str, Predictions], method: Method) -> tuple[Fusion, dict[str, Any]]:
        """Return the fusion of these members that is best on val, and what its run's record should say."""
        names, tables = list(members), [found.boxes["clean"] for found in members.values()]
        fusion, is_tuned = tune_fusion(self._val, tables, method), not self._val.boxes.empty
        knob = f"sigma {fusion.sigma:g}" if method == "soft-nms" else f"IoU {fusion.iou:g}"
        tuning = f"weights {' : '.join(f'{w:g}' for w in fusion.weights)}, {knob}, scores from {fusion.min_score:g}"
        tuning += f", raised to {fusion.power:g}" if fusion.power != 1 else ""
        return fusion, {
            "fusion": fusion.model_dump(mode="json") | {"members": names, "tuned": is_tuned},
            "against": names[np.argmax(merits(self._val, tables)) if is_tuned else 0],
            "tuning": tuning,
            "summary": f"The {method} fusion of {', '.join(names)}, with {tuning}, "
            + ("as chosen on val." if is_tuned else "as there was no val to choose on."),
        }


def beside_training(dataset: Dataset, trained_on: Dataset, cache: Cache | None) -> Dataset:
    """Return the dataset joined by what another holds outside its test, as an unlabelled split, and all in groups."""
    other = trained_on.select(trained_on.images["split"] != "test").under(_ELSEWHERE)
    other = Dataset(other.assign(split=_ELSEWHERE, status="unlabelled").images, other.boxes[:0], [])
    joined = concatenate([dataset, other])
    return joined.assign(group=find_groups(joined, cache=cache)[0]["group"])


def condition_samples(dataset: Dataset, runs: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return one of the dataset's images under each condition that the runs were scored in, for a report."""
    conditions = list(dict.fromkeys(name for run in runs for name in run["conditions"]))
    dataset = dataset.select(dataset.images["path"].notna() & dataset.is_usable)
    if len(conditions) < 2 or dataset.boxes.empty:
        return {}
    # A box of a tenth of the image shows both the object and its surroundings.
    sizes = dataset.images.set_index("file").loc[dataset.boxes["file"], ["width", "height"]].prod(axis=1)
    file = dataset.boxes["file"].iloc[np.abs(areas(dataset.boxes[CORNERS]) / sizes.to_numpy() - 0.1).argmin()]
    (shot,) = shots_of(dataset.select(dataset.images["file"] == file), conditions)
    return dict(zip(conditions, load_views(shot, runs[0]["reference_px"], runs[0]["reference_px"]), strict=True))


class Other(NamedTuple):
    name: str
    dataset: Dataset  # All of it is test.
    related: int  # How many images were left out for being related to what was trained on.


def read_other(data: Data, rename: Mapping[str, str], trained_on: Dataset, cache: Cache) -> Other:
    """Return the other dataset under the classes of `trained_on`, less the boxes of any others."""
    other = as_dataset(data).boxed()
    name = other.origin.name
    if other.boxes.empty or other.images["path"].isna().any():
        raise GunsetError(f"{name} has no fully labelled images to score on; run 'gunset audit' to see why.")
    names = match_classes(other.classes, trained_on.classes, rename, f"{name} holds")
    other = rename_classes(replace(other, boxes=other.boxes[other.boxes["label"].isin(names)]), names)
    other = with_checksums(replace(other, classes=trained_on.classes)).assign(split="test")
    joined = beside_training(other, trained_on, cache)
    unrelated = joined.select((joined.images["split"] == "test") & ~find_leaked(joined.images))
    return Other(name, unrelated, len(other) - len(unrelated))
