"""What a folder of labels changes: which classes its author looked for in each image, and which of those are news."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gunset.core.boxes import match_boxes
from gunset.core.dataset import Dataset
from gunset.core.labels import Box, are_the_same, of_class, split_names, status_of, unchanged_pairs, unmatched
from gunset.store.decisions import AddedSet
from gunset.workspace.resolving import covered_classes

CHANGES = ("added", "moved", "removed", "negatives", "confirmed")
_MOVED_IOU = 0.1
_PASSED_OVER = {
    "empty": "have no new box, and are left as they were; if someone looked at them, add --empty negative",
    "outranked": "keep boxes from a source or a person, which outrank a model's",
    "stale": "are as they were exported, and keep the labels that they have been given since",
    "twice": "are labelled twice, and get the set with more boxes",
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
        labels = boxes, every_box[identity], covered, split_names(modelled)
        found.append(Current(sha256, identity, (size[0], size[1]), *labels, identity in doubted))
    return found


class Given(NamedTuple):
    """An image's labels in the folder, in our classes and pixels, where `rounding_px` is no change.

    `exported` are its boxes when `export` wrote it, if known. It is `untouched` if it waited then and still has them.
    """

    boxes: list[Box]
    complete: bool
    rounding_px: float
    exported: list[Box] | None
    untouched: bool

    def repeats(self, boxes: Sequence[Box], classes: Collection[str]) -> bool:
        ours, theirs = ([box for box in side if box.label in classes] for side in (boxes, self.boxes))
        return self.complete and are_the_same(ours, theirs, self.rounding_px)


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
    changes: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    waiting: Counter[str] = field(default_factory=Counter)

    def new_sets(self, pairs: Sequence[tuple[Given, Current]]) -> list[AddedSet]:
        named = [name for name in self.classes if name in self.declared.values()]
        self.undrawn = self._undrawn(named, pairs)
        looked_for, sets = [name for name in named if name not in self.undrawn], dict[str, AddedSet]()
        for given, now in sorted(pairs, key=lambda pair: -len(pair[0].boxes)):
            if not (taken := self._news(given, now, looked_for)):
                continue
            boxes = [box._replace(label=box.drawn_as or box.label) for box in given.boxes if box.label in taken]
            if now.identity in sets:
                self.passed_over["twice"] += len(boxes) < len(sets[now.identity].boxes)
                continue
            labels = [label for label, name in self.declared.items() if name in taken]
            added = now.new_set(boxes, labels, [name for name in self.classes if name not in taken])
            sets[now.identity] = added._replace(
                complete=given.complete, seen=added.seen if given.exported is None else given.exported
            )
            self._count(given, now, taken)
        return list(sets.values())

    def notes(self) -> Iterator[str]:
        yield from (f"{count:,} images {_PASSED_OVER[why]}" for why, count in self.passed_over.items() if count)
        for name in self.undrawn:
            yield f"The files have no box of {name}, so its boxes are kept; to remove them, add --empty negative"
        yield from (f"{count:,} images still wait for {what}" for what, count in self.waiting.items())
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
            is_correction = not awaits_others and (not drawn or given.exported is not None)
            return not is_correction and bool(unmatched(of_class(now.boxes, name), given.boxes))

        if self.empty == "negative" or self.by_model:
            return []
        return [name for name in named if name not in drawn and any(would_be_erased(name, *pair) for pair in pairs)]

    def _news(self, given: Given, now: Current, looked_for: Sequence[str]) -> list[str]:
        """Return the classes for which the image gets a new label set."""
        if self.empty != "negative":
            if given.untouched:
                return []
            is_unchanged = _is_as_it_stands(given, now, looked_for)
            may_be_unopened = (self.lists_images or self.empty == "unlabelled") and (is_unchanged or not given.boxes)
            if may_be_unopened or (self.by_model and not (given.boxes or now.covered or now.boxes)):
                self.passed_over["empty"] += not (is_unchanged and not now.in_doubt and {*looked_for} <= {*now.covered})
                return [name for name in looked_for if name in now.modelled and given.boxes and not self.by_model]
        verdicts = {name: self._verdict(name, given, now) for name in looked_for}
        self.passed_over.update({*verdicts.values()} - {"new", "same"})
        return [name for name, verdict in verdicts.items() if verdict == "new"]

    def _verdict(self, name: str, given: Given, now: Current) -> str:
        if name not in now.covered:
            return "new"
        is_same = _is_as_it_stands(given, now, [name])
        if self.by_model:
            return "same" if is_same else "new" if name in now.modelled else "outranked"
        if is_same:
            # Boxes that merely lay in an export do not show that anyone weighed a doubt about them.
            is_weighed = given.exported is None or given.untouched or not given.repeats(given.exported, self.classes)
            return "new" if name in now.modelled or (now.in_doubt and is_weighed) else "same"
        # Two people can hand back one export, and the second must not undo the first's work by not having it.
        is_as_exported = given.exported is not None and given.repeats(given.exported, [name])
        return "stale" if is_as_exported and not given.repeats(now.boxes, [name]) else "new"

    def _count(self, given: Given, now: Current, taken: Sequence[str]) -> None:
        boxes_left = sum(box.label not in taken for box in now.boxes)
        for name in taken:
            new, old = of_class(given.boxes, name), of_class(now.boxes, name)
            if not given.complete or (self.by_model and name not in now.modelled):  # It replaces no box.
                self.changes["added"] += len(unmatched(new, old))
                boxes_left += len(new) + len(old)
                continue
            same = dict(unchanged_pairs(new, old, given.rounding_px))
            came = [box.corners for at, box in enumerate(new) if at not in same]
            went = [old[at].corners for at in sorted({*range(len(old))} - {*same.values()})]
            moved = len(match_boxes(came, went, _MOVED_IOU))
            self.changes.update(added=len(came) - moved, moved=moved, removed=len(went) - moved)
            self.changes["confirmed"] += len(same) * (name in now.modelled and not self.by_model)
            boxes_left += len(new)
        lacking = ", ".join(name for name in self.classes if name not in (*taken, *now.covered))
        if lacking or not given.complete:
            self.waiting[lacking if given.complete else "a row that was lost"] += 1
        elif not boxes_left and (now.boxes or now.in_doubt or len(now.covered) < len(self.classes)):
            self.changes["negatives"] += 1


def _is_as_it_stands(given: Given, now: Current, classes: Collection[str]) -> bool:
    ours, theirs = (
        sorted((box.x1, box.y1, box.crowd, box.difficult) for box in side if box.label in classes)
        for side in (now.boxes, given.boxes)
    )
    return ours == theirs and given.repeats(now.boxes, classes)
