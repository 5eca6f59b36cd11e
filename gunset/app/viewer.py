"""`gunset view`: opening a dataset, and serving the app for it."""

import gc
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvicorn

from gunset.app import chores
from gunset.app.library import Detector, Library
from gunset.app.routes import Api, make_app
from gunset.core.dataset import Data, Dataset
from gunset.core.errors import GunsetError, suggest
from gunset.core.files import PathLike, user_path
from gunset.core.garbage import collecting_rarely
from gunset.formats.reading import as_dataset

_CONFIG_NAME = "datasets.yaml"
_FIRST_IMAGES_S = 2
_QUIET_S = 30  # With no decision for this long, the backup is renewed.


class Viewer:
    """The app, which serves at `url` until `close` or the end of the program."""

    def __init__(self, api: Api, load: Callable[[], Library], port: int) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise GunsetError(f"Port {port} cannot be used; name another, or leave out --port.") from error
        token = secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        options = {"log_config": None, "lifespan": "off", "ws": "none", "proxy_headers": False}
        self._server = uvicorn.Server(uvicorn.Config(make_app(api, token), **options))  # type: ignore[arg-type]
        self._api, self._is_over = api, threading.Event()
        self._error: Exception | None = None
        self._serving = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._serving.start()
        threading.Thread(target=self._keep, args=[load], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer: {self.url}>"

    def wait(self) -> None:
        """Serve until Ctrl-C. Raise the error, if the dataset cannot be read."""
        is_frozen = False
        with self, suppress(KeyboardInterrupt):
            while not self._is_over.wait(0.5):  # On Windows, Ctrl-C cannot end a wait.
                if self._api.is_ready.is_set() and not is_frozen:
                    gc.freeze()  # Searching a large dataset for garbage would hold up every tenth decision.
                    is_frozen = True
        if self._error:
            raise self._error

    def close(self) -> None:
        self._is_over.set()
        self._server.should_exit = True
        self._serving.join()
        if self._api.is_ready.is_set():
            self._api.library.background.is_closed = True
            if live := self._api.library.live:
                live.back_up()

    def _keep(self, load: Callable[[], Library]) -> None:
        try:
            with collecting_rarely():
                self._api.library = load()
        except Exception as error:
            self._error, self._api.failure = error, str(error)
            self._is_over.set()
            return
        self._api.is_ready.set()
        if not self._is_over.wait(_FIRST_IMAGES_S):
            self._api.library.index.values("file")  # The slowest to index.
        revision = None
        while not self._is_over.wait(_QUIET_S):
            if live := self._api.library.live:
                if live.revision == revision:
                    live.back_up()
                revision = live.revision


def view(
    path: Data,
    *,
    port: int = 0,
    no_browser: bool = False,
    model: PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    workspace: PathLike | None = None,
) -> Viewer:
    """Serve the app for a dataset, or for the workspace's dataset of that name, and open it. Return at once.

    `model` is a detector whose misses and false alarms to list, and `rename` gives its classes the dataset's names.
    """
    api, detector, root = Api(), _detector(model, rename), _workspace_of(path, workspace)
    if root and classes:
        raise GunsetError(f"A workspace's classes are in its {_CONFIG_NAME}; leave out --classes.")

    def open_workspace(name: str, folder: Path) -> Library:
        from gunset.workspace.live import LiveDataset

        return Library(LiveDataset(name, folder), detector)

    def make_workspace(folder: str) -> None:
        from gunset.workspace.commands.init import init_importing

        assert not isinstance(path, Dataset)
        name, place = init_importing(folder, path, classes), user_path(folder).resolve()

        def take(_: str) -> None:
            plain, api.library, api.make_workspace = api.library, open_workspace(name, place), None
            plain.background.is_closed = True

        api.library.background.start(f"Making a workspace in {place}", chores.build, [name, place], take)

    if root is None and not isinstance(path, Dataset):
        api.make_workspace = make_workspace
    viewer = Viewer(
        api, lambda: open_workspace(str(path), root) if root else Library(as_dataset(path, classes), detector), port
    )
    if not no_browser:  # A browser in the terminal would hold up the caller.
        threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
    return viewer


def _detector(model: PathLike | None, rename: Mapping[str, str] | None) -> Detector | None:
    if model is None:
        if rename:
            raise GunsetError("--rename is for a model's classes; add --model.")
        return None
    from gunset.baselines.inference.prediction import find_weights

    return Detector(find_weights(user_path(model)).resolve(), rename or {})


def _workspace_of(path: Data, workspace: PathLike | None) -> Path | None:
    """Return the workspace that has a dataset of this name. A folder of that name is most often just its source."""
    if isinstance(path, Dataset):
        return None
    is_there, here = user_path(path).exists(), Path.cwd()
    may_be_a_name = isinstance(path, str) and not (is_there and ("/" in path or "\\" in path))
    if workspace or (may_be_a_name and any((folder / _CONFIG_NAME).is_file() for folder in (here, *here.parents))):
        from gunset.workspace.project import find_config

        file = find_config(workspace)
        if str(path) in file.config.datasets:
            return file.path.parent
        if workspace or not is_there:
            raise GunsetError(f"'{path}' is no file, folder or dataset; {suggest(str(path), file.config.datasets)}")
    if not is_there:
        raise GunsetError(f"{path} does not exist; name a dataset's folder or, in a workspace, one of its datasets.")
    return None
