"""Installing and running a Label Studio of our own."""

import json
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from gunset.core.checksums import digest
from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically
from gunset.core.progress import progress

VERSION = "1.23.2"
IMAGES = "pictures"
_HOST, OWNER, _DATABASE = "127.0.0.1", "owner@gunset.invalid", "label_studio.sqlite3"
_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "LOCAL_FILES_SERVING_ENABLED": "true",
    "DEBUG": "false",
    "HOST": "",
    # Its history of each task's states, which nothing here reads, costs several queries for each task imported.
    "fflag_feat_fit_568_finite_state_management": "false",
    # It would parse the form again for each suggestion, and ours are made from the form's own labels.
    "fflag_feat_utc_210_prediction_validation_15082025": "false",
}


class Login(NamedTuple):
    email: str
    password: str
    token: str
    url: str
    public_url: str | None

    def __repr__(self) -> str:
        return f"<Login: {self.email} at {self.url}>"


class Running(NamedTuple):
    login: Login
    process: subprocess.Popen[bytes]
    log: Path


def environment_folder() -> Path:
    return user_cache_path("gunset") / f"label-studio-{VERSION}"


def is_installed() -> bool:
    return (environment_folder() / _DATABASE).exists()


def install() -> None:
    """Give Label Studio an environment of its own, as its pins conflict with ours, and an empty database to copy."""
    folder = environment_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    log = folder.with_name(f"{folder.name}.log")
    with FileLock(f"{folder}.lock"):
        if is_installed():
            return
        with progress(f"Installing Label Studio {VERSION}, which takes minutes") as advance:
            log.unlink(missing_ok=True)
            for command in (
                [sys.executable, "-m", "venv", "--clear", str(folder)],
                [_python(), "-m", "pip", "install", "--no-compile", f"label-studio=={VERSION}"],
                _command("version"),  # Any command first makes the database, which takes most of a minute.
            ):
                with _child(command, _environment(folder / "first-run"), log) as child:
                    while child.poll() is None:
                        advance(0)
                        time.sleep(0.2)
                if child.returncode:
                    raise GunsetError(
                        f"Label Studio could not be installed; see {log}. It needs 1 GB of disk and a package index. "
                        "Or name an existing server with LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
                    )
        with closing(sqlite3.connect(folder / "first-run" / _DATABASE)) as database:
            database.execute("PRAGMA journal_mode = DELETE")  # Puts all of it into the one file.
        (folder / "first-run" / _DATABASE).replace(folder / _DATABASE)


def saved_login(folder: Path) -> Login | None:
    path = folder / "login.json"
    return Login(**json.loads(path.read_bytes())) if path.exists() else None


@contextmanager
def run_server(folder: Path, port: int, public_url: str | None) -> Iterator[Running]:
    """Run a server that keeps its data in `folder`, and yield it once it answers. Port 0 takes any that is free."""
    public_url = public_url and _origin(public_url)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(folder / ".gitignore", b"*\n")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout as error:
            raise GunsetError(
                "This workspace's Label Studio is already running; use it, or stop it with Ctrl-C in its terminal."
            ) from error
        _free_port(port)  # Said at once, and not after minutes of installing.
        install()
        port = _free_port(port)
        old = saved_login(folder)
        password, token = (old.password, old.token) if old else (new_password(), secrets.token_hex(20))
        login = Login(OWNER, password, token, f"http://{_HOST}:{port}", public_url)
        write_atomically(folder / "login.json", json.dumps(login._asdict()).encode())
        if not (folder / _DATABASE).exists():
            shutil.copyfile(environment_folder() / _DATABASE, folder / "new").replace(folder / _DATABASE)
        environment = _environment(
            folder,
            USERNAME=login.email,
            PASSWORD=password,
            USER_TOKEN=token,
            ALLOWED_HOSTS=f"{_HOST},localhost,{urlsplit(public_url or login.url).hostname}",
            CSRF_TRUSTED_ORIGINS=public_url or "",
            SESSION_COOKIE_SECURE=str(int((public_url or "").startswith("https:"))),
        )
        # The key that the server would draw is misread when it starts with "$", which logs everyone out at a restart.
        environment["SECRET_KEY"] = digest("sessions", token)
        options = "--no-browser", "--enable-legacy-api-token", "--internal-host", _HOST, "--port", str(port)
        log = folder / "server.log"
        process = stack.enter_context(_child(_command("start", *options), environment, log))
        with progress("Starting Label Studio") as advance:
            while not _is_listening(port):
                if process.poll() is not None:
                    raise GunsetError(f"Label Studio stopped as it was starting; see {log}.")
                advance(0)
                time.sleep(0.2)
        yield Running(login, process, log)


def new_password() -> str:
    return secrets.token_hex(10)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or "@" in parts.netloc:
        raise GunsetError("Write the public address as https://label.example.org, with no path after the host.")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _free_port(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise GunsetError(f"Port {port} is taken or not allowed; choose another with --port.") from error


def _python() -> str:
    return os.path.join(sysconfig.get_path("scripts", "venv", {"base": str(environment_folder())}), "python")


def _command(*arguments: str) -> list[str]:
    return [_python(), "-P", str(Path(__file__).with_name("hosted.py")), *arguments]


def _environment(folder: Path, **settings: str) -> dict[str, str]:
    settings |= _SETTINGS | {"BASE_DATA_DIR": str(folder), "LOCAL_FILES_DOCUMENT_ROOT": str(folder)}
    settings |= {"DJANGO_DB": "sqlite", "DATABASE_NAME": str(folder / _DATABASE)}
    # The user's settings for another server, or for our Python, must not reach this one.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LABEL_STUDIO_", "HEARTEX_", "PYTHON"))}
    return inherited | {f"LABEL_STUDIO_{key}": value for key, value in settings.items()}


@contextmanager
def _child(command: list[str], environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment) as child,
    ):
        try:
            yield child
        finally:
            child.kill()
