"""Which images or boxes a view holds, and in what order."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from gunset.app.library import MISTAKES, Library
from gunset.core.boxes import areas
from gunset.core.dataset import CORNERS
from gunset.core.errors import GunsetError
from gunset.core.filters import FilterIndex
from gunset.core.findings import Finding
from gunset.curation import sorting
from gunset.curation.embeddings import Crop

ODD_CLASS = "odd_class"
Key = tuple[str] | tuple[str, str, float, float, float, float]  # A file or, with a class and corners, one of its boxes.


class View(BaseModel):
    """What the page's address holds. `divide` is a class to share out `into` others, and `proposed` one of those.

    The boxes `ahead` are those that the user is about to answer for, which a new fit must leave in their order.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    where: str = Field("", max_length=10_000)
    show: Literal["images", "boxes"] = "images"
    sort: Literal["", "file", "group", "random", "most-boxes", "smallest-box", "largest-box"] = ""
    queue: str = ""
    condition: str = "clean"
    like: tuple[Key, ...] = Field((), max_length=20)
    divide: str = ""
    into: tuple[str, ...] = ()
    proposed: str = ""
    ahead: tuple[Key, ...] = Field((), max_length=500)


@dataclass(frozen=True)
class Listing:
    """Item `n` is the image `rows[n]` or, if there are `boxes`, the box `boxes[n]` in it.

    `proposals` are classes for those boxes. `about` describes an item in words, and `facts` the whole.
    """

    index: FilterIndex
    rows: np.ndarray
    boxes: np.ndarray | None = None
    findings: dict[int, list[Finding]] | None = None
    proposals: np.ndarray | None = None
    about: Callable[[int], str] | None = None
    facts: dict[str, Any] | None = None

    def keys(self, items: Any = slice(None)) -> list[Key]:
        dataset = self.index.dataset
        if self.boxes is None:
            return [(file,) for file in dataset.images["file"].to_numpy()[self.rows[items]]]
        columns = (dataset.boxes[name].to_numpy()[self.boxes[items]].tolist() for name in ("file", "label", *CORNERS))
        return list(zip(*columns, strict=True))

    def stamp(self) -> int:
        """It changes with the items, so that no one acts on a list other than the one that they saw."""
        parts = [self.rows.tobytes(), len(self.index.files).to_bytes(8)]
        if self.boxes is not None:
            parts.append(self.index.dataset.boxes[CORNERS].to_numpy()[self.boxes].tobytes())
        return zlib.crc32(b"".join(parts) + "|".join(() if self.proposals is None else self.proposals).encode())


def list_view(library: Library, view: View) -> Listing:
    index = library.index
    if view.divide:
        return _division(library, index, view)
    if view.queue == ODD_CLASS:
        return _odd_classes(library, index, view)
    rows, findings = np.flatnonzero(index.matching(view.where)), None
    if view.queue:
        found = library.mistakes(index.dataset, view.queue, view.condition) if view.queue in MISTAKES else None
        findings = _by_row(
            index, [each for each in index.dataset.findings if each.kind == view.queue] if found is None else found
        )
        # A decision renews an image's findings, which must not send it to the end of its queue.
        queued = np.fromiter(sorted(findings) if library.live and found is None else findings, int)
        rows = queued[np.isin(queued, rows, kind="table")]
    listing = Listing(index, rows, findings=findings)
    if view.show == "boxes":
        places = np.full(len(index.files), -1)
        places[rows] = np.arange(len(rows))
        boxes = np.flatnonzero(index.matching_boxes(view.where) & (places[index.owners] >= 0))
        boxes = _from_left_to_right(index, boxes, places[index.owners[boxes]])
        listing = Listing(index, index.owners[boxes], boxes, findings)
    return _by_likeness(library, listing, view) if view.like else _in_order(listing, _order(listing, view.sort))


def _from_left_to_right(index: FilterIndex, boxes: np.ndarray, places_of_images: np.ndarray) -> np.ndarray:
    """An edited box moves in the dataset's table, but must not in a listing."""
    lefts = index.dataset.boxes["x1"].to_numpy()[boxes]
    return boxes[np.argsort(places_of_images * (lefts.max(initial=0) + 1) + lefts, kind="stable")]


def _by_row(index: FilterIndex, findings: list[Finding]) -> dict[int, list[Finding]]:
    by_row = defaultdict(list)
    rows = index.files.get_indexer(pd.Index([each.file for each in findings], dtype=object))
    for row, finding in zip(rows.tolist(), findings, strict=True):
        if row >= 0:
            by_row[row].append(finding)
    return by_row


def _in_order(listing: Listing, order: np.ndarray, **more: Any) -> Listing:
    return replace(
        listing, rows=listing.rows[order], boxes=None if listing.boxes is None else listing.boxes[order], **more
    )


def _order(listing: Listing, sort: str) -> np.ndarray:
    index, rows = listing.index, listing.rows
    images, owners = index.dataset.images, index.owners
    match sort:
        case "":
            return np.arange(len(rows))
        case "file":
            values = np.argsort(index.files.argsort())[rows]
        case "group":
            groups = index.codes("group")
            values = (groups - len(groups) * np.bincount(groups)[groups])[rows]
        case "random":
            values = np.random.default_rng(0).permutation(len(images))[rows]
        case "most-boxes":
            values = -np.bincount(owners, minlength=len(images))[rows]
        case _:
            sizes = areas(index.dataset.boxes[CORNERS]) * (1 if sort == "smallest-box" else -1)
            least = np.full(len(images), np.inf)
            np.minimum.at(least, owners, sizes)
            values = least[rows] if listing.boxes is None else sizes[listing.boxes]
    return np.argsort(values, kind="stable")


def _crops(library: Library, index: FilterIndex, keys: list[Key]) -> list[Crop]:
    rows = index.files.get_indexer(pd.Index([key[0] for key in keys], dtype=object))
    if (rows < 0).any():
        library.row_of(index, keys[rows.argmin()][0])
    paths, widths, heights = (
        index.dataset.images[name].to_numpy()[rows].tolist() for name in ("path", "width", "height")
    )
    return [
        Crop(path, size, key[2:] or (0, 0, *size))
        for key, path, size in zip(keys, paths, zip(widths, heights, strict=True), strict=True)
    ]


def _directions(library: Library, listing: Listing, examples: tuple[Key, ...] = ()) -> np.ndarray:
    """The `examples` come after the listing's items."""
    crops = _crops(library, listing.index, [*listing.keys(), *examples])
    return sorting.as_directions(library.vectors(crops, range(len(listing.rows), len(crops))))


def _by_likeness(library: Library, listing: Listing, view: View) -> Listing:
    count, directions = len(listing.rows), _directions(library, listing, view.like)
    likeness = sorting.likeness(directions, np.arange(count, len(directions)))[:count]
    order = np.argsort(-likeness, kind="stable")
    return _in_order(listing, order, about=lambda item: f"likeness {likeness[order[item]]:.2f}")


def _boxes_in_use(index: FilterIndex, among: np.ndarray) -> Listing:
    is_used = (index.dataset.images["status"] != "rejected") & index.dataset.images["path"].notna()
    boxes = np.flatnonzero(among & is_used.to_numpy()[index.owners])
    boxes = _from_left_to_right(index, boxes, index.owners[boxes])
    return Listing(index, index.owners[boxes], boxes)


def _with_ahead(listing: Listing, view: View, order: np.ndarray, still_open: np.ndarray) -> np.ndarray:
    rows = listing.index.files.get_indexer(pd.Index([key[0] for key in view.ahead], dtype=object))
    near = still_open[np.isin(listing.rows[still_open], rows)]
    places = dict(zip(listing.keys(near), near.tolist(), strict=True))
    first = np.array([places[key] for key in dict.fromkeys(view.ahead) if key in places], int)
    return np.r_[first, order[~np.isin(order, first)]]


def _odd_classes(library: Library, index: FilterIndex, view: View) -> Listing:
    """Every box teaches, whatever the filter. Those that the user has set or confirmed are not listed again."""
    table, listing = index.dataset.boxes, _boxes_in_use(index, np.ones(len(index.owners), bool))
    labels, names = pd.factorize(table["label"].to_numpy()[listing.boxes])
    if len(names) < 2:
        raise GunsetError("Only boxes of two classes or more can be told apart.")
    fit = sorting.check_classes(_directions(library, listing), labels)
    is_listed = index.matching_boxes(view.where)
    if library.live:
        is_listed &= table["author"].to_numpy() != library.live.author
    order = np.argsort(fit.margins, kind="stable")
    order = order[is_listed[listing.boxes][order]]
    order = _with_ahead(listing, view, order, order)

    def about(item: int) -> str:
        return f"looks like {names[fit.classes[order[item]]]}" if fit.margins[order[item]] < 0 else ""

    return _in_order(listing, order, about=about, facts={"doubted": int((fit.margins[order] < 0).sum())})


def _division(library: Library, index: FilterIndex, view: View) -> Listing:
    """List the boxes that are left to sort: the least sure first or, of those `proposed` for a class, the surest."""
    dataset, into = index.dataset, list(dict.fromkeys(view.into))
    if library.live is None:
        raise GunsetError("Dividing a class changes labels, so it needs a workspace.")
    if len(into) < 2 or not {view.divide, *into} <= {*dataset.classes}:
        raise GunsetError("Choose a class of this dataset, and two or more to divide it into.")
    answered = library.live.sorted_boxes()
    is_near_one = dataset.images["identity"].isin({identity for identity, _ in answered}).to_numpy()[index.owners]
    is_open = index.matching_boxes(view.where) & (dataset.boxes["label"] == view.divide) & ~dataset.boxes["uncertain"]
    listing = _boxes_in_use(index, is_open.to_numpy() | is_near_one)
    assert listing.boxes is not None
    answers, near = np.full(len(listing.rows), -1), np.flatnonzero(is_near_one[listing.boxes])
    identities = dataset.images["identity"].to_numpy()[listing.rows[near]]
    for item, identity, key in zip(near, identities, listing.keys(near), strict=True):
        if (identity, key[1:]) in answered and key[1] in into:  # type: ignore[misc]
            answers[item] = into.index(key[1])  # type: ignore[misc]
    fit, order = sorting.divide(_directions(library, listing), answers, len(into))
    order = order[(is_open.to_numpy()[listing.boxes] & (answers < 0))[order]]
    facts: dict[str, Any] = {
        "left": len(order),
        "answers": np.bincount(answers[answers >= 0], minlength=len(into)).tolist(),
    }
    if fit is None:
        return _in_order(listing, _with_ahead(listing, view, order, order), facts=facts)
    facts["proposed"] = np.bincount(fit.classes[order], minlength=len(into)).tolist()
    still_open = order
    if view.proposed in into:
        order = order[fit.classes[order] == into.index(view.proposed)]
        order = order[np.argsort(-fit.margins[order], kind="stable")]
    order = _with_ahead(listing, view, order, still_open)
    proposals = np.array(into, object)[fit.classes[order]]
    return _in_order(listing, order, proposals=proposals, about=lambda item: f"{proposals[item]}?", facts=facts)
