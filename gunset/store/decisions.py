"""What people decided: marks, and added label sets. Rows are only ever appended, also to take a decision back."""

import getpass
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gunset.core.labels import Box
from gunset.store.catalogue import Catalogue, among

EDIT = "edit"  # The status of a label set that only changes some boxes.
TAG = "tag:"  # With a tag in lower case after it, the field of a mark.

_STORED_FIELDS = Box._fields.index("drawn_as")
_STANDS = "decision NOT IN (SELECT undoes FROM decisions WHERE undoes IS NOT NULL)"
_CURRENT = f"labellings.id NOT IN (SELECT labelling FROM withdrawals) AND {_STANDS}"
_NAMING_A_DATASET = (
    *("decisions", "labellings", "memberships", "findings", "versions", "frozen_pictures"),
    *("batches", "runs", "releases", "steps"),
)


class Mark(NamedTuple):
    """`decision` and `reason` are those of the verdict."""

    verdict: str | None = None
    group: str | None = None
    decision: int = 0
    reason: str | None = None
    tags: tuple[str, ...] = ()


class AddedSet(NamedTuple):
    """A label set as it is stored, in the pixels of the file `sha256` and under the names of its day.

    Its author looked for `classes`, and not for those `left_out`. A `reason` is that of a rejection.
    """

    sha256: str
    status: str
    boxes: Sequence[Box]
    classes: Sequence[str]
    left_out: Sequence[str] = ()
    seen: Sequence[Box] = ()
    complete: bool = True
    reason: str | None = None


class StoredSet(NamedTuple):
    id: int
    identity: str
    origin: str
    decision: int
    command: str
    subject: str | None
    author: str | None
    added: AddedSet


def login_name() -> str | None:
    with suppress(KeyError, OSError):  # A container's user can have no name.
        return getpass.getuser()
    return None


def decide(
    catalogue: Catalogue,
    name: str,
    command: str,
    *,
    subject: str | None = None,
    author: str | None = None,
    reason: str | None = None,
    undoes: int | None = None,
) -> int:
    """Record that a command decided something, and return the decision's number. Numbers only grow."""
    sql = """INSERT INTO decisions (dataset, command, subject, author, reason, undoes)
        VALUES (?, ?, ?, ?, ?, ?) RETURNING id"""
    return catalogue.query(sql, name, command, subject, author or login_name(), reason, undoes)[0][0]


def last_decision(catalogue: Catalogue) -> int:
    return catalogue.query("SELECT coalesce(max(id), 0) FROM decisions")[0][0]


def append_marks(catalogue: Catalogue, decision: int, changes: Iterable[tuple[str, str, str | None]]) -> None:
    """Take each change as (sha256, "verdict", "group" or a tag's field, value). A value of None takes the mark back."""
    catalogue.insert("marks", ("decision", "sha256", "field", "value"), ((decision, *change) for change in changes))


def load_marks(catalogue: Catalogue, name: str, checksums: Iterable[str] | None = None) -> dict[str, Mark]:
    """Return the marks that stand, by identity: all, or those that were made on these files."""
    only, listed = among("sha256", checksums)
    sql = f"""SELECT identity, field, value, decision, reason FROM marks CROSS JOIN decisions ON id = decision
        JOIN identities USING (sha256) WHERE dataset = ? AND {_STANDS} {only} ORDER BY decision, field"""
    marks: dict[str, Mark] = {}
    for identity, field, value, decision, reason in catalogue.query(sql, name, *listed):
        mark = marks.get(identity, Mark())
        if field == "verdict":
            marks[identity] = mark._replace(verdict=value, decision=decision, reason=reason)
        elif field == "group":
            marks[identity] = mark._replace(group=value)
        else:
            others = (tag for tag in mark.tags if TAG + tag.casefold() != field)
            marks[identity] = mark._replace(tags=(*others, *([value] if value else ())))
    return {identity: mark for identity, mark in marks.items() if mark.verdict or mark.group or mark.tags}


def append_sets(
    catalogue: Catalogue, name: str, decision: int, origin: str, author: str | None, sets: Iterable[AddedSet]
) -> None:
    rows = (
        (
            *(name, decision, origin, author, each.sha256, each.status, _boxes_as_json(each.boxes)),
            *(
                json.dumps(each.classes),
                json.dumps(each.left_out),
                _boxes_as_json(each.seen),
                each.complete,
                each.reason,
            ),
        )
        for each in sets
    )
    catalogue.insert("labellings", ("dataset", "decision", "origin", "author", *AddedSet._fields), rows)


def load_sets(catalogue: Catalogue, name: str, checksums: Iterable[str] | None = None) -> list[StoredSet]:
    """Return the added label sets that stand, oldest first: all, or those that were made on these files."""
    only, listed = among("sha256", checksums)
    sql = f"""SELECT labellings.id, identity, origin, decision, command, subject, labellings.author,
        sha256, status, boxes, classes, coalesce(left_out, '[]'), coalesce(seen, '[]'), complete, labellings.reason
        FROM labellings JOIN decisions ON decisions.id = decision JOIN identities USING (sha256)
        WHERE labellings.dataset = ? AND {_CURRENT} {only} ORDER BY labellings.id"""
    found = []
    for *about, sha256, status, boxes, classes, left_out, seen, complete, reason in catalogue.query(sql, name, *listed):
        boxes, seen = ([Box(*box) for box in json.loads(text)] for text in (boxes, seen))
        added = AddedSet(sha256, status, boxes, json.loads(classes), json.loads(left_out), seen, bool(complete), reason)
        found.append(StoredSet._make([*about, added]))
    return found


def withdraw(catalogue: Catalogue, decision: int, sets: Iterable[StoredSet]) -> None:
    rows = ((each.id, decision) for each in sets)
    catalogue.insert("withdrawals", ("labelling", "decision"), rows, "ON CONFLICT DO NOTHING")


def decided_files(catalogue: Catalogue, name: str) -> dict[str, str]:
    """Return the identity of each file that has a mark or added labels, or went to annotators, by its checksum."""
    marked = load_marks(catalogue, name)
    sql = """SELECT sha256, identity FROM marks JOIN decisions ON id = decision JOIN identities USING (sha256)
        WHERE dataset = ?"""
    found = {sha256: identity for sha256, identity in catalogue.query(sql, name) if identity in marked}
    sql = f"""SELECT sha256, identity FROM identities WHERE sha256 IN (
        SELECT sha256 FROM labellings WHERE dataset = ?1 AND {_CURRENT}
        UNION SELECT sha256 FROM tasks JOIN batches ON id = batch WHERE dataset = ?1)"""
    return found | dict(catalogue.query(sql, name))


def datasets_with_work(catalogue: Catalogue) -> list[str]:
    """Return the datasets that have something which a build could not make again."""
    sql = """SELECT dataset FROM decisions UNION SELECT dataset FROM versions
        UNION SELECT dataset FROM batches ORDER BY 1"""
    return [name for (name,) in catalogue.query(sql)]


def rename_dataset(catalogue: Catalogue, old: str, new: str) -> None:
    with catalogue.transaction():
        catalogue.query("PRAGMA defer_foreign_keys = ON")
        for table in _NAMING_A_DATASET:
            catalogue.query(f"UPDATE OR REPLACE {table} SET dataset = ? WHERE dataset = ?", new, old)


def _boxes_as_json(boxes: Iterable[Box]) -> str:
    return json.dumps([box[:_STORED_FIELDS] for box in boxes])
