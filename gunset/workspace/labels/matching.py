"""Finding which of a dataset's images each image in a folder of labels is."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from gunset.core.boxes import is_same_shape
from gunset.core.cache import read_through
from gunset.core.checksums import with_checksums
from gunset.core.content import file_checksums
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.file_names import stem_of
from gunset.core.findings import Finding
from gunset.store.files import stored_path
from gunset.store.identities import load_frames
from gunset.workspace.commands.export import ID_LENGTH
from gunset.workspace.project import Project

_ID_IN_NAME = re.compile(rf"(?<![0-9a-f])[0-9a-f]{{{ID_LENGTH}}}(?![0-9a-f])")


def match_images(project: Project, ours: Dataset, theirs: Dataset) -> tuple[dict[int, int], list[Finding]]:
    """Return our row for each of their rows that has one, and a finding for each that has none.

    An image is known by its bytes, by the checksum that `export` put in its name or its manifest, by its content
    without metadata or, last, by being a copy of ours as a whole.
    """
    given, images = with_checksums(theirs).images, ours.images
    found, rows = _find_files(project, images, given), defaultdict(list)
    for row, identity in enumerate(images["identity"].tolist()):
        rows[identity].append(row)
    files, checksums, statuses = (images[name].tolist() for name in ("file", "sha256", "status"))
    frames, matches, findings = load_frames(project.catalogue, {*filter(None, found.values()), *checksums}), {}, []
    for row, file, width, height in given[["file", "width", "height"]].itertuples():
        if row not in found:
            findings.append(Finding("unknown_picture", file, f"is not an image of {project.name}"))
            continue
        if sha256 := found[row]:
            then = frames[sha256]
            own = max(rows[then.identity], key=lambda at: (statuses[at] != "rejected", _is_named_for(file, files[at])))
            now = frames[checksums[own]]
            if now.pose == then.pose and is_same_shape((width, height), (now.width, now.height)):
                matches[row] = own
                continue
        findings.append(
            Finding("size_mismatch", file, "is cropped, stretched or turned, so its boxes may not fit ours")
        )
    return matches, findings


def _find_files(project: Project, ours: pd.DataFrame, given: pd.DataFrame) -> dict[int, str | None]:
    """Return, by their row, the checksum of a stored file that is one of our images, as it is or once was.

    It is None for one that is named for ours, but whose boxes would not fit.
    """
    present, by_id, by_content = set(ours["identity"].tolist()), {}, {}
    for sha256, content, identity in project.catalogue.query("SELECT sha256, content, identity FROM identities"):
        if identity in present:
            by_id[sha256[:ID_LENGTH]] = by_content[content] = sha256
    found: dict[int, str | None] = {
        row: by_id[sha256[:ID_LENGTH]]
        for row, sha256 in given["sha256"].dropna().items()
        if sha256[:ID_LENGTH] in by_id
    }
    rest = given[given["path"].notna() & ~given.index.isin(found.keys())]
    for row, pair in zip(rest.index, map_items(file_checksums, rest["path"].tolist(), "Taking checksums"), strict=True):
        if pair and pair[1] in by_content:
            found[row] = by_content[pair[1]]

    rest, named = given[~given.index.isin(found.keys())], {}
    for row, file, exported in rest.reindex(columns=["file", "source_sha256"]).astype(object).fillna("").itertuples():
        if match := next(filter(None, map(by_id.get, (*_ID_IN_NAME.findall(file), exported[:ID_LENGTH]))), None):
            named[row] = match
    rest = rest[rest["path"].notna()]
    return found | named | (_compare(project, ours, rest, named) if len(rest) else {})


def _compare(project: Project, ours: pd.DataFrame, given: pd.DataFrame, named: dict[int, str]) -> dict[int, str | None]:
    """Return our copy of each image that is not `named`, and None for a named one that was cropped or turned."""
    from gunset.curation.duplicates.lookup import find_relatives
    from gunset.curation.duplicates.verify import Relation

    files = dict(zip(ours["sha256"].tolist(), ours["file"].tolist(), strict=True))
    wanted = {sha256: stored_path(project.catalogue.files_folder, sha256) for sha256 in (*files, *named.values())}
    claims = [(sha256, named[row]) for row, sha256 in given["sha256"].items() if row in named]
    with read_through(project.catalogue) as cache:
        relatives = find_relatives(dict(zip(given["sha256"], given["path"], strict=True)), wanted, cache, claims)
    copies, moved = defaultdict(list), set()
    for (sha256, match), verdict in relatives.items():
        if not (verdict.is_whole and (np.rint(verdict.affine) == np.eye(3)).all()):
            moved.add((sha256, match))
        elif verdict.relation == Relation.COPY and match in files:
            copies[sha256].append(match)
    found: dict[int, str | None] = {}
    for row, file, sha256 in given[["file", "sha256"]].itertuples():
        if (sha256, named.get(row)) in moved:
            found[row] = None
        elif row not in named and sha256 in copies:
            found[row] = max(copies[sha256], key=lambda match: _is_named_for(file, files[match]))
    return found


def _is_named_for(theirs: str, ours: str) -> bool:
    """Tools, and `export --waiting`, add to the end of a name."""
    stem, name = stem_of(ours), stem_of(theirs)
    return name.startswith(stem) and not name[len(stem) :][:1].isalnum()
