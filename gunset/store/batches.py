"""Batches that were sent to annotators, and every revision of every annotation that came back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gunset.store.catalogue import Catalogue
from gunset.store.files import stored_path

_ANNOTATION = (
    *("sha256", "stage", "number", "user", "created_at", "updated_at"),
    *("seconds", "skipped", "result", "owner", "basis"),
)


@dataclass
class Batch:
    """`marker` is in each of its tasks. `projects` holds, by stage, what tells its projects from all others.

    `keys` has the key of each of its form's labels.
    """

    id: int
    name: str
    purpose: str
    marker: str
    classes: dict[str, list[str]]
    server: str
    sent: bool
    projects: dict[str, str]
    keys: dict[str, str]


class TaskRow(NamedTuple):
    """`copies` are the checksums of its dropped copies, and `applied` stands for the labels that it last gave.

    A task that only tests annotators has what is `known` of it: the classes that they are asked for, and their boxes.
    """

    sha256: str
    path: str
    width: int
    height: int
    shown: list[list[Any]]
    note: str
    wanted: int
    file: str
    copies: list[str]
    on_server: str
    state: str
    applied: str | None
    known: tuple[list[str], list[list[Any]]] | None


def load_batches(catalogue: Catalogue, name: str) -> list[Batch]:
    sql = """SELECT id, name, purpose, marker, classes, server, sent, projects, keys FROM batches
        WHERE dataset = ? ORDER BY id"""
    return [
        Batch(number, title, purpose, marker, json.loads(classes), server, bool(sent), *map(json.loads, more))
        for number, title, purpose, marker, classes, server, sent, *more in catalogue.query(sql, name)
    ]


def create_batch(catalogue: Catalogue, name: str, batch: Batch, tasks: Iterable[Sequence[Any]]) -> None:
    """Record a batch and give it its id. A task is its sha256, file, shown, note, wanted, copies and known."""
    with catalogue.transaction():
        [(batch.id,)] = catalogue.query(
            """INSERT INTO batches (dataset, name, purpose, marker, classes, server, sent, projects, keys)
            VALUES (?, ?, ?, ?, ?, ?, 0, '{}', ?) RETURNING id""",
            *(name, batch.name, batch.purpose, batch.marker, json.dumps(batch.classes), batch.server),
            json.dumps(batch.keys),
        )
        rows = (
            (batch.id, *(json.dumps(v) if isinstance(v, list | tuple | None) else v for v in task)) for task in tasks
        )
        catalogue.insert("tasks", ("batch", "sha256", "file", "shown", "note", "wanted", "copies", "known"), rows)


def save_batch(catalogue: Catalogue, batch: Batch) -> None:
    sql = "UPDATE batches SET server = ?, sent = ?, projects = ? WHERE id = ?"
    catalogue.query(sql, batch.server, batch.sent, json.dumps(batch.projects), batch.id)


def load_tasks(catalogue: Catalogue, batch: Batch) -> list[TaskRow]:
    """Return a batch's tasks in the order in which they are to be labelled."""
    sql = f"""SELECT sha256, {", ".join(TaskRow._fields[2:])} FROM tasks JOIN files USING (sha256)
        WHERE batch = ? ORDER BY tasks.rowid"""
    rows = (
        TaskRow(sha256, stored_path(catalogue.files_folder, sha256), *rest)
        for sha256, *rest in catalogue.query(sql, batch.id)
    )
    return [
        row._replace(**{name: json.loads(getattr(row, name)) for name in ("shown", "copies", "known")}) for row in rows
    ]


def update_tasks(catalogue: Catalogue, batch: Batch, column: str, values: Mapping[str, str]) -> None:
    with catalogue.transaction():
        rows = ((value, batch.id, sha256) for sha256, value in values.items())
        catalogue.connection.executemany(f"UPDATE tasks SET {column} = ? WHERE batch = ? AND sha256 = ?", rows)


def task_states(catalogue: Catalogue, name: str) -> list[tuple[str, str, str]]:
    """Return (identity, state, its batch's purpose) for each task that is to give an image its labels."""
    sql = """SELECT identity, state, purpose FROM tasks JOIN batches ON id = batch JOIN identities USING (sha256)
        WHERE dataset = ? AND known = 'null'"""
    return catalogue.query(sql, name)


def created_at(catalogue: Catalogue, batch: Batch) -> str:
    """Return it in UTC, as an annotation's times are written."""
    return catalogue.query("SELECT replace(created_at, ' ', 'T') FROM batches WHERE id = ?", batch.id)[0][0]


def shown_before(catalogue: Catalogue) -> set[str]:
    """Return the identities that any batch of the workspace has held."""
    return {identity for (identity,) in catalogue.query("SELECT identity FROM tasks JOIN identities USING (sha256)")}


def keep_annotations(catalogue: Catalogue, batch: Batch, rows: Iterable[Sequence[Any]]) -> int:
    """Add the revisions that are new, and return how many. None is ever changed or removed."""
    before = catalogue.connection.total_changes
    catalogue.insert("annotations", ("batch", *_ANNOTATION), ((batch.id, *r) for r in rows), "ON CONFLICT DO NOTHING")
    return catalogue.connection.total_changes - before


def keep_emails(catalogue: Catalogue, batch: Batch, emails: Mapping[int, str | None]) -> None:
    rows = ((batch.id, user, email) for user, email in emails.items() if email)
    catalogue.insert("annotators", ("batch", "user", "email"), rows, "ON CONFLICT DO NOTHING")


def load_emails(catalogue: Catalogue, batch: Batch) -> dict[int, str]:
    return dict(catalogue.query("SELECT user, email FROM annotators WHERE batch = ?", batch.id))


def load_annotations(catalogue: Catalogue, batch: Batch) -> list[Any]:
    """Return every revision of every annotation, the oldest first."""
    sql = f"SELECT {', '.join(_ANNOTATION)} FROM annotations WHERE batch = ? ORDER BY updated_at, rowid"
    return catalogue.query(sql, batch.id)
