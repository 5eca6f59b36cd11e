"""Checks of image quality."""

import json
from collections.abc import Iterator
from typing import Any

from gunset.core.cache import Cache, compute_in_chunks
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.curation.duplicates.index import save_descriptions
from gunset.curation.measures import METHOD, inspect_image
from gunset.curation.quality_limits import QualityLimits

_TASK = "Checking images"


def check_images(dataset: Dataset, limits: QualityLimits, cache: Cache) -> list[Finding]:
    """Report images that are unreadable, tiny, blank, dark, blown out or blurred.

    Images need their checksums, and are described for the duplicate search while they are open.
    """
    images = dataset.images[dataset.images["path"].notna()]
    keys = images["sha256"].fillna(images["path"]).tolist()
    paths = dict(zip(keys, images["path"].tolist(), strict=True))
    packed = _inspect(paths, cache)
    measured = json.loads(b"[%s]" % b",".join(map(packed.__getitem__, keys)))
    rows = zip(measured, *(images[name].tolist() for name in ("file", "width", "height")), strict=True)
    return [
        Finding(kind, file, message)
        for measures, file, width, height in rows
        for kind, message in _faults(measures, width, height, limits)
    ]


def _inspect(paths: dict[str, str], cache: Cache) -> dict[str, bytes]:
    measured = cache.load(METHOD, paths)
    missing = sorted(paths.keys() - measured.keys())  # Saved in the order of their keys, they load without seeking.
    for chunk in compute_in_chunks(inspect_image, missing, [paths[sha256] for sha256 in missing], _TASK):
        save_descriptions({sha256: features for sha256, (_, features) in chunk.items()}, cache)
        cache.save(METHOD, new := {sha256: measures for sha256, (measures, _) in chunk.items()})
        measured |= new
    return measured


def _faults(measures: dict[str, Any], width: int, height: int, limits: QualityLimits) -> Iterator[tuple[str, str]]:
    if "unreadable" in measures:
        yield "unreadable", measures["unreadable"]
        return
    if min(width, height) < limits.min_side_px:
        yield "tiny", f"is {width}×{height} px; the shorter side should be at least {limits.min_side_px}"
    # A blank image is also dark or blurred, and saying so adds nothing.
    if measures["contrast"] < limits.min_contrast:
        yield "blank", f"its grey levels span {measures['contrast']} of 255; the minimum is {limits.min_contrast}"
    elif measures["highlights"] < limits.min_highlights:
        yield "dark", f"its highlights reach {measures['highlights']} of 255; the minimum is {limits.min_highlights}"
    elif measures["shadows"] > limits.max_shadows:
        yield "blown_out", f"its shadows are at {measures['shadows']} of 255; the maximum is {limits.max_shadows}"
    elif measures["sharpness"] < limits.min_sharpness:
        yield "blurred", f"its sharpness is {measures['sharpness']:.2f}; the minimum is {limits.min_sharpness:g}"
