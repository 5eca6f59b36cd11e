"""`gunset publish`: a release of the latest version."""

from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, new_folder
from gunset.release.card import render_card
from gunset.release.data import write_data
from gunset.release.gate import check_release
from gunset.report.page import render_report
from gunset.splits.tables import compare_parts
from gunset.workspace.keys import is_current
from gunset.workspace.opening import open_project
from gunset.workspace.standing import load_standing, require_free_place
from gunset.workspace.status import account


def publish(
    name: str,
    out: PathLike,
    *,
    allow_leaks: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Write the release into the new folder `out`. Return its `version` and counts of `pictures` and `withheld`."""
    with using_workers(workers), open_project(name, workspace, writing=False) as project:
        require_free_place(project, Path(out))
        if not is_current(project, "split"):
            raise GunsetError(
                f"{name} has no split of its present labels and settings; run 'gunset build {name}' first."
            )
        facts, everything = account(project), load_standing(project)
        if facts["split"]["leaked"] and not allow_leaks:
            raise GunsetError(
                f"{facts['split']['leaked']:,} val and test pictures share a group with another split; use the "
                "balanced method and no 'split: keep', or add --allow-leaks to publish them, as the card will say."
            )
        public = {source.name: source.settings.homepage for source in project.sources if source.settings.publish}
        in_split = everything.images["split"].notna()
        dataset = everything.select(in_split & everything.images["source"].isin(list(public)))
        if not len(dataset):
            raise GunsetError(f"Every labelled source of {name} has 'publish: false'; use 'gunset export' instead.")
        check_release(dataset)
        withheld = int(in_split.sum()) - len(dataset)
        # A private source is not even named.
        private = sum(count for source, count in facts["sources"].items() if source not in public)
        facts["sources"] = {s: n for s, n in facts["sources"].items() if s in public} | (
            {"private sources": private} if private else {}
        )
        note = f"{withheld:,} pictures of private sources are in the split and its scores, but not in this release."
        description = " ".join(filter(None, [project.config.description, note if withheld else None]))

        with new_folder(Path(out)) as folder:
            released = write_data(dataset, folder)
            table = compare_parts(released)
            (folder / "README.md").write_text(
                render_card(released, table, facts, description, public), encoding="utf-8"
            )
            page = render_report(name, released, table, description=description, account=facts)
            (folder / "report.html").write_text(page, encoding="utf-8")
        return {"version": facts["split"]["version"], "pictures": len(dataset), "withheld": withheld}
