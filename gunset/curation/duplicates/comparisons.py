"""Comparing as few of the candidate pairs as will settle who belongs with whom."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from gunset.core.cache import Cache, compute_cached
from gunset.core.groups import join_pairs
from gunset.curation.duplicates.candidates import Pair
from gunset.curation.duplicates.features import FEATURES_METHOD
from gunset.curation.duplicates.relations import Relation
from gunset.curation.duplicates.verdicts import VERDICTS_METHOD, Verdict, unpack_verdict, verify_pair

_ROUNDS = 4


class Comparisons:
    """The verdicts reached so far on images that are numbered in the order of their checksums."""

    def __init__(self, checksums: Sequence[str], paths: Mapping[str, str], cache: Cache):
        self._checksums, self._paths, self._cache = checksums, paths, cache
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

    def verify_candidates(self, votes: Mapping[Pair, int]) -> None:
        """Judge the best-supported pairs that would join two sets, then others where those failed.

        Each round is a forest, so even a thousand frames of one scene cost about a thousand comparisons.
        """
        waiting = sorted(votes, key=lambda pair: (-votes[pair], pair))
        for _ in range(_ROUNDS):
            sets = join_pairs(len(self), self.links(Relation.SCENE)).tolist()
            failures = Counter(p for pair, verdict in self.verdicts.items() if not verdict.relation for p in pair)
            waiting = [pair for pair in waiting if pair not in self.verdicts and sets[pair[0]] != sets[pair[1]]]
            chosen, hopeful = [], Counter[int]()
            joined = DisjointSet({sets[image] for pair in waiting for image in pair})
            for pair in waiting:
                patience = _patience(votes[pair])
                is_tried = any(failures[p] + (hopeful[p] if votes[pair] < 6 else 0) < patience for p in pair)
                if is_tried and joined.merge(sets[pair[0]], sets[pair[1]]):
                    chosen.append(pair)
                    hopeful.update(pair)
            self.verify(chosen)


def _patience(votes: int) -> int:
    """After how many failures an image gives up on a candidate: every revolver on white resembles dozens of others."""
    return 2 if votes < 12 else 4
