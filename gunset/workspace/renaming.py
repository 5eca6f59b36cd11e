"""Following a dataset that was renamed in datasets.yaml, so that its work stays with it."""

from gunset.core.class_names import class_key
from gunset.store.decisions import datasets_with_work, decide, rename_dataset
from gunset.workspace.project import Project

_SET_ASIDE = " (set aside)"


def follow_rename(project: Project) -> None:
    """Take over the work of the dataset that this one was, or stop if there is no telling which that is."""
    catalogue, name = project.catalogue, project.name
    if (old := _former_name(project)) is None:
        return
    with catalogue.transaction():
        gathered, aside = catalogue.step(name, "gather"), name + _SET_ASIDE
        while aside in datasets_with_work(catalogue):
            aside += "+"
        rename_dataset(catalogue, name, aside)
        rename_dataset(catalogue, old, name)
        catalogue.query("DELETE FROM steps WHERE dataset = ? AND step IN ('gather', 'report')", name)
        if gathered:
            catalogue.record_step(name, "gather", gathered)
        decide(catalogue, name, "rename", subject=old)


def left_behind(project: Project) -> list[str]:
    """Return the datasets whose labels, marks or split the store holds, and which datasets.yaml no longer names."""
    return [
        name
        for name in datasets_with_work(project.catalogue)
        if name not in project.file.config.datasets and _SET_ASIDE not in name
    ]


def _former_name(project: Project) -> str | None:
    name, stated, datasets = project.name, project.config.renamed_from, project.file.config.datasets
    renames = project.catalogue.query("SELECT subject, dataset FROM decisions WHERE command = 'rename' ORDER BY id")
    if stated is False or (stated, name) in renames:
        return None
    if stated:
        if stated in datasets:
            raise project.error(
                f"{stated} is still in this file; take it out, or take out 'renamed_from'.", "renamed_from"
            )
        if stated in left_behind(project):
            return stated
        if others := left_behind(project):
            raise project.error(f"the workspace has no work of {stated}, only of {', '.join(others)}.", "renamed_from")
    if project.result("curate"):
        return None
    if (heir := dict(renames).get(name)) in datasets and heir != name:
        raise project.error(
            f"{name} was renamed to {heir}, which now has its labels, marks and split; take {heir} out to get them "
            f"back, or add 'renamed_from: false' to start {name} afresh."
        )
    claimed = {config.renamed_from for config in datasets.values()}
    shares = {old: _share_held(project, old) for old in left_behind(project) if old not in claimed}
    shares = {old: share for old, share in shares.items() if share or shares_a_source_name(project, old)}
    if not shares:
        return None
    old = max(shares, key=shares.__getitem__)
    if len(shares) == 1 and shares[old] >= 0.5 and _keeps_the_classes(project, old) and not _has_rival(project):
        return old
    raise project.error(
        f"{name} has images or sources of {' and '.join(shares)}, whose labels, marks and split the "
        "workspace still holds. Add "
        f"'renamed_from: {old}' to take those over, "
        "or 'renamed_from: false' to start afresh."
    )


def _share_held(project: Project, old: str) -> float:
    """Return the share of a former dataset's images that this one has, by their content or by their names."""
    sql = "SELECT file, identity FROM memberships JOIN identities USING (sha256) WHERE dataset = ?"
    theirs, names, identities = project.catalogue.query(sql, old), set(), set()
    for source in project.sources:
        sql = "SELECT file, identity FROM sightings JOIN identities USING (sha256) WHERE source_key = ? AND present"
        for file, identity in project.catalogue.query(sql, source.key):
            names.add(f"{source.name}/{file}".rpartition(".")[0])
            identities.add(identity)
    held = sum(file.rpartition(".")[0] in names or identity in identities for file, identity in theirs)
    return held / max(len(theirs), 1)


def shares_a_source_name(project: Project, old: str) -> bool:
    gathered = project.catalogue.step(old, "gather")
    return gathered is not None and any(source.name in gathered.result["sources"] for source in project.sources)


def _keeps_the_classes(project: Project, old: str) -> bool:
    curated, labels = project.catalogue.step(old, "curate"), project.config.classes
    known = {class_key(label) for name, aliases in labels.items() for label in (name, *aliases)}
    return curated is not None and {*map(class_key, curated.result["classes"])} <= known


def _has_rival(project: Project) -> bool:
    """Whether another dataset that has never been built shares a source with this one."""
    keys = {source.key for source in project.sources}
    others = (
        Project(name, project.file, project.catalogue) for name in project.file.config.datasets if name != project.name
    )
    return any(
        other.config.renamed_from is None and not other.result("curate") and keys & {s.key for s in other.sources}
        for other in others
    )
