"""What can be scored without looking for a weapon: a box in the usual place, or a class told from the wrong cue."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.findings import Finding, Highlight, highlighting
from gunset.curation.duplicates.traits import GRID

_FEWEST_IMAGES, _FEWEST_BOXES, _FEWEST_GROUPS = 40, 20, 8
_MIN_AP50 = 0.08
_TRIED_BOXES, _MOST_BOXES, _MOST_CLASSES = 200, 5000, 50
_FOLDS = 5
_MIN_LEAD = 0.3  # Of the way from chance to always right.
_MIN_STANDARD_ERRORS = 3
_NEGATIVES = "no object"


def find_shortcuts(dataset: Dataset, traits: np.ndarray) -> list[Finding]:
    """The dataset needs its groups, which are never both learnt from and scored. `traits` are its images'."""
    usable, traits = dataset.usable().without_repeats(), traits[dataset.is_usable.to_numpy()]
    if len(usable) < _FEWEST_IMAGES:
        return []
    owners = pd.Index(usable.images["file"]).get_indexer(usable.boxes["file"])
    corners = usable.boxes[CORNERS].to_numpy() / np.tile(usable.images[["width", "height"]].to_numpy()[owners], 2)
    folds = pd.factorize(usable.images["group"], sort=True)[0] % _FOLDS
    findings = list(_fixed_boxes(usable, owners, corners, folds))
    seen = traits["palette"].any(axis=1)
    cues = _cues(usable.images, traits, owners, corners)
    for subject, answers in (("class", _sole_classes(usable)), ("source", usable.images["source"])):
        findings += _telling_cues(subject, answers.where(seen), cues, usable.images["group"], folds)
    return findings


def _fixed_boxes(dataset: Dataset, owners: np.ndarray, corners: np.ndarray, folds: np.ndarray) -> Iterator[Finding]:
    """Each class's box is chosen on train and scored on test, or else on halves of the groups."""
    splits, labels = dataset.images["split"], dataset.boxes["label"]
    split = "test" if (splits == "test").any() else "val"
    for label in labels.value_counts().index[:_MOST_CLASSES]:
        own = np.flatnonzero((labels == label) & ~dataset.boxes["crowd"])
        learnt, scored, where = (splits == "train").to_numpy(), (splits == split).to_numpy(), split
        if min(learnt[owners[own]].sum(), scored[owners[own]].sum()) < _FEWEST_BOXES:
            learnt, scored, where = folds % 2 == 0, folds % 2 == 1, "half of the images"
        examples, truth = own[learnt[owners[own]]], own[scored[owners[own]]]
        if 2 * min(len(examples), len(truth)) < _FEWEST_BOXES:
            continue
        box = _likeliest_box(corners[examples[:: 1 + len(examples) // _MOST_BOXES]])
        hits = np.unique(owners[truth][pairwise_iou(box, corners[truth])[0] >= 0.5])
        # With no ranking, AP is about precision times recall. COCO's own figure also depends on the images' order.
        if len(hits) ** 2 / scored.sum() / len(truth) >= _MIN_AP50:
            ap50 = _score_fixed_box(dataset.select(scored), label, box)
            place = "{:.0%} to {:.0%} across and {:.0%} to {:.0%} down".format(*box[[0, 2, 1, 3]])
            message = f"One fixed box, {place}, scores AP50 {ap50:.2f} for {label} on {where}"
            shown = dataset.images.iloc[hits[0]]
            mark = Highlight(
                shown["file"], "fixed box", tuple(box * np.tile([shown["width"], shown["height"]], 2)), True
            )
            yield highlighting(Finding("shortcut", "", message), mark)


def _score_fixed_box(dataset: Dataset, label: str, box: np.ndarray) -> float:
    """Return the AP50 that `evaluate` would give to this box, in fractions, in every image."""
    from gunset.evaluation.average_precision import precision_curves
    from gunset.evaluation.matching import Matcher

    corners = box * np.tile(dataset.images[["width", "height"]].to_numpy(), 2)
    predictions = pd.DataFrame(corners, columns=CORNERS).assign(file=dataset.images["file"], label=label, score=1.0)
    return float(np.mean(precision_curves(Matcher(dataset, predictions))[label]))


def _likeliest_box(examples: np.ndarray) -> np.ndarray:
    tried = examples[:: 1 + len(examples) // _TRIED_BOXES]
    hits = pairwise_iou(tried, examples) >= 0.5
    tried = np.vstack([tried, np.median(examples[hits[hits.sum(axis=1).argmax()]], axis=0)])
    return tried[(pairwise_iou(tried, examples) >= 0.5).sum(axis=1).argmax()]


def _sole_classes(dataset: Dataset) -> pd.Series:
    """Return each image's class, where it shows only one. A negative counts as a class of its own."""
    pairs = dataset.boxes.drop_duplicates(["file", "label"]).drop_duplicates("file", keep=False)
    images = dataset.images
    labels = images["label"].fillna(images["file"].map(dict(zip(pairs["file"], pairs["label"], strict=True))))
    return labels.mask(images["status"] == "negative", _NEGATIVES)


def _cues(images: pd.DataFrame, traits: np.ndarray, owners: np.ndarray, corners: np.ndarray) -> dict[str, np.ndarray]:
    """Return each cue as the number of the bin that each image falls into."""
    sizes = images[["width", "height"]].to_numpy(float)
    shapes = np.c_[np.rint(4 * np.log2(sizes[:, 0] / sizes[:, 1])), np.rint(np.log2(sizes.prod(axis=1)))]
    is_usual = images.groupby(["width", "height"])["file"].transform("size").to_numpy() >= 2 * _FOLDS
    edges = np.arange(GRID + 1) / GRID
    across, down = ((edges[1:] > corners[:, [axis]]) & (edges[:-1] < corners[:, [axis + 2]]) for axis in (0, 1))
    covered = np.zeros((len(images), GRID, GRID), bool)
    np.logical_or.at(covered, owners, down[:, :, None] & across[:, None, :])
    covered[images["label"].notna().to_numpy(), 1:-1, 1:-1] = True
    # Where a box fills the image, its corners stand in. A bin for "no background" would see the box.
    covered[covered.all(axis=(1, 2)), :: GRID - 1, :: GRID - 1] = False
    ground = (
        np.einsum("nyx,nyxc->nc", ~covered, traits["colours"], dtype=np.float32) / (~covered).sum(axis=(1, 2))[:, None]
    )
    tints = np.digitize(ground[:, [0, 2]] - ground[:, [1]], [-20, -6, 6, 20])
    bins = {
        "image size": np.where(is_usual[:, None], sizes, -shapes),
        "padding": np.c_[np.digitize(traits["padding"], [3, 20, 40]), traits["tilted"]],
        "greyness": traits["grey"][:, None],
        "the background": np.c_[np.digitize(ground.mean(axis=1), [40, 90, 140, 190, 240]), tints],
    }
    return {
        name: pd.DataFrame(rows).groupby(list(range(rows.shape[1]))).ngroup().to_numpy() for name, rows in bins.items()
    }


def _telling_cues(
    subject: str, answers: pd.Series, cues: dict[str, np.ndarray], groups: pd.Series, folds: np.ndarray
) -> Iterator[Finding]:
    """Guess, for each bin of a cue, the answer of which it holds the largest share. Each group counts once."""
    spread = groups.groupby(answers).nunique()
    names = spread[spread >= _FEWEST_GROUPS].nlargest(_MOST_CLASSES).index
    if len(names) < 2:
        return
    known = answers.isin(names).to_numpy()
    truth, folds, chance = names.get_indexer(answers[known]), folds[known], 1 / len(names)
    weights = 1 / groups[known].groupby([groups[known], answers[known]]).transform("size").to_numpy()
    weights /= np.bincount(truth, weights)[truth]
    error = np.sqrt(chance * (1 - chance) * (1 / spread[names]).sum()) / len(names)
    for cue, bins in cues.items():
        shares = np.zeros((_FOLDS, bins.max() + 1, len(names)))
        np.add.at(shares, (folds, bins[known], truth), weights)
        others = (shares.sum(axis=0) - shares)[folds, bins[known]]
        best = others >= others.max(axis=1, keepdims=True) - 1e-12
        accuracy = weights @ (best[np.arange(len(truth)), truth] / best.sum(axis=1)) / len(names)
        if accuracy - chance >= max(_MIN_LEAD * (1 - chance), _MIN_STANDARD_ERRORS * error):
            among = " or ".join(map(str, names)) if len(names) <= 3 else f"one of {len(names)}"
            message = f"From {cue} alone, the {subject} ({among}) is told with a balanced accuracy of {accuracy:.0%}"
            yield Finding("shortcut", "", f"{message}, where chance is {chance:.0%}")
