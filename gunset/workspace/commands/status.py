"""`gunset status`: where a dataset stands, from what its steps recorded."""

from typing import Any, cast, overload

from gunset.core.errors import as_typed
from gunset.core.files import PathLike
from gunset.core.results import Annotation, Status
from gunset.workspace.project import Project, find_config, open_project
from gunset.workspace.renaming import left_behind, shares_a_source_name
from gunset.workspace.steps.keys import changed_sources, is_current

STATUSES = ("labelled", "negative", "unlabelled", "uncertain", "rejected")
# What an image in a batch can be, and the record in which push and pull leave their counts.
DONE = ("labelled", "negative", "rejected")
TASK_STATES = (*DONE, "in_review", "unknown_label", "awaiting_second", "draft", "skipped", "to_do", "deleted")
ANNOTATION = "annotation"


@overload
def status(name: str, *, workspace: PathLike | None = None) -> Status: ...
@overload
def status(name: None = None, *, workspace: PathLike | None = None) -> dict[str, Status]: ...
def status(name: str | None = None, *, workspace: PathLike | None = None) -> Status | dict[str, Status]:
    """Return a dataset's summary or, with no name, each dataset's summary by name."""
    if name is None:
        return {each: status(each, workspace=workspace) for each in find_config(workspace).config.datasets}
    with open_project(name, workspace, writing=False) as project:
        found = {**summary(project), **notices(project), **annotation_summary(project)}
        if changed := changed_sources(project):
            found["next"] = [f"gunset build {as_typed(name)}"]
        return cast(Status, found | {"changed_sources": changed})


def notices(project: Project) -> dict[str, Any]:
    """Return what the user should look at. It names their files and folders, so no release gets it."""
    curated = project.result("curate")
    return {
        **{key: curated.get(key, []) for key in ("held", "notes")},
        **{
            key: curated.get(key, {})
            for key in ("negative_folders", "not_negative", "boxes_settled", "boxes_unsettled")
        },
        "emptied_splits": project.result("split").get("emptied", []),
        "left_behind": [old for old in left_behind(project) if shares_a_source_name(project, old)],
    }


def annotation_summary(project: Project) -> Annotation:
    """Return the batches and annotators as of the last push or pull. It names people, so no release gets it."""
    return cast(Annotation, project.result(ANNOTATION) or {"batches": [], "annotators": []})


def summary(project: Project) -> dict[str, Any]:
    curated, split = project.result("curate"), project.result("split")
    # Scores count only for the version that they were measured on.
    scored = {
        kind: [run for run in project.result("evaluate").get(kind, []) if run["version"] == split.get("version")]
        for kind in ("baselines", "classifiers", "protocols")
    }
    return {
        "name": project.name,
        "sources": project.result("gather").get("sources", {}),
        "images": {status: curated.get("images", {}).get(status, 0) for status in STATUSES},
        **{key: curated.get(key, {}) for key in ("boxes_read", "failed", "dropped")},
        "waiting": curated.get("waiting", 0),
        "split": split or None,
        **scored,
        "report": str(project.report_path) if project.report_path.exists() else None,
        "next": _next_commands(project, curated),
    }


def _next_commands(project: Project, curated: dict[str, Any]) -> list[str]:
    name = as_typed(project.name)
    if not is_current(project, "evaluate" if curated.get("usable", True) else "curate"):
        return [f"gunset build {name}"]
    commands = []
    batches = annotation_summary(project)["batches"]
    out = sum(batch["pictures"] - sum(batch[state] for state in (*DONE, "deleted")) for batch in batches)
    if out:
        commands.append(f"gunset annotate pull {name}")
    if curated["waiting"] > out:
        commands.append(f"gunset annotate push {name}, with 'gunset annotate serve' running; or")
        commands.append(f"gunset export {name} DIR --waiting, label them, then gunset label {name} DIR")
    if project.result("split").get("emptied"):
        commands.append(f"gunset build {name} --resplit")
    elif curated["usable"]:
        commands.append(f"gunset export {name} DIR, or gunset publish {name} DIR")
    return commands or ["add a source to datasets.yaml; every image was dropped"]
