"""What an image's answers add up to: labels, a rejection, or a question for the reviewer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gunset.annotation.regions import Region, match_regions
from gunset.annotation.tasks import Answer

# Looser than this, the mean of two boxes may fit the object no better than either.
_AGREED_IOU = 0.7


class Verdict(NamedTuple):
    """`state` is labelled, negative, rejected, in_review or unknown_label. `why` is for the reviewer or the user."""

    state: str
    regions: list[Region]
    author: str
    why: str = ""


def settle(first: Sequence[Answer], review: Sequence[Answer], wanted: int) -> Verdict | None:
    """Return None while answers are lacking. Each stage has one answer for each person, the oldest first."""
    answers = review[-1:] or first
    if not answers or (not review and len(answers) < wanted):
        return None
    author = ", ".join(sorted(answer.author for answer in answers))
    drawn = [answer for answer in answers if not answer.rejection]
    if not drawn:
        return Verdict("rejected", [], author, answers[0].rejection or "")
    regions, differ = _merge(drawn)
    if unknown := sorted({label for answer in drawn for label in answer.unknown}):
        return Verdict("unknown_label", regions, author, ", ".join(f"'{label}'" for label in unknown))
    doubts = [
        *(f"It was rejected as {answer.rejection}." for answer in answers if answer.rejection),
        *(f"A box was marked uncertain {r.label}." for answer in drawn for r in answer.regions if r.uncertain),
        *(f"A box could not be read ({fault})." for answer in drawn for fault in answer.faults),
        *["The annotators' boxes differ."] * differ,
    ]
    if doubts:
        return Verdict("in_review", regions, author, " ".join(dict.fromkeys(doubts)))
    return Verdict("labelled" if regions else "negative", regions, author)


def _merge(answers: Sequence[Answer]) -> tuple[list[Region], bool]:
    """Return one box for each object, uncertain unless everyone drew it, and whether any was not drawn by all."""
    if len(answers) == 1:
        return answers[0].regions, False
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
    return regions, any(len(drawn) < len(answers) for drawn in objects)
