"""The split step: placing new pictures, and freezing the result as a numbered version."""

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.splits.groups import find_leaked
from gunset.splits.placement import split_dataset
from gunset.store import members
from gunset.store.catalogue import Step
from gunset.store.members import Version
from gunset.workspace.classes import class_map
from gunset.workspace.opening import Project


def freeze_split(project: Project, key: str, resplit: bool) -> None:
    catalogue, name, settings = project.catalogue, project.name, project.config.split
    everything = members.load_members(catalogue, name, list(project.config.classes))
    last, described = members.latest_version(catalogue, name), settings.model_dump(mode="json")
    # Editing the split's settings asks for a new one as plainly as --resplit does.
    base = last if last and not resplit and last.settings == described else None
    everything = everything.assign(
        previous=_previous(everything, members.placements(catalogue, name, base) if base else [])
    )
    dataset = everything.usable()
    images = dataset.images
    if settings.method != "folds":
        _refuse_to_move(project, everything)
    try:
        result = split_dataset(
            dataset, settings, siblings=images["siblings"], previous=images["previous"], pinned=images["split"]
        )
    except GunsetError as error:
        raise project.error(str(error), "split") from error

    frozen = result.dataset.images
    if settings.method != "folds":
        # With the newcomer that joined them held out, the old pictures are in separate groups again.
        cut = frozen["group"].isin(frozen["group"][find_leaked(frozen)]) & frozen["split"].notna()
        cut &= ~images["split"].notna().groupby(frozen["group"]).transform("any")
        frozen = frozen.assign(group=frozen["group"].mask(cut, frozen["group"] + " in " + frozen["split"].fillna("")))
    placed = result.dataset.assign(group=frozen["group"]).select(frozen["split"].notna())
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
    identities = list(zip(dataset.images["file"], dataset.images["sha256"], strict=True))
    exact = {(file, sha256): split for file, sha256, split in placements}
    still_there = {
        identity[1]
        for identity, usable in zip(identities, dataset.is_usable, strict=True)
        if usable and identity in exact
    }
    renamed = {sha256: split for _, sha256, split in placements if sha256 not in still_there}
    return pd.Series([exact.get(identity) or renamed.get(identity[1]) for identity in identities], dtype=object)


def _refuse_to_move(project: Project, everything: Dataset) -> None:
    """Stop if new settings or marks show that the frozen split is wrong; only moving pictures could mend it."""
    images, remedy = everything.images, f"run 'gunset build {project.name} --resplit' to split afresh."
    has_newcomer = (
        (images["previous"].isna() & (images["status"] != "rejected")).groupby(images["group"]).transform("any")
    )
    old = images.assign(has_newcomer=has_newcomer)[everything.is_usable & images["previous"].notna()]
    if len(moved := old[old["split"].notna() & (old["split"] != old["previous"])]):
        first = moved.iloc[0]
        raise project.error(
            f"{first['file']} is frozen in {first['previous']}, not {first['split']}; {remedy}", "sources"
        )
    free = old[old["split"].isna()].assign(split=old["previous"])
    leaked = find_leaked(free.assign(group=free["declared_group"])) | (find_leaked(free) & ~free["has_newcomer"])
    if leaked.any():
        group = free["group"][leaked].iloc[0]
        raise project.error(f"the group {group} now lies in more than one frozen split; {remedy}", "split")
