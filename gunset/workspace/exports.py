"""Writing an export, and remembering what it holds so that a takedown can name it."""

import csv
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gunset.core.checksums import digest
from gunset.core.dataset import Dataset
from gunset.core.files import write_atomically
from gunset.core.findings import Finding
from gunset.formats.coverage import UNKNOWN, boxes_as_text
from gunset.formats.writing import write
from gunset.release.licences import require_sound_files
from gunset.workspace.project import Project

# A file for each export, and not a table, since `export` never waits for a turn to write to the catalogue.
_FOLDER = "exports"


def write_export(project: Project, dataset: Dataset, out: Path, to: str, last: int) -> list[Finding]:
    """`last` is the latest decision that the dataset reflects."""
    require_sound_files(dataset)
    findings = write(with_export_record(dataset, last), out, to)
    note_export(project, dataset, out)
    return findings


def with_export_record(dataset: Dataset, last: int) -> Dataset:
    """Add the columns by which `label` tells edits to a copy from changes that came after it."""
    sizes = zip(dataset.images["width"].tolist(), dataset.images["height"].tolist(), strict=True)
    # A cell past the limit of CSV readers would spoil the manifest, and is given as unknown.
    texts = [
        text if len(text) < csv.field_size_limit() else UNKNOWN
        for text in map(boxes_as_text, dataset.box_lists(), sizes)
    ]
    return dataset.assign(source_sha256=dataset.images["sha256"], exported_boxes=texts, exported_after=last)


def note_export(project: Project, dataset: Dataset, out: Path) -> None:
    place = str(out.resolve())
    note = "\n".join([" ".join(dataset.images["sha256"]), place]).encode(errors="replace")
    with suppress(OSError):  # A read-only workspace can still be exported.
        write_atomically(project.store / _FOLDER / f"{digest(place)[:16]}.txt", note)


def exports_holding(store: Path, checksums: Collection[str]) -> list[str]:
    """Return the folders to which any of these images were exported."""
    notes = (path.read_text(encoding="utf-8").partition("\n") for path in store.glob(f"{_FOLDER}/*.txt"))
    return sorted(place for held, _, place in notes if not set(held.split()).isdisjoint(checksums))
