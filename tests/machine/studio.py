"""A Label Studio in memory, which overwrites answers as one that is not gunset's does, and a model of its batches."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

from gunset.annotation.tasks import read_export, task_json


class Server:
    url, folder, emails, orphans = "the server", None, {}, ()

    def __init__(self):
        self.projects, self.tasks, self.numbers = {}, {}, count(1)

    def find_project(self, marker, stamp):
        return self.projects.get(marker)

    def create_project(self, marker, title, form):
        return self.projects.setdefault(marker, SimpleNamespace(id=marker, created_at="", expert_instruction=""))

    def export(self, project, marker):
        return read_export(json.dumps(self.tasks_of(marker)).encode(), "the server")

    def add_tasks(self, project, marker, tasks):
        added = {next(self.numbers): task_json(task, marker, "") for task in tasks}
        self.tasks |= {number: task | {"id": number, "annotations": []} for number, task in added.items()}
        return list(added)

    def count_tasks(self, project):
        return len(self.tasks_of(project))

    def delete_task(self, task):
        del self.tasks[task]

    def ask_for_answers(self, *_):
        pass

    host_images = instruct = delete_uploads = ask_for_answers

    def tasks_of(self, marker):
        return [task for task in self.tasks.values() if task["data"]["gunset"] == marker]

    def submit(self, task, user, result, over=None):
        """Submit, Update or, with no result, Skip: on the user's own annotation, or on that of the user `over`."""
        time = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=(moment := next(self.numbers)))
        if not (found := [each for each in task["annotations"] if each["completed_by"] == (over or user)]):
            found = [{"id": moment, "completed_by": user, "created_at": time.isoformat(), "result": []}]
            task["annotations"] += found
        found[0].update(updated_by=user, updated_at=time.isoformat(), was_cancelled=result is None)
        found[0]["result"] = found[0]["result"] if result is None else result
        return moment


@dataclass
class Sent:
    """One image in one batch. An answer is a moment and a set of boxes. `shown` is when the review's task was made."""

    number: int
    marker: str
    sha256: str
    wanted: int
    seen: dict
    answers: dict = field(default_factory=dict)
    review: tuple | None = None
    shown: int = 0
    applied: tuple | None = None

    def verdict(self):
        """Return its boxes and those of them that are in doubt, or None while it waits for answers."""
        if self.review:
            missed = [boxes for moment, boxes in self.answers.values() if self.shown < moment < self.review[0]]
            said = [self.review[1], *missed]
        elif len(said := [boxes for _, boxes in self.answers.values()]) < self.wanted:
            return None
        return frozenset.union(*said), frozenset.union(*said) - frozenset.intersection(*said)
