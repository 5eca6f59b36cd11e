"""The split step: placing new pictures, and freezing the result as a numbered version."""

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.jobs.grouping import find_groups
from gunset.splits.groups import find_leaked
from gunset.splits.placement import split_dataset
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.store.members import Version
from gunset.workspace.classes import class_map
from gunset.workspace.opening import Project
from gunset.workspace.standing import load_curated


def freeze_split(project: Project, key: str, resplit: bool, curated: Dataset | None) -> None:
    catalogue, name, settings = project.catalogue, project.name, project.config.split
    everything = load_curated(project) if curated is None else curated
    last, described = members.latest_version(catalogue, name), settings.model_dump(mode="json")
    # Editing the split's settings asks for a new one as plainly as --resplit does.
    base = last if last and not resplit and last.settings == described else None
    everything = everything.assign(
        previous=_previous(everything, members.placements(catalogue, name, base) if base else [])
    )
    dataset = everything.usable()
    images = dataset.images
    groups = images["group"] if settings.method == "folds" else _groups_without_newcomers(project, dataset)
    try:
        result = split_dataset(
            dataset, settings, siblings=images["siblings"], previous=images["previous"], pinned=images["split"]
        )
    except GunsetError as error:
        raise project.error(str(error), "split") from error

    placed = result.dataset.assign(group=groups).select(result.dataset.images["split"].notna())
    content = members.labels_digest(placed, "file", "source", "split", "group")
    number = last.version + 1 if last else 1
    maps = {source.name: class_map(project, source) for source in project.sources}
    fresh = Version(number, base.grown_from if base else number, content, placed.classes, maps, described)
    version = base if base and base.digest == content else fresh
    summary = {
        "version": version.version,
        "grown_from": version.grown_from,
        "method": settings.method,
        "table": result.table,
        "folds": result.folds,
        "held_out": len(dataset) - len(placed),
        "leaked": int(find_leaked(placed.images).sum()),
    }
    with catalogue.transaction():
        if version is fresh:
            members.freeze(catalogue, name, version, placed)
        catalogue.record_step(name, "split", Step(key, summary), result.findings)


def _previous(dataset: Dataset, placements: list[tuple[str, str, str]]) -> pd.Series:
    """Return the split that each picture has had. A picture keeps it when its file is renamed."""
    identities = list(zip(dataset.images["file"].tolist(), dataset.images["sha256"].tolist(), strict=True))
    exact = {(file, sha256): split for file, sha256, split in placements}
    still_there = {
        identity[1]
        for identity, usable in zip(identities, dataset.is_usable.tolist(), strict=True)
        if usable and identity in exact
    }
    renamed = {sha256: split for _, sha256, split in placements if sha256 not in still_there}
    return pd.Series([exact.get(identity) or renamed.get(identity[1]) for identity in identities], dtype=object)


def _groups_without_newcomers(project: Project, dataset: Dataset) -> pd.Series:
    """Return the groups to freeze: where one reaches two frozen splits, its old pictures are grouped again alone.

    If they still meet, a setting or a mark has shown the frozen split to be wrong, and only moving pictures mends that.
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
    groups = find_groups(old, old.images["source"].isin(by_scene), cache=project.catalogue)[0]["group"]
    # A source that keeps its published split keeps its leaks too.
    ours = old.images.assign(group=groups, split=old.images["previous"])[old.images["split"].isna()]
    if (leaked := find_leaked(ours)).any():
        raise project.error(f"the group {ours['group'][leaked].iloc[0]} lies in two frozen splits; {remedy}", "split")
    return images["group"].mask(contested, groups.set_axis(images.index[contested]))
