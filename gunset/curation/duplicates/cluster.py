"""Joining verified pairs into clusters of copies, sets of siblings and scenes, with as few comparisons as will do.

Likeness is not transitive: each frame of a slow movement passes for a copy of the next. So an image joins a cluster
only once it has been compared with the cluster's best image itself.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gunset.core.cache import Cache, compute_cached
from gunset.core.groups import join_pairs
from gunset.curation.duplicates.candidates import Pair
from gunset.curation.duplicates.describe import FEATURES_METHOD
from gunset.curation.duplicates.verify import VERDICTS_METHOD, Relation, Verdict, unpack_verdict, verify_pair

_ROUNDS, _PROMISING_PATIENCE = 6, 8
_COPY_VOTES = 12  # A copy that was found by its keypoints seldom has fewer.
_MIN_VERIFIED_SHARE, _FEWEST_VERIFIED = 0.5, 3

# The first round also tries images that were merely alike, as two edited copies often are to each other.
_WEAKEST_LINK_BY_ROUND = (Relation.ALIKE, Relation.COPY, Relation.COPY)
_TIE = 1.0

_MAX_WEAK_HOPS = 3


class Comparisons:
    """The verdicts reached so far on images that are numbered in the order of their checksums."""

    def __init__(self, checksums: Sequence[str], paths: Mapping[str, str], cache: Cache, known: Sequence[Pair] = ()):
        self._checksums, self._paths, self._cache = checksums, paths, cache
        self.known = list(known)  # Pairs that share a group, whatever they look like.
        self.verdicts: dict[Pair, Verdict] = {}

    def __len__(self) -> int:
        return len(self._checksums)

    def verify(self, pairs: Iterable[Pair]) -> None:
        new = sorted({(min(pair), max(pair)) for pair in pairs} - self.verdicts.keys())
        keys = [f"{self._checksums[first]}:{self._checksums[second]}" for first, second in new]
        work = dict(zip(keys, new, strict=True))
        packed = compute_cached(verify_pair, work, VERDICTS_METHOD, self._cache, "Comparing images", self._load_pair)
        self.verdicts.update((pair, unpack_verdict(packed[key])) for pair, key in zip(new, keys, strict=True))

    def _load_pair(self, pair: Pair) -> tuple[str, bytes, str, bytes]:
        first, second = (self._checksums[image] for image in pair)
        features = self._cache.load(FEATURES_METHOD, [first, second])
        return self._paths[first], features[first], self._paths[second], features[second]

    def between(self, first: int, second: int) -> Verdict:
        """Return the verdict on a pair that has been verified, from the side of `first`."""
        if first == second:
            return Verdict(Relation.COPY)
        return self.verdicts[first, second] if first < second else self.verdicts[second, first].reversed()

    def links(self, weakest: Relation) -> list[Pair]:
        return [pair for pair, verdict in self.verdicts.items() if verdict.relation >= weakest]

    def verify_candidates(self, votes: Mapping[Pair, int], promising: Collection[Pair]) -> None:
        """Verify the best-supported pairs that would join two sets, then others where those failed.

        Each round is a forest, so even a thousand frames of one scene cost about a thousand comparisons.
        """
        waiting = best_first = sorted(votes, key=lambda pair: (-votes[pair], pair))
        for _ in range(_ROUNDS):
            sets = join_pairs(len(self), self.links(Relation.SCENE) + self.known).tolist()
            failures = Counter(p for pair, verdict in self.verdicts.items() if not verdict.relation for p in pair)
            waiting = [pair for pair in waiting if pair not in self.verdicts and sets[pair[0]] != sets[pair[1]]]
            chosen, hopeful = [], Counter[int]()
            joined = DisjointSet({sets[image] for pair in waiting for image in pair})
            for pair in waiting:
                patience = _PROMISING_PATIENCE if pair in promising else _patience(votes[pair])
                is_tried = any(failures[p] + (hopeful[p] if votes[pair] < 6 else 0) < patience for p in pair)
                if is_tried and joined.merge(sets[pair[0]], sets[pair[1]]):
                    chosen.append(pair)
                    hopeful.update(pair)
            self.verify(chosen)
        self._seek_copies_within_scenes([pair for pair in best_first if votes[pair] >= _COPY_VOTES])

    def _seek_copies_within_scenes(self, best_first: list[Pair]) -> None:
        """Two frames that met through a third may yet be copies, so each is compared with its own best candidate."""
        scenes, alike = (
            join_pairs(len(self), links).tolist()
            for links in (self.links(Relation.SCENE) + self.known, self.links(Relation.ALIKE))
        )
        best = {image: pair for pair in reversed(best_first) for image in pair}
        self.verify((a, b) for a, b in best.values() if scenes[a] == scenes[b] and alike[a] != alike[b])


def _patience(votes: int) -> int:
    """After how many failures an image gives up on a candidate: every revolver on white resembles dozens of others."""
    return 2 if votes < 12 else 4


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
    """Return each connected set, best first."""
    return [
        sorted(_Rank(priorities[image], loss, image) for image, loss in family.items())
        for family in _families(neighbours, comparisons)
    ]


def losses_along(links: Iterable[Pair], comparisons: Comparisons) -> np.ndarray:
    """Return how much less original each image looks than the first of those that it is linked to."""
    losses = np.zeros(len(comparisons))
    for family in _families(list_neighbours(links), comparisons):
        losses[list(family)] = list(family.values())
    return losses


def _families(neighbours: dict[int, list[int]], comparisons: Comparisons) -> Iterator[dict[int, float]]:
    """Yield each connected set, with each image's loss of originality, summed from the verdicts along its links."""
    seen: set[int] = set()
    for start in neighbours:
        if start not in seen:
            losses, queue = {start: 0.0}, [start]
            for image in queue:
                for other in neighbours[image]:
                    if other not in losses:
                        losses[other] = losses[image] + comparisons.between(image, other).advantage
                        queue.append(other)
            seen.update(queue)
            yield losses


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


def link_namesakes(comparisons: Comparisons, namesakes: Collection[Pair], files: np.ndarray) -> list[Pair]:
    """Return the pairs that share a Roboflow name, if those that share one are mostly seen to be versions.

    Then the rest are versions too, cropped or distorted past recognition. Otherwise names merely collide.
    `files` has the number of each file's image.
    """
    verified = sum(comparisons.verdicts[pair].relation >= Relation.ALIKE for pair in namesakes)
    edited = sum(comparisons.verdicts[pair].edited for pair in namesakes)
    if min(verified, edited) < max(_FEWEST_VERIFIED, _MIN_VERIFIED_SHARE * len(namesakes)):
        return []
    # A set that is larger than the usual number of versions holds several images of one name.
    sets = join_pairs(len(comparisons), namesakes := list(namesakes))
    sizes = np.bincount(sets[files], minlength=len(sets))
    usual = np.bincount(sizes[sizes > 1]).argmax()
    return [pair for pair in namesakes if sizes[sets[pair[0]]] <= usual]


def link_scenes(comparisons: Comparisons) -> list[Pair]:
    """Return the pairs that must share a group.

    Strong links all count. Weak ones reach only a few hops from the largest set near them, or images that each
    overlap the next would chain into one giant group.
    """
    links = comparisons.links(Relation.SCENE) + comparisons.known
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
