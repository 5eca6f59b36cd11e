"""How much each annotator has done, how fast, and how like the others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import permutations
from statistics import median
from typing import Any

from gunset.annotation.regions import Region, match_regions, unmatched
from gunset.annotation.tasks import Answer
from gunset.core.results import Annotator

_UNTOUCHED_IOU = 0.999


def describe_annotators(
    images: Iterable[tuple[Sequence[Region], Sequence[Answer], Sequence[Answer]]],
    tests: Iterable[tuple[Collection[str], Sequence[Region], Sequence[Answer]]] = (),
) -> list[Annotator]:
    """Return a row for each person, from each image's shown boxes, first answers and reviews.

    Agreement is measured between first answers only, since a reviewer has seen those. Each of the `tests` is the
    classes that were asked for in an image, its known boxes of those, and its answers.
    """
    sums: dict[str, Any] = defaultdict(Counter)
    for classes, known, answers in tests:
        for answer in answers:
            drawn = [region for region in _boxes(answer) if region.label in classes]
            found = match_regions([region for region in known if not _is_optional(region)], drawn)
            extra = [region for at, region in enumerate(drawn) if at not in {j for _, j, _ in found}]
            wrong = unmatched(extra, [region for region in known if _is_optional(region)])
            wanted = sum(not _is_optional(region) for region in known)
            sums[answer.author].update(tests=1, wanted=wanted, found=len(found), wrong=len(wrong))
    seconds = defaultdict(list)
    for shown, first, review in images:
        for stage, answers in (("pictures", first), ("reviews", review)):
            for answer in answers:
                sums[answer.author][stage] += 1
                if answer.seconds is not None:
                    seconds[answer.author].append(answer.seconds)
        suggested = [region for region in shown if region.suggested and not region.uncertain]
        for answer in first:
            sure = [region for region in _boxes(answer) if not region.uncertain]
            untouched = match_regions(suggested, sure, _UNTOUCHED_IOU)
            sums[answer.author].update(suggested=len(suggested), untouched=len(untouched))
        for ours, theirs in permutations(first, 2):
            overlaps = [iou for _, _, iou in match_regions(_boxes(ours), _boxes(theirs))]
            boxes = len(_boxes(ours)) + len(_boxes(theirs))
            sums[ours.author].update(compared=1, boxes=boxes, matched=len(overlaps), iou=sum(overlaps))
    return [
        {
            "annotator": author,
            "pictures": own["pictures"],
            "reviews": own["reviews"],
            "compared": own["compared"],
            "median_seconds": median(seconds[author]) if seconds[author] else None,
            "box_f1": _share(2 * own["matched"], own["boxes"]),
            "mean_iou": _share(own["iou"], own["matched"]),
            "suggestions_untouched": _share(own["untouched"], own["suggested"]),
            "known": own["tests"],
            "known_boxes": own["wanted"],
            "recall": _share(own["found"], own["wanted"]),
            "precision": _share(own["found"], own["found"] + own["wrong"]),
        }
        for author, own in sorted(sums.items())
    ]


def _is_optional(region: Region) -> bool:
    return region.crowd or region.difficult


def _boxes(answer: Answer) -> list[Region]:
    return [] if answer.rejection else answer.regions


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
