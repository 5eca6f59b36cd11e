"""The YouTube-GDD paper's split: folds by file name, and the two most like the whole for test and val."""

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.results import Part
from gunset.splits.divergence import compare_parts

PAPER_FOLDS = 10


def split_by_folds(dataset: Dataset, count: int) -> tuple[pd.Series, list[Part], list[Finding]]:
    """Return each image's split, the paper's Table I, and a finding for each group that it cuts."""
    if len(dataset) < count:
        raise GunsetError(f"{len(dataset)} images cannot fill {count} folds; ask for fewer folds.")
    files = dataset.images["file"].tolist()
    # Case does not count, as on the Windows machine whose listing the published folds follow.
    order = sorted(range(len(files)), key=lambda row: (files[row].rpartition("/")[2].upper(), files[row]))
    folds = np.empty(len(files), object)
    for number, rows in enumerate(np.array_split(order, count), start=1):
        folds[rows] = f"fold{number}"
    table = compare_parts(dataset, pd.Series(folds))
    test, val, *_ = (row["name"] for row in sorted(table[:-1], key=lambda row: row["scale_js"]))
    splits = pd.Series(np.where(folds == test, "test", np.where(folds == val, "val", "train")), dtype=object)

    spread = splits.groupby(dataset.images["group"]).unique()
    findings = [
        Finding("group_cut", "", f"{group} is cut between {' and '.join(sorted(parts))}")
        for group, parts in spread.items()
        if len(parts) > 1
    ]
    return splits, table, findings
