"""A workspace's dataset held in memory, where a decision reloads only the images that it can change."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError, as_typed
from gunset.core.filters import FilterIndex
from gunset.core.groups import join_keys
from gunset.store import decisions, history
from gunset.store.history import Decision, Entry
from gunset.store.identities import files_of_identities
from gunset.workspace.commands.build import bring_up_to_date
from gunset.workspace.commands.mark import describe_marks
from gunset.workspace.current import load_with_findings
from gunset.workspace.labels.edits import CHOOSING, EDITING, SORTING, Change, Placed, record_choice, record_edits
from gunset.workspace.labels.marks import MARKING, VOUCHING, Marking, record_marks, without_lookalikes
from gunset.workspace.project import Project, open_project
from gunset.workspace.steps import keys
from gunset.workspace.steps.curate import amend

_UNDOABLE = (MARKING, VOUCHING, EDITING, SORTING, CHOOSING, "label", "annotate accept")
_DECIDED = ("status", "complete", "covered", "modelled", "labelled_by", "reason", "twin", "tags", "split")
_MOST_AMENDED = 0.5  # Of the dataset. Beyond it, curating the whole is as quick.
_FEWEST_FOR_THE_WHOLE = 2000
_LISTED_DECISIONS = 100

Recorded = tuple[int | None, set[str]]


class Outcome(NamedTuple):
    """`decision` is None if none of the images changed."""

    decision: int | None
    images: int
    notes: list[str]


class LiveDataset:
    """`index` is replaced and never changed, so a reader may keep one while another thread decides."""

    def __init__(self, name: str, workspace: Path) -> None:
        self.name, self.workspace = name, workspace
        self.author, self.revision = decisions.login_name() or "", 0
        self.notice: str | None = None
        self._stamp: Any = None
        self._lock = threading.Lock()
        self._is_backup_due = False
        self.refresh()

    def refresh(self) -> None:
        """Take in what other commands have done. While a decision is being made, that does it."""
        if self._lock.acquire(blocking=False):
            try:
                with open_project(self.name, self.workspace, writing=False) as project:
                    self._follow(project)
            except GunsetError as error:  # As while datasets.yaml is being edited.
                if self._stamp is None:
                    raise
                self.notice = str(error)
            finally:
                self._lock.release()

    def back_up(self) -> None:
        """Copying the whole catalogue takes too long for each decision, so it waits for a pause."""
        if self._is_backup_due:
            self._is_backup_due = False
            # Any writer does it as it ends, so one that is at work will.
            with suppress(GunsetError), open_project(self.name, self.workspace, writing=True, patient=False):
                pass

    def mark(self, files: Sequence[str], marking: Marking, reason: str | None) -> Outcome:
        marking, notes = marking.checked(), []

        def record(project: Project) -> Recorded:
            before = self._with_relatives(files)
            chosen, spared = without_lookalikes(project, before.select(before.images["file"].isin(files)), marking)
            notes.append(lambda: spared)
            decision, changed = record_marks(project, before, chosen, marking, reason)
            notes.append(lambda: describe_marks(project, before, chosen, self._with_relatives(files), changed, marking))
            return decision, changed

        return self._decide(record, notes)

    def edit(self, changes: Sequence[Change], command: str = EDITING, by_model: bool = False) -> Outcome:
        """The boxes of a dropped copy count for nothing, so it is not edited."""
        notes = []

        def record(project: Project) -> Recorded:
            part = self._part(self.rows_of([change.file for change in changes]))
            images = part.images[part.images["reason"].isin(["copy", "overruled_copy"])]
            kept_copies = dict(zip(images["file"], images["twin"], strict=True))
            wanted = [change for change in changes if change.file not in kept_copies]
            if changes and not wanted:
                raise GunsetError(
                    f"This is a dropped copy of {kept_copies[changes[0].file]}; edit that one, "
                    "or first choose this one among the dropped images."
                )
            notes.append(lambda: [f"Dropped copies, left as they were: {len(kept_copies):,}."] * bool(kept_copies))
            return record_edits(project, part, wanted, command, by_model)

        return self._decide(record, notes)

    def choose(self, file: str, other: str) -> Outcome:
        if file == other:
            raise GunsetError("Choose between two different files.")
        return self._decide(lambda project: record_choice(project, self._part(self.rows_of([file, other])), file))

    def undo(self, number: int) -> Outcome:
        notes = []

        def record(project: Project) -> Recorded:
            catalogue = project.catalogue
            found = history.load_decisions(catalogue, self.name, _UNDOABLE, 1, before=number + 1)
            if not found or found[0].id != number or found[0].is_undone:
                raise GunsetError("That decision has already been undone, or cannot be.")
            identities = history.touched_by(catalogue, number)
            sets = decisions.load_sets(catalogue, self.name, files_of_identities(catalogue, identities))
            labelled = {each.identity for each in sets if each.decision == number}
            relabelled = labelled & {each.identity for each in sets if each.decision > number}
            if relabelled and relabelled == labelled:
                raise GunsetError("Later labels rest on that decision; undo those first.")
            notes.append(lambda: [f"It was: {found[0].subject or found[0].command}."])
            notes.append(lambda: [f"Images with later labels, which stand: {len(relabelled):,}."] * bool(relabelled))
            images = self.index.dataset.images
            decision = decisions.decide(catalogue, self.name, "undo", subject=found[0].subject, undoes=number)
            return decision, set(images["sha256"][images["identity"].isin(identities)])

        return self._decide(record, notes)

    def decisions(self) -> list[Decision]:
        with open_project(self.name, self.workspace, writing=False) as project:
            return history.load_decisions(project.catalogue, self.name, _UNDOABLE, _LISTED_DECISIONS)

    def history(self, file: str) -> list[Entry]:
        identity = self.index.dataset.images["identity"][self.rows_of([file])[0]]
        source_name, _, own_file = file.partition("/")
        with open_project(self.name, self.workspace, writing=False) as project:
            key = next((source.key for source in project.sources if source.name == source_name), "")
            checksums = files_of_identities(project.catalogue, [identity])
            return history.load_history(project.catalogue, self.name, key, own_file, checksums)

    def sorted_boxes(self) -> set[tuple[str, Placed]]:
        """Return the boxes whose class a person gave while dividing one, each with its image's identity."""
        with open_project(self.name, self.workspace, writing=False) as project:
            sets = decisions.load_sets(project.catalogue, self.name)
        answers = (each for each in sets if each.command == SORTING and each.origin == "person")
        return {(each.identity, box[:5]) for each in answers for box in {*each.added.boxes} - {*each.added.seen}}

    def rows_of(self, files: Sequence[str]) -> np.ndarray:
        rows = self.index.files.get_indexer(pd.Index(files, dtype=object))
        if (rows < 0).any():
            raise GunsetError(f"{files[rows.argmin()]} is no longer in {self.name}.")
        return rows

    def _decide(self, record: Callable[[Project], Recorded], notes: Sequence[Callable[[], list[str]]] = ()) -> Outcome:
        """Store a decision together with what follows from it, and only then show it."""
        with self._lock, open_project(self.name, self.workspace, writing=True, patient=False, backup=False) as project:
            self._is_backup_due = True
            if not keys.has_current_members(project):
                bring_up_to_date(project)
            self._follow(project)
            if self.notice:
                raise GunsetError(self.notice)
            with project.catalogue.transaction():
                decision, changed = record(project)
                rows = self._relatives(np.flatnonzero(self.index.dataset.images["sha256"].isin(changed)))
                is_small = 0 < len(rows) < max(_FEWEST_FOR_THE_WHOLE, _MOST_AMENDED * len(self.index.files))
                part = amend(project, self.index.files[rows].tolist()) if is_small else None
                if part is None and decision:
                    bring_up_to_date(project)
            if part is not None:
                self._splice(rows, load_with_findings(project, part))
                self._stamp = _stamp_of(project)
            self._follow(project)
            return Outcome(decision, len(changed), [note for describe in notes for note in describe()])

    def _follow(self, project: Project) -> None:
        if (stamp := _stamp_of(project)) != self._stamp:
            dataset = load_with_findings(project)
            images = dataset.images
            # A kept copy is always among an image's siblings.
            self._families = join_keys(images["siblings"], images["identity"]) if len(images) else np.zeros(0, int)
            self._leaks = [finding for finding in dataset.findings if finding.kind == "leak"]
            self.index, self._stamp = FilterIndex(dataset), stamp
            self.revision += 1
        stale = f"Its settings or sources have changed; run 'gunset build {as_typed(self.name)}'."
        self.notice = None if keys.has_current_members(project) else stale

    def _relatives(self, rows: np.ndarray) -> np.ndarray:
        """Return these rows with all that could be dropped or kept in their place."""
        return np.flatnonzero(np.isin(self._families, self._families[rows], kind="table"))

    def _with_relatives(self, files: Sequence[str]) -> Dataset:
        return self._part(self._relatives(self.rows_of(files)))

    def _part(self, rows: np.ndarray) -> Dataset:
        boxes = np.flatnonzero(np.isin(self.index.owners, rows, kind="table"))
        return self.index.dataset.take(np.unique(rows), boxes)

    def _splice(self, rows: np.ndarray, fresh: Dataset) -> None:
        files = set(fresh.images["file"])
        self.index = self.index.updated(
            rows, fresh.noting(leak for leak in self._leaks if leak.file in files), _DECIDED
        )
        self.revision += 1


def _stamp_of(project: Project) -> Any:
    """It changes whenever the members do, or their splits."""
    sql = "SELECT step, key FROM steps WHERE dataset = ? AND step IN ('curate', ?) ORDER BY step"
    removed = project.catalogue.query("SELECT count(*) FROM tombstones")
    return project.catalogue.query(sql, project.name, keys.AMENDED), project.result("split").get("version"), removed
