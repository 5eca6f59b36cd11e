"""From the annotations in the store to the dataset's labels, and to each batch's summary."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from gunset.annotation.agreement import describe_annotators
from gunset.annotation.regions import Region, as_box
from gunset.annotation.tasks import Annotation, Answer, Task, standing_answers
from gunset.annotation.verdicts import Verdict, after_the_review, settle, to_show, unseen_by_the_reviewer
from gunset.core.checksums import digest
from gunset.core.class_names import class_key
from gunset.core.findings import Finding
from gunset.core.labels import Box
from gunset.store import batches, members
from gunset.store.batches import Batch, TaskRow
from gunset.store.catalogue import Step
from gunset.store.decisions import AddedSet, append_sets, decide, load_sets, withdraw
from gunset.store.tombstones import load_tombstones
from gunset.workspace.annotating.servers import FIRST, REVIEW, STAGES, dropped_images
from gunset.workspace.commands.status import ANNOTATION, DONE, TASK_STATES
from gunset.workspace.labels.marks import FOR_ANNOTATORS
from gunset.workspace.labels.source_sets import class_map, in_classes
from gunset.workspace.project import Project
from gunset.workspace.steps.keys import has_current_members

_PULL = "annotate pull"


class Settled(NamedTuple):
    """`to_review` holds each batch's tasks for its review project, by the batch's id."""

    to_review: dict[int, list[Task]]
    findings: list[Finding]


class _Heard(NamedTuple):
    """A task's standing answers, and who has skipped it, each by stage."""

    answers: dict[str, list[Answer]]
    skippers: dict[str, set[str]]


def as_task(row: TaskRow) -> Task:
    shown, name = [Region(*region) for region in row.shown], row.file.rpartition("/")[2]
    return Task(row.sha256, row.path, row.width, row.height, shown, row.note, row.wanted, name)


def settle_batches(project: Project) -> Settled:
    """Work everything out afresh from what was pulled, and add the labels that have changed."""
    catalogue, settled, images, tests = project.catalogue, Settled(defaultdict(list), []), [], []
    summaries: list[dict[str, Any]] = []
    newer: dict[str, Batch] = {}  # An edit in an old batch must not undo the image's second look in a later one.
    removed, mapping = load_tombstones(catalogue), class_map(project)
    # An image that the user has settled is told by its status, which any decision made below leaves out of date.
    standing = members.statuses(catalogue, project.name) if has_current_members(project) else {}
    with catalogue.transaction():
        for batch in reversed(batches.load_batches(catalogue, project.name)):
            rows = batches.load_tasks(catalogue, batch)
            heard = _hear(project, batch, rows)
            for row in (row for row in rows if row.sha256 not in removed):
                first, review = (heard[row.sha256].answers[stage] for stage in STAGES)
                if row.known:
                    classes = {mapping.get(class_key(label)) or "" for label in row.known[0]}
                    known = (Region(mapping.get(class_key(label)) or "", *rest) for label, *rest in row.known[1])
                    tests.append((classes, [region for region in known if region.label], first))
                else:
                    images.append((as_task(row).shown, first, review))
            real = [row for row in rows if not row.known]
            states = dict.fromkeys((row.sha256 for row in real), "deleted")
            states |= _settle_batch(
                project, batch, [r for r in real if r.sha256 not in removed], heard, newer, standing, settled
            )
            batches.update_tasks(catalogue, batch, "state", states)
            counts = Counter(states.values())
            summary = {"name": batch.name, "pictures": len(real), "sent": batch.sent, "known": len(rows) - len(real)}
            summaries.insert(0, summary | {state: counts[state] for state in TASK_STATES})
        recorded = {"batches": summaries, "annotators": describe_annotators(images, tests)}
        catalogue.record_step(project.name, ANNOTATION, Step("", recorded), settled.findings)
    return settled


def _settle_batch(
    project: Project,
    batch: Batch,
    rows: list[TaskRow],
    heard: dict[str, _Heard],
    newer: dict[str, Batch],
    standing: dict[str, str],
    into: Settled,
) -> dict[str, str]:
    """Return each task's state, and add to `newer` the images that the batch has answered for."""
    states, changed, dropped = {}, [], dropped_images(project, (row.sha256 for row in rows))
    team = {person for each in heard.values() for person in _people(each)}
    for row in rows:
        (first, review), size = (heard[row.sha256].answers[stage] for stage in STAGES), (row.width, row.height)
        # No second answer can come for a deleted task, and the first is not to be lost.
        verdict = settle(first, review, 1 if row.on_server == "deleted" else row.wanted, size)
        states[row.sha256] = verdict.state if verdict else "awaiting_second" if first else row.on_server
        if row.sha256 in newer:
            since = batches.created_at(project.catalogue, newer[row.sha256])
            late = [answer for answer in (*first, *review) if answer.time > since]
            if late and _key(verdict) != row.applied:
                into.findings.append(_too_late(row, late, f"in {batch.name} after {newer[row.sha256].name} took it"))
            continue
        if verdict or row.applied:
            newer[row.sha256] = batch
            if _key(verdict) != row.applied:
                changed.append((row._replace(copies=[c for c in row.copies if c not in newer]), verdict))
        if states[row.sha256] == "in_review" and _key(verdict) == row.applied and standing.get(row.file) in DONE:
            states[row.sha256] = standing[row.file]  # The user has settled it, with a mark or with labels.
        elif row.sha256 not in dropped:
            _follow_up(batch, row, verdict, heard[row.sha256], team, into)
    _apply(project, batch, changed)
    return states


def _follow_up(
    batch: Batch, row: TaskRow, verdict: Verdict | None, heard: _Heard, team: set[str], into: Settled
) -> None:
    """Send the image to review, or tell the user what holds it up."""
    task, (first, review) = as_task(row), (heard.answers[stage] for stage in STAGES)
    question = None
    basis: str | None = max((answer.time for answer in first), default="")
    if verdict is None and heard.skippers[FIRST] and _people(heard) == team and row.on_server != "deleted":
        into.findings.append(
            Finding("all_skipped", row.file, f"no one in {batch.name} is left to label it, so it goes to review")
        )
        question = (
            first[0].regions if first else task.shown,
            f"{'The others' if first else 'Everyone'} skipped this. {row.note}",
        )
    elif verdict and verdict.state == "in_review" and (not review or unseen_by_the_reviewer(first, review)):
        question = to_show(verdict.regions), verdict.why
    elif verdict and verdict.state not in DONE:
        into.findings.append(_stuck(batch, row, verdict))
        if verdict.state == "in_review":  # Its task is there already, unless someone has deleted it.
            question, basis = (to_show(verdict.regions), verdict.why), review[-1].basis
    if question:
        into.to_review[batch.id].append(
            task._replace(shown=question[0], note=question[1].strip(), wanted=1, basis=basis)
        )
    if question and heard.skippers[REVIEW] and not review:
        message = "its review was skipped; have someone else review it, or reject it with 'gunset mark --reject'"
        into.findings.append(Finding("review_skipped", row.file, message))
    if late := after_the_review(first, review):
        into.findings.append(_too_late(row, late, f"in {batch.name} after its review"))


def _people(heard: _Heard) -> set[str]:
    return heard.skippers[FIRST] | {answer.author for answer in heard.answers[FIRST]}


def _hear(project: Project, batch: Batch, rows: list[TaskRow]) -> dict[str, _Heard]:
    mapping, emails, revisions = class_map(project), batches.load_emails(project.catalogue, batch), defaultdict(list)
    for sha256, stage, *columns in batches.load_annotations(project.catalogue, batch):
        revisions[sha256, stage].append(Annotation(*columns))

    def name_of(user: int) -> str:
        return emails.get(user, f"user {user}")

    def hear(task: Task) -> _Heard:
        own = {stage: revisions[task.sha256, stage] for stage in STAGES}
        return _Heard(
            {s: standing_answers(own[s], name_of, task, lambda label: mapping[class_key(label)]) for s in STAGES},
            {stage: {name_of(each.user) for each in own[stage] if each.skipped} for stage in STAGES},
        )

    return {row.sha256: hear(as_task(row)) for row in rows}


def _too_late(row: TaskRow, answers: list[Answer], when: str) -> Finding:
    message = (
        f"{', '.join(answer.author for answer in answers)} answered {when}, so that answer is not used. "
        f"For another look, tag the image {FOR_ANNOTATORS}"
    )
    return Finding("late_edit", row.file, message)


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
