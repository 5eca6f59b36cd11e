"""The search that places groups so that every split looks like the whole."""

from dataclasses import dataclass

import numpy as np

from gunset.splits.divergence import js_divergence

# Relative to scale JS, and set on YouTube-GDD's labels: a size 2% off costs as much as a JS of 2e-5.
_CLASS_SCALE_WEIGHT, _SIZE_WEIGHT = 0.04, 0.05
_SHARE_WEIGHTS = (2e-4, 0.02, 8e-4)  # Of each class's boxes, each tally, and the groups.
_SIZE_SLACK, _FINE_JS = 0.015, 4e-5
_EMPTY_SPLIT, _CLASS_NOT_IN_TRAIN, _CLASS_NOT_IN_SPLIT = 1e12, 10.0, 0.02
_ATTEMPTS, _ROUNDS, _SAMPLE, _POOL = 3, 1500, 20, 4000
_FEWEST_ROUNDS = 150  # For a few newcomers to a large frozen split, which can change little.
_FIRST_HEAT, _LAST_HEAT = 3e-3, 1e-6


@dataclass
class Groups:
    """One row for each group. `objects` is (class, scale) counts, and `tallies` what else each split should share."""

    sizes: np.ndarray
    objects: np.ndarray
    tallies: np.ndarray


def deal(sizes: np.ndarray, shares: np.ndarray, placed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each group's split, giving those at -1 in `placed`, in random order, to the split most in need."""
    placed = placed.copy()
    wanted = reachable_shares(sizes, shares, placed) * sizes.sum()
    held = np.bincount(placed[placed >= 0], sizes[placed >= 0], len(shares))
    free = rng.permutation(np.flatnonzero(placed < 0))
    # A large group that came last would overfill whichever split took it.
    large = sizes[free] > wanted[shares > 0].min() / 4
    free = np.concatenate([free[large][np.argsort(-sizes[free[large]], kind="stable")], free[~large]])
    need = np.where(shares > 0, wanted - held, -np.inf).tolist()
    empty = [split for split in np.flatnonzero(shares) if not held[split]]
    for left, group in zip(range(len(free), 0, -1), free, strict=True):
        split = max(empty if left <= len(empty) else range(len(need)), key=need.__getitem__)
        placed[group] = split
        need[split] -= sizes[group]
        empty = [other for other in empty if other != split]
    return placed


def reachable_shares(sizes: np.ndarray, shares: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """Return the shares to aim at: a split that fixed groups already overfill stays as it is."""
    held = np.bincount(placed[placed >= 0], sizes[placed >= 0], len(shares)) / max(sizes.sum(), 1)
    full = np.zeros(len(shares), bool)
    while True:
        aims = np.where(full, held, shares * (1 - held[full].sum()) / max(shares[~full].sum(), 1e-12))
        if not (over := held > aims + 1e-12).any():
            return aims
        full |= over


def balance(groups: Groups, shares: np.ndarray, fixed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each group's split. Those that `fixed` places stay; the first split is the one that must see every class.

    Rounds are counted, not timed, so that a seed gives the same split on a fast machine and a slow one.
    """
    aims = reachable_shares(groups.sizes, shares, fixed)
    held = np.bincount(fixed[fixed >= 0], groups.sizes[fixed >= 0], len(shares))
    open_splits = np.flatnonzero(aims * groups.sizes.sum() > held + 1e-6)
    if not (fixed < 0).any() or len(open_splits) < 2:
        return deal(groups.sizes, shares, fixed, rng)
    cost = _Cost(groups, aims)
    attempts: list[np.ndarray] = []
    # An attempt can settle with the wrong large groups in a small split, and only a new start gets out of that.
    while len(attempts) < _ATTEMPTS and not (attempts and cost.worst_scale_js(attempts[-1]) < 1.5 * _FINE_JS):
        attempts.append(_anneal(cost, deal(groups.sizes, shares, fixed, rng), fixed < 0, open_splits, rng))
    return min(attempts, key=lambda placed: cost.of_all(cost.totals(placed)))


def _anneal(
    cost: "_Cost", placed: np.ndarray, free: np.ndarray, open_splits: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each round weighs every move and swap among a sample of two splits' groups, and makes one of the best."""
    totals = cost.totals(placed)
    best, best_cost = placed, cost.of_all(totals)
    # The last row is a group of nothing, to swap with which is to move.
    rows, nothing = np.vstack([cost.rows, np.zeros(cost.rows.shape[1])]), len(placed)
    placed = np.append(placed, -1)
    # A group that holds much of something rare decides the balance, so it is tried more often.
    influence = np.sqrt((cost.rows / cost.rows.sum(0)).max(1) + 1e-12)
    pool = _sample(np.flatnonzero(free), influence, _POOL, rng)
    sample = max(4, min(_SAMPLE, int(_SAMPLE * (24 / rows.shape[1]) ** 0.5)))
    # Few groups need few rounds; among very many, any one matters little and the noise must be as small.
    rounds = min(_ROUNDS, 15 * len(pool), max(_FEWEST_ROUNDS, int(10 * _ROUNDS * free.mean())))
    heats = np.geomspace(_FIRST_HEAT, _LAST_HEAT, rounds) * min(1, 500 / nothing) ** 2
    for number, heat in enumerate(heats):
        a, b = rng.permutation(open_splits)[:2]
        from_a, from_b = (np.append(_sample(pool[placed[pool] == s], influence, sample, rng), nothing) for s in (a, b))
        change = rows[from_b][None] - rows[from_a][:, None]
        # Sizes are held loosely at first, or a large group could never change sides.
        stiffness = (heats[-1] / heat) ** 0.75
        after = cost(totals[a] + change, a, stiffness) + cost(totals[b] - change, b, stiffness)
        # Noise that fades lets early rounds take a step that only pays off with the next one.
        i, j = np.unravel_index((after - heat * rng.gumbel(size=after.shape)).argmin(), after.shape)
        placed[from_a[i]], placed[from_b[j]] = b, a
        totals[a] += change[i, j]
        totals[b] -= change[i, j]
        if number >= 0.9 * (len(heats) - 1) and (now := cost.of_all(totals)) < best_cost:
            best, best_cost = placed[:nothing].copy(), now
    return best


def _sample(groups: np.ndarray, influence: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if len(groups) <= count:
        return groups
    return groups[np.argpartition(rng.exponential(size=len(groups)) / influence[groups], count)[:count]]


class _Cost:
    """How far a split's totals are from its share of the whole. Totals are sums of `rows`."""

    def __init__(self, groups: Groups, shares: np.ndarray) -> None:
        cells = groups.objects.reshape(len(groups.sizes), -1)
        classes = groups.objects.sum(2)
        blocks = [
            groups.sizes[:, None],
            groups.objects.sum(1),
            cells,
            classes,
            groups.tallies,
            groups.sizes[:, None] > 0,
        ]
        blocks = [block[:, block.any(0)] for block in blocks]
        ends = np.cumsum([block.shape[1] for block in blocks])
        _, self._scales, self._cells, self._classes, *_ = (slice(*pair) for pair in zip([0, *ends], ends, strict=False))
        self._shared = slice(self._classes.start, None)
        self._share_weights = np.repeat(_SHARE_WEIGHTS, [block.shape[1] for block in blocks[3:]])
        self.rows = np.hstack(blocks).astype(float)
        self._whole, self._shares = self.rows.sum(0), shares
        self._can_reach_all = np.count_nonzero(blocks[3], axis=0) >= np.count_nonzero(shares)

    def totals(self, placed: np.ndarray) -> np.ndarray:
        return np.array([self.rows[placed == split].sum(0) for split in range(len(self._shares))])

    def of_all(self, totals: np.ndarray) -> float:
        return float(sum(self(total, split) for split, total in enumerate(totals)))

    def worst_scale_js(self, placed: np.ndarray) -> float:
        return float(js_divergence(self.totals(placed)[:, self._scales], self._whole[self._scales]).max())

    def __call__(self, totals: np.ndarray, split: int, stiffness: float = 1) -> np.ndarray:
        whole, wanted = self._whole, self._whole * self._shares[split]
        size_error = np.abs(totals[..., 0] - wanted[0]) / max(wanted[0], 1)
        cost = _SIZE_WEIGHT * size_error**2 + stiffness * np.maximum(size_error - _SIZE_SLACK, 0) ** 2
        cost = cost + _EMPTY_SPLIT * (totals[..., 0] == 0) * (wanted[0] > 0)
        # Counting the last stretch thrice stops one split from hoarding the rare boxes that two need.
        scale_js = js_divergence(totals[..., self._scales], whole[self._scales])
        cost += scale_js + 2 * np.clip(scale_js - _FINE_JS, 0, 10 * _FINE_JS)
        cost += _CLASS_SCALE_WEIGHT * js_divergence(totals[..., self._cells], whole[self._cells])
        # Adding 5 keeps a source of a few images from outweighing everything else.
        cost += ((totals - wanted)[..., self._shared] / (wanted[self._shared] + 5)) ** 2 @ self._share_weights
        absent = totals[..., self._classes] == 0
        return cost + (absent * (_CLASS_NOT_IN_SPLIT * self._can_reach_all + _CLASS_NOT_IN_TRAIN * (split == 0))).sum(
            -1
        )
