"""Handing a `Dataset` on: to a folder, PyTorch, supervision or FiftyOne."""

from importlib import import_module
from typing import Any

import numpy as np

from gunset.core.dataset import CORNERS, Dataset, plain_values
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, require_outside, user_path
from gunset.core.findings import Finding, Findings
from gunset.core.images import UnreadableImage, load_image
from gunset.formats.reading import as_dataset
from gunset.formats.writing import write

_FIFTYONE_FIELDS = ("file", "split", "group", "status", "complete", "source", "url", "licence", "author")


def save(dataset: Dataset, out: PathLike, to: str | None) -> Findings:
    require_outside(out, dataset)
    rejected = int((dataset.images["status"] == "rejected").sum())
    if len(dataset) == rejected:
        cause = "only rejected images, which are never written" if rejected else "no images to write"
        raise GunsetError(f"The dataset has {cause}; check the filter that made it.")
    left_out = [Finding("not_written", "", f"{rejected:,} images are rejected and are left out")] * bool(rejected)
    return Findings(write(as_dataset(dataset), user_path(out), to) + left_out)


class TorchDataset:
    """For a `DataLoader`, with `collate_fn=dataset.collate`. A label is its class's place in `classes`, from 1.

    `transform` gets an image and its target, as those of `torchvision.transforms.v2` do.
    """

    def __init__(self, dataset: Dataset, transform: Any = None) -> None:
        dataset = _trainable(dataset)
        self.classes, self.files = ["background", *dataset.classes], dataset.images["file"].tolist()
        self._paths, self._boxes, self._transform = dataset.images["path"].tolist(), _box_arrays(dataset), transform

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Any, dict[str, Any]]:
        import torch
        from torchvision import tv_tensors

        try:
            pixels, (corners, labels) = load_image(self._paths[index]), self._boxes[index]
        except UnreadableImage as error:
            raise GunsetError(f"{self.files[index]} {error}; read or load the dataset again.") from error
        image = tv_tensors.Image(torch.tensor(pixels).permute(2, 0, 1).contiguous() / 255)
        target = {
            "boxes": tv_tensors.BoundingBoxes(corners.astype(np.float32), format="XYXY", canvas_size=pixels.shape[:2]),
            "labels": torch.tensor(labels + 1),
            "image_id": torch.tensor(index),
        }
        return self._transform(image, target) if self._transform else (image, target)

    @staticmethod
    def collate(pairs: list[tuple[Any, dict[str, Any]]]) -> tuple[list[Any], list[dict[str, Any]]]:
        return [image for image, _ in pairs], [target for _, target in pairs]


def to_supervision(dataset: Dataset) -> Any:
    supervision, dataset = _library("supervision"), _trainable(dataset)
    paths = dataset.images["path"]
    if paths.duplicated().any():
        raise GunsetError(f"Two images share the file {paths[paths.duplicated()].iloc[0]}; select one of them.")
    found = (supervision.Detections(corners, class_id=labels) for corners, labels in _box_arrays(dataset))
    return supervision.DetectionDataset(dataset.classes, paths.tolist(), dict(zip(paths, found, strict=True)))


def to_fiftyone(dataset: Dataset, name: str | None) -> Any:
    fiftyone, dataset = _library("fiftyone"), _with_files(dataset)
    images, boxes, samples = dataset.images, dataset.boxes_by_file(), []
    fields = zip(*(plain_values(images[field]) for field in _FIFTYONE_FIELDS), strict=True)
    for image, is_usable, values in zip(images.itertuples(), dataset.is_usable, fields, strict=True):
        sample = fiftyone.Sample(image.path, tags=image.tags.split("|") if image.tags else [])
        sample.update_fields(dict(zip(_FIFTYONE_FIELDS, values, strict=True)))
        if image.label:
            sample["label"] = fiftyone.Classification(label=image.label)
        # An empty list of detections says that there is nothing to see, so an unlabelled image gets none.
        if boxes[image.file] or (is_usable and not image.label):
            detections = [_detection(fiftyone, box, image.width, image.height) for box in boxes[image.file]]
            sample["ground_truth"] = fiftyone.Detections(detections=detections)
        samples.append(sample)
    made = fiftyone.Dataset(name)
    made.default_classes = dataset.classes
    for field in _FIFTYONE_FIELDS:  # One that no image has a value for would otherwise not exist.
        made.add_sample_field(field, fiftyone.BooleanField if field == "complete" else fiftyone.StringField)
    made.add_samples(samples, progress=False)
    return made


def _detection(fiftyone: Any, box: Any, width: int, height: int) -> Any:
    fractions = [box.x1 / width, box.y1 / height, (box.x2 - box.x1) / width, (box.y2 - box.y1) / height]
    score = None if np.isnan(box.score) else box.score
    return fiftyone.Detection(label=box.label, bounding_box=fractions, confidence=score, iscrowd=bool(box.crowd))


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise GunsetError(f"to_{name} needs {error.name}; install it with 'pip install {name}'.") from error


def _with_files(dataset: Dataset) -> Dataset:
    if dataset.images["path"].isna().any():
        raise GunsetError("This needs images, and the dataset has only labels; read one that holds both.")
    return as_dataset(dataset)


def _trainable(dataset: Dataset) -> Dataset:
    """On any other image, an object with no box would be learnt as background."""
    if not len(boxed := _with_files(dataset.boxed())):
        raise GunsetError("No image here is fully labelled with boxes; gunset.audit says what is lacking.")
    return boxed


def _box_arrays(dataset: Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each image's corners and class indices."""
    boxes, index_of = dataset.boxes, {name: index for index, name in enumerate(dataset.classes)}
    corners, labels, rows = (
        boxes[CORNERS].to_numpy(),
        boxes["label"].map(index_of).to_numpy(int),
        boxes.groupby("file").indices,
    )
    return [(corners[own], labels[own]) for own in (rows.get(file, []) for file in dataset.images["file"])]
