"""What a folder of labels changes: which classes its author looked for in each image, and which of those are news."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gunset.core.boxes import match_boxes
from gunset.core.dataset import Dataset
from gunset.core.labels import Box, are_the_same, of_class, split_names, status_of, unchanged_pairs, unmatched
from gunset.store.decisions import AddedSet
from gunset.workspace.labels.stored_sets import covered_classes

CHANGES = ("added", "moved", "removed", "confirmed", "negatives", "completed")
_MOVED_IOU = 0.1
_PASSED_OVER = {
    "empty": "Images left as they were, with no new box: {:,}. If they were all looked at, add --empty negative",
    "outranked": "Images whose boxes from a source or a person outrank a model's: {:,}",
    "merged": "Images that keep changes made since this export, which 'label --undo' can take back: {:,}",
    "twice": "Images that are labelled twice, and get the set with more boxes: {:,}",
}


class Current(NamedTuple):
    """An image's labels as they stand. `modelled` are the covered classes that only a model looked for.

    Two sources can hold one image, each with boxes of its own: `every_box` has those of both.
    """

    sha256: str
    identity: str
    size: tuple[int, int]
    boxes: list[Box]
    every_box: list[Box]
    covered: Collection[str]
    modelled: Collection[str]
    in_doubt: bool
    waits: bool

    def new_set(self, boxes: Sequence[Box], looked_for: Sequence[str], left_out: Sequence[str]) -> AddedSet:
        return AddedSet(self.sha256, status_of(bool(boxes), True), boxes, looked_for, left_out, self.every_box)


def current_labels(dataset: Dataset) -> list[Current]:
    images, found = dataset.images, []
    doubted, every_box = set(images["identity"][images["status"] == "uncertain"]), defaultdict[str, list[Box]](list)
    columns = (images[name].tolist() for name in ("sha256", "identity", "width", "height", "modelled"))
    for sha256, identity, *size, modelled, boxes, covered in zip(
        *columns, dataset.box_lists(), covered_classes(dataset), strict=True
    ):
        every_box[identity] += boxes
        in_doubt = identity in doubted
        labels = boxes, every_box[identity], covered, split_names(modelled)
        found.append(
            Current(
                sha256, identity, (size[0], size[1]), *labels, in_doubt, in_doubt or len(covered) < len(dataset.classes)
            )
        )
    return found


class Given(NamedTuple):
    """An image's labels in the folder, in our classes and pixels, where `rounding_px` is no change.

    `seen` are the boxes that its author had before them. It is `unedited` if it has the boxes that `export` gave it.
    """

    boxes: list[Box]
    complete: bool
    rounding_px: float
    seen: list[Box]
    is_exported: bool = False
    unedited: bool = False
    is_merged: bool = False

    def has_the_boxes(self, boxes: Sequence[Box]) -> bool:
        return self.complete and are_the_same(self.boxes, boxes, self.rounding_px)

    def with_changes_since(self, start: list[Box], now: Current) -> "Given":
        """Return it with what others have changed since its author began from `start`, as a three-way merge."""
        gone, came = (
            [box for box in _without(*sides, self.rounding_px) if box.label not in now.modelled and not box.uncertain]
            for sides in ((start, now.boxes), (now.boxes, start))
        )
        own, contested = _without(self.boxes, gone, self.rounding_px), _without(gone, self.boxes, self.rounding_px)
        others = []
        for name in sorted({box.label for box in came}):
            # Where both have moved one box, the later word stands.
            rivals = unmatched(of_class(came, name), of_class(contested, name), _MOVED_IOU)
            others += unmatched(rivals, of_class(own, name))
        return self._replace(boxes=own + others, is_merged=bool(others) or len(own) < len(self.boxes))


def _without(boxes: list[Box], others: Sequence[Box], rounding_px: float) -> list[Box]:
    same = dict(unchanged_pairs(boxes, others, rounding_px))
    return [box for at, box in enumerate(boxes) if at not in same]


@dataclass
class Reading:
    """How to take the folder, and what came of it. `declared` gives the class of each label that it names.

    A format that `lists_images` has them whether or not anyone opened them. `empty` is the user's word on those.
    """

    classes: Sequence[str]
    declared: Mapping[str, str]
    by_model: bool
    lists_images: bool
    empty: str | None
    undrawn: list[str] = field(default_factory=list)
    has_edits: bool = False
    changes: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    waiting: Counter[str] = field(default_factory=Counter)

    def new_sets(self, pairs: Sequence[tuple[Given, Current]]) -> list[AddedSet]:
        named = [name for name in self.classes if name in self.declared.values()]
        self.undrawn = self._undrawn(named, pairs)
        self.has_edits = any(given.is_exported and not given.unedited for given, _ in pairs)
        self.passed_over["merged"] = sum(given.is_merged for given, _ in pairs)
        looked_for, sets = [name for name in named if name not in self.undrawn], dict[str, AddedSet]()
        for given, now in sorted(pairs, key=lambda pair: -len(pair[0].boxes)):
            if not (taken := self._news(given, now, looked_for)):
                continue
            boxes = [box._replace(label=box.drawn_as or box.label) for box in given.boxes if box.label in taken]
            if now.identity in sets:
                first = sets[now.identity]
                self.passed_over["twice"] += len(boxes) < len(first.boxes)
                sets[now.identity] = first._replace(seen=[*first.seen, *given.seen])
                continue
            labels = [label for label, name in self.declared.items() if name in taken]
            added = now.new_set(boxes, labels, [name for name in self.classes if name not in taken])
            sets[now.identity] = added._replace(complete=given.complete, seen=given.seen)
            self._count(given, now, taken)
        return list(sets.values())

    def notes(self) -> Iterator[str]:
        yield from (_PASSED_OVER[why].format(count) for why, count in self.passed_over.items() if count)
        for name in self.undrawn:
            yield f"The files have no box of {name}, so its boxes are kept; to remove them, add --empty negative"
        yield from (f"Images that still wait for {what}: {count:,}" for what, count in self.waiting.items())
        if self.waiting and not self.by_model and set(self.classes) - set(self.declared.values()):
            named = ", ".join(self.declared) or "other classes"
            yield f"The files name only {named}; if more were looked for, list them all with --classes"

    def _undrawn(self, named: list[str], pairs: Sequence[tuple[Given, Current]]) -> list[str]:
        """Return the named classes that the author seems not to have had before them.

        A list of classes is often the whole dataset's, while the work was on one. Taken at its word, it would erase
        every box of the others.
        """
        drawn = {box.label for given, _ in pairs for box in given.boxes}

        def would_be_erased(name: str, given: Given, now: Current) -> bool:
            awaits_others = bool(set(named) - {name} - set(now.covered))
            is_correction = not awaits_others and (not drawn or given.is_exported)
            return not is_correction and bool(unmatched(of_class(now.boxes, name), given.boxes))

        if self.empty == "negative" or self.by_model:
            return []
        return [name for name in named if name not in drawn and any(would_be_erased(name, *pair) for pair in pairs)]

    def _news(self, given: Given, now: Current, looked_for: Sequence[str]) -> list[str]:
        """Return the classes for which the image gets a new label set."""
        is_unchanged = _is_as_it_stands(given, now, looked_for)
        is_settled = not now.in_doubt and {*looked_for} <= {*now.covered}
        if self.empty != "negative":
            if given.unedited and is_settled and self.has_edits:  # It came along with others, and confirms no model.
                return []
            # Boxes that merely lay in an export, or that a tool only loaded and saved, show no one's work.
            may_be_unopened = (self.lists_images or self.empty == "unlabelled") and (is_unchanged or not given.boxes)
            is_silent_model = self.by_model and not now.covered and not unmatched(given.boxes, now.boxes)
            if may_be_unopened or is_silent_model or (given.unedited and now.waits):
                self.passed_over["empty"] += not (is_unchanged and is_settled)
                confirms = is_unchanged and is_settled and given.boxes and not self.by_model
                return [name for name in looked_for if confirms and name in now.modelled]
        changed = [name for name in looked_for if name not in now.covered or not _is_as_it_stands(given, now, [name])]
        if not self.by_model:
            return [name for name in looked_for if name in changed or name in now.modelled or now.in_doubt]
        taken = [name for name in changed if name not in now.covered or name in now.modelled]
        self.passed_over["outranked"] += len(taken) < len(changed)
        return taken

    def _count(self, given: Given, now: Current, taken: Sequence[str]) -> None:
        boxes_left = sum(box.label not in taken for box in now.boxes)
        for name in taken:
            new, old = of_class(given.boxes, name), of_class(now.boxes, name)
            if not given.complete or (self.by_model and name not in now.modelled):  # It replaces no box.
                self.changes["added"] += len(unmatched(new, old))
                boxes_left += len(new) + len(old)
                continue
            came, went = (
                [box.corners for box in _without(*sides, given.rounding_px)] for sides in ((new, old), (old, new))
            )
            moved = len(match_boxes(came, went, _MOVED_IOU))
            self.changes.update(added=len(came) - moved, moved=moved, removed=len(went) - moved)
            self.changes["confirmed"] += (len(new) - len(came)) * (name in now.modelled and not self.by_model)
            boxes_left += len(new)
        lacking = ", ".join(name for name in self.classes if name not in (*taken, *now.covered))
        if not lacking and not self.by_model and _has_unseen_boxes(given, now, taken):
            lacking = "a look at boxes that were not in the export"
        if lacking or not given.complete:
            self.waiting[lacking if given.complete else "a row that was lost"] += 1
            return
        self.changes["completed"] += now.waits
        self.changes["negatives"] += not boxes_left and (now.waits or bool(now.boxes))


def _has_unseen_boxes(given: Given, now: Current, taken: Collection[str]) -> bool:
    """Say whether a source has boxes for the image that were neither exported nor merged in."""
    apart = (box for box in now.every_box if box.label in taken and (box.uncertain or box not in now.boxes))
    return any(unmatched([box], given.seen + given.boxes) for box in apart)


def _is_as_it_stands(given: Given, now: Current, classes: Collection[str]) -> bool:
    sides = [[box for box in side if box.label in classes] for side in (now.boxes, given.boxes)]
    ours, theirs = (sorted((box.x1, box.y1, box.crowd, box.difficult) for box in side) for side in sides)
    return ours == theirs and given.complete and are_the_same(sides[0], sides[1], given.rounding_px)
