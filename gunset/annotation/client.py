"""Talking to a Label Studio server, ours or anyone's, so that however often a task is sent, it is there once."""

import json
import os
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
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

_POLL_S, _PATIENCE_S = 0.2, 1800
_TASKS_AT_ONCE = 500  # Annotators wait for the database while a request is written.
_FILES_AT_ONCE, _BYTES_AT_ONCE = 100, 50_000_000  # The server takes 100 files and 250 MB in a request.


class Client:
    """`folder` is where a server of ours reads images from; to any other they are uploaded."""

    def __init__(self, url: str, token: str, http: httpx.Client, folder: Path | None) -> None:
        self.url, self.http, self.folder = url, http, folder
        self.orphans: list[str] = []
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

    def create_project(self, marker: str, title: str, form: str) -> Any:
        return self.sdk.projects.create(
            title=title,
            description=f"Made by gunset [{marker}]",
            label_config=form,
            show_instruction=True,
            sampling="Sequential sampling",
        )

    def instruct(self, project: Any, instructions: str) -> None:
        if project.expert_instruction != instructions:
            self.sdk.projects.update(project.id, expert_instruction=instructions)

    def export(self, project: int, marker: str) -> list[Exported]:
        """An export is five times as quick as the list of tasks, but leaves a file that only we can delete."""
        content = (
            self._snapshot(project, self.folder) if self.folder else json.dumps(self._list_tasks(project)).encode()
        )
        return [task for task in read_export(content, f"The reply of {self.url}") if task.marker == marker]

    def add_tasks(self, project: int, marker: str, tasks: Sequence[Task]) -> list[int]:
        """Return their ids."""
        ids = []
        with progress("Sending tasks", len(tasks)) as advance:
            for part, urls in (_share if self.folder else _upload)(self, project, tasks):
                request = [task_json(task, marker, url) for task, url in zip(part, urls, strict=True)]
                ids += self._import(project, "return_task_ids=true", json=request)["task_ids"]
                advance(len(part))
        return ids

    def count_tasks(self, project: int) -> int | None:
        return self.sdk.projects.get(project).task_number

    def ask_for_answers(self, task: int, wanted: int) -> None:
        self.sdk.tasks.update(str(task), overlap=wanted, is_labeled=False)

    def delete_task(self, task: int) -> None:
        self.sdk.tasks.delete(str(task))

    def host_images(self, project: int, paths: Mapping[str, str]) -> dict[str, str]:
        """Take files by checksum, upload those that the project lacks, and return their addresses by checksum."""
        there = self._uploads(project, all="true") if paths else {}
        urls = {sha256: self._address(there[sha256[:32]]) for sha256 in paths if sha256[:32] in there}
        missing = {sha256: path for sha256, path in paths.items() if sha256 not in urls}
        return urls | (self.upload(project, missing) if missing else {})

    def delete_uploads(self, project: int, checksums: Collection[str]) -> None:
        """The server would keep their files. On one that is not ours it does, and `orphans` lists those."""
        names = {sha256[:32] for sha256 in checksums}
        for name, upload in self._uploads(project, all="true").items():
            if name in names:
                self.sdk.files.delete(upload["id"])
                if self.folder:
                    (self.folder / "media" / upload["file"]).unlink(missing_ok=True)
                else:
                    self.orphans.append(f"media/{upload['file']}")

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
        return self.sdk.projects.list(include="id,created_at,description,expert_instruction", page_size=100)

    def upload(self, project: int, paths: Mapping[str, str]) -> dict[str, str]:
        """Upload images without making tasks of them. Take their files, and return their addresses, by checksum."""
        with tempfile.TemporaryDirectory() as scratch:
            files = {path.name: (path.name, path.read_bytes()) for path in _write_images(paths, Path(scratch))}
        reply = self._import(project, "commit_to_project=false", files=files)
        uploads = self._uploads(project, ids=json.dumps(reply["file_upload_ids"]))
        return {sha256: self._address(uploads[sha256[:32]]) for sha256 in paths}

    def sign_up(self, email: str, password: str) -> None:
        """Make an account as its owner would, by the invitation link: the API for users sets no password."""
        page = f"{self.url}/user/signup/?token={self._request('GET', 'api/invite').json()['token']}"
        csrf = self.http.get(page).cookies.get("csrftoken") or ""
        form = {"email": email, "password": password, "csrfmiddlewaretoken": csrf, "allow_newsletters": "false"}
        reply = self.http.post(page, data=form, headers={"Cookie": f"csrftoken={csrf}", "Referer": page})
        self.http.cookies.clear()  # They hold the new account's session.
        if not reply.is_redirect:
            raise GunsetError(
                f"{self.url} made no account for {email}; check the address, or invite them in its pages."
            )

    def set_password(self, email: str, password: str) -> None:
        """Only a server of ours has this address."""
        self._request("POST", "gunset/password", json={"email": email, "password": password})

    def _snapshot(self, project: int, folder: Path) -> bytes:
        path, options = f"api/projects/{project}/exports", {"serialization_options": {"predictions": {"only_id": True}}}
        snapshot = self._request("POST", f"{path}/", json=options).json()
        try:
            return self._request("GET", f"{path}/{snapshot['id']}/download").content
        finally:
            self._request("DELETE", f"{path}/{snapshot['id']}")
            for file in folder.glob(f"media/export/{project}/*-{snapshot['md5'][:8]}*.json"):
                file.unlink()

    def _list_tasks(self, project: int) -> list[Any]:
        tasks: dict[int, Any] = {}
        query, totals = (
            {"project": project, "fields": "all", "resolve_uri": "false", "page_size": _TASKS_AT_ONCE},
            set(),
        )
        for number in count(1):
            page = self._request("GET", "api/tasks", params=query | {"page": number}).json()
            tasks |= {task["id"]: task for task in page["tasks"]}
            totals.add(page["total"])
            if len(totals) > 1:  # One that slipped between two pages would be taken for deleted.
                raise GunsetError(f"The tasks on {self.url} changed while they were read. {_SAFE_TO_REPEAT}")
            if len(tasks) >= page["total"]:
                break
        return list(tasks.values())

    def _uploads(self, project: int, **which: str) -> dict[str, Any]:
        """Return them by the start of their checksum, which is their name after the server's own prefix."""
        found = self._request("GET", f"api/projects/{project}/file-uploads", params=which).json()
        return {Path(upload["file"]).stem.rpartition("-")[2]: upload for upload in found}

    def _address(self, upload: Any) -> str:
        return f"{urlsplit(self.url).path}/data/{upload['file']}"

    def _import(self, project: int, query: str, **content: Any) -> Any:
        """Editions other than Community answer with a job's number, and import later."""
        reply = self._request("POST", f"api/projects/{project}/import?{query}", **content).json()
        if "import" not in reply:
            return reply
        path, deadline = f"api/projects/{project}/imports/{reply['import']}/", time.monotonic() + _PATIENCE_S
        job: Any = {}
        while job.get("status") != "completed":
            if job.get("status") == "failed" or time.monotonic() > deadline:
                cause = " ".join(str(job.get("error") or "it gives no reason").split())[:300]
                raise GunsetError(f"Label Studio at {self.url} did not finish an import ({cause}). {_SAFE_TO_REPEAT}")
            time.sleep(_POLL_S)
            job = self._request("GET", path).json()
        return job

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Make one of the calls for which the SDK has no method."""
        reply = self.http.request(method, f"{self.url}/{path}", headers=self.sdk.get_auth_headers(), **options)
        if not reply.is_success:
            raise ApiError(status_code=reply.status_code, body=reply.text)
        return reply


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


def send_tasks(client: Client, project: int, marker: str, tasks: Sequence[Task], there: Sequence[Exported]) -> int:
    """Add the tasks that are not `there` in the project, and return how many."""
    ids = {(task.sha256, task.basis): task.id for task in there}
    missing = [task for task in tasks if (task.sha256, task.basis) not in ids]
    added = client.add_tasks(project, marker, missing) if missing else []
    ids |= zip(((task.sha256, task.basis) for task in missing), added, strict=True)
    # Another count means that the server went on with a killed push's request.
    if client.count_tasks(project) != len(ids):
        ids = _drop_repeats(client, project, marker)
    twice = [task for task in tasks if task.wanted > 1 and (task.sha256, task.basis) in ids]
    with progress("Choosing tasks to label twice", len(twice)) as advance:
        for task in twice:  # The project's own setting would draw them again at each import, and not say which.
            client.ask_for_answers(ids[task.sha256, task.basis], task.wanted)
            advance(1)
    return len(missing)


def _drop_repeats(client: Client, project: int, marker: str) -> dict[tuple[str, str | None], int]:
    ids: dict[tuple[str, str | None], int] = {}
    for task in sorted(client.export(project, marker), key=lambda task: (not task.annotations, task.state, task.id)):
        is_repeat = ids.setdefault((task.sha256, task.basis), task.id) != task.id
        if is_repeat and not task.annotations and task.state == "to_do":
            client.delete_task(task.id)
    return ids


def _share(client: Client, project: int, tasks: Sequence[Task]) -> Iterator[tuple[Sequence[Task], list[str]]]:
    folder = client.show_images(project)
    urls = [f"/data/local-files/?d={IMAGES}/{path.name}" for path in _write_images(_paths_of(tasks), folder)]
    for start in range(0, len(tasks), _TASKS_AT_ONCE):
        yield tasks[start : start + _TASKS_AT_ONCE], urls[start : start + _TASKS_AT_ONCE]


def _upload(client: Client, project: int, tasks: Sequence[Task]) -> Iterator[tuple[Sequence[Task], list[str]]]:
    while tasks:
        taken, size = 0, 0
        while taken < min(len(tasks), _FILES_AT_ONCE) and size < _BYTES_AT_ONCE:
            taken, size = taken + 1, size + os.path.getsize(tasks[taken].path)
        part, tasks = tasks[:taken], tasks[taken:]
        yield part, list(client.upload(project, _paths_of(part)).values())


def _paths_of(tasks: Sequence[Task]) -> dict[str, str]:
    return {task.sha256: task.path for task in tasks}


def _write_images(paths: Mapping[str, str], folder: Path) -> list[Path]:
    """Write each image upright, so that no browser has to turn it, and without its EXIF and GPS data."""
    placements = [Placement(path, str(folder / sha256[:32]), "strip") for sha256, path in paths.items()]
    suffixes = map_items(place_image, placements, "Preparing images")
    return [Path(placement.target + suffix) for placement, suffix in zip(placements, suffixes, strict=True)]
