"""Finding the image that a label means, when paths are stale and names repeat."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from urllib.parse import unquote

from gunset.core.file_names import stem_of
from gunset.core.images import IMAGE_SUFFIXES
from gunset.formats.split_names import split_of_name

# Such folders say what kind of file lies in them, not which images.
_GENERIC = re.compile(r"|\.+|(jpe?g)?images?|imgs?|pictures|photos|labels?|annot(ation)?s?|anns?|xmls?|txts?|jsons?")
_KITTI_CAMERA = re.compile(r"^(image|label)_(?=\d+$)")
_TASK_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


class ImageIndex:
    def __init__(self, images: list[str]) -> None:
        self._images = set(images)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_place: dict[tuple[str, frozenset[str]], list[str]] = defaultdict(list)
        for image in images:
            folder, _, name = image.rpartition("/")
            stem = _fold(stem_of(name))
            self._by_stem[stem].append(image)
            self._by_place[stem, _marks(folder)].append(image)
        self._sought: dict[tuple[str, str, frozenset[str]], list[str]] = {}
        self._known_marks = frozenset().union(*{marks for _, marks in self._by_place})

    def beside(self, label_file: str) -> list[str]:
        """Return the best candidates for the image that has a label file's own name."""
        home, _, stem = label_file[: label_file.rfind(".")].rpartition("/")
        usual = self._by_place.get((_fold(stem), _marks(home)), [])
        return usual if len(usual) == 1 else self.named(stem, label_file)

    def beside_or_named(self, label_file: str, reference: str) -> list[str]:
        """Prefer the label file's own name: files are renamed in pairs, and what is inside them goes stale."""
        beside = self.beside(label_file)
        if len(beside) == 1:
            return beside
        named = self.named(reference, label_file)
        return [image for image in beside if image in named] or beside or named

    def named(self, reference: str, label_file: str, split: str | None = None) -> list[str]:
        """Return the best candidates for a path as `label_file` wrote it: one, unless it is missing or ambiguous."""
        if found := self._as_written(reference, label_file, split):
            return found
        # Label Studio percent-encodes the names of label files, and can put the task's id before them.
        folder, slash, name = unquote(reference).rpartition("/")
        others = dict.fromkeys(folder + slash + each for each in (name, _TASK_PREFIX.sub("", name)))
        return next(
            filter(None, (self._as_written(each, label_file, split) for each in others if each != reference)), []
        )

    def _as_written(self, reference: str, label_file: str, split: str | None) -> list[str]:
        reference = reference.strip().replace("\\", "/")
        home = label_file.rpartition("/")[0]
        folder, _, name = reference.rpartition("/")
        stem = name[: name.rfind(".")] if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES else name
        if folder or stem != name:
            for exact in (posixpath.normpath(posixpath.join(home, reference)), folder and reference):
                if exact in self._images:
                    return [exact]
        # A label under valid/ must never take the image of the same name under train/.
        wanted = (_marks(folder) & self._known_marks) or _marks(f"{home}/{split or ''}") & self._known_marks
        if len(found := self._by_place.get((_fold(stem), wanted), [])) == 1:
            return found
        # Every video's folder can hold a 0001.jpg, and a list can then ask for that name thousands of times.
        if (question := (name, f"{home}/{folder}", wanted)) not in self._sought:
            self._sought[question] = self._likeliest(stem, *question)
        return self._sought[question]

    def _likeliest(self, stem: str, name: str, place: str, wanted: frozenset[str]) -> list[str]:
        key = _fold(stem)
        found = self._by_place.get((key, wanted)) or [
            image for image in self._by_stem.get(key, ()) if wanted <= _marks(image.rpartition("/")[0])
        ]
        if not found and all(map(split_of_name, wanted)):
            # VOC keeps every split in one folder, even where another, such as unlabelled/, has folders for splits.
            found = self._by_place.get((key, frozenset()), [])
        if len(found) < 2:
            return found
        likeness = {image: _likeness(image, name, stem, place) for image in found}
        best = max(likeness.values())
        return [image for image in found if likeness[image] == best]


def _likeness(image: str, name: str, stem: str, place: str) -> tuple[bool, ...]:
    folder, _, own = image.rpartition("/")
    nearby = _marks(folder) <= _marks(place)
    return nearby, _fold(own) == _fold(name), own.startswith(stem), folder == place.strip("/")


@lru_cache(maxsize=4096)
def _marks(folder: str) -> frozenset[str]:
    """Return the parts of a folder's path that tell one set of images from another."""
    parts = (_KITTI_CAMERA.sub("camera ", part) for part in _fold(folder).split("/") if not _GENERIC.fullmatch(part))
    return frozenset(split_of_name(part) or part for part in parts)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
