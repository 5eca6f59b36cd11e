"""The base of everything that users can set in datasets.yaml."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Settings(BaseModel):
    # YAML reads `0` and `2024` as numbers, though as a class or a category they are names.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, populate_by_name=True)


def _expand(path: Path) -> Path:
    return Path(str(path).replace("\\", "/")).expanduser()


# Kept as typed, so that a workspace can be moved; whoever opens it joins it to the workspace's folder.
TypedPath = Annotated[Path, AfterValidator(_expand)]
