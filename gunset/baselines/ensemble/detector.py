"""Several detectors as one, and the file that holds it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import yaml
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gunset.baselines.ensemble.fusion import Cells, Fusion, fuse
from gunset.core.checksums import file_sha256
from gunset.core.class_names import class_key
from gunset.core.dataset import CORNERS
from gunset.core.detector import Detector
from gunset.core.files import link_or_copy, write_atomically
from gunset.core.settings import Settings
from gunset.evaluation.nms import MOST_BOXES
from gunset.formats.settings_file import SettingsFile

ENSEMBLE = "ensemble.yaml"


class Ensemble(Settings):
    format: Literal["1"] = Field("1", description="The version of this file's layout.")
    members: list[str] = Field(min_length=2, description="Files of weights, in this file's folder.")
    size_px: int = Field(gt=0, description="The largest input size among them.")
    fusion: Fusion

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(self.members) != len(self.fusion.weights):
            raise ValueError(f"there are {len(self.members)} members, so give as many weights")
        if any(not name.endswith(".pt") or {"/", "\\", ":"} & set(name) for name in self.members):
            raise ValueError("each member must be the name of a .pt file in this folder")
        return self


def is_ensemble(weights: Path) -> bool:
    return weights.suffix.lower() in (".yaml", ".yml")


def load_ensemble(path: Path) -> Ensemble:
    return SettingsFile(path, Ensemble).config


def save_ensemble(folder: Path, members: Sequence[Path], size_px: int, fusion: Fusion) -> None:
    """Write a folder that can be moved alone. Members are named by checksum, so the file's own stands for them all."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{file_sha256(member)[:16]}.pt" for member in members]
    for member, name in zip(members, names, strict=True):
        (folder / name).unlink(missing_ok=True)
        link_or_copy(member, folder / name)
    settings = Ensemble.model_validate({"members": names, "size_px": size_px, "fusion": fusion}).model_dump(mode="json")
    write_atomically(folder / ENSEMBLE, yaml.safe_dump(settings, sort_keys=False).encode())


def joint_classes(members: Iterable[Sequence[str]]) -> list[str]:
    """Return every member's classes, each under the first spelling of its name."""
    names: dict[str, str] = {}
    return list(dict.fromkeys(names.setdefault(class_key(name), name) for classes in members for name in classes))


def box_table(files: ArrayLike, rows: np.ndarray, classes: list[str]) -> pd.DataFrame:
    """Return a detector's rows, and the file of each, under the columns `file`, `label`, the corners and `score`."""
    table = pd.DataFrame(rows[:, :5], columns=[*CORNERS, "score"])
    table.insert(0, "file", files)
    table.insert(1, "label", pd.Index(classes).array.take(rows[:, 5].astype(int)))
    return table


def fuse_tables(tables: Sequence[pd.DataFrame], classes: list[str], fusion: Fusion) -> pd.DataFrame:
    """Return the fusion of tables with the columns `file`, `label`, the corners and `score`."""
    boxes = pd.concat(tables, ignore_index=True)
    (image, files), (spelling, labels) = pd.factorize(boxes["file"]), pd.factorize(boxes["label"])
    rows = np.column_stack([boxes[[*CORNERS, "score"]].to_numpy(float), _places(labels, classes)[spelling]])
    member = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    image, rows = _fuse_rows(image, rows, member, len(classes), fusion)
    return box_table(np.asarray(files, object)[image], rows, classes)


class EnsembleDetector:
    def __init__(self, members: Sequence[Detector], fusion: Fusion) -> None:
        self._members, self._fusion = members, fusion
        self.classes = joint_classes(member.classes for member in members)
        self.size_px = max(member.size_px for member in members)
        self.batch = min(member.batch for member in members)
        self.parameters = sum(member.parameters for member in members)
        self.runs_on, self.distorts_on_device = members[0].runs_on, False
        self.trained_under = sorted({suite for member in members for suite in member.trained_under})

    def detect(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        parts = []
        for number, member in enumerate(self._members):
            places = _places(member.classes, self.classes)
            for image, rows in enumerate(member.detect(images)):
                owners = np.broadcast_to([image, number], (len(rows), 2))
                parts.append(np.column_stack([rows[:, :5], places[rows[:, 5].astype(int)], owners]))
        rows = np.concatenate(parts)
        owner, rows = _fuse_rows(rows[:, 6].astype(int), rows, rows[:, 7].astype(int), len(self.classes), self._fusion)
        return [rows[owner == image] for image in range(len(images))]


def _places(names: Iterable[str], classes: list[str]) -> np.ndarray:
    place = {class_key(name): index for index, name in enumerate(classes)}
    return np.array([classes.index(name) if name in classes else place[class_key(name)] for name in names], int)


def _fuse_rows(
    image: np.ndarray, rows: np.ndarray, member: np.ndarray, classes: int, fusion: Fusion
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fused box's image, and its row of corners, score and class, best first within an image."""
    fused = fuse(Cells(image * classes + rows[:, 5].astype(int), rows[:, :4].T, rows[:, 4]), member, fusion)
    # ensemble-boxes' NMS leaves even a sure box with only its model's share, which no usual threshold would pass.
    scale = sum(fusion.weights) / max(fusion.weights) if fusion.method in ("nms", "soft-nms") else 1
    image, label = np.divmod(fused.cell, classes)
    order = np.lexsort([-fused.score, image])
    order = order[np.arange(len(order)) - np.searchsorted(image[order], image[order]) < MOST_BOXES]
    scores = (fused.score * scale).clip(max=1) ** fusion.power
    return image[order], np.column_stack([fused.corners.T, scores, label])[order]
