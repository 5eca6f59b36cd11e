"""Joining several ways of grouping images into one."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def join_pairs(count: int, pairs: ArrayLike | Collection[tuple[int, int]]) -> np.ndarray:
    """Return, for each of `count` things, the number of the set into which the pairs join it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]


def join_groups(files: pd.Series, *groupings: pd.Series) -> pd.Series:
    """Return the groups in which images meet whenever any grouping puts them together.

    Each takes its smallest name in the first grouping that has one for it or, failing that, its smallest file.
    """
    groupings = tuple(grouping for grouping in groupings if grouping.notna().any())
    if len(groupings) < 2:
        names = groupings[0].to_numpy(object) if groupings else files.to_numpy(object)
        return pd.Series(np.where(pd.isna(names), files.to_numpy(object), names), dtype=object)
    sets = join_keys(*groupings)
    names = np.full(len(sets), None, object)
    for grouping in (*groupings, files):
        values = pd.Series(grouping.to_numpy(object), dtype=object)
        free = pd.isna(names)[sets] & values.notna()
        free[free] = grouping is files or ~values[free].isin(names)
        named, smallest = smallest_of_each(sets[free], values[free].to_numpy())
        names[named] = smallest
    return pd.Series(names[sets], dtype=object)


def join_keys(*keyings: pd.Series | np.ndarray) -> np.ndarray:
    """Return the number of each row's set, joining rows that share a key, other than a missing one, in any keying."""
    links = []
    for keys in keyings:
        codes = pd.factorize(keys)[0]
        rows = np.flatnonzero(codes >= 0)
        links.append(np.column_stack([rows, rows[np.unique(codes[rows], return_index=True)[1]][codes[rows]]]))
    return join_pairs(len(keyings[0]), np.vstack(links))


def smallest_of_each(sets: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct sets, and the smallest name in each."""
    order = np.argsort(sets, kind="stable")
    distinct, firsts = np.unique(sets[order], return_index=True)
    return distinct, np.minimum.reduceat(names[order], firsts)
