"""Which files a dataset's path means, and whether they have changed. `status` asks, so pandas stays out of here."""

import re
from collections.abc import Iterator
from pathlib import Path

from gunset.core.errors import GunsetError
from gunset.core.files import file_stamp
from gunset.formats.archive import is_archive, unpack
from gunset.formats.split_lists import is_split_list
from gunset.formats.split_names import split_of_name
from gunset.formats.tree import Tree
from gunset.formats.yolo_config import is_name_list

_ANNOTATION_SUFFIXES = (".xml", ".json", ".csv", ".tsv", ".jsonl", ".parquet")
_LABEL_FOLDER = re.compile(r"(annotation|ann|label|json|xml|csv|config|export)s?|(meta)?data|meta", re.I)


def open_tree(path: Path) -> tuple[Tree, str | None]:
    """Return the files that belong to `path` and, if it is one annotation file, that file."""
    if not path.exists():
        raise GunsetError(f"{path} does not exist; name a dataset's folder, its archive or its annotation file.")
    path = path.resolve()
    if path.is_dir():
        for half in (path, path.parent):  # People name YOLO's images/ or labels/ and mean both.
            both = [Path(name, path.relative_to(half)) for name in ("images", "labels")]
            if half.name in ("images", "labels") and all((half.parent / folder).is_dir() for folder in both):
                return Tree(half.parent, [f"{folder.as_posix()}/" for folder in both]), None
        return Tree(path), None
    suffix = path.suffix.lower()
    if is_archive(path.name):
        folder = unpack(path)
        # A lone wrapper folder is no part of the images' names.
        while (
            len(children := list(folder.iterdir())) == 1
            and children[0].is_dir()
            and not split_of_name(children[0].name)
        ):
            folder = children[0]
        return Tree(folder), None
    is_config = suffix in (".yaml", ".yml", ".data") or is_name_list(path.name) or is_split_list(path.name)
    if suffix not in _ANNOTATION_SUFFIXES and not is_config:
        raise GunsetError(f"{path} is not a zip, a tar or an annotation file; name the dataset's folder, unpacked.")
    tree = Tree(path.parent)
    if not tree.images and _LABEL_FOLDER.fullmatch(path.parent.name):
        tree = Tree(path.parent.parent)
    return tree, path.relative_to(tree.root).as_posix() if suffix in _ANNOTATION_SUFFIXES else None


def file_stamps(path: Path, is_dataset: bool) -> Iterator[tuple[str, str]]:
    if path.is_file() and (not is_dataset or is_archive(path.name)):
        yield "", file_stamp(path)
        return
    tree = open_tree(path)[0] if is_dataset else Tree(path)
    yield from ((file, file_stamp(tree.path(file))) for file in tree.every_file() if not file.endswith(".html"))
    if (names := tree.root.parent / "data.yaml").is_file():
        yield "../data.yaml", file_stamp(names)
