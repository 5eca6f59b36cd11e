"""What differs between two datasets."""

from collections import defaultdict
from typing import Any

import numpy as np

from gunset.core.boxes import rescaled
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.labels import ROUNDING_PX

CHANGES = ("added", "removed", "replaced", "relabelled", "moved")


def find_changes(old: Dataset, new: Dataset) -> list[Finding]:
    """Pair images by content and then by name, and report each change under the image's newer name."""
    before, after = (dict(zip(d.images["file"], d.images.to_dict("records"), strict=True)) for d in (old, new))
    old_boxes, new_boxes = old.boxes_by_file(), new.boxes_by_file()
    findings = []
    for keys in (_content_and_name, _contents, _path, _name):
        waiting = defaultdict(list)
        for file, image in reversed(before.items()):
            for key in keys(image):
                waiting[key].append(file)
        for file, image in list(after.items()):
            if (partner := _take(waiting, keys(image), before)) is None:
                continue
            del after[file]
            if _contents(partner) and _contents(image) and not set(_contents(partner)) & set(_contents(image)):
                findings.append(Finding("replaced", file, "has the same name and other content"))
            if difference := _labels_differ(partner, old_boxes[partner["file"]], image, new_boxes[file]):
                findings.append(Finding("relabelled", file, difference))
            if partner["split"] != image["split"]:
                findings.append(
                    Finding("moved", file, f"{partner['split'] or 'no split'} to {image['split'] or 'no split'}")
                )
    findings += [Finding("added", file, f"has {len(new_boxes[file])} boxes") for file in after]
    findings += [Finding("removed", file, f"had {len(old_boxes[file])} boxes") for file in before]
    return sorted(findings, key=lambda finding: (CHANGES.index(finding.kind), finding.file))


def count_changes(findings: list[Finding]) -> dict[str, int]:
    return {kind: sum(finding.kind == kind for finding in findings) for kind in CHANGES}


def _take(waiting: dict[Any, list[str]], keys: list[Any], unpaired: dict[str, Any]) -> Any:
    for key in keys:
        while waiting[key]:
            if (file := waiting[key].pop()) in unpaired:
                return unpaired.pop(file)
    return None


def _contents(image: dict[str, Any]) -> list[Any]:
    """A release knows an image by two checksums, with and without its metadata."""
    return [image[name] for name in ("source_sha256", "sha256") if isinstance(image.get(name), str)]


def _path(image: dict[str, Any]) -> list[Any]:
    return [image["file"]]


def _name(image: dict[str, Any]) -> list[Any]:
    return [image["file"].rpartition("/")[2]]


def _content_and_name(image: dict[str, Any]) -> list[Any]:
    return [(content, *_name(image)) for content in _contents(image)]


def _labels_differ(old: dict[str, Any], before: list[Any], new: dict[str, Any], after: list[Any]) -> str | None:
    sizes = [(image["width"], image["height"]) for image in (old, new)]
    same = 0
    for label in {box.label for box in before}:
        ours = [rescaled(box[2:6], *sizes) for box in before if box.label == label]
        theirs = [box[2:6] for box in after if box.label == label]
        if len(ours) == len(theirs) and np.abs(np.subtract(ours, theirs)).max() <= ROUNDING_PX:
            same += len(ours)
        elif theirs:
            same += min(_count_near(ours, theirs), _count_near(theirs, ours))
    if same < max(len(before), len(after)):
        return f"{len(before) - same} boxes went and {len(after) - same} came"
    was, now = (image["label"] or image["status"] for image in (old, new))
    return f"{was} to {now}" if was != now else None


def _count_near(boxes: list[Any], others: list[Any]) -> int:
    from scipy.spatial import KDTree

    return int((KDTree(others).query(boxes, p=np.inf)[0] <= ROUNDING_PX).sum())
