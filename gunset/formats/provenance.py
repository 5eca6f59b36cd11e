"""The files that gunset writes beside images, to hold what label formats cannot."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gunset.core.errors import GunsetError
from gunset.formats.records import MALFORMED
from gunset.formats.text import parse_number, parse_table, read_text
from gunset.formats.tree import Tree

if TYPE_CHECKING:
    from gunset.core.dataset import Dataset

ABOUT, RELEASE_FORMAT = "release.json", 1
CHANGES = "changes.csv"
TABLES = ("sources.csv", "frames.csv", "manifest.csv")
COLUMNS = ("group", "source", "url", "page", "licence", "author", "video", "time", "tags")
# By these `label` knows an exported image whatever became of its bytes, which of its boxes were edited, and the last
# decision that they reflect.
EXPORT_COLUMNS = ("source_sha256", "exported_boxes", "exported_after")
_CREDIT = re.compile(r"(licen[cs]e|copying|credits|citation|readme\.dataset)(\.(txt|md|cff))?", re.I)
_AUGMENTED = re.compile(r"augmentation was applied to create (\d+) versions(.*)", re.S)


def refuse_newer_release(folder: Path) -> None:
    with suppress(OSError, RecursionError, *MALFORMED):  # Then it is no release, or another check names the damage.
        about = json.loads(read_text(folder / ABOUT))
        if "release" in about and about["format"] > RELEASE_FORMAT:
            raise GunsetError(
                f"{folder} is in release format {about['format']}, newer than this gunset's {RELEASE_FORMAT}; "
                "upgrade gunset."
            )


def with_provenance(dataset: "Dataset", tree: Tree) -> "Dataset":
    """Return the dataset with the groups, sources and licences that those tables give."""
    spellings = {name: (name,) for name in ("file", *COLUMNS, *EXPORT_COLUMNS)} | {"licence": ("licence", "license")}
    known: dict[str, dict[str, str]] = {}
    for table in tree.files(".csv"):
        if table.rpartition("/")[2] in TABLES:
            folder = table[: table.rfind("/") + 1]
            for _, row in parse_table(tree.text(table), spellings, required=["file"]) or []:
                if "video" in row and "group" not in row:
                    row["group"] = row["video"]
                known.setdefault(folder + row.get("file", ""), {}).update(row)
    if not known:
        return dataset
    files = dataset.images["file"]
    columns = {
        name: [known.get(file, {}).get(name) or old for file, old in zip(files, dataset.images[name], strict=True)]
        for name in COLUMNS
    }
    for name in EXPORT_COLUMNS:
        if any(name in row for row in known.values()):
            columns[name] = [known.get(file, {}).get(name) for file in files]
    return dataset.assign(**columns | {"time": [_seconds(time) for time in columns["time"]]})


def stated_augmentation(tree: Tree) -> str | None:
    """Return what a Roboflow export's README says was done, as in "3 versions of each image: random crop"."""
    for file in tree.files(".txt"):
        if file.lower().endswith("readme.roboflow.txt") and (stated := _AUGMENTED.search(tree.text(file))):
            steps = re.findall(r"^\s*\* *(.*\S)", stated[2], re.M)[:20]
            return f"{stated[1]} versions of each image ({', '.join(steps).lower()})"
    return None


def _seconds(time: object) -> float | None:
    try:
        return parse_number(time)
    except ValueError:
        return None


def credit_files(dataset: "Dataset") -> list[Path]:
    """Return the files at the top of a dataset that give its licence and credit."""
    found = (path for place in dataset.origin.places if place.is_dir() for path in sorted(place.iterdir()))
    return [path for path in found if _CREDIT.fullmatch(path.name) and path.is_file() and not path.is_symlink()]
