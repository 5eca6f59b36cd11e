"""The images that a page shows for each kind of finding, within a limit on its size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.findings import Finding, highlights_of
from gunset.report.kinds import Kind, by_kind, headcount
from gunset.report.thumbnails import thumbnail

_MOST_BYTES = 16_000_000  # With their markup, which keeps a page under 20 MB.
_MARKUP_BYTES, _BOX_BYTES = 1000, 150
_SIDE_PX_UP_TO = {300: 480, 700: 360, 2000: 240}  # The more images, the smaller.
_SHOWN_FIRST, _SAMPLES, _LISTED, _MOST_BOXES_DRAWN = 18, 12, 100, 20
_ALL_SHOWN = ("leak", "labels_disagree", "shared", "missing_box", "wrong_class", "loose_box", "two_classes")


class Figure(NamedTuple):
    """`images` are what the template's `thumbnail` draws."""

    finding: Finding
    images: list[dict[str, Any]]


@dataclass
class Gallery:
    """`notes` are about the whole dataset. `more` are folded away, and `listed` have no image."""

    key: str
    kind: Kind
    count: int
    notes: list[Finding] = field(default_factory=list)
    first: list[Figure] = field(default_factory=list)
    more: list[Figure] = field(default_factory=list)
    listed: list[Finding] = field(default_factory=list)
    left_out: int = 0


def make_galleries(
    dataset: Dataset, showable: Dataset, partners: Mapping[tuple[str, str], str]
) -> tuple[list[dict[str, Any]], list[Gallery]]:
    """Return a sample of the dataset's images, and a gallery for each kind. A partner may be any `showable` image."""
    table = showable.images[showable.images["path"].notna()]
    groups, kinds = dict(zip(table["file"].tolist(), table["group"].tolist(), strict=True)), by_kind(dataset.findings)

    def files_of(finding: Finding) -> list[str]:
        own = finding.file or next((highlight.file for highlight in highlights_of(finding)), "")
        files = [file for file in (own, partners.get(finding[:2], "")) if file in groups]
        return files if own in groups and finding.kind != "unreadable" else []

    first, more = [Finding("", file, "") for file in _sample(dataset)], list[Finding]()
    for key, _, findings in kinds:
        varied = _varied([finding for finding in findings if files_of(finding)], groups)
        first += varied[:_SHOWN_FIRST]
        more += varied[_SHOWN_FIRST:] if key in _ALL_SHOWN else []
    figures = _draw({finding: files_of(finding) for finding in [*first, *more][: max(_SIDE_PX_UP_TO) // 2]}, showable)

    galleries = {key: Gallery(key, kind, headcount(findings)) for key, kind, findings in kinds}
    for finding, figure in figures.items():
        if gallery := galleries.get(finding.kind):
            (gallery.first if len(gallery.first) < _SHOWN_FIRST else gallery.more).append(figure)
    for key, _, findings in kinds:
        rest, gallery = [finding for finding in findings if finding not in figures], galleries[key]
        gallery.notes = [finding for finding in rest if not finding.file][:_LISTED]
        gallery.listed = [finding for finding in rest if finding.file][:_LISTED]
        gallery.left_out = len(rest) - len(gallery.notes) - len(gallery.listed)
    return [figure.images[0] for finding, figure in figures.items() if not finding.kind], list(galleries.values())


def _sample(dataset: Dataset) -> list[str]:
    images = dataset.images[dataset.images["path"].notna()]
    files = images["file"][images["status"] == "labelled"].tolist() or images["file"].tolist()
    return [files[int(at)] for at in np.linspace(0, len(files) - 1, min(_SAMPLES, len(files)))]


def _varied(findings: list[Finding], groups: Mapping[str, str]) -> list[Finding]:
    """Put one from each group before a second from any."""
    firsts = {groups.get(finding.file, finding): at for at, finding in reversed(list(enumerate(findings)))}
    leading = set(firsts.values())
    return [findings[at] for at in sorted(range(len(findings)), key=lambda at: at not in leading)]


def _draw(wanted: dict[Finding, list[str]], showable: Dataset) -> dict[Finding, Figure]:
    """Return the figures of as many findings, from the first, as fit."""
    uses = [file for files in wanted.values() for file in files]
    shown = showable.select(showable.images["file"].isin(uses))
    side_px = next(side for most, side in _SIDE_PX_UP_TO.items() if len(uses) <= most)
    drawn = map_items(partial(thumbnail, side_px=side_px), shown.images["path"].tolist(), "Drawing the report")
    boxes, images = shown.boxes_by_file(), {}
    for row, address in zip(shown.images.to_dict("records"), drawn, strict=True):
        own = boxes[row["file"]]
        images[row["file"]] = row | {"address": address, "boxes": own[:_MOST_BOXES_DRAWN], "all_boxes": len(own)}
    figures, room = {}, _MOST_BYTES
    for finding, files in wanted.items():
        own = [images[file] for file in files]
        room -= sum(len(each["address"] or "") + _MARKUP_BYTES + _BOX_BYTES * len(each["boxes"]) for each in own)
        if room < 0:
            break
        figures[finding] = Figure(finding, [own[0] | {"highlights": highlights_of(finding)}, *own[1:]])
    return figures
