"""Telling whether a dataset or a folder has changed, without reading it."""

from collections.abc import Iterator
from pathlib import Path

from gunset.core.files import file_stamp
from gunset.formats.reading import open_tree
from gunset.formats.tree import Tree


def file_stamps(path: Path, is_dataset: bool) -> Iterator[tuple[str, str]]:
    if path.is_file() and (not is_dataset or path.suffix.lower() == ".zip"):
        yield "", file_stamp(path)
        return
    tree = open_tree(path)[0] if is_dataset else Tree(path)
    yield from ((file, file_stamp(tree.path(file))) for file in tree.every_file() if not file.endswith(".html"))
    if (names := tree.root.parent / "data.yaml").is_file():
        yield "../data.yaml", file_stamp(names)
