"""Reading the record back: what happened to one image, and which decisions can still be undone."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from gunset.core.labels import Box
from gunset.store.catalogue import AMONG, Catalogue

_IS_UNDONE = "decisions.id IN (SELECT undoes FROM decisions WHERE undoes IS NOT NULL)"
_TOUCHED = "SELECT sha256 FROM marks WHERE decision = {0} UNION SELECT sha256 FROM labellings WHERE decision = {0}"


class Entry(NamedTuple):
    """A source's labels, an added set or a mark. `what` is a set's status, or a mark's field."""

    time: str
    decision: int
    command: str
    origin: str | None
    author: str | None
    reason: str | None
    is_undone: bool
    what: str
    value: str | None
    boxes: list[Box]
    seen: list[Box]


class Decision(NamedTuple):
    id: int
    time: str
    command: str
    subject: str | None
    author: str | None
    reason: str | None
    is_undone: bool
    images: int


def load_history(catalogue: Catalogue, name: str, source_key: str, file: str, checksums: Sequence[str]) -> list[Entry]:
    """Return, oldest first, what the source said of its `file`, and what was decided of these stored files."""
    sql = f"""
        SELECT created_at, 0, 'import', origin, NULL, NULL, 0, status, NULL, boxes, '[]', labellings.id
        FROM sightings JOIN labellings ON sighting = sightings.id WHERE source_key = ? AND file = ?
        UNION ALL
        SELECT decisions.created_at, decision, command, origin, labellings.author,
            coalesce(labellings.reason, decisions.reason),
            {_IS_UNDONE} OR labellings.id IN (SELECT labelling FROM withdrawals),
            status, classes, boxes, coalesce(seen, '[]'), 0
        FROM labellings JOIN decisions ON decisions.id = decision WHERE labellings.dataset = ? AND sha256 {AMONG}
        UNION ALL
        SELECT created_at, decision, command, NULL, author, reason, {_IS_UNDONE}, field, value, '[]', '[]', 0
        FROM marks CROSS JOIN decisions ON id = decision WHERE dataset = ? AND sha256 {AMONG}
        ORDER BY 1, 2, 12"""
    return [
        Entry._make([*about, *([Box(*box) for box in json.loads(text)] for text in (boxes, seen))])
        for *about, boxes, seen, _ in catalogue.query(sql, source_key, file, *[name, json.dumps(checksums)] * 2)
    ]


def load_decisions(
    catalogue: Catalogue, name: str, commands: Sequence[str], count: int, before: int | None = None
) -> list[Decision]:
    """Return the latest decisions of these commands, less any that took another's labels back."""
    sql = f"""SELECT id, created_at, command, subject, author, reason, {_IS_UNDONE},
        (SELECT count(*) FROM ({_TOUCHED.format("decisions.id")}))
        FROM decisions WHERE dataset = ? AND command {AMONG} AND id < coalesce(?, id + 1)
        AND id NOT IN (SELECT decision FROM withdrawals) ORDER BY id DESC LIMIT ?"""
    return list(map(Decision._make, catalogue.query(sql, name, json.dumps(commands), before, count)))


def touched_by(catalogue: Catalogue, decision: int) -> set[str]:
    """Return the identities that a decision marked or labelled."""
    sql = f"SELECT identity FROM identities WHERE sha256 IN ({_TOUCHED.format('?1')})"
    return {identity for (identity,) in catalogue.query(sql, decision)}
