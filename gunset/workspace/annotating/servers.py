"""Which server a workspace uses, and a batch's projects on it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gunset.annotation.form import Example, assign_keys, make_form, make_instructions
from gunset.annotation.server import saved_login
from gunset.annotation.tasks import Exported, Task
from gunset.core.errors import GunsetError
from gunset.store.batches import Batch, keep_emails, load_batches, load_tasks, save_batch
from gunset.store.decisions import load_marks
from gunset.store.identities import load_frames
from gunset.store.tombstones import load_tombstones, still_held
from gunset.workspace.annotating.examples import load_examples
from gunset.workspace.project import STORE_NAME, Project

if TYPE_CHECKING:  # The SDK takes a second to import.
    from gunset.annotation.client import Client

STAGES = FIRST, REVIEW = "first", "review"
OUR_SERVER = "the workspace's own server"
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
    return OUR_SERVER if client.folder else client.url


def marker_of(batch: Batch, stage: str) -> str:
    return f"{batch.marker} {stage}"


def find_project(client: "Client", batch: Batch, stage: str) -> Any:
    return client.find_project(marker_of(batch, stage), batch.projects.get(stage))


def public_address(client: "Client") -> str:
    login = saved_login(client.folder) if client.folder else None
    return (login and login.public_url) or client.url


def labelling_url(client: "Client", number: int) -> str:
    """The project's own address opens its table, where a click leads to a colleague's answer."""
    return f"{public_address(client)}/projects/{number}/data?labeling=1"


def dropped_images(project: Project, checksums: Iterable[str]) -> set[str]:
    """Return those of the files that the user has rejected or removed, or that are held."""
    catalogue, marks = project.catalogue, load_marks(project.catalogue, project.name)
    dropped = {identity for identity, mark in marks.items() if mark.verdict == "reject"} | still_held(catalogue, marks)
    removed, frames = load_tombstones(catalogue), load_frames(catalogue, checksums)
    return {sha256 for sha256, frame in frames.items() if frame.identity in dropped or sha256 in removed}


def send(
    project: Project,
    client: "Client",
    batch: Batch,
    stage: str,
    tasks: Sequence[Task],
    there: Sequence[Exported] | None = None,
) -> tuple[int, str]:
    """Make sure that a stage's project holds these tasks. Return how many were added, and its address.

    `there` is what it holds now, if the caller knows.
    """
    from gunset.annotation.client import send_tasks, stamp_of

    marker, dropped = marker_of(batch, stage), dropped_images(project, (task.sha256 for task in tasks))
    if (found := find_project(client, batch, stage)) is None:
        ending = " (review)" * (stage == REVIEW)
        title = f"{project.name}: {batch.name}"[len(ending) - _TITLE_LENGTH :] + ending
        form = make_form(list(batch.classes), keys_of(batch))
        found, there = client.create_project(marker, title, form), []
    batch.projects[stage], batch.server = stamp_of(found), server_name(client)
    save_batch(project.catalogue, batch)
    keep_emails(project.catalogue, batch, client.emails)
    instruct(project, client, batch, stage, found)
    there = client.export(found.id, marker) if there is None else there
    added = send_tasks(client, found.id, marker, [task for task in tasks if task.sha256 not in dropped], there)
    return added, labelling_url(client, found.id)


def keys_of(batch: Batch) -> dict[str, str]:
    return batch.keys or assign_keys(list(batch.classes), {})  # Format 1 recorded none.


def instruct(project: Project, client: "Client", batch: Batch, stage: str, found: Any) -> None:
    """Give a project today's policy, with its examples."""
    examples = load_examples(project)
    if withdrawn := [each.sha256 for each in examples if each.is_withdrawn]:
        client.delete_uploads(found.id, withdrawn)
    urls = client.host_images(found.id, {each.sha256: each.path for each in examples if not each.is_withdrawn})
    shown = [Example(urls[each.sha256], each.caption) for each in examples if not each.is_withdrawn]
    policy = project.config.policy or ""
    client.instruct(found, make_instructions(batch.classes, keys_of(batch), stage == REVIEW, policy, shown))


def erase_removed(project: Project, client: "Client", batch: Batch, stage: str, found: Any) -> list[Exported]:
    """Delete a project's tasks and uploads of images that were taken down, and return its other tasks."""
    removed, there = load_tombstones(project.catalogue), client.export(found.id, marker_of(batch, stage))
    gone = [task for task in there if task.sha256 in removed]
    if gone:
        client.delete_uploads(found.id, removed)
    for task in gone:
        client.delete_task(task.id)
    with suppress(GunsetError):  # An example that has been moved must not hold up a pull or a takedown.
        instruct(project, client, batch, stage, found)
    return [task for task in there if task.sha256 not in removed]


def describe_orphans(client: "Client") -> list[str]:
    return [
        f"the disk of {client.url}, which no longer serves it: have {file} deleted from Label Studio's data folder"
        for file in client.orphans
    ]


def erase_from_batches(projects: Sequence[Project], client: "Client") -> set[tuple[str, str]]:
    """Do so in each batch on this server that holds such an image. Return those batches, by dataset and name."""
    erased = set()
    for project in projects:
        removed = load_tombstones(project.catalogue).keys()
        for batch in load_batches(project.catalogue, project.name) if removed else ():
            holds_one = not removed.isdisjoint(row.sha256 for row in load_tasks(project.catalogue, batch))
            for stage in STAGES if holds_one or project.config.examples else ():
                if found := find_project(client, batch, stage):
                    erase_removed(project, client, batch, stage, found)
                    erased.add((project.name, batch.name))
    return erased
