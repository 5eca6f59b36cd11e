"""Images and videos that were taken down, and the files that resemble those or other images that have gone."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from gunset.store.catalogue import AMONG, Catalogue
from gunset.store.decisions import Mark, last_decision

HELD = "resembles_removed"


class Tombstone(NamedTuple):
    """Format 1 kept only a `fingerprint`. An image that could not be read has no `trace`."""

    content: str | None
    trace: bytes | None
    fingerprint: str | None = None


def load_tombstones(catalogue: Catalogue) -> dict[str, Tombstone]:
    rows = catalogue.query(f"SELECT sha256, {', '.join(Tombstone._fields)} FROM tombstones")
    return {sha256: Tombstone(*rest) for sha256, *rest in rows}


def leave_tombstones(catalogue: Catalogue, tombstones: Mapping[str, Tombstone]) -> None:
    """Also drop all that was computed from the images. Old versions go on listing them."""
    checksums, rows = json.dumps(list(tombstones)), ((sha256, *each) for sha256, each in tombstones.items())
    filled = "content = coalesce(content, excluded.content), trace = coalesce(trace, excluded.trace)"
    with catalogue.transaction():
        catalogue.insert("tombstones", ("sha256", *Tombstone._fields), rows, f"ON CONFLICT DO UPDATE SET {filled}")
        catalogue.query(f"UPDATE sightings SET present = 0 WHERE sha256 {AMONG}", checksums)
        catalogue.query(f"DELETE FROM memberships WHERE sha256 {AMONG}", checksums)
        forget_computed(catalogue, tombstones)


def hold(catalogue: Catalogue, lookalikes: Iterable[tuple[str, str]]) -> None:
    """Take (sha256, that of the removed image which it resembles). Only a later decision frees one."""
    since = last_decision(catalogue)
    rows, columns = ((*pair, since) for pair in lookalikes), ("sha256", "other", "held_since")
    catalogue.insert(
        "lookalikes", columns, rows, "ON CONFLICT DO UPDATE SET held_since = coalesce(held_since, excluded.held_since)"
    )


def still_held(catalogue: Catalogue, marks: Mapping[str, Mark]) -> set[str]:
    """Return the identities that resemble a removed image, and have not been marked to be kept since that was found."""
    sql = """SELECT identity, max(held_since) FROM lookalikes JOIN identities USING (sha256)
        WHERE held_since IS NOT NULL GROUP BY identity"""
    kept = {identity: mark.decision for identity, mark in marks.items() if mark.verdict == "keep"}
    return {identity for identity, since in catalogue.query(sql) if kept.get(identity, 0) <= since}


def note_lookalikes(catalogue: Catalogue, lookalikes: Iterable[tuple[str, str]]) -> None:
    """Take (sha256, that of a related image which has left its source), so that both get one split."""
    catalogue.insert("lookalikes", ("sha256", "other"), lookalikes, "ON CONFLICT DO NOTHING")


def load_lookalikes(catalogue: Catalogue) -> list[tuple[str, str]]:
    """Return every such pair, held or not, as identities."""
    return catalogue.query(
        """SELECT ours.identity, theirs.identity FROM lookalikes JOIN identities AS ours USING (sha256)
        JOIN identities AS theirs ON theirs.sha256 = other"""
    )


def forget_computed(catalogue: Catalogue, checksums: Collection[str]) -> None:
    # A key is one checksum, or two with a mark between them.
    naming_one = " OR ".join(f"substr(key, {start}, 64) IN gone" for start in (1, -64))
    sql = f"WITH gone AS (SELECT value FROM json_each(?)) DELETE FROM computed WHERE {naming_one}"
    if checksums:
        catalogue.query(sql, json.dumps(list(checksums)))


def erase_freed_space(catalogue: Catalogue) -> None:
    """Deleted rows linger in free pages and in the log, and some held a small view of an image."""
    catalogue.query("VACUUM")
    catalogue.query("PRAGMA wal_checkpoint(TRUNCATE)")
