"""`gunset publish`: a numbered release of the latest version."""

from pathlib import Path
from typing import Any

import pandas as pd

from gunset import __version__
from gunset.core.checksums import checksum_or_none, digest
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, as_typed
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, new_folder, user_path
from gunset.core.results import Annotator, Published
from gunset.experiments.trial import condition_samples
from gunset.release.about import About
from gunset.release.card import render_card, render_credits
from gunset.release.changes import count_changes, find_changes
from gunset.release.checksums import write_checksums
from gunset.release.data import write_data
from gunset.release.licences import choose_links, require_sound_files
from gunset.release.metadata import write_metadata
from gunset.report.page import render_report
from gunset.splits.divergence import compare_parts
from gunset.store import members
from gunset.store.releases import load_releases, number_release
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.commands.status import annotation_summary, summary
from gunset.workspace.current import load_current, require_free_place
from gunset.workspace.exports import note_export
from gunset.workspace.privacy import RESEMBLES_PRIVATE, find_withheld, note_listed
from gunset.workspace.project import Project, open_project
from gunset.workspace.steps.keys import changed_sources, is_current

_PROVENANCE = ("file", "split", "group", "source", "url", "page", "licence", "author", "labelled_by", "labeller")


def publish(
    name: str,
    out: PathLike,
    *,
    links_only: bool = False,
    weights: bool = False,
    allow_leaks: bool = False,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> Published:
    """Write the release into the new folder `out`. Return its `number`, and its `pictures`, `links` and `withheld`."""
    with using_workers(workers), open_project(name, workspace, writing=True) as project:
        require_free_place(project, user_path(out))
        facts = _checked_summary(project, allow_leaks, weights)
        current = load_current(project)
        in_split, reasons = current.images["split"].notna(), find_withheld(project, current)
        dataset = current.select(in_split & reasons.isna())
        resembling = current.images[in_split & (reasons == RESEMBLES_PRIVATE)]
        _require_every_split(project, current.select(in_split), dataset, resembling)
        images = current.images  # A source is not named if all that it holds is private, on whoever's word.
        hidden = set(images["source"]) - set(images["source"][reasons.isna()])
        homepages = {
            s.name: s.settings.homepage for s in project.sources if s.settings.publish and s.name not in hidden
        }
        is_link = choose_links(dataset, links_only)
        require_sound_files(dataset)

        withheld = int(in_split.sum()) - len(dataset)
        dataset, annotators = _under_pseudonyms(project, dataset)
        about = _about(project, facts, homepages, annotators, withheld)
        content = digest(__version__, members.labels_digest(dataset, *_PROVENANCE), is_link.tolist(), weights, about)
        version = facts["split"]["version"]
        # A release that is cut short takes no number.
        with new_folder(user_path(out)) as folder, project.catalogue.transaction():
            release = number_release(project.catalogue, name, version, content, str(user_path(out).resolve()))
            changes = _changes(project, release.number, dataset, current.images["identity"][reasons.notna()])
            about = about._replace(number=release.number, date=release.date, changes=changes)
            released = write_data(dataset, is_link, folder)
            _describe(released, about, folder)
            if weights:
                _write_weights(project, _runs(facts), folder)
            write_checksums(folder, dict(released.images[["file", "sha256"]].dropna().to_numpy()))
        if release.folder != str(user_path(out).resolve()):  # The catalogue knows only a release's first folder.
            note_export(project, dataset, user_path(out))
        published = Published(number=release.number, pictures=len(dataset), links=int(is_link.sum()), withheld=withheld)
        note_listed(project, resembling["identity"])
        if len(resembling):
            published["resemble_private"] = resembling["file"].tolist()
        return published


def _require_every_split(project: Project, in_split: Dataset, released: Dataset, resembling: pd.DataFrame) -> None:
    resplit = f"run 'gunset build {as_typed(project.name)} --resplit'"
    if emptied := project.result("split").get("emptied"):
        raise GunsetError(f"No image is left in {' or '.join(emptied)}; add images, or {resplit}.")
    if not (private := [split for split in in_split.by_split() if split not in released.by_split()]):
        return
    note_listed(project, resembling["identity"])
    lookalikes = (
        f" {len(resembling):,} images, such as {resembling['file'].iloc[0]}, only resemble a private one or were "
        "private once; 'gunset mark --keep' frees them, and 'publish: true' on their source frees the latter."
        if len(resembling)
        else ""
    )
    if not len(released):
        raise GunsetError(
            f"Every labelled image of {project.name} is in a source with 'publish: false', or is a copy of one; "
            f"use 'gunset export' instead.{lookalikes}"
        )
    raise GunsetError(
        f"Every image in {private[0]} is private, so the release would have no such split; {resplit}, with no "
        f"private source pinned to it, or use 'gunset export' instead.{lookalikes}"
    )


def _checked_summary(project: Project, allow_leaks: bool, weights: bool) -> dict[str, Any]:
    name = as_typed(project.name)
    if changed := changed_sources(project):
        raise GunsetError(f"The source {changed[0]} has changed since the last build; run 'gunset build {name}' first.")
    bring_up_to_date(project)
    if is_current(project, "curate") and not project.result("curate")["usable"]:
        raise GunsetError(f"No image of {name} has been fully labelled; see 'gunset status {name}'.")
    if not is_current(project, "split"):
        raise GunsetError(f"{name} has changed since it was last split; run 'gunset build {name}' first.")
    facts = summary(project)
    if facts["split"]["leaked"] and not allow_leaks:
        raise GunsetError(
            f"{facts['split']['leaked']:,} val and test images share a group with another split; run "
            f"'gunset build {name} --resplit' with the balanced method and no 'split: keep', "
            "or add --allow-leaks to publish them, as the card will say."
        )
    if weights and not _runs(facts):
        raise GunsetError(f"No baseline has been scored on this version of {name}; build one, or leave out --weights.")
    return facts


def _runs(facts: dict[str, Any]) -> list[dict[str, Any]]:
    return facts["baselines"] + facts["classifiers"]


def _under_pseudonyms(project: Project, dataset: Dataset) -> tuple[Dataset, list[Annotator]]:
    """Return the dataset with each image's `labeller`, and the annotators' figures, with no one's name."""
    figures = annotation_summary(project)["annotators"]
    sql = """SELECT author FROM labellings WHERE dataset = ? AND origin = 'person' AND author IS NOT NULL
        GROUP BY author ORDER BY min(id)"""
    people = [
        *(author for (author,) in project.catalogue.query(sql, project.name)),
        *(row["annotator"] for row in figures),
    ]
    pseudonyms = {person: f"annotator {number}" for number, person in enumerate(dict.fromkeys(people), start=1)}
    sql = "SELECT DISTINCT author FROM labellings WHERE dataset = ? AND origin = 'model'"
    models = {author for (author,) in project.catalogue.query(sql, project.name)}
    authors = dataset.boxes.dropna(subset="author").groupby("file")["author"].unique()
    labellers = [
        "|".join(
            pseudonyms.get(author) or (Path(author).name if author in models else "other")
            for author in authors.get(file, ())
        )
        for file in dataset.images["file"]
    ]
    return dataset.assign(labeller=labellers), [row | {"annotator": pseudonyms[row["annotator"]]} for row in figures]


def _about(
    project: Project,
    facts: dict[str, Any],
    homepages: dict[str, str | None],
    annotators: list[Annotator],
    withheld: int,
) -> About:
    config = project.config
    # A private source is not even named.
    sources = {source: count for source, count in facts["sources"].items() if source in homepages}
    if private := sum(facts["sources"].values()) - sum(sources.values()):
        sources["private sources"] = private
    note = f"{withheld:,} images of private sources are in the split and its scores, but not in this release."
    return About(
        **config.model_dump(include={"authors", "licence", "homepage", "consent"}),
        name=project.name,
        number=0,
        date="",
        description=" ".join(filter(None, [config.description, note if withheld else None])),
        takedown=config.takedown or project.file.config.contact,
        homepages=homepages,
        summary=facts | {"sources": sources, "report": None, "next": []},
        annotators=annotators,
        changes=None,
    )


def _changes(project: Project, number: int, dataset: Dataset, withheld: pd.Series) -> dict[str, int] | None:
    if number == 1:
        return None
    earlier = load_releases(project.catalogue, project.name)[number - 2]
    old = members.load_version(project.catalogue, project.name, earlier.version)
    private = [source.name for source in project.sources if not source.settings.publish]
    return count_changes(
        find_changes(old.select(~old.images["source"].isin(private) & ~old.images["identity"].isin(withheld)), dataset)
    )


def _describe(released: Dataset, about: About, folder: Path) -> None:
    table = compare_parts(released)
    write_metadata(released, about, folder)
    samples = condition_samples(released.select(released.images["path"].notna()), about.summary["baselines"])
    page = render_report(
        about.name, released, table, description=about.description, summary=about.summary, distorted=samples
    )
    texts = {
        "README.md": render_card(released, table, about),
        "CREDITS.md": render_credits(released, about),
        "report.html": page,
    }
    for file, text in texts.items():
        (folder / file).write_bytes(text.encode())


def _write_weights(project: Project, runs: list[dict[str, Any]], folder: Path) -> None:
    from gunset.baselines.sharing import share_weights

    weights = {run["name"]: project.root / run["folder"] / run["weights"] for run in runs}
    for run in runs:
        if checksum_or_none(str(weights[run["name"]])) != run["weights_sha256"]:
            raise GunsetError(f"The weights of {run['name']} are missing or damaged; run 'gunset verify'.")
    share_weights(weights, folder / "weights")
