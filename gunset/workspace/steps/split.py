"""The split step: placing new images, and freezing the result as a numbered version."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from gunset.core.dataset import Dataset, in_split_order
from gunset.core.errors import GunsetError
from gunset.core.results import FrozenSplit
from gunset.curation.augmentation import is_augmented
from gunset.curation.grouping import find_groups
from gunset.curation.leaks import find_leaked
from gunset.splits.placement import split_dataset
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.store.members import Placement, Version
from gunset.store.tombstones import load_lookalikes
from gunset.workspace.current import load_curated
from gunset.workspace.labels.source_sets import class_map
from gunset.workspace.project import Project


def freeze_split(project: Project, key: str, resplit: bool, curated: Dataset | None) -> None:
    catalogue, name, settings = project.catalogue, project.name, project.config.split
    everything = load_curated(project) if curated is None else curated
    last, described = members.latest_version(catalogue, name), settings.model_dump(mode="json")
    # Editing the split's settings asks for a new one as plainly as --resplit does.
    base = last if last and not resplit and settings.asks_the_same(last.settings) else None
    placements = members.placements(catalogue, name, base)
    everything = everything.assign(previous=_previous(everything, placements))
    private = everything.images["source"].isin([s.name for s in project.sources if not s.settings.publish])
    dataset = everything.assign(
        inherited=_inherited(project, everything, placements),
        private=everything.images["siblings"].isin(everything.images["siblings"][private]),
    ).usable()
    images = dataset.images
    groups = images["group"] if settings.method == "folds" else _groups_without_newcomers(project, dataset)
    known = {key: images[key] for key in ("siblings", "previous", "inherited", "private")}
    known["augmented"] = is_augmented(dataset, catalogue.findings(name, "curate"))
    try:
        result = split_dataset(dataset, settings, pinned=images["split"], **known)
    except GunsetError as error:
        raise project.error(str(error), "split") from error

    placed = result.dataset.assign(group=groups).select(result.dataset.images["split"].notna())
    content = members.labels_digest(placed, "file", "source", "split", "group")
    number = last.version + 1 if last else 1
    maps = {source.name: class_map(project, source) for source in project.sources}
    fresh = Version(number, base.grown_from if base else number, content, placed.classes, maps, described)
    version = base if base and base.digest == content else fresh
    summary: FrozenSplit = {
        "version": version.version,
        "grown_from": version.grown_from,
        "method": settings.method,
        "table": result.table,
        "folds": result.folds,
        "held_out": len(dataset) - len(placed),
        "leaked": int(find_leaked(placed.images).sum()),
    }
    if emptied := emptied_splits(placements, placed):
        summary["emptied"] = emptied
    with catalogue.transaction():
        if version is fresh:
            members.freeze(catalogue, name, version, placed)
        catalogue.record_step(name, "split", Step(key, dict(summary)), result.findings)


def emptied_splits(placements: list[Placement], dataset: Dataset) -> list[str]:
    """Return the splits that have had images since the last fresh split, and have none in `dataset`."""
    return in_split_order({each.split for each in placements} - set(dataset.images["split"].tolist()))


def _previous(dataset: Dataset, placements: list[Placement]) -> pd.Series:
    """Return the split that each image has had. An image keeps it when its file is renamed."""
    keys = list(zip(dataset.images["file"].tolist(), dataset.images["identity"].tolist(), strict=True))
    exact = {(each.file, each.identity): each.split for each in placements}
    still_there = {
        key[1] for key, usable in zip(keys, dataset.is_usable.tolist(), strict=True) if usable and key in exact
    }
    renamed = _furthest_from_train(
        (each.identity, each.split) for each in placements if each.identity not in still_there
    )
    return pd.Series([exact.get(key) or renamed.get(key[1]) for key in keys], dtype=object)


def _inherited(project: Project, dataset: Dataset, placements: list[Placement]) -> pd.Series:
    """Return, for newcomers, the split that their relatives have left, or a test scene could reach train."""
    images = dataset.images
    in_split = set(images["identity"][dataset.is_usable & images["previous"].notna()].tolist())
    former = [each for each in placements if each.identity not in in_split]
    splits = _furthest_from_train((each.identity, each.split) for each in former)
    pairs = [*load_lookalikes(project.catalogue), *((identity, identity) for identity in splits)]
    own = images["identity"].map(
        _furthest_from_train((ours, splits[theirs]) for ours, theirs in pairs if theirs in splits)
    )
    claims = [*zip(images["group"][own.notna()], own.dropna(), strict=True), *((e.group, e.split) for e in former)]
    return images["group"].map(_furthest_from_train(claims)).astype(object).where(images["previous"].isna())


def _furthest_from_train(claims: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Take (key, split), and return a split for each key: test before val, and val before train."""
    return dict(sorted(claims, key=lambda claim: (claim[1] == "test", claim[1] != "train")))


def _groups_without_newcomers(project: Project, dataset: Dataset) -> pd.Series:
    """Return the groups to freeze: where one reaches two frozen splits, its old images are grouped again alone.

    If they still meet, a setting or a mark has shown the frozen split to be wrong, and only moving images mends that.
    """
    images, remedy = dataset.images, f"run 'gunset build {project.name} --resplit' to split afresh."
    is_old = images["previous"].notna()
    if len(moved := images[is_old & images["split"].notna() & (images["split"] != images["previous"])]):
        file, previous, demanded = moved.iloc[0][["file", "previous", "split"]]
        raise project.error(f"{file} is frozen in {previous}, not {demanded}; {remedy}", "sources")
    contested = is_old & (images["previous"].groupby(images["group"]).transform("nunique") > 1)
    if not contested.any():
        return images["group"]
    old = dataset.assign(group=images["declared_group"]).select(contested)
    by_scene = [source.name for source in project.sources if source.settings.group_by is None]
    search = partial(find_groups, old, old.images["source"].isin(by_scene), cache=project.catalogue)
    # Frames that are only now seen to be one video count as leaks, which stops a release but not the build.
    groups, scenes = (search(with_series=with_series)[0]["group"] for with_series in (True, False))
    # A source that keeps its published split keeps its leaks too.
    ours = old.images.assign(group=scenes, split=old.images["previous"])[old.images["split"].isna()]
    if (leaked := find_leaked(ours)).any():
        raise project.error(f"the group {ours['group'][leaked].iloc[0]} lies in two frozen splits; {remedy}", "split")
    return images["group"].mask(contested, groups.set_axis(images.index[contested]))
