"""Class folders: an image's class is the name of the folder that holds it."""

import re
from pathlib import Path

from PIL import Image

from gunset.core.boxes import whole_pixels
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.file_names import safe_name, stem_of
from gunset.core.images import load_image
from gunset.formats.records import class_name, visible
from gunset.formats.split_names import split_of_name

# Folders that cameras, dates and gunset itself make.
_NO_CLASS = re.compile(r"images?|unlabelled|unsplit|dcim|\d{3}[a-z_]{5}|\d{4}[-_.]\d\d([-_.]\d\d)?|\s*", re.I)


def labels_from_folders(files: list[str]) -> list[str | None] | None:
    """Return each image's class, or None if the folders do not tell two classes apart."""
    folders = [file.rpartition("/")[0] for file in files]
    paths = {
        folder: [
            part for part in folder.split("/") if not split_of_name(part) and not _NO_CLASS.fullmatch(visible(part))
        ]
        for folder in set(folders)
    }
    for depth in range(max(map(len, paths.values()), default=0)):
        labels = {folder: class_name(path[depth]) for folder, path in paths.items() if depth < len(path)}
        if len(set(labels.values())) > 1:
            return [None if "unlabelled" in folder.split("/") else labels.get(folder) for folder in folders]
    return None


def write_crops(dataset: Dataset, out: Path) -> None:
    """Write each box as an image in the folder of its class."""
    boxes, tasks = dataset.boxes_by_file(), []
    for image in dataset.images.itertuples():
        crops = [
            (out / (image.split or "") / safe_name(box.label) / f"{stem_of(image.file)}_{number}.jpg", box[2:6])
            for number, box in enumerate(boxes[image.file], start=1)
        ]
        if crops and image.path:
            tasks.append((image.path, crops))
    list(map_items(_crop, tasks, "Cropping"))


def _crop(task: tuple[str, list[tuple[Path, tuple[float, float, float, float]]]]) -> None:
    image = Image.fromarray(load_image(task[0]))
    for target, corners in task[1]:
        target.parent.mkdir(parents=True, exist_ok=True)
        image.crop(whole_pixels(corners)).save(target, quality=95)
