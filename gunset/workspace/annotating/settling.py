"""From the annotations in the store to the dataset's labels, and to each batch's summary."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from gunset.annotation.agreement import describe_annotators
from gunset.annotation.regions import Region, as_box
from gunset.annotation.tasks import Annotation, Answer, Task, read_answer
from gunset.annotation.verdicts import Verdict, settle
from gunset.core.checksums import digest
from gunset.core.class_names import class_key
from gunset.core.findings import Finding
from gunset.core.labels import Box
from gunset.store import batches
from gunset.store.batches import Batch, TaskRow
from gunset.store.catalogue import Step
from gunset.store.decisions import AddedSet, append_sets, decide, load_sets, withdraw
from gunset.workspace.annotating.servers import FIRST, REVIEW
from gunset.workspace.commands.status import ANNOTATION, DONE, TASK_STATES
from gunset.workspace.labels.source_sets import class_map, in_classes
from gunset.workspace.project import Project

_PULL = "annotate pull"


class Settled(NamedTuple):
    """`to_review` holds each batch's tasks for its review project, by the batch's id."""

    to_review: dict[int, list[Task]]
    findings: list[Finding]


def as_task(row: TaskRow) -> Task:
    return Task(row.sha256, row.path, row.width, row.height, [Region(*r) for r in row.shown], row.note, row.wanted)


def settle_batches(project: Project) -> Settled:
    """Work everything out afresh from what was pulled, and add the labels that have changed."""
    settled, images = Settled(defaultdict(list), []), []
    summaries: list[dict[str, Any]] = []
    newer: set[str] = set()  # An edit in an old batch must not undo the image's second look in a later one.
    with project.catalogue.transaction():
        for batch in reversed(batches.load_batches(project.catalogue, project.name)):
            rows = batches.load_tasks(project.catalogue, batch)
            tasks = {row.sha256: as_task(row) for row in rows}
            answers = _load_answers(project, batch, tasks)
            states, changed = {}, []
            for row in rows:
                task, first, review = tasks[row.sha256], answers[row.sha256, FIRST], answers[row.sha256, REVIEW]
                # No second answer can come for a deleted task, and the first is not to be lost.
                verdict = settle(first, review, 1 if row.on_server == "deleted" else row.wanted)
                states[row.sha256] = verdict.state if verdict else "awaiting_second" if first else row.on_server
                images.append((task.shown, first, review))
                if row.sha256 in newer or not (verdict or row.applied):
                    continue
                newer.add(row.sha256)
                if _key(verdict) != row.applied:
                    changed.append((row._replace(copies=[c for c in row.copies if c not in newer]), verdict))
                if verdict and verdict.state == "in_review" and not review:
                    settled.to_review[batch.id].append(task._replace(shown=verdict.regions, note=verdict.why, wanted=1))
                elif verdict and verdict.state not in DONE:
                    settled.findings.append(_stuck(batch, row, verdict))
            _apply(project, batch, changed)
            batches.update_tasks(project.catalogue, batch, "state", states)
            counts = Counter(states.values())
            summary = {"name": batch.name, "pictures": len(rows), "sent": batch.sent}
            summaries.insert(0, summary | {state: counts[state] for state in TASK_STATES})
        recorded = {"batches": summaries, "annotators": describe_annotators(images)}
        project.catalogue.record_step(project.name, ANNOTATION, Step("", recorded), settled.findings)
    return settled


def _load_answers(project: Project, batch: Batch, tasks: dict[str, Task]) -> dict[tuple[str, str], list[Answer]]:
    """Return, by image and stage, each person's latest answer."""
    mapping = class_map(project)
    found: dict[tuple[str, str], list[Answer]] = defaultdict(list)
    for author, sha256, stage, *columns in batches.load_annotations(project.catalogue, batch):
        annotation = Annotation(*columns)
        if not annotation.skipped:
            answer = read_answer(annotation, author, tasks[sha256], lambda label: mapping[class_key(label)])
            found[sha256, stage] = [*(old for old in found[sha256, stage] if old.author != author), answer]
    return found


def _key(verdict: Verdict | None) -> str:
    return digest(verdict)[:16]


def _apply(project: Project, batch: Batch, changed: list[tuple[TaskRow, Verdict | None]]) -> None:
    """Put each changed verdict in the place of the batch's last one for that image."""
    if not changed:
        return
    catalogue, classes, mapping = project.catalogue, list(batch.classes), class_map(project)
    earlier = defaultdict(list)
    for each in load_sets(catalogue, project.name):
        if each.command == _PULL and each.subject in (batch.name, None):  # Format 1 named no batch.
            earlier[each.added.sha256].append(each)

    def gist(added: AddedSet) -> tuple[str, str | None, list[Box]]:
        return added.status, added.reason, [box._replace(drawn_as=None) for box in in_classes(added.boxes, mapping)]

    by_author, replaced = defaultdict[str, list[AddedSet]](list), []
    for row, verdict in changed:
        if verdict:
            status = verdict.state if verdict.state in DONE else "uncertain"
            reason = verdict.why.replace(" ", "_") if status == "rejected" else None
            boxes, seen = ([as_box(region) for region in regions] for regions in (verdict.regions, as_task(row).shown))
            added = AddedSet(row.sha256, status, boxes, classes, (), seen, reason=reason)
            if earlier[row.sha256] and gist(earlier[row.sha256][-1].added) == gist(added):
                continue  # Only a class's name has changed, and the answer must not overtake later corrections.
            # Or a copy would come back in its place, to be rejected all over again.
            copies = [AddedSet(copy, status, [], classes, reason=reason) for copy in row.copies if reason]
            by_author[verdict.author] += [added, *copies]
        replaced += [each for sha256 in (row.sha256, *row.copies) for each in earlier[sha256]]
    if by_author or replaced:
        decision = decide(catalogue, project.name, _PULL, subject=batch.name, author="; ".join(by_author))
        withdraw(catalogue, decision, replaced)
        for author, sets in by_author.items():
            append_sets(catalogue, project.name, decision, "person", author, sets)
    batches.update_tasks(project.catalogue, batch, "applied", {row.sha256: _key(verdict) for row, verdict in changed})


def _stuck(batch: Batch, row: TaskRow, verdict: Verdict) -> Finding:
    if verdict.state == "unknown_label":
        message = (
            f"{verdict.author} used {verdict.why} in {batch.name}, which no class claims. The answer is kept: "
            "list the label under its class or under 'ignore' in datasets.yaml, or correct the answer, and pull again"
        )
        return Finding("unknown_label", row.file, message)
    message = f"the review by {verdict.author} in {batch.name} leaves it open. {verdict.why} Edit it, and pull again"
    return Finding("still_uncertain", row.file, message)
