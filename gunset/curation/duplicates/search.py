"""The whole search, from a dataset to its table of duplicates."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gunset.core.cache import Cache, compute_cached
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.names import roboflow_original
from gunset.curation.duplicates.clusters import find_leaders
from gunset.curation.duplicates.comparisons import Comparisons, join_pairs
from gunset.curation.duplicates.features import FEATURES_METHOD, describe_picture
from gunset.curation.duplicates.keeping import Candidate, choose_twins, list_candidates
from gunset.curation.duplicates.nominations import Pair, nominate_pairs, pair_namesakes
from gunset.curation.duplicates.scenes import link_scenes, link_siblings
from gunset.curation.duplicates.tuning import tuned_for_small_pictures


class Duplicates(NamedTuple):
    """`table` has a row for each picture: `file`, `cluster`, `siblings`, `group`, `keep` and `twin`.

    Each cluster lies within a set of siblings, and each of those within a group. A set is named by its smallest
    `file`. `twin` is the kept copy of a dropped picture.
    """

    table: pd.DataFrame
    findings: list[Finding]


@tuned_for_small_pictures()
def find_duplicates(dataset: Dataset, *, cache: Cache | None = None, frozen: Collection[str] = ()) -> Duplicates:
    """Find copies, siblings and groups, and choose which copies to keep; files in `frozen` are kept first."""
    dataset = with_checksums(dataset)
    images = dataset.images
    files = images["file"].tolist()
    paths = {sha256: str(path) for sha256, path in zip(images["sha256"], images["path"], strict=True) if path}
    features = compute_cached(describe_picture, paths, FEATURES_METHOD, cache, "Describing pictures")

    # From here on a picture is a distinct readable file, numbered by checksum so that the input's order is lost.
    checksums = sorted(sha256 for sha256 in paths if features[sha256])
    numbers = {sha256: number for number, sha256 in enumerate(checksums)}
    rows = [
        numbers.get(sha256) if path else None for sha256, path in zip(images["sha256"], images["path"], strict=True)
    ]
    sightings: list[list[Candidate]] = [[] for _ in checksums]
    for picture, candidate in zip(rows, list_candidates(dataset, frozen), strict=True):
        if picture is not None:
            sightings[picture].append(candidate)
    namesakes = pair_namesakes(
        (name, picture)
        for picture, seen in enumerate(sightings)
        for row in seen
        if (name := roboflow_original(row.file))
    )

    packed = [features[sha256] for sha256 in checksums]
    comparisons = Comparisons(checksums, [paths[sha256] for sha256 in checksums], packed, cache)
    comparisons.judge_nominees(nominate_pairs(packed, namesakes))
    comparisons.judge(namesakes)
    leaders = find_leaders(comparisons, [min(seen).priority for seen in sightings])
    twins, findings = _drop_copies(sightings, leaders, comparisons)

    def sets_of(links: Iterable[Pair]) -> list[int | None]:
        sets = join_pairs(len(checksums), links)
        return [None if picture is None else sets[picture] for picture in rows]

    table = pd.DataFrame(
        {
            "file": files,
            "cluster": _name_sets(files, sets_of(enumerate(leaders))),
            "siblings": _name_sets(files, sets_of(link_siblings(comparisons, leaders, namesakes))),
            "group": _name_sets(files, sets_of(link_scenes(comparisons, len(checksums))), images["group"].tolist()),
            "keep": [file not in twins for file in files],
            "twin": [twins.get(file) for file in files],
        },
        dtype=object,
    )
    return Duplicates(table.astype({"keep": bool}), sorted(findings))


def _drop_copies(
    sightings: list[list[Candidate]], leaders: list[int], comparisons: Comparisons
) -> tuple[dict[str, str], list[Finding]]:
    clusters: dict[int, list[tuple[Candidate, np.ndarray]]] = defaultdict(list)
    for picture, leader in enumerate(leaders):
        clusters[leader] += [(row, comparisons.between(picture, leader).affine) for row in sightings[picture]]
    twins: dict[str, str] = {}
    findings = []
    for leader, members in clusters.items():
        best = min(sightings[leader])
        others = sorted((member for member in members if member[0] is not best), key=lambda member: member[0])
        dropped, found = choose_twins(best, others)
        twins |= dropped
        findings += found
    return twins, findings


def _name_sets(files: list[str], *keyings: Sequence[Hashable]) -> list[str]:
    """Join rows that share a key other than None in any keying, and return the smallest file in each row's set."""
    links = []
    for keys in keyings:
        firsts: dict[Hashable, int] = {}
        links += [(row, firsts.setdefault(key, row)) for row, key in enumerate(keys) if key is not None]
    sets = join_pairs(len(files), links)
    names: dict[int, str] = {}
    for row in sorted(range(len(files)), key=files.__getitem__):
        names.setdefault(sets[row], files[row])
    return [names[sets[row]] for row in range(len(files))]
