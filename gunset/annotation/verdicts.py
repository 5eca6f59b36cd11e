"""What an image's answers add up to: labels, a rejection, or a question for the reviewer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gunset.annotation.regions import Region, match_regions
from gunset.annotation.tasks import Answer
from gunset.core.boxes import match_boxes

# Looser than this, the mean of two boxes may fit the object no better than either.
_AGREED_IOU = 0.7
_ONE_OBJECT_IOU = 0.2
_MOST_DIFFERENCES = 4


class Verdict(NamedTuple):
    """`state` is labelled, negative, rejected, in_review or unknown_label. `why` is for the reviewer or the user."""

    state: str
    regions: list[Region]
    author: str
    why: str = ""


def settle(first: Sequence[Answer], review: Sequence[Answer], wanted: int, size: tuple[int, int]) -> Verdict | None:
    """Return None while answers are lacking. Each stage has one answer for each person, the oldest first."""
    if not review and len(first) < max(wanted, 1):
        return None
    unseen = unseen_by_the_reviewer(first, review)
    answers = [review[-1], *unseen] if review else list(first)
    author = ", ".join(sorted({answer.author for answer in answers}))
    # A stray key must not drop an image that has boxes, so only a reviewer can.
    needs_a_look = not review and any(answer.regions or answer.doubt for answer in answers)
    if all(answer.rejection for answer in answers) and not needs_a_look:
        return Verdict("rejected", [], author, answers[0].rejection or "")
    drawn = [answer for answer in answers if answer.regions or not answer.rejection]
    regions, lone = _merge(drawn)
    if unknown := sorted({label for answer in drawn for label in answer.unknown}):
        return Verdict("unknown_label", regions, author, ", ".join(f"'{label}'" for label in unknown))
    doubts = [
        *["An annotator changed their answer while it was being reviewed."] * bool(unseen),
        *(answer.doubt for answer in answers if answer.doubt and not review),
        *(f"It was rejected as {answer.rejection}." for answer in answers if answer.rejection),
        *(f"A box was marked uncertain {r.label}." for answer in drawn for r in answer.regions if r.uncertain),
        *(f"A box could not be read ({fault})." for answer in drawn for fault in answer.faults),
        *list(_differences(lone, size))[:_MOST_DIFFERENCES],
    ]
    if doubts:
        return Verdict("in_review", regions, author, " ".join(dict.fromkeys(doubts)))
    return Verdict("labelled" if regions else "negative", regions, author)


def unseen_by_the_reviewer(first: Sequence[Answer], review: Sequence[Answer]) -> list[Answer]:
    """Return the answers that came before the review, but after its task was made, and that say something else."""
    if not (bases := [answer.basis for answer in review if answer.basis is not None]):
        return []
    return [each for each in first if max(bases) < each.time < review[-1].time and _differ(each, review[-1])]


def after_the_review(first: Sequence[Answer], review: Sequence[Answer]) -> list[Answer]:
    return [each for each in first if review and each.time > review[-1].time and _differ(each, review[-1])]


def to_show(regions: Sequence[Region]) -> list[Region]:
    """Of two classes in one place, the reviewer would see only the upper box, and correct only that."""
    doubted = [region for region in regions if region.uncertain]
    hidden = [doubted[j] for i, j, iou in _pairs(doubted) if iou >= _AGREED_IOU]
    return [region for region in regions if not any(region is other for other in hidden)]


def _differ(ours: Answer, theirs: Answer) -> bool:
    if ours.rejection or theirs.rejection:
        return not (ours.rejection and theirs.rejection)
    return bool(_merge([ours, theirs])[1])


def _pairs(regions: Sequence[Region]) -> list[tuple[int, int, float]]:
    """Pair the boxes that one author and the others put on one object."""
    ours = [at for at, region in enumerate(regions) if region.author == regions[0].author]
    theirs = [at for at in range(len(regions)) if at not in ours]
    found = match_boxes([regions[at].corners for at in ours], [regions[at].corners for at in theirs], _ONE_OBJECT_IOU)
    return [(ours[i], theirs[j], iou) for i, j, iou in found]


def _differences(lone: Sequence[Region], size: tuple[int, int]) -> Iterator[str]:
    def place(region: Region) -> str:
        across, down = (min(2, int(1.5 * sum(region.corners[at::2]) / size[at])) for at in (0, 1))
        words = ("top", "", "bottom")[down], ("left", "", "right")[across]
        return f"at the {' '.join(filter(None, words))}" if any(words) else "in the middle"

    pairs = _pairs(lone)
    for i, j, iou in pairs:
        ours, theirs = lone[i], lone[j]
        if ours.label != theirs.label:
            yield f"The class differs {place(ours)}: {ours.label} or {theirs.label}?"
        else:
            yield f"The position of the {ours.label} {place(ours)} differs: the two boxes overlap by {iou:.0%}."
    paired = {at for i, j, _ in pairs for at in (i, j)}
    yield from (f"One answer lacks the {r.label} {place(r)}." for at, r in enumerate(lone) if at not in paired)


def _merge(answers: Sequence[Answer]) -> tuple[list[Region], list[Region]]:
    """Return one box for each object, uncertain unless everyone drew it, and those that were not drawn by all."""
    if len(answers) == 1:
        return answers[0].regions, []
    objects: list[list[Region]] = []
    for answer in answers:
        pairs = {j: i for i, j, _ in match_regions([drawn[0] for drawn in objects], answer.regions, _AGREED_IOU)}
        for j, region in enumerate(answer.regions):
            if j in pairs:
                objects[pairs[j]].append(region)
            else:
                objects.append([region])
    regions = []
    for drawn in objects:
        x1, y1, x2, y2 = np.mean([region.corners for region in drawn], axis=0).tolist()
        uncertain = len(drawn) < len(answers) or any(region.uncertain for region in drawn)
        author = ", ".join(sorted(region.author or "" for region in drawn))
        regions.append(drawn[0]._replace(x1=x1, y1=y1, x2=x2, y2=y2, uncertain=uncertain, author=author))
    return regions, [region for region, drawn in zip(regions, objects, strict=True) if len(drawn) < len(answers)]
