"""Which server a workspace uses, and a batch's projects on it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gunset.annotation.form import make_form, make_instructions
from gunset.annotation.server import saved_login
from gunset.annotation.tasks import Task
from gunset.core.errors import GunsetError
from gunset.store.batches import Batch, keep_emails, save_batch
from gunset.store.decisions import load_marks
from gunset.store.identities import load_frames
from gunset.store.tombstones import load_tombstones, still_held
from gunset.workspace.project import STORE_NAME, Project

if TYPE_CHECKING:  # The SDK takes a second to import.
    from gunset.annotation.client import Client

STAGES = FIRST, REVIEW = "first", "review"
_OUR_SERVER = "the workspace's own server"
_TITLE_LENGTH = 50


def server_folder(root: Path) -> Path:
    return root / STORE_NAME / "label-studio"


@contextmanager
def open_server(root: Path) -> Iterator["Client"]:
    """Connect to the server that the environment names or, if it names none, to the workspace's own."""
    url, token = (os.environ.get(f"LABEL_STUDIO_{key}", "").strip() for key in ("URL", "API_KEY"))
    folder = None
    if not url:
        folder = server_folder(root)
        if not (login := saved_login(folder)):
            raise GunsetError(
                "There is no Label Studio to use; start one with 'gunset annotate serve', "
                "or name one with LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
            )
        url, token = login.url, login.token
    elif not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise GunsetError("Write LABEL_STUDIO_URL as https://label.example.org, with no password in it.")
    elif not re.fullmatch(r"[!-~]+", token):
        raise GunsetError("Set LABEL_STUDIO_API_KEY to a token from the server's Account & Settings page.")
    from gunset.annotation.client import connect

    with connect(url.rstrip("/"), token, folder) as client:
        yield client


def server_name(client: "Client") -> str:
    return _OUR_SERVER if client.folder else client.url


def marker_of(batch: Batch, stage: str) -> str:
    return f"{batch.marker} {stage}"


def find_project(client: "Client", batch: Batch, stage: str) -> int | None:
    found = client.find_project(marker_of(batch, stage), batch.projects.get(stage))
    return found.id if found else None


def send(project: Project, client: "Client", batch: Batch, stage: str, tasks: Sequence[Task]) -> tuple[int, str]:
    """Make sure that a stage's project holds these tasks. Return how many were added, and its address."""
    from gunset.annotation.client import send_tasks, stamp_of

    catalogue, marker = project.catalogue, marker_of(batch, stage)
    marks, frames = load_marks(catalogue, project.name), load_frames(catalogue, (task.sha256 for task in tasks))
    dropped = {identity for identity, mark in marks.items() if mark.verdict == "reject"} | still_held(catalogue, marks)
    removed = load_tombstones(catalogue)
    tasks = [task for task in tasks if frames[task.sha256].identity not in dropped and task.sha256 not in removed]
    found = client.find_project(marker, batch.projects.get(stage))
    if found is None:
        ending = " (review)" * (stage == REVIEW)
        title = f"{project.name}: {batch.name}"[len(ending) - _TITLE_LENGTH :] + ending
        instructions = make_instructions(batch.classes, review=stage == REVIEW)
        found = client.create_project(marker, title, make_form(list(batch.classes)), instructions)
    batch.projects[stage], batch.server = stamp_of(found), server_name(client)
    save_batch(project.catalogue, batch)
    keep_emails(project.catalogue, batch, client.emails)
    return send_tasks(client, found.id, marker, tasks), f"{client.url}/projects/{found.id}/data"
