"""What a folder of labels changes: which classes its author looked for in each image, and which of those are news."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gunset.core.boxes import match_boxes
from gunset.core.labels import Box, are_the_same, of_class, unchanged_pairs, unmatched

_MOVED_IOU = 0.1
CHANGES = ("added", "moved", "removed", "negatives", "confirmed")


class Current(NamedTuple):
    """An image's labels as they stand. `modelled` are the covered classes that only a model looked for."""

    boxes: list[Box]
    covered: Collection[str]
    modelled: Collection[str]
    in_doubt: bool


class Given(NamedTuple):
    """An image's labels in the folder, in our classes and pixels, where `rounding_px` is no change.

    `exported` are its boxes when `export` wrote it, if known. It is `untouched` if it waited then and still has them.
    """

    boxes: list[Box]
    complete: bool
    rounding_px: float
    exported: list[Box] | None
    untouched: bool

    @property
    def may_settle(self) -> bool:
        """Boxes that merely lay in an export do not show that anyone weighed a doubt about them."""
        return self.exported is None or self.untouched or not are_the_same(self.boxes, self.exported, self.rounding_px)


@dataclass
class Reading:
    """How to take the folder. `declared` are the classes that it names. `lists_images` says that its format lists
    images whether or not anyone opened them. `empty` is the user's word on an image with no box, if any.
    """

    classes: Sequence[str]
    declared: Sequence[str]
    by_model: bool
    lists_images: bool
    empty: str | None
    changes: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)

    def undrawn_classes(self, pairs: Sequence[tuple[Given, Current]]) -> list[str]:
        """Return the declared classes that the author seems not to have had before them.

        A list of classes is often the whole dataset's, while the work was on one. Taken at its word, it would erase
        every box of the others.
        """
        drawn = {box.label for given, _ in pairs for box in given.boxes}

        def would_be_erased(name: str, given: Given, now: Current) -> bool:
            awaits_others = bool(set(self.declared) - {name} - set(now.covered))
            is_correction = not awaits_others and (not drawn or given.exported is not None)
            return not is_correction and bool(unmatched(of_class(now.boxes, name), given.boxes))

        if self.empty == "negative" or self.by_model:
            return []
        return [n for n in self.declared if n not in drawn and any(would_be_erased(n, *pair) for pair in pairs)]

    def classes_to_take(self, given: Given, now: Current, looked_for: Sequence[str]) -> list[str]:
        """Return the classes for which the image gets a new label set, and count why it gets none."""
        if self.empty != "negative":
            if given.untouched:
                return []
            ours = [box for box in now.boxes if box.label in looked_for]
            is_unchanged = are_the_same(given.boxes, ours, given.rounding_px) and _flags(given.boxes) == _flags(ours)
            unsure = (
                self.lists_images or self.empty == "unlabelled" or (self.by_model and not (now.covered or now.boxes))
            )
            if (unsure and not given.boxes) or (self.lists_images and is_unchanged):
                is_settled = is_unchanged and not now.in_doubt and set(looked_for) <= set(now.covered)
                self.passed_over["empty"] += not is_settled
                return (
                    [name for name in looked_for if name in now.modelled] if given.boxes and not self.by_model else []
                )
        verdicts = {name: self._judge(name, given, now) for name in looked_for}
        self.passed_over.update({*verdicts.values()} - {"new", "same"})
        return [name for name, verdict in verdicts.items() if verdict == "new"]

    def _judge(self, name: str, given: Given, now: Current) -> str:
        if name not in now.covered:
            return "new"
        theirs = of_class(given.boxes, name)
        ours = of_class(now.boxes, name)
        is_same = given.complete and are_the_same(theirs, ours, given.rounding_px) and _flags(theirs) == _flags(ours)
        if self.by_model:
            return "same" if is_same else "new" if name in now.modelled else "outranked"
        if is_same:
            return "new" if name in now.modelled or (now.in_doubt and given.may_settle) else "same"
        # Two people can hand back one export, and the second must not undo the first's work by not having it.
        if (
            given.complete
            and given.exported is not None
            and are_the_same(theirs, of_class(given.exported, name), given.rounding_px)
        ):
            return "new" if are_the_same(theirs, ours, given.rounding_px) else "stale"
        return "new"

    def count(self, given: Given, now: Current, taken: Sequence[str]) -> None:
        left = len([box for box in now.boxes if box.label not in taken])
        for name in taken:
            new, old = of_class(given.boxes, name), of_class(now.boxes, name)
            if not given.complete or (self.by_model and name not in now.modelled):  # It replaces no box.
                self.changes["added"] += len(unmatched(new, old))
                left += len(new) + len(old)
                continue
            same = unchanged_pairs(new, old, given.rounding_px)
            rest = [
                [box.corners for at, box in enumerate(side) if at not in {pair[n] for pair in same}]
                for n, side in enumerate((new, old))
            ]
            moved = len(match_boxes(rest[0], rest[1], _MOVED_IOU))
            self.changes.update(added=len(rest[0]) - moved, moved=moved, removed=len(rest[1]) - moved)
            self.changes["confirmed"] += len(same) * (name in now.modelled and not self.by_model)
            left += len(new)
        was_negative = not now.boxes and not now.in_doubt and len(now.covered) == len(self.classes)
        is_complete = given.complete and {*taken, *now.covered} == set(self.classes)
        self.changes["negatives"] += is_complete and not left and not was_negative


def _flags(boxes: Sequence[Box]) -> list[tuple[bool, bool, float, float]]:
    return sorted((box.crowd, box.difficult, box.x1, box.y1) for box in boxes)
