"""Box-scale histograms, the JS divergence between them, and how the parts of a dataset compare with the whole."""

import numpy as np
import pandas as pd

from gunset.core.boxes import SCALES, coco_scales
from gunset.core.dataset import CORNERS, Dataset, in_split_order
from gunset.core.findings import Finding
from gunset.core.results import Part

_TOO_LARGE_A_SHARE = 0.5
_FEWEST_WORTH_SAYING = 10


def js_divergence(counts: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the Jensen-Shannon divergence, base 2, between histograms along the last axis.

    This is the square of scipy's `jensenshannon`. An empty histogram is 0.5 from any other.
    """
    p, q = (histogram / np.maximum(histogram.sum(-1, keepdims=True), 1e-12) for histogram in (counts, reference))
    mean = (p + q) / 2 + 1e-300
    return (p * np.log2(p / mean + 1e-300) + q * np.log2(q / mean + 1e-300)).sum(-1).clip(min=0) / 2


def count_objects(dataset: Dataset, codes: np.ndarray, size: int) -> np.ndarray:
    """Return counts by (code, class, scale), given each image's code; a code of -1 is left out.

    An image of a class folder counts as one large object.
    """
    images, boxes = dataset.images, dataset.boxes
    whole = images["label"].notna().to_numpy()
    owners = np.concatenate([codes[pd.Index(images["file"]).get_indexer(boxes["file"])], codes[whole]])
    labels = pd.Index(dataset.classes, dtype=object).get_indexer(pd.concat([boxes["label"], images["label"][whole]]))
    scales = np.concatenate([coco_scales(boxes[CORNERS]), np.full(whole.sum(), len(SCALES) - 1)])
    shape = size, len(dataset.classes), len(SCALES)
    cells = ((owners * shape[1] + labels) * shape[2] + scales)[(owners >= 0) & (labels >= 0)]
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def compare_parts(dataset: Dataset, parts: pd.Series | None = None) -> list[Part]:
    """Return a row for each split, or for each value of `parts`, and a last one, `all`, for them together."""
    parts = dataset.images["split"] if parts is None else parts
    names = in_split_order(parts.dropna().unique())
    codes = pd.Index(names, dtype=object).get_indexer(parts) if names else np.zeros(len(dataset), int)
    counts = count_objects(dataset, codes, max(1, len(names)))
    whole = counts.sum(0)
    masks = {name: (codes == code, counts[code]) for code, name in enumerate(names)} | {"all": (codes >= 0, whole)}
    return [
        {
            "name": name,
            "pictures": int(mask.sum()),
            "negatives": int((dataset.images["status"][mask] == "negative").sum()),
            "groups": int(dataset.images["group"][mask].nunique()),
            "classes": dict(zip(dataset.classes, own.sum(1).tolist(), strict=True)),
            "scales": dict(zip(SCALES, own.sum(0).tolist(), strict=True)),
            "scale_js": float(js_divergence(own.sum(0), whole.sum(0))),
            "class_scale_js": float(js_divergence(own.ravel(), whole.ravel())),
        }
        for name, (mask, own) in masks.items()
    ]


def compare_with_unsplit(dataset: Dataset) -> list[Part]:
    """As `compare_parts`, with a row for the images in no split, which `all` then counts too."""
    splits = dataset.images["split"]
    if splits.isna().all() or splits.notna().all():
        return compare_parts(dataset)
    *parts, _ = compare_parts(dataset)
    both = compare_parts(dataset, splits.isna().map({True: "no split", False: "some"}))
    return [*parts, *(part for part in both if part["name"] != "some")]


def find_obstacles(dataset: Dataset, shares: dict[str, float]) -> list[Finding]:
    """Report what no split that keeps groups whole can balance."""
    codes, groups = pd.factorize(dataset.images["group"], sort=True)
    counts = count_objects(dataset, codes, len(groups))
    messages = []
    sizes = np.bincount(codes)
    if sizes.max() / len(dataset) > max(shares.values()):
        largest = f"{sizes.max() / len(dataset):.0%} of the images"
        messages.append(f"Group {groups[sizes.argmax()]} holds {largest}, more than any split's share")
    for index, name in enumerate(dataset.classes):
        homes = np.count_nonzero(counts[:, index].sum(1))
        if 0 < homes < len(shares):
            where = "one group" if homes == 1 else f"{homes} groups"
            messages.append(f"The class {name} lives in {where}, too few to reach all {len(shares)} splits")
            continue
        for scale, cell in zip(SCALES, counts[:, index].T, strict=True):
            if cell.sum() >= _FEWEST_WORTH_SAYING and cell.max() > _TOO_LARGE_A_SHARE * cell.sum():
                held = f"{cell.max() / cell.sum():.0%} of the {cell.sum():,} {scale} {name} boxes"
                messages.append(f"Group {groups[cell.argmax()]} holds {held}, and must stay in one split")
    return [Finding("cannot_balance", "", message) for message in messages]
