"""Splits that are declared by data.yaml, obj.data or a list such as train.txt."""

from collections import defaultdict
from collections.abc import Iterator

from gunset.core.file_names import stem_of
from gunset.core.findings import Finding
from gunset.formats.split_names import split_of_folder, split_of_name
from gunset.formats.tree import MAX_DEPTH, Tree
from gunset.formats.yolo_config import Config

_OTHER_VOC_TASKS = ("imagesets/segmentation/", "imagesets/layout/", "imagesets/action/")


def is_split_list(file: str) -> bool:
    return stem_of(file).lower() == "trainval" or _split_of_list(file) is not None


def declared_splits(tree: Tree, configs: list[Config], named: Config | None) -> dict[str, str]:
    """Return the split of each image that a list or a config places. One listed twice goes to train.

    A config that the user `named` is the only one that counts, and outranks the names of lists and folders.
    """
    named = named if named and named.splits else None
    claims: dict[str, dict[str, str]] = defaultdict(dict)
    lists = {file: split for file in tree.files(".txt") if (split := _split_of_list(file))}
    named_lists: dict[str, str] = {}
    folders: dict[str, list[str]] = defaultdict(list)
    for image in tree.images:
        folders[image.rpartition("/")[0]].append(image)

    for config in [named] if named else configs:
        if not named and stem_of(config.file).startswith("fold"):  # Each fold's config has another val.
            continue
        placed: dict[str, str] = {}
        for split, path in ((split, path) for split, paths in config.splits.items() for path in paths):
            is_list = path.lower().endswith(".txt")
            places = _best_endings(path, tree.files(".txt") if is_list else _with_parents(folders))
            if not places:
                tree.findings.append(Finding("missing_split", config.file, f"its {split} path {path} is not there"))
            for place in places:
                if placed.setdefault(place, split) != split:
                    message = f"uses {place or 'one folder'} for both {placed[place]} and {split}"
                    tree.findings.append(Finding("in_two_splits", config.file, message))
                elif is_list:
                    (named_lists if named else lists)[place] = split
                elif not (own := split_of_folder(place)) or (named and path not in named.splits.get(own, ())):
                    for folder in folders:
                        if f"{folder}/".startswith(f"{place}/") and split_of_folder(folder) == own:
                            for image in folders[folder]:
                                claims[image][split] = config.file

    for file, split in named_lists.items():
        for image in _listed(tree, file, split):
            claims[image][split] = file
    settled = set(claims) if named else set()
    for file, split in lists.items():
        for image in set(_listed(tree, file, split)) - settled:
            claims[image][split] = file
    for file in tree.files(".txt"):
        if file.lower().endswith("/main/trainval.txt"):
            for image in _listed(tree, file, None):
                claims.setdefault(image, {"train": file})
    for image, by_split in sorted(claims.items()):
        if len(by_split) > 1:
            tree.findings.append(Finding("in_two_splits", image, f"is listed by {' and by '.join(by_split.values())}"))
    return {image: "train" if "train" in found else next(iter(found)) for image, found in claims.items()}


def _split_of_list(file: str) -> str | None:
    stem = stem_of(file)
    return split_of_name(stem) if not stem[-3:].isdecimal() or stem[-4:-2] == "20" else None


def _listed(tree: Tree, file: str, split: str | None) -> Iterator[str]:
    is_label_file = "imagesets/" not in file.lower() and tree.index.beside(file)
    if is_label_file or any(task in file.lower() for task in _OTHER_VOC_TASKS):
        return
    for line in tree.text(file).splitlines():
        if line.strip() and len(found := tree.index.named(line.strip().strip('"'), file, split)) == 1:
            yield found[0]


def _with_parents(folders: dict[str, list[str]]) -> list[str]:
    return sorted({"/".join(f.split("/")[:depth]) for f in folders for depth in range(1, f.count("/") + 2)} - {""})


def _best_endings(path: str, places: list[str]) -> list[str]:
    """Return the places whose end matches most of a path that may come from another machine."""
    parts = [part for part in path.casefold().split("/") if part.strip(".")][-MAX_DEPTH - 1 :]
    split = split_of_folder("/".join(parts[-2:]))
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:])
        # `valid/images` is missing, not found, when only `train/images` is there.
        found = [p for p in places if f"/{p.casefold()}".endswith(ending) and split_of_folder(p) == split]
        if found:
            return found
    return []
