"""Following an image that was saved anew, so that its labels, marks and split stay with it.

An edit to metadata or a new name needs nothing here, since it leaves the identity as it is.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, as_typed
from gunset.curation.duplicates.lookup import find_relatives
from gunset.curation.duplicates.verify import Relation, Verdict
from gunset.release.detail import look_the_same
from gunset.store.decisions import decided_files
from gunset.store.files import stored_path
from gunset.store.identities import load_frames, record_successor
from gunset.store.members import Placement
from gunset.store.tombstones import load_tombstones, note_lookalikes
from gunset.workspace.project import Project


class _Member(NamedTuple):
    file: str
    sha256: str
    identity: str
    group: str
    twin: str | None
    reason: str | None


def follow_images(project: Project, dataset: Dataset, placements: Sequence[Placement], changed: str | None) -> Dataset:
    """Return the dataset with the identities of images that have left it given to their successors.

    `changed` is the user's word on files that may or may not be their old images.
    """
    catalogue, images = project.catalogue, dataset.images
    present, removed = set(images["identity"].tolist()), load_tombstones(catalogue)
    decided = decided_files(catalogue, project.name)
    known = {each.sha256: each.identity for each in placements} | decided
    gone = {sha256 for sha256, identity in known.items() if identity not in present and sha256 not in removed}
    if not gone:
        return dataset
    sql = """SELECT file, sha256, identity, "group", twin, reason FROM memberships JOIN identities USING (sha256)
        WHERE dataset = ?"""
    before = {row[0]: _Member(*row) for row in catalogue.query(sql, project.name)}
    new = images[~images["identity"].isin({*known.values(), *(member.identity for member in before.values())})]
    of_identity = {known[sha256]: sha256 for sha256 in gone}
    left = {file: of_identity[member.identity] for file, member in before.items() if member.identity in of_identity}
    namesakes = {(sha256, left[file]): file for file, sha256 in new[["file", "sha256"]].to_numpy() if file in left}
    # A copy that was dropped for an image takes its place when that leaves, unless a newcomer does.
    stand_ins = {
        (member.sha256, left[member.twin])
        for member in before.values()
        if member.twin in left and member.reason in ("copy", "overruled_copy") and member.identity in present
    }

    def paths(checksums: set[str]) -> dict[str, str]:
        return {sha256: stored_path(catalogue.files_folder, sha256) for sha256 in checksums}

    newcomers = set(new["sha256"])
    wanted, searched = paths(set(of_identity.values())), paths(newcomers | {sha256 for sha256, _ in stand_ins})
    relatives = find_relatives(searched, wanted, catalogue, also=[*namesakes, *stand_ins])
    relatives = {pair: verdict for pair, verdict in relatives.items() if pair[0] in newcomers or pair in stand_ins}
    same = [pair for pair, verdict in relatives.items() if verdict.relation == Relation.COPY and verdict.is_whole]
    followed = {old for sha256, old in same if sha256 in newcomers}
    successors = {
        sha256: (old, np.rint(relatives[sha256, old].affine))
        for sha256, old in sorted(same, key=namesakes.__contains__)
        if sha256 in newcomers or old not in followed
    }
    with_decisions = set(decided.values())
    doubtful = {
        (sha256, old): file
        for (sha256, old), file in namesakes.items()
        if sha256 not in successors
        and known[old] in with_decisions
        and ((sha256, old) in relatives or look_the_same(searched[sha256], wanted[old]))
    }
    if doubtful and changed is None:
        raise _ask(project, sorted(doubtful.values()))
    for sha256, old in doubtful if changed == "same" else ():
        verdict = relatives.get((sha256, old), Verdict(Relation.UNRELATED))
        successors[sha256] = old, np.rint(verdict.affine) if verdict.is_whole else verdict.affine

    with catalogue.transaction():
        for sha256, (old, affine) in successors.items():
            record_successor(catalogue, sha256, old, affine)
        note_lookalikes(
            catalogue, [*(pair for pair in relatives if pair[0] not in successors), *_mates(before, left, placements)]
        )
    frames = load_frames(catalogue, images["sha256"].tolist()) if successors else None
    return dataset.assign(identity=[frames[sha256].identity for sha256 in images["sha256"]]) if frames else dataset


def _mates(before: dict[str, _Member], left: dict[str, str], placements: Sequence[Placement]) -> list[tuple[str, str]]:
    """Pair each image that has no split yet with those of its group that had one and have just left."""
    splits, leavers = {each.identity: each.split for each in placements}, defaultdict[str, dict[str, str]](dict)
    for file, sha256 in left.items():
        if split := splits.get(before[file].identity):
            leavers[before[file].group][split] = sha256
    waiting = (member for member in before.values() if member.identity not in splits and member.group in leavers)
    return [(member.sha256, sha256) for member in waiting for sha256 in leavers[member.group].values()]


def _ask(project: Project, files: list[str]) -> GunsetError:
    others = f" and {len(files) - 1:,} more files" if len(files) > 1 else ""
    build = f"gunset build {as_typed(project.name)} --changed"
    return GunsetError(
        f"{', '.join(files[:1])}{others} changed after being labelled or marked, and may now show something else. "
        f"Run '{build} same' to keep the labels and marks, or '{build} new' to start without them."
    )
