"""Parsing a dataset's JSON and XML files, and giving each to the format that knows it."""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.names import stem_of
from gunset.formats import coco, cvat, label_studio, labelme, via, voc
from gunset.formats.records import MALFORMED, Record
from gunset.formats.tree import Tree

_FORMATS: dict[str, dict[str, Any]] = {
    ".xml": {"voc": voc, "cvat": cvat},
    ".json": {"coco": coco, "label-studio": label_studio, "labelme": labelme, "via": via},
}
NAMED_AS_LABELS = re.compile(
    r"annot|label|\bann/|(?<![a-z])(instances|b?boxes|coco|via|export|train|val|valid|test)(?![a-z])[^/]*$", re.I
)
_LABELS_MANY = re.compile(r'"(images|annotations|categories|regions|rectanglelabels)"|<annotations')


def read_documents(tree: Tree, files: list[str], classes: list[str]) -> Iterator[tuple[str, Record]]:
    """Yield (format, record) pairs, and add the classes that the files declare to `classes`."""
    for file in files:
        suffix = file[file.rfind(".") :].lower()
        text = tree.text(file).strip()
        try:
            document = _parse_xml(text) if suffix == ".xml" else json.loads(text, strict=False)
        except (ValueError, ParseError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            problem = f"{file} is not valid {suffix[1:].upper()} ({cause})"
            if candidates := tree.index.beside(file):
                yield next(iter(_FORMATS[suffix])), Record(file, stem_of(file), candidates, bad_rows=[problem])
            elif _LABELS_MANY.search(text) or NAMED_AS_LABELS.search(file.rpartition("/")[2]):
                raise GunsetError(f"{problem}; export or download it again.") from error
            else:
                tree.findings.append(Finding("unread_file", file, problem))
            continue
        name = next((name for name, module in _FORMATS[suffix].items() if module.recognises(document)), None)
        if name is None:
            tree.findings.append(Finding("unread_file", file, f"{file} is in no format that gunset reads"))
            continue
        try:
            yield from ((name, record) for record in _FORMATS[suffix][name].read(tree, file, document, classes))
        except MALFORMED as error:
            raise GunsetError(f"{file} is not laid out as {name} files are ({error!r}); export it again.") from error


def _parse_xml(text: str) -> Element:
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
