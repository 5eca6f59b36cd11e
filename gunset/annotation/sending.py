"""Putting tasks into a project so that, however often it is tried, each is there once."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gunset.annotation.client import Client
from gunset.annotation.server import IMAGES
from gunset.annotation.tasks import Task, task_json
from gunset.core.executor import map_items
from gunset.core.progress import progress
from gunset.formats.image_files import Placement, place_image

_TASKS_AT_ONCE = 500  # Annotators wait for the database while a request is written.
_FILES_AT_ONCE, _BYTES_AT_ONCE = 100, 50_000_000  # The server takes 100 files and 250 MB in a request.


def send_tasks(client: Client, project: int, marker: str, tasks: Sequence[Task]) -> int:
    """Add the tasks that the project lacks, and return how many."""
    ids = {task.sha256: task.id for task in client.export(project, marker)}
    missing = [task for task in tasks if task.sha256 not in ids]
    with progress("Sending tasks", len(missing)) as advance:
        for part, urls in (_share if client.folder else _upload)(client, project, missing):
            request = [task_json(task, marker, url) for task, url in zip(part, urls, strict=True)]
            reply = client.sdk.projects.import_tasks(project, request=request, return_task_ids=True)  # type: ignore[arg-type]
            ids |= zip((task.sha256 for task in part), getattr(reply, "task_ids", None) or [], strict=False)
            advance(len(part))
    # Another count means that the server imports in the background, or that it went on with a killed push's request.
    if client.sdk.projects.get(project).task_number != len(ids):
        ids = _drop_repeats(client, project, marker)
    twice = [task for task in tasks if task.wanted > 1 and task.sha256 in ids]
    with progress("Choosing tasks to label twice", len(twice)) as advance:
        for task in twice:  # The project's own setting would draw them again at each import, and not say which.
            client.sdk.tasks.update(str(ids[task.sha256]), overlap=task.wanted, is_labeled=False)
            advance(1)
    return len(missing)


def _drop_repeats(client: Client, project: int, marker: str) -> dict[str, int]:
    ids: dict[str, int] = {}
    for task in sorted(client.export(project, marker), key=lambda task: (not task.annotations, task.state, task.id)):
        if ids.setdefault(task.sha256, task.id) != task.id and not task.annotations and task.state == "to_do":
            client.sdk.tasks.delete(str(task.id))
    return ids


def _share(client: Client, project: int, tasks: Sequence[Task]) -> Iterator[tuple[Sequence[Task], list[str]]]:
    folder = client.show_images(project)
    urls = [f"/data/local-files/?d={IMAGES}/{path.name}" for path in _write_images(tasks, folder)]
    for start in range(0, len(tasks), _TASKS_AT_ONCE):
        yield tasks[start : start + _TASKS_AT_ONCE], urls[start : start + _TASKS_AT_ONCE]


def _upload(client: Client, project: int, tasks: Sequence[Task]) -> Iterator[tuple[Sequence[Task], list[str]]]:
    while tasks:
        count, size = 0, 0
        while count < min(len(tasks), _FILES_AT_ONCE) and size < _BYTES_AT_ONCE:
            count, size = count + 1, size + os.path.getsize(tasks[count].path)
        part, tasks = tasks[:count], tasks[count:]
        with tempfile.TemporaryDirectory() as scratch:
            paths = _write_images(part, Path(scratch))
            urls = client.upload(project, paths)
        yield part, [urls[path.name] for path in paths]


def _write_images(tasks: Sequence[Task], folder: Path) -> list[Path]:
    """Write each image upright, so that no browser has to turn it, and without its EXIF and GPS data."""
    placements = [Placement(task.path, str(folder / task.sha256[:32]), "strip") for task in tasks]
    suffixes = map_items(place_image, placements, "Preparing images")
    return [Path(placement.target + suffix) for placement, suffix in zip(placements, suffixes, strict=True)]
