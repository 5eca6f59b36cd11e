"""The whole search, from a dataset to its table of duplicates."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import cv2
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from gunset.core.boxes import match_boxes
from gunset.core.cache import Cache, compute_cached
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.fingerprint import fingerprint
from gunset.core.pictures import UnreadablePicture, load_picture


class Duplicates(NamedTuple):
    table: pd.DataFrame
    findings: list[Finding]


def find_duplicates(dataset: Dataset, *, cache: Cache | None = None, frozen: Collection[str] = ()) -> Duplicates:
    dataset = with_checksums(dataset)
    images, boxes = dataset.images, dataset.boxes_by_file()
    paths = {row.sha256: row.path for row in images.itertuples() if row.path}
    hashes = compute_cached(_hash, paths, "phash-1", cache, "Fingerprinting")
    ranked = images.assign(new=~images["file"].isin(frozen), weak=~dataset.is_usable, small=-images["width"])
    clusters, groups = DisjointSet(images["file"]), DisjointSet(images["file"])
    kept: dict[bytes, list] = {}
    first_of_group: dict[str, str] = {}
    twins, findings = {}, []
    for row in ranked.sort_values(["weak", "new", "small", "file"]).itertuples():
        groups.merge(row.file, first_of_group.setdefault(row.group, row.file))
        if not hashes.get(row.sha256):
            continue
        rivals = kept.setdefault(hashes[row.sha256], [])
        twin = next((rival for rival in rivals if _same_pixels(row.path, rival.path)), None)
        if twin is None:
            rivals.append(row)
            continue
        clusters.merge(row.file, twin.file)
        groups.merge(row.file, twin.file)
        if row.status == "unlabelled" or _same_labels(row, twin, boxes):
            twins[row.file] = twin.file
            findings.append(Finding("copy", row.file, f"is a copy of {twin.file}"))
        else:
            findings.append(Finding("labels_disagree", row.file, f"is a copy of {twin.file} with other labels"))
    files = images["file"]
    cluster, group = ({f: min(s) for s in sets.subsets() for f in s} for sets in (clusters, groups))
    table = pd.DataFrame({"file": files, "cluster": files.map(cluster), "siblings": files.map(cluster)})
    twin_column = pd.Series([twins.get(file) for file in files], dtype=object)
    return Duplicates(table.assign(group=files.map(group), keep=twin_column.isna(), twin=twin_column), findings)


def _hash(path: str) -> bytes:
    with suppress(UnreadablePicture):
        return fingerprint(path).encode()
    return b""


def _same_pixels(*paths: str) -> bool:
    a, b = (cv2.resize(load_picture(path, grey=True), (160, 160), interpolation=cv2.INTER_AREA) for path in paths)
    return bool(cv2.absdiff(a, b).max() <= 12)


def _same_labels(row, twin, boxes) -> bool:  # type: ignore[no-untyped-def]
    ours, theirs = (
        [(b.x1 / p.width, b.y1 / p.height, b.x2 / p.width, b.y2 / p.height) for b in boxes[p.file]] for p in (row, twin)
    )
    pairs = match_boxes(ours, theirs, 0.5)
    same_classes = all(boxes[row.file][i].label == boxes[twin.file][j].label for i, j, _ in pairs)
    return row.label == twin.label and len(pairs) == len(ours) == len(theirs) and same_classes
