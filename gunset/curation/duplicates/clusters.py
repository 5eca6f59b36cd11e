"""Gathering copies around the best of them.

Likeness is not transitive: each frame of a slow movement passes for a copy of the next. So an image joins a cluster
only once it has been compared with the cluster's best image itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gunset.curation.duplicates.candidates import Pair
from gunset.curation.duplicates.comparisons import Comparisons
from gunset.curation.duplicates.relations import Relation

# The first round also tries images that were merely alike, as two edited copies often are to each other.
_WEAKEST_LINK_BY_ROUND = (Relation.ALIKE, Relation.COPY, Relation.COPY)
_TIE = 1.0


class _Rank(NamedTuple):
    priority: tuple[int, ...]
    loss: float
    image: int


def find_leaders(comparisons: Comparisons, priorities: Mapping[int, tuple[int, ...]]) -> dict[int, int]:
    """Return the best copy of each image that has one: that of lowest priority, then the most original."""
    leaders: dict[int, int] = {}

    def unsettled(weakest: Relation) -> dict[int, list[int]]:
        return list_neighbours(pair for pair in comparisons.links(weakest) if leaders.keys().isdisjoint(pair))

    for weakest in _WEAKEST_LINK_BY_ROUND:
        families = _rank_families(unsettled(weakest), comparisons, priorities)
        comparisons.verify((family[0].image, other.image) for family in families for other in family[1:])
        copies = unsettled(Relation.COPY)
        for family in families:
            # Of two that are about as good, the one that can stand in for more is better.
            tied = [r.image for r in family if r.priority == family[0].priority and r.loss < family[0].loss + _TIE]
            best = max(tied, key=lambda image: len(copies[image]))
            members = {rank.image for rank in family}
            leaders |= dict.fromkeys(members.intersection([best, *copies[best]]), best)
    # Long chains settle with the verdicts at hand, since a round for each of their leaders would be quadratic.
    neighbours = unsettled(Relation.COPY)
    for family in _rank_families(neighbours, comparisons, priorities):
        for _, _, image in family:
            if image not in leaders:
                leaders |= {p: image for p in [image, *neighbours[image]] if p not in leaders}
    return leaders


def list_neighbours(pairs: Iterable[Pair]) -> dict[int, list[int]]:
    neighbours = defaultdict(list)
    for first, second in sorted(pairs):
        neighbours[first].append(second)
        neighbours[second].append(first)
    return neighbours


def _rank_families(
    neighbours: dict[int, list[int]], comparisons: Comparisons, priorities: Mapping[int, tuple[int, ...]]
) -> list[list[_Rank]]:
    """Return each connected set, best first. Originality is summed from the verdicts along its links."""
    originality: dict[int, float] = {}
    families = []
    for start in neighbours:
        if start in originality:
            continue
        originality[start], family = 0, [start]
        for image in family:
            for other in neighbours[image]:
                if other not in originality:
                    originality[other] = originality[image] + comparisons.between(other, image).advantage
                    family.append(other)
        families.append(sorted(_Rank(priorities[p], -originality[p], p) for p in family))
    return families
