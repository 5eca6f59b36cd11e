"""Starts Label Studio with what it has no setting for. This runs in the server's environment, which has no gunset."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpResponseNotFound
from label_studio import server

_OWN_CONTENT_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def stay_at_home(respond: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Even with analytics off, the server fetches tips from GitHub. Nor may its pages load from other hosts."""

    def middleware(request: Any) -> Any:
        response = HttpResponseNotFound() if request.path.startswith("/heidi-tips") else respond(request)
        response.setdefault("Content-Security-Policy", _OWN_CONTENT_ONLY)
        return response

    return middleware


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)  # Returns only when gunset's end of the pipe closes, however gunset ended.
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, loading a library waits while standard input is read.
    sys.path.insert(0, server.LS_PATH)
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
    settings.MIDDLEWARE.insert(0, "__main__.stay_at_home")
    settings.LOGGING["loggers"]["django.server"] = {"level": "CRITICAL"}  # An invitation's address holds a token.
    # Otherwise an annotator who submits during a push, or beside another, can get "database is locked".
    settings.DATABASES["default"]["OPTIONS"] = {
        "timeout": 60,
        "transaction_mode": "IMMEDIATE",
        "init_command": "PRAGMA journal_mode = WAL",
    }
    server.main()
