"""Talking to a Label Studio server, ours or anyone's, so that however often a task is sent, it is there once."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from gunset.annotation.server import IMAGES
from gunset.annotation.tasks import Exported, Task, read_export, task_json
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.core.progress import progress
from gunset.formats.image_files import Placement, place_image

_TIMEOUT = httpx.Timeout(600, connect=10)
_SAFE_TO_REPEAT = "Nothing is lost: run the command again, and it goes on where it stopped."

_TASKS_AT_ONCE = 500  # Annotators wait for the database while a request is written.
_FILES_AT_ONCE, _BYTES_AT_ONCE = 100, 50_000_000  # The server takes 100 files and 250 MB in a request.


class Client:
    """`folder` is where a server of ours reads images from; to any other they are uploaded."""

    def __init__(self, url: str, token: str, http: httpx.Client, folder: Path | None) -> None:
        self.url, self.http, self.folder = url, http, folder
        # An import that failed may still have happened, so a blind retry could add its tasks twice.
        self.sdk = LabelStudio(base_url=url, api_key=token, httpx_client=http, max_retries=0)
        try:
            self.emails = {user.id: user.email for user in self.sdk.users.list()}
        except (AttributeError, TypeError) as error:  # The SDK does not check the shape of a reply.
            raise ApiError(status_code=200) from error

    def find_project(self, marker: str, stamp: str | None) -> Any:
        """Return the project with this stamp or, as after a crash that left none, this marker in its description."""
        projects = self.list_projects()
        return next((p for p in projects if stamp_of(p) == stamp or f"[{marker}]" in (p.description or "")), None)

    def create_project(self, marker: str, title: str, form: str, instructions: str) -> Any:
        return self.sdk.projects.create(
            title=title,
            description=f"Made by gunset [{marker}]",
            label_config=form,
            expert_instruction=instructions,
            show_instruction=False,
            sampling="Sequential sampling",
        )

    def export(self, project: int, marker: str) -> list[Exported]:
        chunks = self.sdk.projects.exports.download_sync(project, export_type="JSON", download_all_tasks=True)
        return [task for task in read_export(b"".join(chunks), f"The reply of {self.url}") if task.marker == marker]

    def show_images(self, project: int) -> Path:
        """Let our own server show a project the folder of images, wherever the workspace now is, and return it."""
        assert self.folder is not None
        folder, storages = self.folder / IMAGES, self.sdk.import_storage.local
        folder.mkdir(exist_ok=True)
        ours = next((storage for storage in storages.list(project=project) if storage.title == "gunset"), None)
        if ours is None:  # Syncing it would add a task for each file, so it matches none.
            storages.create(project=project, path=str(folder), title="gunset", regex_filter="^$")
        elif ours.path != str(folder):
            storages.update(ours.id, project=project, path=str(folder))
        return folder

    def list_projects(self) -> Any:
        return self.sdk.projects.list(include="id,created_at,description", page_size=100)

    def upload(self, project: int, paths: Sequence[Path]) -> dict[str, str]:
        """Upload images without making tasks of them, and return their addresses by file name."""
        files = {path.name: (path.name, path.read_bytes()) for path in paths}
        reply = self._request("POST", f"api/projects/{project}/import?commit_to_project=false", files=files)
        uploads = self.sdk.files.list(project, ids=json.dumps(reply["file_upload_ids"]))
        prefix = urlsplit(self.url).path
        return {upload.file.rpartition("-")[2]: f"{prefix}/data/{upload.file}" for upload in uploads}

    def sign_up(self, email: str, password: str) -> None:
        """Make an account as its owner would, by the invitation link: the API for users sets no password."""
        page = f"{self.url}/user/signup/?token={self._request('GET', 'api/invite')['token']}"
        csrf = self.http.get(page).cookies.get("csrftoken") or ""
        form = {"email": email, "password": password, "csrfmiddlewaretoken": csrf, "allow_newsletters": "false"}
        reply = self.http.post(page, data=form, headers={"Cookie": f"csrftoken={csrf}", "Referer": page})
        self.http.cookies.clear()  # They hold the new account's session.
        if not reply.is_redirect:
            raise GunsetError(
                f"{self.url} made no account for {email}; check the address, or invite them in its pages."
            )

    def _request(self, method: str, path: str, **options: Any) -> Any:
        """Make one of the calls for which the SDK has no method."""
        reply = self.http.request(method, f"{self.url}/{path}", headers=self.sdk.get_auth_headers(), **options)
        if not reply.is_success:
            raise ApiError(status_code=reply.status_code, body=reply.text)
        return reply.json()


def stamp_of(project: Any) -> str:
    """An id alone is not enough: another server, or a new database, gives it to another project."""
    return f"{project.id} {project.created_at}"


@contextmanager
def connect(url: str, token: str, folder: Path | None) -> Iterator[Client]:
    """Yield a client. Whatever goes wrong with the server inside the block becomes a GunsetError."""
    try:
        with httpx.Client(timeout=_TIMEOUT, trust_env=folder is None) as http:
            yield Client(url, token, http, folder)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        remedy = "start it with 'gunset annotate serve'" if folder else "check LABEL_STUDIO_URL and the server"
        raise GunsetError(f"Label Studio at {url} does not answer ({error}); {remedy}. {_SAFE_TO_REPEAT}") from None
    except ApiError as error:
        raise GunsetError(_explain(error, url, is_ours=bool(folder)).replace(token, "…")) from None
    except json.JSONDecodeError as error:
        raise GunsetError(f"{url} does not answer as Label Studio would; check LABEL_STUDIO_URL.") from error


def _explain(error: ApiError, url: str, is_ours: bool) -> str:
    detail = " ".join(str(error.body).split())[:300]
    if is_ours and error.status_code == 401:
        return f"Another workspace's Label Studio now runs at {url}; start this one's with 'gunset annotate serve'."
    if error.status_code in (401, 403):
        return (
            f"Label Studio at {url} refused the token ({detail}); "
            "set LABEL_STUDIO_API_KEY to a token from its Account & Settings page."
        )
    if (error.status_code or 0) < 400 or error.status_code == 404:
        return f"{url} does not answer as Label Studio would (status {error.status_code}); check LABEL_STUDIO_URL."
    return f"Label Studio at {url} failed with status {error.status_code} ({detail}). {_SAFE_TO_REPEAT}"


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
