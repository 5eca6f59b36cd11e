"""What the app asks of a child process. Each imports its stages there, so that the server starts without them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gunset.core.dataset import Dataset
from gunset.core.progress import progress
from gunset.curation.embeddings import Crop, embed


def audit(dataset: Dataset) -> Iterator[Any]:
    """Yield the images' groups, with every finding."""
    from gunset.jobs.audit import audit

    audited = audit(dataset).dataset
    yield audited.images["group"], list(audited.findings)


def embed_crops(crops: Sequence[Crop]) -> Iterator[Any]:
    with progress("", len(crops)) as advance:
        for places, vectors in embed(crops):
            yield places, vectors
            advance(len(places))


def detect(dataset: Dataset, weights: Path, rename: Mapping[str, str], condition: str) -> Iterator[Any]:
    from gunset.baselines.inference.prediction import predict
    from gunset.baselines.inference.relabelling import in_classes
    from gunset.core.cache import UserCache
    from gunset.evaluation.counts import PAPER_SCORE

    found = in_classes(dataset.classes, predict(weights, dataset, [condition], cache=UserCache()), rename, str(weights))
    boxes = found.boxes[condition]
    yield boxes[boxes["score"] >= PAPER_SCORE], found.classes, found.reference_px


def build(name: str, workspace: Path) -> Iterator[Any]:
    from gunset.workspace.commands.build import build

    yield build(name, workspace=workspace)["name"]
