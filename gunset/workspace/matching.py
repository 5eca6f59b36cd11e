"""Finding which of a dataset's images each image in a folder of labels is."""

import re
from collections import defaultdict

import numpy as np

from gunset.core.boxes import is_same_shape
from gunset.core.checksums import with_checksums
from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.findings import Finding
from gunset.core.names import stem_of
from gunset.store.identities import load_frames
from gunset.store.tombstones import load_tombstones
from gunset.workspace.export import ID_LENGTH
from gunset.workspace.opening import Project

_ID_IN_NAME = re.compile(rf"(?<![0-9a-f])[0-9a-f]{{{ID_LENGTH}}}(?![0-9a-f])")


def match_images(project: Project, ours: Dataset, theirs: Dataset) -> tuple[dict[int, int], list[Finding]]:
    """Return our row for each of their rows that has one, and a finding for each that has none.

    An image is known by its bytes, by the checksum that `export` put in its name or its manifest, by its content
    without metadata or, last, by being a copy of ours as a whole.
    """
    catalogue, given = project.catalogue, with_checksums(theirs).images
    rows = defaultdict(list)
    for row, identity in enumerate(ours.images["identity"].tolist()):
        rows[identity].append(row)
    known = [each for each in catalogue.query("SELECT sha256, content, identity FROM identities") if each[2] in rows]
    by_id, by_content = (
        {sha256[:ID_LENGTH]: sha256 for sha256, _, _ in known},
        {content: sha256 for sha256, content, _ in known},
    )

    found: dict[int, str] = {}
    exported = given["source_sha256"].tolist() if "source_sha256" in given else [None] * len(given)
    for row, (file, sha256, source_sha256) in enumerate(
        zip(given["file"].tolist(), given["sha256"].tolist(), exported, strict=True)
    ):
        ids = [(sha256 or "")[:ID_LENGTH], *_ID_IN_NAME.findall(file), (source_sha256 or "")[:ID_LENGTH]]
        if match := next(filter(None, map(by_id.get, ids)), None):
            found[row] = match
    removed = load_tombstones(catalogue)
    rest = given[given["path"].notna() & ~given.index.isin(found.keys()) & ~given["sha256"].isin(removed.keys())]
    for row, pair in zip(rest.index, map_items(file_checksums, rest["path"].tolist(), "Taking checksums"), strict=True):
        if pair and pair[1] in by_content:
            found[row] = by_content[pair[1]]
    if len(rest := rest[~rest.index.isin(found.keys())]):
        copies = _find_copies(project, ours, dict(zip(rest["sha256"], rest["path"], strict=True)))
        files = dict(zip(ours.images["sha256"].tolist(), ours.images["file"].tolist(), strict=True))
        for row, file, sha256 in rest[["file", "sha256"]].itertuples():
            if sha256 in copies:
                found[row] = max(copies[sha256], key=lambda match: stem_of(file).startswith(stem_of(files[match])))

    frames = load_frames(catalogue, {*found.values(), *ours.images["sha256"].tolist()})
    files, checksums, statuses = (ours.images[name].tolist() for name in ("file", "sha256", "status"))
    matches, findings = {}, []
    for row, (file, width, height) in enumerate(
        zip(*(given[name].tolist() for name in ("file", "width", "height")), strict=True)
    ):
        if row not in found:
            findings.append(Finding("unknown_picture", file, f"is not an image of {project.name}"))
            continue
        frame = frames[found[row]]
        own = max(
            rows[frame.identity], key=lambda at: (statuses[at] != "rejected", stem_of(files[at]) == stem_of(file))
        )
        now = frames[checksums[own]]
        if now.pose == frame.pose and is_same_shape((width, height), (now.width, now.height)):
            matches[row] = own
        else:
            findings.append(Finding("size_mismatch", file, "has another shape than ours, so its boxes may not fit"))
    return matches, findings


def _find_copies(project: Project, ours: Dataset, paths: dict[str, str]) -> dict[str, list[str]]:
    from gunset.core.cache import read_through
    from gunset.curation.duplicates.lookup import find_relatives
    from gunset.curation.duplicates.relations import Relation

    wanted = dict(zip(ours.images["sha256"].tolist(), ours.images["path"].tolist(), strict=True))
    with read_through(project.catalogue) as cache:
        relatives = find_relatives(paths, wanted, cache)
    copies = defaultdict(list)
    for (sha256, match), verdict in relatives.items():
        if (
            verdict.relation == Relation.COPY
            and verdict.is_whole
            and np.array_equal(np.rint(verdict.affine), np.eye(3))
        ):
            copies[sha256].append(match)
    return copies
