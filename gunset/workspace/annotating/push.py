"""`gunset annotate push`: sending a batch to annotators."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from itertools import count, product

from gunset.annotation.choosing import spread_evenly
from gunset.annotation.form import assign_keys, form_label
from gunset.core.class_names import class_key
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike
from gunset.core.results import Pushed
from gunset.store import batches
from gunset.store.batches import Batch
from gunset.workspace.annotating import servers
from gunset.workspace.annotating.examples import load_examples
from gunset.workspace.annotating.selecting import MIN_SCORE, SELECTIONS, Model, Selection, load_pool, with_known_images
from gunset.workspace.annotating.settling import as_task, settle_batches
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.labels import source_sets
from gunset.workspace.labels.marks import FOR_ANNOTATORS, Marking, record_marks
from gunset.workspace.project import Project, open_project


def annotate_push(
    name: str,
    *,
    batch: str | None = None,
    size: int | None = None,
    overlap: float = 0,
    known: float = 0,
    known_where: str = "",
    select: str = "waiting",
    model: PathLike | None = None,
    class_map: Mapping[str, str] | None = None,
    min_score: float = MIN_SCORE,
    dry_run: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> Pushed:
    """Send a new batch, or finish sending one that was cut short.

    Return its name as `batch`, its `files` in order and those that are `known`, how many tasks were `added`, its `url`,
    whether it `existed`, and for false alarms the ranked `keywords`.
    Where there is nothing to send, or in a dry run, no batch is made.
    """
    _check(size, overlap, select, model, class_map)
    if not 0 <= known < 1 or (known_where and not known) or (known and select != "waiting"):
        raise GunsetError("--known is a share from 0 to under 1, for --select waiting; --known-where needs it.")
    with using_workers(workers), open_project(name, workspace, writing=True) as project:
        catalogue, earlier = project.catalogue, batches.load_batches(project.catalogue, name)
        old = next((b for b in earlier if (b.name == batch if batch else not b.sent)), None)
        outcome = Pushed(batch=None, files=[], known=[], added=0, url=None, existed=bool(old), keywords=[])
        if old:
            rows = batches.load_tasks(catalogue, old)
            outcome |= {"batch": old.name, "files": [r.file for r in rows], "known": [r.file for r in rows if r.known]}
            if old.sent or dry_run:
                return outcome

        def choose() -> tuple[Dataset, Selection]:
            load_examples(project)  # A wrong path is said before a batch is recorded.
            pool, detector = load_pool(project), Model(model, class_map, min_score) if model else None
            found = SELECTIONS[select](project, pool, detector)
            if known and found.files:
                found = with_known_images(project, pool, found, known, known_where, size, detector)
            else:
                found = found._replace(files=found.files[:size])
            outcome.update({"files": found.files, "known": list(found.known), "keywords": found.keywords})
            return pool, found

        if dry_run:
            choose()
            return outcome
        with servers.open_server(project.root) as client:  # Before a model has run for minutes in vain.
            if not (sending := old):
                pool, selection = choose()
                if not selection.files:
                    return outcome
                classes = {label: list(aliases) for label, aliases in project.config.classes.items()}
                title, server = batch or _free_name(earlier), servers.server_name(client)
                sending = Batch(
                    0, title, select, secrets.token_hex(8), classes, server, False, {}, _keys(project, earlier)
                )
                _record(project, sending, pool, selection, overlap)
            rows = batches.load_tasks(catalogue, sending)
            tasks = [as_task(row) for row in rows if not row.applied]
            if any(row.known for row in rows):  # Their names would give those away.
                tasks = [task._replace(name=task.sha256[:8]) for task in tasks]
            added, url = servers.send(project, client, sending, servers.FIRST, tasks)
        sending.sent = True
        with catalogue.transaction():
            batches.save_batch(catalogue, sending)
            settle_batches(project)
        bring_up_to_date(project)
        return outcome | {"batch": sending.name, "added": added, "url": url}


def _check(
    size: int | None, overlap: float, select: str, model: PathLike | None, class_map: Mapping[str, str] | None
) -> None:
    if select not in SELECTIONS:
        raise GunsetError(f"'{select}' is not a choice for --select; {suggest(select, SELECTIONS)}")
    if size is not None and size < 1:
        raise GunsetError(f"A batch's size must be 1 or more, not {size}.")
    if not 0 <= overlap <= 1:
        raise GunsetError(f"--overlap is the share of images labelled twice, from 0 to 1, not {overlap}.")
    if class_map and not model:
        raise GunsetError("A class map renames a model's classes; name its weights with --model.")
    if model and select == "model-labelled":
        raise GunsetError("--select model-labelled sends annotators the boxes that the images have; leave out --model.")


def _keys(project: Project, earlier: list[Batch]) -> dict[str, str]:
    """A class keeps the keys that it had in the last batch, also under a new name."""
    had, mapping = dict[str, str](), source_sets.class_map(project)
    for label, uncertain in product(earlier[-1].classes if earlier else (), (False, True)):
        if name := mapping.get(class_key(label)):
            had.setdefault(form_label(name, uncertain), servers.keys_of(earlier[-1])[form_label(label, uncertain)])
    return assign_keys(list(project.config.classes), had)


def _free_name(known: list[Batch]) -> str:
    return next(name for n in count(len(known) + 1) if (name := f"batch-{n}") not in {batch.name for batch in known})


def _record(project: Project, batch: Batch, pool: Dataset, selection: Selection, overlap: float) -> None:
    """Fix the batch before anything is sent, so that a push after a crash sends the same one."""
    images = pool.images
    checksums, copies = dict(zip(images["file"], images["sha256"], strict=True)), defaultdict(set)
    for copy in images[images["reason"] == "copy"].itertuples():
        copies[copy.twin].add(copy.sha256)
    tasks = [
        (
            *(checksums[file], file, selection.shown[file], selection.notes.get(file, "")),
            *(1 + twice, sorted(copies[file] - {checksums[file]}), selection.known.get(file)),
        )
        for file, twice in zip(selection.files, spread_evenly(len(selection.files), overlap), strict=True)
    ]
    with project.catalogue.transaction():
        batches.create_batch(project.catalogue, project.name, batch, tasks)
        sent = pool.select(images["file"].isin({*selection.files} - {*selection.known}))
        record_marks(project, pool, sent, Marking(untag=[FOR_ANNOTATORS]), f"sent in {batch.name}")
        settle_batches(project)
