"""`gunset status`: where a dataset stands, from what its steps recorded."""

import shlex
from typing import Any

from gunset.core.files import PathLike
from gunset.workspace.keys import is_current
from gunset.workspace.opening import Project, find_config, open_project

STATUSES = ("labelled", "negative", "unlabelled", "uncertain", "rejected")


def status(name: str | None = None, *, workspace: PathLike | None = None) -> dict[str, Any]:
    """Return a dataset's account or, with no name, each dataset's account by name."""
    if name is None:
        return {each: status(each, workspace=workspace) for each in find_config(workspace).config.datasets}
    with open_project(name, workspace, writing=False) as project:
        return account(project)


def account(project: Project) -> dict[str, Any]:
    curated, split = project.result("curate"), project.result("split")
    # Scores count only for the version that they were measured on.
    scored = [run for run in project.result("evaluate").get("baselines", []) if run["version"] == split.get("version")]
    return {
        "name": project.name,
        "sources": project.result("gather").get("sources", {}),
        "images": {status: curated.get("images", {}).get(status, 0) for status in STATUSES},
        **{key: curated.get(key, {}) for key in ("boxes_read", "failed", "dropped")},
        "waiting": curated.get("waiting", 0),
        "split": split or None,
        "baselines": scored,
        "report": str(project.report_path) if project.report_path.exists() else None,
        "next": _next_commands(project, curated),
    }


def _next_commands(project: Project, curated: dict[str, Any]) -> list[str]:
    name = shlex.quote(project.name)
    if not is_current(project, "evaluate" if curated.get("usable", True) else "curate"):
        return [f"gunset build {name}"]
    commands = []
    if curated["waiting"]:
        commands.append(f"gunset export {name} DIR --waiting, label them, then gunset label {name} DIR")
    if curated["usable"]:
        commands.append(f"gunset export {name} DIR, or gunset publish {name} DIR")
    return commands or ["add a source to datasets.yaml; every picture was dropped"]
