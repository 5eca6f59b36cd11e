"""What the page is told: a stretch of a listing, its counts, one image in full, and pixels."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gunset.app.library import MISTAKES, Library
from gunset.app.listing import ODD_CLASS, Listing, View
from gunset.core.checksums import file_sha256
from gunset.core.dataset import CORNERS, plain_values
from gunset.core.errors import GunsetError
from gunset.core.filters import FilterIndex, term_for
from gunset.core.findings import Finding, highlights_of
from gunset.core.images import load_region, read_header
from gunset.core.labels import split_names
from gunset.report.kinds import KINDS

_FACETS, _MOST_VALUES = ("split", "source", "label", "status", "tag", "size"), 50
_PAIRED = ("leak", "series", "copy", "labels_disagree", "augmented", "spare_sibling", "dropped")
_TITLES = {kind: each.title for kind, each in KINDS.items()} | {
    "dropped": "Dropped images",
    "waiting": "Images that wait for labels",
}
_ON_A_TILE = ("file", "width", "height", "status", "complete", "split", "label", "tags")
_IN_FULL = ("source", "licence", "author", "url", "page", "video", "time", "group", "labelled_by")
_MOST_RELATIVES, _LARGEST_SIDE_PX, _SMALL_FILE_BYTES = 24, 8192, 100_000


def describe_state(library: Library) -> dict[str, Any]:
    dataset, live = library.index.dataset, library.live
    return {
        "name": library.name,
        "images": len(dataset),
        "classes": dataset.classes,
        "is_editable": live is not None,
        "has_model": library.detector is not None,
        "notice": live.notice if live else None,
        "revision": [live.revision if live else 0, library.background.finished],
        "tasks": [asdict(task) for task in list(library.background.tasks.values()) if task.is_running or task.error],
    }


def count_view(library: Library, listing: Listing, view: View) -> dict[str, Any]:
    """Return the images of the listing by each value, and the queues among all that the filter matches."""
    index, among = listing.index, np.zeros(len(listing.index.files), bool)
    among[listing.rows] = True
    facets = {}
    for key in _FACETS:
        counts = sorted(index.counts(key, among).items(), key=lambda pair: -pair[1])[:_MOST_VALUES]
        facets[key] = [(value, count, term_for(key, value)) for value, count in counts if count]
    found = index.counts("finding", index.matching(view.where))
    kinds = [kind for kind in dict.fromkeys([*_TITLES, *found]) if found.get(kind)]
    queues: list[Any] = [(kind, _title(kind), found[kind]) for kind in kinds]
    queues += [(kind, title, None) for kind, title in MISTAKES.items() if library.detector]
    queues += [(ODD_CLASS, "Likely wrong classes, by looks", None)] * (len(index.dataset.classes) > 1)
    return {"facets": facets, "queues": queues, "why": KINDS[view.queue].why if view.queue in KINDS else ""}


def describe_items(listing: Listing, start: int, count: int) -> list[dict[str, Any]]:
    index, items = listing.index, np.arange(start, min(start + count, len(listing.rows)))
    tiles, rows = _tiles(index, listing.rows[items]), listing.rows[items].tolist()
    partners = {}
    for item, row, tile, key in zip(items.tolist(), rows, tiles, listing.keys(items), strict=True):
        findings = (listing.findings or {}).get(row, [])
        notes = [listing.about(item)] if listing.about else [finding.message for finding in findings]
        tile |= {"key": key, "note": "; ".join(notes), "highlights": _highlights(findings)}
        if listing.boxes is None and findings and (partner := _partner(index, row, findings[0])) is not None:
            partners[item - start] = partner
    for at, partner_tile in zip(partners, _tiles(index, np.fromiter(partners.values(), int)), strict=True):
        tiles[at]["partner"] = partner_tile
    return tiles


def describe_image(library: Library, file: str) -> dict[str, Any]:
    index = library.index
    row, images = library.row_of(index, file), index.dataset.images
    findings = [finding for finding in index.dataset.findings if finding.file == file]
    relatives = _relatives(index, row)
    nearest = relatives[np.argsort(abs(relatives - row), kind="stable")[:_MOST_RELATIVES]]
    history = library.live.history(file) if library.live else []
    return _tiles(index, np.array([row]))[0] | {
        "about": {name: plain_values(images[name][row : row + 1])[0] for name in _IN_FULL if name in images},
        "findings": [(_title(finding.kind), finding.message) for finding in findings],
        "relatives": _tiles(index, np.sort(nearest)),
        "group_size": len(relatives) + 1,
        "history": [entry._asdict() for entry in history],
    }


def lay_over(library: Library, file: str, other: str) -> list[list[Any]]:
    """Return the boxes of a copy, `other`, where they lie in the file."""
    from gunset.curation.duplicates.describe import describe_image
    from gunset.curation.duplicates.keeping import move_boxes
    from gunset.curation.duplicates.verify import unpack_verdict, verify_pair

    index = library.index
    ours, theirs = (index.dataset.images.iloc[library.row_of(index, name)] for name in (file, other))
    features = [describe_image(image["path"]) for image in (theirs, ours)]
    if not all(features):
        return []
    verdict = unpack_verdict(verify_pair((theirs["path"], features[0], ours["path"], features[1])))
    boxes = index.dataset.boxes[index.owners == theirs.name]
    shares = boxes[CORNERS].to_numpy() / ([theirs["width"], theirs["height"]] * 2)
    moved = move_boxes(shares, verdict.affine) * ([ours["width"], ours["height"]] * 2)
    return [[label, *corners] for label, corners in zip(boxes["label"], moved.tolist(), strict=True)]


def render(
    library: Library, file: str, side_px: int | None, region: Sequence[float] | None, condition: str
) -> tuple[bytes, str]:
    """Return an image's bytes and their type: upright, no larger than `side_px`, and as the model saw it."""
    index = library.index
    row = library.row_of(index, file)
    path, *size = (index.dataset.images[name].array[row] for name in ("path", "width", "height"))
    if path is None:
        raise GunsetError(f"{file} has labels but no image.")
    source: Any = path
    if condition != "clean" and condition in library.detections:
        from gunset.evaluation.distortions.views import Shot, load_views

        reference_px = library.detections[condition].reference_px
        [pixels] = load_views(Shot(path, file_sha256(path), size[0], size[1], [condition]), reference_px, reference_px)
        Image.fromarray(pixels).save(source := io.BytesIO(), "BMP")
    elif region is None and _is_small_enough(path, max(size), side_px) and (header := read_header(path)).plain:
        return Path(path).read_bytes(), f"image/{header.format.lower()}"
    x1, y1, x2, y2 = np.clip((0, 0, *size) if region is None else region, 0, size * 2).tolist()
    if not (x1 < x2 and y1 < y2):
        raise GunsetError("That region is outside the image.")
    longer = max(1, round(min(side_px or _LARGEST_SIDE_PX, max(x2 - x1, y2 - y1))))
    image, encoded = load_region(source, (size[0], size[1]), (x1, y1, x2, y2), longer), io.BytesIO()
    image.save(encoded, "JPEG", quality=85 if side_px and source is path else 95)
    return encoded.getvalue(), "image/jpeg"


def _is_small_enough(path: str, longer_px: int, side_px: int | None) -> bool:
    if side_px is None:
        return longer_px <= _LARGEST_SIDE_PX
    return longer_px <= 2 * side_px and Path(path).stat().st_size < _SMALL_FILE_BYTES


def _title(kind: str) -> str:
    return _TITLES.get(kind) or kind.replace("_", " ").capitalize()


def _tiles(index: FilterIndex, rows: np.ndarray) -> list[dict[str, Any]]:
    images, boxes = index.dataset.images, index.dataset.boxes
    own = np.flatnonzero(np.isin(index.owners, rows, kind="table"))
    by_row: dict[int, list[Any]] = {row: [] for row in rows.tolist()}
    fields = (boxes[name].to_numpy()[own].tolist() for name in ("label", *CORNERS, "uncertain", "author"))
    for row, *box in zip(index.owners[own].tolist(), *fields, strict=True):
        by_row[row].append(box)
    columns = (images[name].to_numpy()[rows].tolist() for name in _ON_A_TILE)
    tiles = [dict(zip(_ON_A_TILE, values, strict=True)) for values in zip(*columns, strict=True)]
    return [
        tile | {"boxes": sorted(by_row[row], key=lambda box: box[1:5]), "tags": split_names(tile["tags"])}
        for tile, row in zip(tiles, rows.tolist(), strict=True)
    ]


def _highlights(findings: list[Finding]) -> list[Any]:
    return [(each.label, *map(float, each.corners), each.proposed) for f in findings for each in highlights_of(f)]


def _relatives(index: FilterIndex, row: int) -> np.ndarray:
    """An image that is in no split has another name for its group, but the same siblings."""
    keys = [index.codes(name) for name in ("group", "siblings") if name in index.dataset.images]
    rows = np.flatnonzero(np.any([codes == codes[row] for codes in keys], axis=0))
    return rows[rows != row]


def _partner(index: FilterIndex, row: int, finding: Finding) -> int | None:
    """Return the relative that a finding names."""
    if finding.kind not in _PAIRED:
        return None
    rows = _relatives(index, row)
    files = index.dataset.images["file"].to_numpy()[rows]
    named = [(len(file), at) for at, file in zip(rows.tolist(), files, strict=True) if f" {file}" in finding.message]
    return max(named)[1] if named else None
