"""Joining pictures into scenes, and into sets of siblings."""

from collections.abc import Collection

from gunset.curation.duplicates.clusters import list_neighbours
from gunset.curation.duplicates.comparisons import Comparisons, join_pairs
from gunset.curation.duplicates.nominations import Pair
from gunset.curation.duplicates.relations import Relation

_MAX_WEAK_HOPS = 3


def link_siblings(comparisons: Comparisons, leaders: list[int], namesakes: Collection[Pair]) -> list[Pair]:
    """Return the pairs that are versions of one photograph.

    Two frames can be alike too, so it takes more: a turn, or a shared Roboflow name and signs of editing.
    """
    augmented = [
        pair
        for pair, verdict in comparisons.verdicts.items()
        if verdict.relation == Relation.TURNED
        or (verdict.relation >= Relation.ALIKE and verdict.edited and pair in namesakes)
    ]
    return [*enumerate(leaders), *augmented]


def link_scenes(comparisons: Comparisons, count: int) -> list[Pair]:
    """Return the pairs that must share a group.

    Strong links all count. Weak ones reach only a few hops from the largest set near them, or pictures that each
    overlap the next would chain into one giant group.
    """
    links = comparisons.links(Relation.SCENE)
    sets = join_pairs(count, links)
    neighbours = list_neighbours((sets[first], sets[second]) for first, second in comparisons.links(Relation.OVERLAP))
    claimed: set[int] = set()
    for core in sorted(neighbours, key=lambda root: (-sets.subset_size(root), -len(neighbours[root]), root)):
        if core in claimed:
            continue
        reached = {core}
        for _ in range(_MAX_WEAK_HOPS):
            claimed |= reached
            reached = {other for root in reached for other in neighbours[root]} - claimed
            links += [(core, root) for root in reached]
        claimed |= reached
    return links
