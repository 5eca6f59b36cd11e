"""`gunset annotate push`: sending a batch to annotators."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from itertools import count

from gunset.annotation.choosing import spread_evenly
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike
from gunset.core.results import Pushed
from gunset.store import batches
from gunset.store.batches import Batch
from gunset.workspace.annotating import servers
from gunset.workspace.annotating.selecting import MIN_SCORE, SELECTIONS, Model, Selection, load_pool
from gunset.workspace.annotating.settling import as_task, settle_batches
from gunset.workspace.labels.marks import FOR_ANNOTATORS, Marking, record_marks
from gunset.workspace.project import Project, open_project


def annotate_push(
    name: str,
    *,
    batch: str | None = None,
    size: int | None = None,
    overlap: float = 0,
    select: str = "waiting",
    model: PathLike | None = None,
    class_map: Mapping[str, str] | None = None,
    min_score: float = MIN_SCORE,
    dry_run: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> Pushed:
    """Send a new batch, or finish sending one that was cut short.

    Return its name as `batch`, its `files` in order, how many tasks were `added`, its `url`, whether it `existed`,
    and for false alarms the ranked `keywords`. Where there is nothing to send, or in a dry run, no batch is made.
    """
    _check(size, overlap, select, model, class_map)
    with using_workers(workers), open_project(name, workspace, writing=True) as project:
        catalogue, known = project.catalogue, batches.load_batches(project.catalogue, name)
        old = next((b for b in known if (b.name == batch if batch else not b.sent)), None)
        outcome = Pushed(batch=None, files=[], added=0, url=None, existed=bool(old), keywords=[])
        if old:
            outcome |= {"batch": old.name, "files": [row.file for row in batches.load_tasks(catalogue, old)]}
            if old.sent or dry_run:
                return outcome

        def choose() -> tuple[Dataset, Selection]:
            pool = load_pool(project)
            found = SELECTIONS[select](project, pool, Model(model, class_map, min_score) if model else None)
            outcome.update({"files": found.files[:size], "keywords": found.keywords})
            return pool, found._replace(files=found.files[:size])

        if dry_run:
            choose()
            return outcome
        with servers.open_server(project.root) as client:  # Before a model has run for minutes in vain.
            if not (sending := old):
                pool, selection = choose()
                if not selection.files:
                    return outcome
                classes = {label: list(aliases) for label, aliases in project.config.classes.items()}
                title, server = batch or _free_name(known), servers.server_name(client)
                sending = Batch(0, title, select, secrets.token_hex(8), classes, server, False, {})
                _record(project, sending, pool, selection, overlap)
            tasks = [as_task(row) for row in batches.load_tasks(catalogue, sending) if not row.applied]
            added, url = servers.send(project, client, sending, servers.FIRST, tasks)
        sending.sent = True
        with catalogue.transaction():
            batches.save_batch(catalogue, sending)
            settle_batches(project)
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
            *(1 + twice, sorted(copies[file] - {checksums[file]})),
        )
        for file, twice in zip(selection.files, spread_evenly(len(selection.files), overlap), strict=True)
    ]
    with project.catalogue.transaction():
        batches.create_batch(project.catalogue, project.name, batch, tasks)
        sent = pool.select(images["file"].isin(selection.files))
        record_marks(project, pool, sent, Marking(untag=[FOR_ANNOTATORS]), f"sent in {batch.name}")
        settle_batches(project)
