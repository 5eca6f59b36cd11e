"""Label sets, and the one rule that says whose boxes an image gets: a person outranks an import, and that a model."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gunset.core.boxes import pairwise_iou
from gunset.core.labels import SAME_OBJECT_IOU, Box, are_the_same, corners_in, status_of, unchanged_pairs, unmatched

_RANKS = {"person": 2, "import": 1, "model": 0}


class Coverage(NamedTuple):
    """For a class that was later merged from several: those that the author looked for, and those that they did not."""

    looked_for: frozenset[str] = frozenset()
    left_out: frozenset[str] = frozenset()


WHOLE = Coverage()


class LabelSet(NamedTuple):
    """An image's boxes from one author, whose `origin` is person, import or model.

    `coverage` has a key for each class that the author looked for. A set that `lost_a_row` covers none of them.
    `seen` are the boxes that the image had when the set was made; one with an empty label may be of any class.
    `decision` numbers the command that added it. An *edit* covers nothing, and only turns `seen` into `boxes`.
    One that `is_choice` also says that this copy's labels are the right ones.
    """

    origin: str
    boxes: Sequence[Box]
    coverage: Mapping[str, Coverage]
    lost_a_row: bool = False
    uncertain: bool = False
    rejection: str | None = None
    seen: Sequence[Box] = ()
    decision: int = 0
    is_edit: bool = False
    is_choice: bool = False


class Labels(NamedTuple):
    """What an image's sets add up to.

    `modelled` are the covered classes that only a model looked for. `answer` is the latest decision of a person that
    counts, and `answered` says that people covered every class or chose this copy. `unseen` boxes came to the source
    after their answer. `unedited` are the boxes without the edits since then, of which `edited` is the latest.
    """

    boxes: list[Box]
    status: str
    complete: bool
    covered: list[str]
    modelled: list[str]
    labelled_by: str | None
    rejection: str | None
    answer: int
    answered: bool
    unseen: int
    unedited: list[Box]
    edited: int


def resolve(sets: Sequence[LabelSet], classes: Sequence[str]) -> Labels:
    """Decide class by class: a person outranks an import, an import a model, and a later set an earlier one.

    The `sets` come oldest first. Edits apply on top, in the classes that no person has covered since.
    """
    edits = [each for each in sets if each.is_edit]
    ranked = sorted((each for each in sets if not each.is_edit), key=lambda each: _RANKS[each.origin])[::-1]
    boxes: list[Box] = []
    winners: dict[str, LabelSet] = {}
    unseen = 0
    for name in classes:
        kept, winner = _resolve_class(ranked, name)
        if winner is not None:
            winners[name] = winner
        if winner is not None and winner.origin == "person":
            added = _added_since(ranked, edits, name, kept)
            kept = _with_first_authors(kept, ranked, winner) + added
            unseen += len(added)
        boxes += kept
    if len(ranked) == 1 and len(boxes) == len(ranked[0].boxes):
        boxes = list(ranked[0].boxes)  # In the order in which they were written.
    answers = {name: each.decision for name, each in winners.items() if each.origin == "person"}
    choices = [edit.decision for edit in edits if edit.is_choice]
    given = unedited = boxes
    for edit in edits:
        boxes = _edited(boxes, edit, {name for name in classes if answers.get(name, 0) < edit.decision})
        unedited = boxes if edit.is_choice else unedited

    latest = next((each for each in ranked if each.origin != "model"), None)
    rejection = latest.rejection if latest else None
    in_doubt = unseen or any(each.uncertain for each in winners.values())
    status = "rejected" if rejection else "uncertain" if in_doubt else status_of(bool(boxes), bool(winners))
    is_untouched = not (boxes or winners or any(each.lost_a_row for each in ranked))
    origins = {each.origin for each in winners.values()}
    labelled_by = None if is_untouched else _labelled_by(origins, ranked, given)
    if edits and not is_untouched and labelled_by != "model" and {*boxes} != {*given}:
        by_model = {box for edit in edits if edit.origin == "model" for box in edit.boxes if box not in edit.seen}
        labelled_by = "person" if by_model.isdisjoint(boxes) else "model"
    return Labels(
        boxes,
        status,
        len(winners) == len(classes) or is_untouched,
        list(winners),
        [name for name, each in winners.items() if each.origin == "model"],
        labelled_by,
        rejection,
        max([0, *answers.values(), *choices]),
        (origins == {"person"} or bool(choices)) and len(winners) == len(classes),
        unseen,
        unedited,
        edits[-1].decision if edits else 0,
    )


def _resolve_class(ranked: list[LabelSet], name: str) -> tuple[list[Box], LabelSet | None]:
    """Return the boxes of the first set that covers the class and of those above it, and that set."""
    kept: list[Box] = []
    replaced: frozenset[str] = frozenset()
    may_lack_a_box = False
    for each in ranked:
        kept += unmatched([box for box in each.boxes if box.label == name and box.drawn_as not in replaced], kept)
        if (coverage := each.coverage.get(name)) is None:
            continue
        if each.lost_a_row:
            # The row that a person lost may be a box that the sets below lack.
            may_lack_a_box |= each.origin == "person"
        elif coverage.left_out <= replaced:
            return kept, None if may_lack_a_box else each
        else:
            replaced |= coverage.looked_for
    return kept, None


def _edited(boxes: list[Box], edit: LabelSet, classes: Collection[str]) -> list[Box]:
    """Make the edit in these classes. A box that has changed beneath it still counts as the nearest that was seen."""
    before, after = set(edit.seen), set(edit.boxes)
    came = [box for box in edit.boxes if box not in before and box.label in classes]

    def is_replaced(box: Box) -> bool:
        seen = [other for other in before if other.label in (box.label, "")]
        changed, left_alone = (
            pairwise_iou([box.corners], corners_in(others)).max(initial=0)
            for others in ([*came, *({*seen} - after)], after.intersection(seen))
        )
        return changed >= SAME_OBJECT_IOU and changed > left_alone

    return [box for box in boxes if box.label not in classes or not is_replaced(box)] + came


def _added_since(ranked: list[LabelSet], edits: list[LabelSet], name: str, kept: list[Box]) -> list[Box]:
    """Return, as uncertain, the imported boxes that no person has seen."""
    imported = _resolve_class([each for each in ranked if each.origin == "import"], name)[0]
    answers = (each for each in ranked if each.origin == "person" and name in each.coverage)
    seen = [box for each in answers for box in each.seen]
    seen += [box for edit in edits for box in edit.seen if box not in edit.boxes]
    seen = [box for box in seen if box.label in (name, "")]
    if imported and (seen or kept):
        overlaps = pairwise_iou(corners_in(imported), corners_in(seen + kept)).max(axis=1)
        imported = [box for box, overlap in zip(imported, overlaps, strict=True) if overlap < SAME_OBJECT_IOU]
    return [box._replace(uncertain=True) for box in imported]


def _with_first_authors(kept: list[Box], ranked: list[LabelSet], winner: LabelSet) -> list[Box]:
    """A box that came back unchanged keeps its author, unless that was a model."""
    for each in ranked:
        if each is not winner and each.origin != "model":
            same = {i: each.boxes[j] for i, j in unchanged_pairs(kept, each.boxes)}
            kept = [box._replace(author=same[i].author) if i in same else box for i, box in enumerate(kept)]
    return kept


def _labelled_by(origins: set[str], ranked: list[LabelSet], boxes: list[Box]) -> str | None:
    if "model" in origins:
        return "model"
    if "person" in origins:
        is_as_imported = any(each.origin == "import" and boxes and are_the_same(boxes, each.boxes) for each in ranked)
        return "import" if is_as_imported else "person"
    return "import" if origins else next((each.origin for each in ranked if each.boxes), None)
