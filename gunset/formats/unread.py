"""Files that look like labels and were not read. Their images must not pass for unlabelled ones."""

import re

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.file_names import stem_of
from gunset.core.findings import Finding
from gunset.formats.text import PATH_AND_NUMBERS
from gunset.formats.tree import Tree

NAMED_AS_LABELS = re.compile(
    r"annot|label|\bann/|(?<![a-z])(instances|b?boxes|coco|via|export|train|val|valid|test|gt)(?![a-z])[^/]*$", re.I
)
# Label files of kinds that no reader opens.
_ARRAYS = (".mat", ".pkl", ".pickle", ".h5", ".npy", ".npz")
_BINARY = (".tfrecord", ".tfrecords", ".record", ".arrow", ".xlsx", ".xls", *_ARRAYS)
_PACKED = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
_TEXT = (".ndjson", ".odgt", ".manifest", ".idl", ".lst")
_READ_ELSEWHERE = (".tsv", ".jsonl", ".html", ".ipynb", ".log", ".cache", "SHA256SUMS")  # Or they are never labels.
# What cannot be looked into is judged by its name, and train.zip or val.npy is as likely to hold images or features.
_SURELY_LABELS = re.compile(
    r"(annot|label|boxes|(?<![a-z])gt(?![a-z]))[^/]*$|records?$|\.(csv|json|xml)\w?\.\w+$", re.I
)
_SPEAKS_OF_BOXES = re.compile(
    r"(?<![a-z])(b?box(es)?|bound(ing)?_?box\w*|bndbox|x_?min|x1|points|polygons?|objects|annotations?|rect(angle)?s?|"
    r"segmentation|coordinates|vertices|geometry|loc(?=\d))(?![a-z])|\d[,;\s]{1,20}(\d[\d.]{0,30}[,;\s]{1,20}){2}\d",
    re.I,
)
_WORD = re.compile(r"[^\s\"',;:<>()\[\]{}|/\\]+")


def note_unread(tree: Tree, file: str, problem: str = "is in no format that gunset reads") -> None:
    tree.findings.append(Finding("unread_file", file, f"{file} {problem}"))


def note_other_kinds(tree: Tree) -> None:
    """Note the files that may hold labels, though no reader takes their suffix."""
    for file in filter(_SURELY_LABELS.search, tree.files(*_PACKED)):
        note_unread(tree, file, "is packed, and is read only once you unpack it")
    unknown = (file for file in tree.unknown if not _is_opaque(file) and not file.endswith((*_TEXT, *_READ_ELSEWHERE)))
    lists = (file for file in unknown if PATH_AND_NUMBERS.search(tree.start_of(file, 4096).decode("latin-1")))
    for file in (*tree.files(*_BINARY, *_TEXT), *lists):
        note_unread(tree, file)


def _is_opaque(file: str) -> bool:
    return file.lower().endswith((*_BINARY, *_PACKED, ".parquet"))


def with_unread_labels(dataset: Dataset, tree: Tree, is_one_file: bool) -> Dataset:
    """Refuse a dataset whose only labels were not read. In any other, their images are not complete."""
    images = dataset.images
    waiting = set(images["file"][(images["status"] == "unlabelled") | images["label"].notna()].tolist())
    claims: dict[str, str] = {}
    for finding in dataset.findings:
        if finding.kind == "unread_file" and (waiting or dataset.format is None):
            theirs = _images_of(tree, finding.file, waiting)
            is_named = is_one_file or (NAMED_AS_LABELS.search(finding.file) and not _is_opaque(finding.file))
            if dataset.format in (None, "folders") and (theirs or is_named):
                raise GunsetError(f"{finding.message}; export the labels as YOLO, COCO or VOC, or move the file away.")
            claims |= dict.fromkeys(theirs, finding.file)
    findings = [
        Finding("unread_labels", file, f"may be labelled in {claims[file]}, which was not read")
        for file in sorted(claims)
    ]
    if not claims:
        return dataset
    return dataset.assign(complete=images["complete"] & ~images["file"].isin(claims.keys())).noting(findings)


def _images_of(tree: Tree, file: str, waiting: set[str]) -> set[str]:
    """Return those of the waiting images that the file seems to label: its namesake, or those that it names."""
    namesakes = tree.index.beside(file)
    beside = waiting.intersection(namesakes)
    if _is_opaque(file):
        is_named = _SURELY_LABELS.search(file)
        if is_named and not namesakes:
            return waiting
        # An array beside an image is as likely to be its features as its labels.
        return beside if is_named or file.endswith(".mat") else set()
    if not _SPEAKS_OF_BOXES.search(text := tree.text(file)):
        return set()
    if namesakes:
        return beside
    words = set(_WORD.findall(text.casefold()))
    names = {image: image.rpartition("/")[2].casefold().split()[-1] for image in waiting}
    # A bare number is a name only if it could not be a coordinate.
    stems = {image: stem for image, name in names.items() if len(stem := stem_of(name)) > 5 or not stem.isdecimal()}
    return {image for image, name in names.items() if name in words or stems.get(image) in words}
