"""A second dataset, to score models on images of another origin."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gunset.baselines.inference.class_names import match_classes, rename_classes
from gunset.core.cache import Cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset
from gunset.core.errors import GunsetError
from gunset.curation.leaks import find_leaked
from gunset.experiments.trial import beside_training
from gunset.formats.reading import as_dataset


class Other(NamedTuple):
    name: str
    dataset: Dataset  # All of it is test.
    related: int  # How many images were left out for being related to what was trained on.


def read_other(data: Data, rename: Mapping[str, str], trained_on: Dataset, cache: Cache) -> Other:
    """Return the other dataset under the classes of `trained_on`, less the boxes of any others."""
    other = as_dataset(data).boxed()
    name = other.origin.name
    if other.boxes.empty or other.images["path"].isna().any():
        raise GunsetError(f"{name} has no images with complete boxes to score on; run 'gunset audit' to see why.")
    names = match_classes(other.classes, trained_on.classes, rename, f"{name} holds")
    other = rename_classes(replace(other, boxes=other.boxes[other.boxes["label"].isin(names)]), names)
    other = with_checksums(replace(other, classes=trained_on.classes)).assign(split="test")
    joined = beside_training(other, trained_on, cache)
    unrelated = joined.select((joined.images["split"] == "test") & ~find_leaked(joined.images))
    return Other(name, unrelated, len(other) - len(unrelated))
