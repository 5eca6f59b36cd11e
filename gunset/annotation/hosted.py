"""Starts Label Studio with what it has no setting for. This runs in the server's environment, which has no gunset."""

import json
import os
import re
import secrets
import sys
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import HttpResponse, HttpResponseForbidden, HttpResponseNotFound, HttpResponseRedirect
from label_studio import server

_OWN_CONTENT_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def stay_at_home(respond: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Even with analytics off, the server fetches tips from GitHub. Nor may its pages load from other hosts."""

    def middleware(request: Any) -> Any:
        response = HttpResponseNotFound() if request.path.startswith("/heidi-tips") else respond(request)
        response.setdefault("Content-Security-Policy", _OWN_CONTENT_ONLY)
        return response

    return middleware


def look_after_annotators(respond: Callable[[Any], Any]) -> Callable[[Any], Any]:
    _protect_answers()
    _never_reuse_ids()

    def middleware(request: Any) -> Any:
        if request.path == "/gunset/password":
            return _set_password(request)
        if request.path == "/" and request.user.is_authenticated and (project := _next_project(request.user)):
            return HttpResponseRedirect(f"/projects/{project}/data?labeling=1")
        response = respond(request)
        is_a_task = request.method == "GET" and re.fullmatch(r"/api/tasks/\d+/?", request.path)
        if is_a_task and response.status_code == 200 and not _is_owner(request.user):
            response.content = json.dumps(_with_own_answers(json.loads(response.content), request.user.id))
        return response

    return middleware


def _is_owner(user: Any) -> bool:
    return user.email == os.environ["LABEL_STUDIO_USERNAME"]


def _with_own_answers(task: dict[str, Any], user: int) -> dict[str, Any]:
    """A row of the table would open a colleague's answer, and whatever was saved then would be a copy of that."""

    def author(annotation: Any) -> Any:
        return by["id"] if isinstance(by := annotation.get("completed_by"), dict) else by

    return task | {"annotations": [each for each in task.get("annotations", []) if author(each) == user]}


def _protect_answers() -> None:
    """The pages send a Skip, or an Update of a colleague's answer, as a change that would overwrite that answer."""
    from rest_framework.exceptions import ValidationError
    from rest_framework.response import Response
    from tasks.api import AnnotationAPI
    from tasks.models import Annotation, AnnotationDraft

    update = AnnotationAPI.update

    @transaction.atomic
    def update_own(view: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        shown, user = view.get_object(), request.user
        if request.data.get("was_cancelled") and not (shown.was_cancelled and shown.completed_by == user):
            return Response(view.get_serializer(shown).data)
        if shown.completed_by != user and "result" in request.data:
            if Annotation.objects.filter(task=shown.task, completed_by=user, was_cancelled=False).exists():
                raise ValidationError("This is someone else's answer. Reload the page, and change your own.")
            AnnotationDraft.objects.filter(annotation=shown, user=user).delete()
            own = Annotation.objects.create(task=shown.task, project=shown.project, completed_by=user, result=[])
            view.kwargs["pk"] = own.id
            for name in ("id", "unique_id", "completed_by", "lead_time"):  # They are the colleague's.
                request.data.pop(name, None)
        return update(view, request, *arguments, **options)

    AnnotationAPI.update = update_own


def _never_reuse_ids() -> None:
    """An import would take a deleted task's id, and a page that still shows it would answer for another image."""
    from tasks.models import Task

    create = type(Task.objects).bulk_create

    def create_with_new_ids(manager: Any, tasks: Any, *arguments: Any, **options: Any) -> Any:
        for task in tasks:
            task.id = None
        return create(manager, tasks, *arguments, **options)

    type(Task.objects).bulk_create = create_with_new_ids


def _next_project(user: Any) -> int | None:
    """Return the oldest batch in which an annotator has work left. The owner gets the usual home page."""
    from tasks.models import Task

    if _is_owner(user):
        return None
    tasks = Task.objects.filter(is_labeled=False).exclude(annotations__completed_by=user).order_by("project")
    # Someone who has reviewed goes to the reviews first. No one else does, since a review is final.
    has_reviewed = user.annotations.filter(project__description__endswith=" review]").exists()
    stages = (
        tasks.filter(project__description__endswith=f" {stage}]") for stage in ["review"] * has_reviewed + ["first"]
    )
    return next(filter(None, (each.values_list("project", flat=True).first() for each in stages)), None)


def _set_password(request: Any) -> Any:
    from users.models import User

    given, token = request.headers.get("Authorization", ""), os.environ["LABEL_STUDIO_USER_TOKEN"]
    if not secrets.compare_digest(given.encode(), f"Token {token}".encode()):
        return HttpResponseForbidden()
    account = json.loads(request.body)
    user = User.objects.get(email=account["email"])
    user.set_password(account["password"])
    user.save()
    return HttpResponse()


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)  # Returns only when gunset's end of the pipe closes, however gunset ended.
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, loading a library waits while standard input is read.
    sys.path.insert(0, server.LS_PATH)
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
    settings.MIDDLEWARE.insert(0, "__main__.stay_at_home")
    settings.MIDDLEWARE.append("__main__.look_after_annotators")
    settings.LOGGING["loggers"]["django.server"] = {"level": "CRITICAL"}  # An invitation's address holds a token.
    # Otherwise an annotator who submits during a push, or beside another, can get "database is locked".
    settings.DATABASES["default"]["OPTIONS"] = {
        "timeout": 60,
        "transaction_mode": "IMMEDIATE",
        "init_command": "PRAGMA journal_mode = WAL",
    }
    server.main()
