"""`gunset build`: the steps, in their order."""

from typing import TYPE_CHECKING, cast

from gunset.core.checksums import digest
from gunset.core.errors import GunsetError, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike
from gunset.core.garbage import collecting_rarely
from gunset.core.results import Built
from gunset.store.catalogue import Step
from gunset.workspace.commands.status import notices, summary
from gunset.workspace.project import Project, open_project
from gunset.workspace.renaming import follow_rename
from gunset.workspace.steps import keys
from gunset.workspace.steps.gather import gather

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset

STEPS = ("gather", "curate", "annotate", "split", "train", "evaluate")


def build(
    name: str,
    *,
    until: str | None = None,
    resplit: bool = False,
    recrawl: bool = False,
    changed: str | None = None,
    workspace: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Built:
    """Run the steps that are due, and return the dataset's `status`, with the steps that ran under `ran`.

    `changed` answers a build that asked about edited files: they are the `same` images, or `new` ones.
    """
    if changed not in (None, "same", "new"):
        raise GunsetError(f"--changed takes same or new, not '{changed}'.")
    until = (until or STEPS[-1]).lower()
    if until not in STEPS:
        raise GunsetError(f"'{until}' is not a step; {suggest(until, STEPS)}")
    steps = STEPS[: STEPS.index(until) + 1]
    with collecting_rarely(), using_workers(workers, scheduler), open_project(name, workspace, writing=True) as project:
        before = project.catalogue.step(name, "gather")
        gather(project, recrawl)
        ran = ["gather"] if project.catalogue.step(name, "gather") != before else []
        if "curate" in steps:
            curated = curate_if_due(project, changed)
            ran += [] if curated is None else ["curate"]
            # Labels arrive between builds, so the annotate step only decides whether there is anything to go on with.
            if "split" in steps and project.result("curate")["usable"]:
                ran += _split_and_score(project, steps, resplit, curated)
            _report_if_due(project, curated)
        return cast(Built, summary(project) | notices(project) | {"changed_sources": [], "ran": ran})


# Each step's module is imported only when the step is due, so that a build with nothing to do returns at once.
def curate_if_due(project: Project, changed: str | None = None) -> "Dataset | None":
    """Return the memberships if they were made anew, to save the next steps from loading them."""
    if project.is_done("curate", keys.curate_key(project)):
        return None
    from gunset.workspace.steps.curate import curate

    follow_rename(project)
    return curate(project, keys.curate_key(project), changed)


def bring_up_to_date(project: Project) -> None:
    """Curate again if that needs no gathering, so that a command sees and leaves the labels as they stand."""
    if keys.is_current(project, "gather") and project.result("curate"):
        curate_if_due(project)


def _split_and_score(project: Project, steps: tuple[str, ...], resplit: bool, curated: "Dataset | None") -> list[str]:
    ran = []
    if not project.is_done("split", key := keys.split_key(project)) or resplit:
        from gunset.workspace.steps.split import freeze_split

        freeze_split(project, key, resplit, curated)
        ran.append("split")
    key = keys.baselines_key(project)
    for step in steps[STEPS.index("train") :]:
        if project.is_done(step, key):
            continue
        if project.config.baselines:
            from gunset.workspace.steps import train

            getattr(train, step)(project, key)
            ran.append(step)
        else:
            project.catalogue.record_step(project.name, step, Step(key, {"baselines": []}))
    return ran


def _report_if_due(project: Project, curated: "Dataset | None") -> None:
    key = digest([project.catalogue.step(project.name, step) for step in STEPS], project.config.description)
    if not project.is_done("report", key) or not project.report_path.exists():
        from gunset.workspace.steps.report import write_report

        write_report(project, curated)
        project.catalogue.record_step(project.name, "report", Step(key, {}))
