"""The whole search, from a dataset to its table of duplicates."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pandas as pd

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset
from gunset.core.file_names import roboflow_original
from gunset.core.findings import Finding
from gunset.core.groups import join_keys, join_pairs, smallest_of_each
from gunset.curation.duplicates.candidates import Pair, find_candidate_pairs, pair_namesakes
from gunset.curation.duplicates.cluster import Comparisons, find_leaders, link_scenes, link_siblings
from gunset.curation.duplicates.geometry import one_opencv_thread
from gunset.curation.duplicates.index import index_images
from gunset.curation.duplicates.keeping import Candidate, choose_kept_copies, list_candidates
from gunset.curation.duplicates.verify import Relation


class Duplicates(NamedTuple):
    """`table` has a row for each image: `file`, `cluster`, `siblings`, `group`, `keep` and `twin`.

    Each cluster lies within a set of siblings, and each of those within a group. A set is named by its smallest
    `file`. `twin` is the kept copy of a dropped image.
    """

    table: pd.DataFrame
    findings: list[Finding]


@one_opencv_thread()
def find_duplicates(
    dataset: Dataset,
    *,
    cache: Cache | None = None,
    precedence: Mapping[str, int] | None = None,
    name: str | None = None,
) -> Duplicates:
    """Find copies, siblings and groups, and choose which copies to keep: first those of lowest `precedence`, by file.

    Under a `name`, the cache also remembers the search, so that the next need only look for new images' matches.
    """
    dataset = with_checksums(dataset)
    files = dataset.images["file"].to_numpy()
    with nullcontext(cache) if cache else temporary_cache() as kept:
        numbers, namesakes, comparisons = _compare_images(dataset.images, kept, name)
        rivals = _rival_rows(dataset, numbers, comparisons, precedence or {})
        leaders = find_leaders(comparisons, {image: min(seen).priority for image, seen in rivals.items()})
    kept_copies, findings = _drop_copies(rivals, leaders, comparisons)

    def name_sets(links: list[Pair], *keyings: pd.Series) -> np.ndarray:
        keys = np.append(join_pairs(len(comparisons), links), np.nan)[numbers]
        sets = join_keys(keys, *keyings)
        return smallest_of_each(sets, files)[1][sets]

    copies = list(leaders.items())
    table = pd.DataFrame(
        {
            "file": files,
            "cluster": name_sets(copies),
            "siblings": name_sets(copies + link_siblings(comparisons, namesakes)),
            "group": name_sets(link_scenes(comparisons), dataset.images["group"]),
            "keep": [file not in kept_copies for file in files],
            "twin": [kept_copies.get(file) for file in files],
        },
        dtype=object,
    )
    return Duplicates(table.astype({"keep": bool}), sorted(findings))


def _compare_images(images: pd.DataFrame, cache: Cache, name: str | None) -> tuple[np.ndarray, set[Pair], Comparisons]:
    """Return the number of each row's image, which is -1 if it cannot be read, the namesakes and the verdicts."""
    checksums = images["sha256"].where(images["path"].notna(), None)
    paths = {
        sha256: str(path) for sha256, path in zip(checksums.tolist(), images["path"].tolist(), strict=True) if path
    }
    index = index_images(paths, cache)
    numbers = pd.Index(index.checksums, dtype=object).get_indexer(checksums)
    namesakes = pair_namesakes(
        (original, image)
        for file, image in zip(images["file"].tolist(), numbers.tolist(), strict=True)
        if image >= 0 and ".rf." in file and (original := roboflow_original(file))
    )
    votes, comparisons = find_candidate_pairs(index, namesakes, cache, name), Comparisons(index.checksums, paths, cache)
    del index  # The largest thing in memory.
    comparisons.verify_candidates(votes)
    comparisons.verify(namesakes)
    return numbers, namesakes, comparisons


def _rival_rows(
    dataset: Dataset, numbers: np.ndarray, comparisons: Comparisons, precedence: Mapping[str, int]
) -> dict[int, list[Candidate]]:
    """Return the rows of each image that has several, or that is like another image."""
    has_rival = np.isin(numbers, comparisons.links(Relation.ALIKE)) | pd.Series(numbers).duplicated(keep=False)
    has_rival &= numbers >= 0
    rivals = defaultdict(list)
    candidates = list_candidates(dataset.select(has_rival), precedence)
    for image, candidate in zip(numbers[has_rival].tolist(), candidates, strict=True):
        rivals[image].append(candidate)
    return rivals


def _drop_copies(
    rivals: dict[int, list[Candidate]], leaders: dict[int, int], comparisons: Comparisons
) -> tuple[dict[str, str], list[Finding]]:
    clusters: dict[int, list[tuple[Candidate, np.ndarray]]] = defaultdict(list)
    for image, rows in rivals.items():
        leader = leaders.get(image, image)
        clusters[leader] += [(row, comparisons.between(image, leader).affine) for row in rows]
    kept_copies: dict[str, str] = {}
    findings = []
    for leader, members in clusters.items():
        best = min(rivals[leader])
        others = sorted((member for member in members if member[0] is not best), key=lambda member: member[0])
        dropped, found = choose_kept_copies(best, others)
        kept_copies |= dropped
        findings += found
    return kept_copies, findings
