"""A release's data: one copy of each picture, labels as YOLO and COCO, and the manifest."""

from pathlib import Path

from gunset.core.checksums import file_sha256
from gunset.core.dataset import Dataset
from gunset.core.executor import map_items
from gunset.core.tables import write_csv
from gunset.formats import coco, yolo
from gunset.formats.writing import images_folder, place_pictures

_MANIFEST = (
    "file",
    "split",
    "group",
    "sha256",
    "source_sha256",
    "source",
    "url",
    "page",
    "licence",
    "author",
    "labelled_by",
)


def write_data(dataset: Dataset, folder: Path) -> Dataset:
    """Write the data, and return the dataset as the release names it."""
    placed = place_pictures(dataset, folder, [images_folder(split) for split in dataset.images["split"]], how="strip")
    yolo.write(placed, folder)
    coco.write(placed, folder)
    paths = [str(folder / file) for file in placed.images["file"]]
    # A group can be named for the user's own folders or cameras, so the release numbers them.
    numbers = placed.images["group"].factorize()[0] + 1
    placed = placed.assign(
        path=paths,
        source_sha256=placed.images["sha256"],
        sha256=list(map_items(file_sha256, paths, "Taking checksums")),
        group=[f"group-{number}" for number in numbers],
    )
    write_csv(placed.images[list(_MANIFEST)], folder / "manifest.csv")
    return placed
