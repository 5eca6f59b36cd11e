"""What a protocol's file holds, and how users name one and change it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, field_validator, model_validator

from gunset.baselines.settings import BaselineSettings, Device, Method, Option, Suite
from gunset.core.errors import GunsetError, suggest
from gunset.core.settings import Names, Settings, TypedPath, listed
from gunset.experiments.protocols.measures import TITLES
from gunset.formats.settings_file import SettingsFile

_OURS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def _require_known(names: Any, known: Any, what: str) -> Any:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"'{unknown[0]}' is not {what}; {suggest(unknown[0], known)}")
    return names


class TableSettings(Settings):
    title: str
    note: str | None = Field(None, description="A line to print under it.")
    of: Literal["scores", "other dataset", "split", "folds", "anchors"] = Field("scores", description="What it shows.")
    columns: Names = Field(("ap50", "ap"), description="The measures.")
    baselines: Names = Field((), description="Whose rows it has; by default, everyone's.")
    conditions: Names = Field(("clean",), description="Conditions, families of them, or `worst`: each family's worst.")
    by_class: bool = Field(False, description="Give each class a row, too.")

    @field_validator("columns")
    @classmethod
    def _measured(cls, columns: tuple[str, ...]) -> Any:
        return _require_known(columns, TITLES, "a measure")


class Figures(Settings):
    baseline: str
    condition: str = "clean"
    label: str | None = Field(None, alias="class")
    of: Literal["scores", "other dataset"] = "scores"
    columns: Names
    values: list[FiniteFloat]

    @model_validator(mode="after")
    def _a_value_for_each(self) -> Self:
        if len(_require_known(self.columns, TITLES, "a measure")) != len(self.values):
            raise ValueError(f"there are {len(self.columns)} columns, so give as many values")
        return self


class FusionSettings(Settings):
    members: Names = Field(min_length=2, description="The baselines to fuse.")
    methods: Annotated[tuple[Method, ...], BeforeValidator(listed)] = Field(("wbf",), min_length=1)


class Protocol(Settings):
    paper: str | None = Field(None, description="The title of the paper that it follows.")
    split: dict[str, Any] = Field({}, description="How to split, as in datasets.yaml.")
    baselines: list[BaselineSettings] = Field(min_length=1, description="The models to train.")
    fusion: FusionSettings | None = Field(None, description="The ensembles to make of them.")
    tables: list[TableSettings] = Field([], description="The tables to print.")
    figures: list[Figures] = Field([], description="What the paper reports.")
    deviations: list[str] = Field([], description="Where this differs from the paper, on any data.")

    @property
    def roles(self) -> list[str]:
        return [*(baseline.title for baseline in self.baselines), *(self.fusion.methods if self.fusion else ())]

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if repeated := [name for name in self.roles if [*map(str.casefold, self.roles)].count(name.casefold()) > 1]:
            raise ValueError(f"two baselines are called {repeated[0]}; give each a name of its own")
        detectors = [baseline.title for baseline in self.baselines if baseline.detects]
        _require_known(self.fusion.members if self.fusion else (), detectors, "one of the detectors")
        for table in self.tables:
            _require_known(table.baselines, [*self.roles, *(each.baseline for each in self.figures)], "a baseline")
        return self


class ProtocolSettings(Settings):
    """An entry under `baselines:` that names a protocol. What it leaves out stays as the protocol has it."""

    protocol: str = Field(description="A paper's protocol, or a YAML file that holds your own.")
    model: Names = Field((), description="One model for all of its baselines, or one for each model that it names.")
    imgsz: PositiveInt | None = Field(None, description="Its largest input size; the others keep their proportion.")
    seed: int = Field(0, ge=0, description="Added to each of its seeds.")
    pretrained: bool | None = None
    epochs: PositiveInt | None = None
    batch: PositiveInt | None = None
    seeds: int | None = Field(None, ge=1, le=100)
    device: Device = None
    suite: Suite | None = None
    # Left out unless they are set, so that experiments that were stored before they existed keep their keys.
    train_under: Suite | None = Field(None, exclude_if=lambda given: given is None)
    plain: bool | None = Field(None, exclude_if=lambda given: given is None)
    options: dict[str, Option] = Field({}, description="Laid over each baseline's own.")
    test_on: TypedPath | None = Field(None, description="Another dataset, to score on as well.")
    rename: dict[str, str] = Field({}, description="That dataset's classes, each with its name in this one.")


def find_protocol(name: str, base: Path) -> Path:
    path = _OURS.get(name.strip().lower().replace("_", "-"), base / Path(name).expanduser())
    if not path.is_file():
        raise GunsetError(f"'{name}' is neither a protocol nor a file; {suggest(name, _OURS)}")
    return path


def load_protocol(name: str, base: Path) -> SettingsFile[Protocol]:
    return SettingsFile(find_protocol(name, base), Protocol)
