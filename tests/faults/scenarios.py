"""The commands that faults are tried on, each with a tiny workspace to start from."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pytest

import gunset
from gunset.demonstration.site import draw_site, serve
from gunset.workspace.commands.init import create_workspace
from tests.annotation.support import add_dataset, box, rejection
from tests.faults.victim import Victim
from tests.support import write_files, yolo_files

# Times, the state of the user's files, and the ids that Label Studio hands out differ from run to run.
# A later version fills in `last_version`.
_VOLATILE = {"created_at", "gathered_at", "stamp", "key", "projects", "date", "last_version"}


@dataclass
class Scenario:
    """`on_server` describes what the command did outside the workspace, and `undo` takes that back."""

    name: str
    template: Path
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    on_server: Callable = list
    undo: Callable = list

    @property
    def root(self):
        return self.template.with_name(f"{self.template.name}-round")

    def reset(self):
        self.undo()
        for child in self.root.iterdir() if self.root.exists() else ():
            shutil.rmtree(child) if child.is_dir() else child.unlink()
        shutil.copytree(self.template, self.root, dirs_exist_ok=True)

    def start(self, *more, **conditions):
        has_workers = self.arguments[0] != "annotate"
        workers = ["--workers", "2" if conditions.get("pool") else "1"] * has_workers
        return Victim(self.root, [*self.arguments, *workers, *more], self.env, **conditions)

    def result(self):
        sums = self.root / "release/SHA256SUMS"
        outside = {"release": sums.read_text() if sums.exists() else None, "server": self.on_server()}
        return tables(self.root) | outside | {"reports": sorted(p.name for p in self.root.glob("reports/*.html"))}

    @cached_property
    def undisturbed(self):
        """How a run with no fault ends, its result, and how many bytes it adds."""
        self.reset()
        ended = self.start().wait()
        assert ended.status == 0, ended.printed
        return ended, self.result(), size_of(self.root) - size_of(self.template)


def size_of(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def tables(root):
    """Return the catalogue's rows by table, less what is only a cache."""
    if not (path := root / ".gunset/catalogue.sqlite").exists():
        return {}
    with closing(sqlite3.connect(path)) as db:
        found, sql = {}, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name != 'computed'"
        for (name,) in db.execute(sql).fetchall():
            columns = [f'"{row[1]}"' for row in db.execute(f"PRAGMA table_info({name})") if row[1] not in _VOLATILE]
            found[name] = set(db.execute(f"SELECT {', '.join(columns)} FROM {name}"))
        return found


@contextmanager
def building(folder):
    """Yield a first build, a second one with marks, labels and a takedown to keep, and a publish."""
    draw_site(folder / "site", 9)
    first, second, built = (folder / name for name in ("first", "second", "built"))
    write_files(first / "data", yolo_files(range(16)) | {"images/copy.jpg": 3})
    shutil.move(folder / "site/clip.mp4", first)
    with serve(folder / "site") as address:
        sources = [
            {"import": "data", "licence": "CC0-1.0"},
            {"gallery": address, "name": "web", "licence": "CC0-1.0", "delay_seconds": 0},
            {"videos": "clip.mp4", "every_seconds": 6, "licence": "CC0-1.0"},
        ]
        create_workspace(first, {"datasets": {"guns": {"classes": ["gun"], "sources": sources}}})
        shutil.copytree(first, built)
        gunset.build("guns", workspace=built)
        gunset.mark("guns", "images/1.jpg", reject=True, workspace=built)
        relabelled = write_files(folder / "labels", yolo_files([2]) | {"labels/2.txt": "0 0.3 0.3 0.2 0.2"})
        gunset.label("guns", relabelled, author="a script", model_labelled=True, workspace=built)
        gunset.remove("images/4.jpg", yes=True, workspace=built)
        gunset.build("guns", workspace=built)
        shutil.copytree(built, second)
        write_files(second / "data", yolo_files(range(16, 24)) | {"labels/5.txt": "0 0.6 0.6 0.3 0.3"})
        yield {
            "first build": Scenario("first build", first, ["build", "guns"]),
            "second build": Scenario("second build", second, ["build", "guns"]),
            "publish": Scenario("publish", built, ["publish", "guns", "release"]),
        }


def pulling(folder, studio):
    """Return a pull of twelve scripted answers, three of which go on to review."""
    env = {"LABEL_STUDIO_URL": studio.login.url, "LABEL_STUDIO_API_KEY": studio.login.token}
    root, person = folder / "pushed", studio.first
    root.mkdir()
    add_dataset(root, "faults", 12)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        pushed = gunset.annotate_push("faults", workspace=root)
    for number, task in enumerate(person.tasks(int(pushed["url"].split("/")[-2]))):
        gun = box("uncertain gun" if number % 4 == 0 else "gun", (10 + number, 20, 100, 90 + number))
        person.answer(task, *([rejection("poor quality")] if number == 1 else [] if number == 2 else [gun]))

    def reviews():
        projects = person.call("GET", "/api/projects?title=faults:")["results"]
        return [project["id"] for project in projects if project["title"].endswith("(review)")]

    def on_server():
        return [sorted(task["data"]["image_id"] for task in person.tasks(project)) for project in reviews()]

    def undo():
        for project in reviews():
            person.call("DELETE", f"/api/projects/{project}")

    return Scenario("annotate pull", root, ["annotate", "pull", "faults"], env, on_server, undo)
