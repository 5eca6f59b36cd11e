"""The whole search, from a dataset to its table of duplicates."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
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
from gunset.curation.duplicates import mosaics
from gunset.curation.duplicates.candidates import Pair, find_candidate_pairs, pair_namesakes, promising_pairs
from gunset.curation.duplicates.cluster import Comparisons, link_namesakes, link_scenes, link_siblings, losses_along
from gunset.curation.duplicates.geometry import one_opencv_thread
from gunset.curation.duplicates.index import index_images, load_traits
from gunset.curation.duplicates.keeping import choose_copies
from gunset.curation.duplicates.series import find_series
from gunset.curation.duplicates.traits import EDITS, count_edits
from gunset.curation.duplicates.verify import Relation

COLUMNS = ["file", "cluster", "siblings", "group", "keep", "twin"]
_MOST_AUGMENTED_VERSIONS = 50  # Roboflow's limit. A commoner name is that of every video's first frame.


class Duplicates(NamedTuple):
    """`table` has a row for each image: `file`, `cluster`, `siblings`, `group`, `keep` and `twin`.

    Each cluster lies within a set of siblings, and each of those within a group. A set is named by its smallest
    `file`. `twin` is the kept copy of a dropped image. Inside gunset it also has the `series`, the `original` of the
    siblings, and the `edits` by which an image differs from that or shows itself to be augmented.
    """

    table: pd.DataFrame
    findings: list[Finding]


class _Compared(NamedTuple):
    """`numbers` has each row's image among the `comparisons`, or -1. `namesakes` share a Roboflow name.

    `is_mosaic` holds only where mosaics were made on purpose.
    """

    numbers: np.ndarray
    traits: np.ndarray
    is_mosaic: np.ndarray
    namesakes: set[Pair]
    comparisons: Comparisons


@one_opencv_thread()
def find_duplicates(
    dataset: Dataset,
    *,
    cache: Cache | None = None,
    precedence: Mapping[str, int] | None = None,
    frozen: Collection[str] = (),
    name: str | None = None,
    with_series: bool = True,
    names: Sequence[str] | None = None,
) -> Duplicates:
    """Find copies, siblings and groups, and choose which copies to keep: first those of lowest `precedence`, by file.

    A `frozen` file is not dropped for one of equal precedence that is not.
    Under a `name`, the cache also remembers the search, so that the next need only look for new images' matches.
    `names` stand in for the files' own wherever a name is evidence, to see what a search of a written copy would.
    """
    dataset = with_checksums(dataset)
    images, files = dataset.images, dataset.images["file"].to_numpy()
    images = images if names is None else images.assign(file=names)
    with nullcontext(cache) if cache else temporary_cache() as kept:
        compared = _compare(images, kept, name)
        numbers, traits, is_mosaic, namesakes, comparisons = compared
        leaders, kept_copies, findings = choose_copies(dataset, numbers, comparisons, precedence or {}, frozen)

    def join(links: list[Pair], *keyings: pd.Series | np.ndarray) -> np.ndarray:
        return join_keys(np.append(join_pairs(len(comparisons), links), np.nan)[numbers], *keyings)

    def named(sets: np.ndarray) -> np.ndarray:
        return smallest_of_each(sets, files)[1][sets]

    copies, by_name = list(leaders.items()), link_namesakes(comparisons, namesakes, numbers[numbers >= 0])
    versions = link_siblings(comparisons, namesakes) + by_name
    siblings, scene_links = join(copies + versions), link_scenes(comparisons) + by_name
    scenes = join(comparisons.links(Relation.SCENE))
    # Mosaics join unrelated photographs into what would pass for one scene.
    series = find_series(images, traits, siblings, scenes, among=(numbers >= 0) & ~is_mosaic & with_series)
    table = pd.DataFrame(
        {
            "file": files,
            "cluster": named(join(copies)),
            "siblings": named(siblings),
            "group": named(join(scene_links, images["group"], series)),
            "keep": [file not in kept_copies for file in files],
            "twin": [kept_copies.get(file) for file in files],
            "series": pd.Series(named(join_keys(series)), dtype=object).where(~np.isnan(series), None),
        },
        dtype=object,
    ).astype({"keep": bool})
    table["original"], table["edits"] = _trace_originals(dataset, table, compared, versions)
    return Duplicates(table, sorted(findings))


def _compare(images: pd.DataFrame, cache: Cache, name: str | None) -> _Compared:
    checksums = images["sha256"].where(images["path"].notna(), None).tolist()
    paths = {sha256: str(path) for sha256, path in zip(checksums, images["path"].tolist(), strict=True) if path}
    traits = load_traits(images, cache)
    names = [roboflow_original(file) if ".rf." in file else None for file in images["file"].tolist()]
    is_mosaic, versions = mosaics.find_mosaics(traits), Counter(filter(None, names))
    # Roboflow draws tiles at random from the images that it augments, which joins them all with no need to look.
    is_mixed = np.array([1 < versions[each or ""] <= _MOST_AUGMENTED_VERSIONS for each in names], bool)
    is_mixed &= mosaics.are_common(traits[is_mixed])
    tiled = np.flatnonzero(is_mosaic & ~is_mixed).tolist()
    tiles = mosaics.describe_tiles(
        {checksums[r]: (paths[checksums[r]], traits["seams"][r].tolist()) for r in tiled}, cache
    )
    paths |= dict.fromkeys(tiles, "")

    index = index_images(paths, cache)
    number = defaultdict(lambda: -1, {sha256: at for at, sha256 in enumerate(index.checksums)})
    numbers = np.array([number[sha256] for sha256 in checksums], int)
    namesakes = pair_namesakes((each, at) for each, at in zip(names, numbers.tolist(), strict=True) if each and at >= 0)
    mixed = numbers[is_mixed & (numbers >= 0)].tolist()
    known = [(number[tile], number[mosaic]) for tile, mosaic in tiles.items() if number[tile] >= 0]
    comparisons = Comparisons(index.checksums, paths, cache, known + [(mixed[0], other) for other in mixed[1:]])
    votes = find_candidate_pairs(index, namesakes, cache, name)
    promising = promising_pairs(votes, index.traits)
    del index  # The largest thing in memory.
    comparisons.verify(namesakes)
    comparisons.verify_candidates(votes, promising)
    return _Compared(numbers, traits, is_mosaic & mosaics.are_common(traits), namesakes, comparisons)


def _trace_originals(
    dataset: Dataset, table: pd.DataFrame, compared: _Compared, versions: list[Pair]
) -> tuple[pd.Series, pd.Series]:
    """Return, for each image, the least edited of its siblings that is kept and usable, and its own edits."""
    numbers, traits, is_mosaic, _, comparisons = compared
    alike = comparisons.links(Relation.ALIKE)
    losses = np.append(losses_along(alike, comparisons), 0)[numbers]
    ranks = {"dropped": ~table["keep"], "waiting": ~dataset.is_usable, "edited": count_edits(traits) + 9 * is_mosaic}
    rivals = table.assign(**ranks, loss=losses.round(3))[table["siblings"].duplicated(keep=False)]
    best = rivals.sort_values([*ranks, "loss", "file"]).reset_index().groupby("siblings")["index"].first()
    originals = table["siblings"].map(best).fillna(table.index.to_series()).to_numpy(int)

    turned = [pair for pair in alike if comparisons.verdicts[pair].is_turned]
    is_version = numbers != numbers[originals]
    marks = {edit: traits[edit] & ~traits[edit][originals] for edit in EDITS}
    marks |= {"tilted": traits["tilted"], "mosaic": is_mosaic}
    marks["turned"] = is_version & np.isin(numbers, turned) & ~traits["tilted"]
    marks["altered"] = is_version & np.isin(numbers, versions) & ~np.any(list(marks.values()), axis=0)
    edits = np.full(len(table), None, object)
    for row in np.flatnonzero(np.any(list(marks.values()), axis=0)):
        edits[row] = "|".join(edit for edit, has in marks.items() if has[row])
    return pd.Series(table["file"].to_numpy()[originals], dtype=object), pd.Series(edits, dtype=object)
