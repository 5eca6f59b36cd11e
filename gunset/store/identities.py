"""Which files are one image. Labels, marks and splits are recorded for a file, and hold for all of its *identity*.

Files with equal content checksums share an identity. A *successor* is a file that was saved anew from an earlier one,
and has taken its identity. Its *pose* maps the first file to it, each taken as a unit square.
"""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from gunset.core.content import file_checksums
from gunset.core.executor import map_items
from gunset.store.catalogue import AMONG, Catalogue
from gunset.store.files import stored_path


class Frame(NamedTuple):
    """How a file shows its image. `pose` is JSON, or None for the first file's own."""

    identity: str
    width: int
    height: int
    pose: str | None

    @property
    def affine(self) -> np.ndarray:
        return np.array(json.loads(self.pose)) if self.pose else np.eye(3)


def load_frames(catalogue: Catalogue, checksums: Iterable[str]) -> dict[str, Frame]:
    sql = f"SELECT sha256, {', '.join(Frame._fields)} FROM identities WHERE sha256 {AMONG}"
    return {sha256: Frame(*rest) for sha256, *rest in catalogue.query(sql, json.dumps(list(checksums)))}


def files_of_same_images(catalogue: Catalogue, checksums: Collection[str], contents: Collection[str] = ()) -> set[str]:
    """Return every stored file that has the identity of one of these files, or of one with such a content checksum."""
    sql = f"""SELECT sha256 FROM identities WHERE identity IN (
        SELECT identity FROM identities WHERE sha256 {AMONG} OR content {AMONG})"""
    return {sha256 for (sha256,) in catalogue.query(sql, json.dumps(list(checksums)), json.dumps(list(contents)))}


def files_of_identities(catalogue: Catalogue, identities: Iterable[str]) -> list[str]:
    """Return every stored file that has one of these identities, without reading the others' rows."""
    sql = """WITH wanted AS (SELECT value FROM json_each(?))
        SELECT sha256 FROM identities WHERE identity IN wanted AND sha256 IN (
            SELECT value FROM wanted UNION ALL SELECT sha256 FROM files WHERE content IN (
                SELECT value FROM wanted UNION ALL SELECT content FROM successors WHERE identity IN wanted))"""
    return [sha256 for (sha256,) in catalogue.query(sql, json.dumps(list(identities)))]


def record_successor(catalogue: Catalogue, new: str, old: str, old_to_new: np.ndarray) -> None:
    """Give the file `new`, and all that share its identity, the identity of `old`."""
    frames = load_frames(catalogue, [new, old])
    rebase = np.linalg.inv(frames[new].affine) @ old_to_new @ frames[old].affine
    # Until it has a successor of its own, an identity is a content checksum.
    sql = "SELECT content, pose FROM successors WHERE identity = ?1 UNION SELECT ?1, NULL"
    for content, pose in catalogue.query(sql, frames[new].identity):
        affine = frames[new]._replace(pose=pose).affine @ rebase
        pose = None if np.allclose(affine, np.eye(3)) else json.dumps(affine.tolist())
        catalogue.query("REPLACE INTO successors VALUES (?, ?, ?)", content, frames[old].identity, pose)


def fill_contents(catalogue: Catalogue) -> None:
    """Take the content checksums of files that format 1 stored. A damaged one gets its own once it is repaired."""
    sql = "SELECT sha256 FROM files WHERE content IS NULL AND sha256 NOT IN (SELECT sha256 FROM tombstones)"
    lacking = [sha256 for (sha256,) in catalogue.query(sql)]
    found = map_items(
        file_checksums, [stored_path(catalogue.files_folder, each) for each in lacking], "Taking checksums"
    )
    rows = [pair[::-1] for sha256, pair in zip(lacking, found, strict=True) if pair and pair[0] == sha256]
    with catalogue.transaction():
        catalogue.connection.executemany("UPDATE files SET content = ? WHERE sha256 = ?", rows)
