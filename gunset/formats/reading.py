"""`gunset.read`: open a dataset in whatever form it was saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gunset.core.dataset import Data, Dataset
from gunset.core.errors import GunsetError
from gunset.core.file_names import parse_video_frame
from gunset.core.files import PathLike, user_path
from gunset.core.findings import Finding
from gunset.core.garbage import collecting_rarely
from gunset.core.images import Header
from gunset.formats import coverage, huggingface, provenance, unread
from gunset.formats.archive import is_archive
from gunset.formats.assembly import assemble
from gunset.formats.class_folders import labels_from_folders
from gunset.formats.consistency import require_consistent
from gunset.formats.label_files import read_documents, read_label_texts, read_tables
from gunset.formats.opening import open_tree
from gunset.formats.records import Record, class_name
from gunset.formats.split_lists import declared_splits
from gunset.formats.text import storable
from gunset.formats.tree import Tree
from gunset.formats.unread import NAMED_AS_LABELS, with_unread_labels
from gunset.formats.yolo_config import read_configs

_NEVER_LABELS = (
    provenance.CHANGES,
    "croissant.json",
    "findings.csv",
    "notes.json",
    "scores.json",
    coverage.TABLE,
    provenance.ABOUT,
    *provenance.TABLES,
)


def read(path: PathLike, *, classes: Sequence[str] | None = None, image_size: tuple[int, int] | None = None) -> Dataset:
    """Return the dataset in a folder, an archive or an annotation file.

    `classes` names the class ids, in order. `image_size` is (width, height), for labels that have no images.
    A bad row or image becomes a finding; what is ambiguous raises `GunsetError`.
    """
    return read_knowing(path, classes, image_size, {})


def read_knowing(
    path: PathLike, classes: Sequence[str] | None, image_size: tuple[int, int] | None, headers: dict[str, Header]
) -> Dataset:
    """As `read`, but without opening the images whose `headers` are given, by file. Those of the others are added."""
    path = user_path(path)
    if image_size is not None and np.shape(image_size) != (2,):
        raise GunsetError(f"image_size is a width and a height, as in (1280, 720), and not {image_size!r}.")
    try:
        with collecting_rarely():
            tree, chosen = open_tree(path)
            tree.headers = headers
            provenance.refuse_newer_release(tree.root)
            tree, dataset = _read_tree(path, tree, chosen, given_names(classes), image_size)
            dataset = with_unread_labels(dataset, tree, is_one_file=chosen is not None)
    except OSError as error:
        raise GunsetError(f"{error.filename or path} cannot be read ({error.strerror}); check it.") from error
    _refuse_if_nothing_was_read(path, tree, dataset)
    frames = map(parse_video_frame, dataset.images["file"].tolist())
    videos = [frame.video if frame else None for frame in frames]
    dataset = provenance.with_provenance(dataset.assign(video=videos, group=videos) if any(videos) else dataset, tree)
    return dataset.read_from(path.resolve().name, path.resolve(), augmentation=provenance.stated_augmentation(tree))


def as_dataset(data: Data, classes: Sequence[str] | None = None, image_size: tuple[int, int] | None = None) -> Dataset:
    """Return what a job was given. A `Dataset` comes with the findings of its reading, and none from other jobs."""
    if not isinstance(data, Dataset):
        return read(data, classes=classes, image_size=image_size)
    if classes or image_size:
        raise GunsetError("A Dataset has already been read, so give classes and image_size to gunset.read instead.")
    gone = data.origin.files_gone_from(data)
    dataset = replace(data, findings=[finding for finding in data.origin.findings if finding.file not in gone])
    require_consistent(dataset)
    return dataset.assign(sha256=None)  # Caches go by it, and a path or its file may have changed since.


def as_beside(data: Data, image_size: tuple[int, int] | None) -> Dataset:
    """Return a job's second dataset, which shares the first's `image_size` only if it is read from a path."""
    return as_dataset(data, image_size=None if isinstance(data, Dataset) else image_size)


def given_names(classes: Sequence[str] | None) -> list[str] | None:
    try:
        return [
            class_name(name) for name in (classes.split(",") if isinstance(classes, str) else classes or ())
        ] or None
    except ValueError as error:
        raise GunsetError(f"One of the classes {classes!r} is empty; name each id, in order.") from error


def _read_tree(
    path: Path, tree: Tree, chosen: str | None, given: list[str] | None, image_size: tuple[int, int] | None
) -> tuple[Tree, Dataset]:
    def files(*suffixes: str) -> list[str]:
        found = tree.files(*suffixes)
        return [f for f in found if f == chosen] if chosen else [f for f in found if not f.endswith(_NEVER_LABELS)]

    try:
        configs = [] if chosen else read_configs(tree)
    except GunsetError:
        if not given:
            raise
        configs = []
    # A config that the user named outranks the others beside it.
    named = next((config for config in configs if Path(tree.path(config.file)) == path.resolve()), None)
    if named and named.names:
        configs = [named]
    # The order settles which labels count where an image has two sets: the one that can say more comes first.
    declared: list[str] = []
    if files(".parquet") and (unpacked := huggingface.unpack_parquet(tree, files(".parquet"))):
        beside, (tree, tables), configs = 0 if chosen else len(tree.images), unpacked, []
        records = [("huggingface", each) for each in huggingface.read(tree, tables, declared)]
        if beside:
            tree.findings.append(Finding("passed_over", "", f"{beside:,} images beside the parquet were not read"))
    else:
        records = list(read_documents(tree, files(".xml") + files(".json"), declared))
        records += [] if chosen else read_label_texts(tree, configs, given, declared)
        records += read_tables(tree, files(".csv", ".tsv", ".jsonl", ".parquet"), declared)
        if not chosen:
            unread.note_other_kinds(tree)
    if records and not tree.images and not image_size and not any(record.size for _, record in records):
        raise GunsetError(
            f"{path} has labels but no images; "
            "put the images beside them, or give their size, as in --image-size 1280x720."
        )
    _take_fractions_as_relative(records, tree)

    dataset = assemble(tree, records, image_size, only_listed=chosen is not None)
    splits = declared_splits(tree, configs, named) if tree.images and not chosen else {}
    if splits:
        dataset = dataset.assign(split=dataset.images["file"].map(splits).fillna(dataset.images["split"]))
    if not records and (labels := labels_from_folders(dataset.images["file"].tolist())):
        dataset = dataset.assign(label=labels, status=["labelled" if label else "unlabelled" for label in labels])
        dataset.format = "folders"
    elif dataset.images["label"].notna().any() and dataset.boxes.empty:
        dataset.format = "folders"  # Classes from a table are written as those of folders are.
    if given and dataset.format not in ("yolo", "keras-yolo", "mot"):
        name_of = {str(index): name for index, name in enumerate(given)}
        dataset.boxes["label"] = dataset.boxes["label"].map(lambda label: name_of.get(label, label)).astype(object)
        declared = [name_of.get(name, name) for name in declared]
    used = {*dataset.boxes["label"], *dataset.images["label"].dropna()}
    in_order = sorted(used, key=lambda name: (len(name) if name.isdecimal() else 0, name))
    findings = [
        finding if (plain := Finding(*map(storable, finding))) == finding else plain
        for finding in dict.fromkeys(tree.findings + dataset.findings)
    ]
    return tree, replace(dataset, classes=list(dict.fromkeys(declared + in_order)), findings=findings)


def _take_fractions_as_relative(records: list[tuple[str, Record]], tree: Tree) -> None:
    """Open Images and many scripts put fractions into formats that are meant for pixels."""
    for name in sorted({name for name, record in records if not record.relative}):
        own = [record for other, record in records if other == name]
        largest = [max(box.corners) for record in own for box in record.boxes]
        if largest and 0 < min(largest) < 1 and max(largest) <= 1.01:
            tree.findings.append(
                Finding("fractions", "", f"every {name} box is within 0 to 1, and was read as fractions")
            )
            for record in own:
                record.relative = True


def _refuse_if_nothing_was_read(path: Path, tree: Tree, dataset: Dataset) -> None:
    first = {finding.kind: finding for finding in reversed(dataset.findings)}
    links = [finding.file for finding in dataset.findings if finding.kind == "link_outside"]
    if links and (
        not len(dataset) or (dataset.format in (None, "folders") and any(map(NAMED_AS_LABELS.search, links)))
    ):
        raise GunsetError(
            f"{len(links):,} files of {path}, such as {links[0]}, are symbolic links that lead outside it or nowhere, "
            "which gunset never follows. Copy the dataset with its links resolved, as 'cp -rL' does; "
            "for a Hugging Face cache, download it with 'hf download --local-dir'."
        )
    cause = first.get("ambiguous_picture") or first.get("missing_picture")
    if cause and (not len(dataset) or dataset.format is None):
        raise GunsetError(
            f"No label in {path} could be paired with an image: {cause.file}: {cause.message}; check the names."
        )
    if not len(dataset):
        detail = (
            f" that can be read ({first['unreadable'].file} {first['unreadable'].message})"
            if tree.images and "unreadable" in first
            else ""
        )
        remedy = "name the folder that has them"
        if archives := [*filter(is_archive, tree.every_file())]:
            remedy = f"name an archive in it, such as {archives[0]}"
        elif tree.files(".arrow"):
            remedy = "its Arrow files are not read, so save the dataset with to_parquet"
        raise GunsetError(f"{path} holds no images{detail}; {remedy}.")
