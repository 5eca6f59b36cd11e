"""Joining images into scenes, and into sets of siblings."""

from collections.abc import Collection

import numpy as np

from gunset.core.groups import join_pairs
from gunset.curation.duplicates.candidates import Pair
from gunset.curation.duplicates.clusters import list_neighbours
from gunset.curation.duplicates.comparisons import Comparisons
from gunset.curation.duplicates.relations import Relation

_MAX_WEAK_HOPS = 3


def link_siblings(comparisons: Comparisons, namesakes: Collection[Pair]) -> list[Pair]:
    """Return the pairs, besides copies, that are versions of one photograph.

    Two frames can be alike too, so it takes more: a turn, or a shared Roboflow name and signs of editing.
    """
    return [
        pair
        for pair, verdict in comparisons.verdicts.items()
        if verdict.relation == Relation.TURNED
        or (verdict.relation >= Relation.ALIKE and verdict.edited and pair in namesakes)
    ]


def link_scenes(comparisons: Comparisons) -> list[Pair]:
    """Return the pairs that must share a group.

    Strong links all count. Weak ones reach only a few hops from the largest set near them, or images that each
    overlap the next would chain into one giant group.
    """
    links = comparisons.links(Relation.SCENE)
    sets = join_pairs(len(comparisons), links)
    _, firsts, sizes = np.unique(sets, return_index=True, return_counts=True)
    roots = firsts[sets].tolist()
    neighbours = list_neighbours((roots[first], roots[second]) for first, second in comparisons.links(Relation.OVERLAP))
    claimed: set[int] = set()
    for core in sorted(neighbours, key=lambda root: (-sizes[sets[root]], -len(neighbours[root]), root)):
        if core in claimed:
            continue
        reached = {core}
        for _ in range(_MAX_WEAK_HOPS):
            claimed |= reached
            reached = {other for root in reached for other in neighbours[root]} - claimed
            links += [(core, root) for root in reached]
        claimed |= reached
    return links
