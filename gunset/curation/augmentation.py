"""Whether a dataset was augmented before it was saved, and which of its images are the originals."""

from collections import Counter

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.file_names import roboflow_original
from gunset.core.findings import Finding

_FEWEST, _MIN_SHARE = 3, 0.02  # Any crawl holds a few mirrored or greyed copies.
_WORDS = {
    "grey": "made grey",
    "speckled": "speckled",
    "tilted": "rotated or sheared over black",
    "mosaic": "tiled into a mosaic",
    "turned": "flipped or turned",
    "altered": "cropped or toned",
}


def find_augmented(dataset: Dataset, table: pd.DataFrame) -> list[Finding]:
    """Report the evidence, and then each image that is no original. `table` has each one's `original` and `edits`."""
    files, stated = dataset.images["file"], dataset.origin.augmentation
    edits = table["edits"].dropna().map(lambda text: text.split("|"))
    if not stated and len(edits) < max(_FEWEST, _MIN_SHARE * len(dataset)):
        return []
    evidence = [f"its README says that augmentation made {stated}"] if stated else []
    names = Counter(zip(map(roboflow_original, files), table["original"], strict=True))
    if shared := [count for (name, _), count in names.items() if name and count > 1]:
        evidence.append(f"{sum(shared):,} files share {len(shared):,} Roboflow names")
    if counts := Counter(edit for own in edits for edit in own):
        evidence.append("the pixels show " + ", ".join(f"{n:,} {_WORDS[edit]}" for edit, n in counts.most_common()))
    originals = f"The {len(dataset) - len(edits):,} images with no such finding are originals, or their best version"
    findings = [Finding("augmented", "", f"It was augmented before it was saved: {'; '.join(evidence)}. {originals}")]
    for file, original, own in zip(files[edits.index], table["original"][edits.index], edits, strict=True):
        how = " and ".join(_WORDS[edit] for edit in own)
        message = f"was {how}, and has no original here" if file == original else f"is a version of {original}, {how}"
        findings.append(Finding("augmented", file, message))
    return findings


def is_augmented(dataset: Dataset, findings: list[Finding]) -> pd.Series:
    return dataset.images["file"].isin({finding.file for finding in findings if finding.kind == "augmented"})
