"""`gunset annotate pull`: taking in answers, and passing the doubtful ones on to review."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gunset.annotation.tasks import Exported, read_export
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding
from gunset.core.results import Pulled
from gunset.store import batches
from gunset.store.batches import Batch
from gunset.workspace.annotating import servers
from gunset.workspace.annotating.servers import FIRST, REVIEW, STAGES, marker_of
from gunset.workspace.annotating.settling import settle_batches
from gunset.workspace.commands.build import curate_if_due
from gunset.workspace.commands.status import annotation_summary
from gunset.workspace.project import Project, open_project
from gunset.workspace.steps.keys import is_current

if TYPE_CHECKING:
    from gunset.annotation.client import Client


def annotate_pull(name: str, *, file: PathLike | None = None, workspace: PathLike | None = None) -> Pulled:
    """Take in what the server, or a JSON export in `file`, holds for the dataset's batches.

    Return how many annotations were `new` and tasks `sent_to_review`, the `review_urls` at which work waits, the
    `findings`, and the `batches` and `annotators` as `status` has them.
    """
    with open_project(name, workspace, writing=True) as project:
        known = batches.load_batches(project.catalogue, name)
        if not known:
            raise GunsetError(f"{name} has no batch; send one with 'gunset annotate push {name}'.")
        if file is None:
            with servers.open_server(project.root) as client:
                new, sent, urls, findings = _pull_server(project, client, known)
        else:
            sent, urls, (new, findings) = 0, [], _pull_file(project, user_path(file), known)
        if is_current(project, "gather"):
            curate_if_due(project)
        return {
            "new": new,
            "sent_to_review": sent,
            "review_urls": urls,
            "findings": findings,
            **annotation_summary(project),
        }


def _pull_server(project: Project, client: "Client", known: list[Batch]) -> tuple[int, int, list[str], list[Finding]]:
    new, here, findings = 0, [], []
    for batch in known:
        found = {stage: servers.find_project(client, batch, stage) for stage in STAGES}
        if not any(found.values()) and batch.server != servers.server_name(client):
            message = f"{batch.name} was not pulled, as it is on {batch.server}; set or unset LABEL_STUDIO_URL"
            findings.append(Finding("other_server", "", message))
            continue
        there = {
            stage: servers.erase_removed(project, client, batch, stage, own) if own else []
            for stage, own in found.items()
        }
        new += sum(_keep(project, batch, stage, there[stage], client.emails, is_whole=batch.sent) for stage in STAGES)
        here.append((batch, there[REVIEW]))
    settled, sent, urls = settle_batches(project), 0, list[str]()
    for batch, reviews in here:
        tasks = settled.to_review[batch.id]
        wanted = {(task.sha256, task.basis) for task in tasks}
        # A draft shows a reviewer at work. If what they miss matters, the image comes to review again.
        begun = {task.sha256 for task in reviews if task.state == "draft" and not task.annotations}
        if tasks:
            added, url = servers.send(
                project, client, batch, REVIEW, [t for t in tasks if t.sha256 not in begun], reviews
            )
            sent, urls = sent + added, [*urls, url]
        for task in reviews:  # Last, or a server on SQLite would give their ids to the new ones.
            if (task.sha256, task.basis) not in wanted and not task.annotations and task.sha256 not in begun:
                client.delete_task(task.id)
    findings += [
        Finding("not_erased", "", f"a removed image is on {place}") for place in servers.describe_orphans(client)
    ]
    return new, sent, urls, findings + settled.findings


def _pull_file(project: Project, path: Path, known: list[Batch]) -> tuple[int, list[Finding]]:
    if not path.is_file():
        raise GunsetError(f"{path} is not a file; name a JSON export of Label Studio.")
    exported = read_export(path.read_bytes(), str(path))
    parts = [(b, stage, [t for t in exported if t.marker == marker_of(b, stage)]) for b in known for stage in STAGES]
    if not any(tasks for _, _, tasks in parts):
        raise GunsetError(
            f"{path} holds no task that was pushed from {project.name}; "
            f"take in labels from elsewhere with 'gunset label {project.name} PATH'."
        )
    new = sum(_keep(project, batch, stage, tasks, {}, is_whole=False) for batch, stage, tasks in parts)
    settled = settle_batches(project)
    if count := sum(map(len, settled.to_review.values())):
        message = f"{count:,} images need review; a pull from the server sends those that are not there yet"
        settled.findings.append(Finding("needs_review", "", message))
    return new, settled.findings


def _keep(
    project: Project,
    batch: Batch,
    stage: str,
    exported: Sequence[Exported],
    emails: Mapping[int, str | None],
    is_whole: bool,
) -> int:
    """Record tasks' annotations and states. Only where they are the whole batch is a missing task a deleted one."""
    catalogue = project.catalogue
    ours = {row.sha256 for row in batches.load_tasks(catalogue, batch)}
    exported = [task for task in exported if task.sha256 in ours]
    with catalogue.transaction():
        batches.keep_emails(
            catalogue, batch, {u: e for task in exported for u, e in task.emails.items()} | dict(emails)
        )
        if stage == FIRST:
            states = dict.fromkeys(ours if is_whole else (), "deleted") | {t.sha256: t.state for t in exported}
            batches.update_tasks(catalogue, batch, "on_server", states)
        rows = ((task.sha256, stage, *annotation) for task in exported for annotation in task.annotations)
        return batches.keep_annotations(catalogue, batch, rows)
