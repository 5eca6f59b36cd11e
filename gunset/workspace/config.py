"""datasets.yaml: its model, and reading it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, Union

from pydantic import Discriminator, Field, Tag, create_model, field_validator, model_validator

from gunset.baselines.settings import BaselineSettings
from gunset.core.class_names import class_key
from gunset.core.errors import GunsetError, suggest
from gunset.core.settings import Names, Settings, TypedPath, listed, plain_key
from gunset.crawlers.settings import SOURCE_KINDS, Words
from gunset.curation.quality_limits import QualityLimits
from gunset.experiments.protocols.definition import ProtocolSettings
from gunset.formats.settings_file import SettingsFile
from gunset.splits.settings import GroupingSettings, SplitSettings


class Source(GroupingSettings):
    """What any source can be told. None of it changes what is gathered."""

    name: str | None = Field(None, pattern=r"^[^/\\]+$", description="The first part of its images' file names.")
    licence: str | None = Field(None, description="The licence of images that state none of their own.")
    author: str | None = Field(None, description="The author of images that state none of their own.")
    homepage: str | None = Field(None, description="Where the card sends readers for credit.")
    publish: bool = Field(True, description="Whether its images go into releases.")
    include: Words = Field((), description="Patterns of the files to take; by default, all.")
    exclude: Words = Field((), description="Patterns of the files to leave out.")
    priority: float = Field(0, allow_inf_nan=False, description="Where copies disagree, the higher one's labels win.")
    classes: dict[str, str] = Field({}, description="Its labels, each with the class that it belongs to.")
    ignore: Names = Field((), description="Labels whose boxes are dropped.")
    absent: Names = Field((), description="Classes that truly appear in none of its images.")
    unlabelled: Names = Field((), description="Classes that it never labelled; its images wait for those boxes.")
    empty: Literal["negative", "unlabelled", "rejected"] = Field("negative", description="What an empty label means.")
    negative: bool | Words = Field(
        False,
        union_mode="left_to_right",
        description="You vouch that its unlabelled images, or those in these folders, show none of the classes.",
    )
    split: Literal["keep", "test"] | None = Field(None, description="Keep its published split, or use it only to test.")
    quality: Literal["reject", "flag"] | None = Field(None, description="What to do with images past the limits.")


class ImportSource(Source):
    path: TypedPath = Field(alias="import", description="A dataset: its folder, a zip or tar, or an annotation file.")
    names: Names = Field((), description="Class names in the order of their ids, where the dataset has none.")

    @property
    def location(self) -> str:
        return self.path.as_posix()


SOURCE_MODELS: dict[str, Any] = {"import": ImportSource} | {
    key: create_model(f"{kind.__name__}Source", __base__=(kind, Source)) for key, kind in SOURCE_KINDS.items()
}


def _kind_of(source: Any) -> str | None:
    keys: Any = map(plain_key, source) if isinstance(source, dict) else getattr(source, "setting_names", list)()
    return next((key for key in keys if key in SOURCE_MODELS), None)


_TAGGED = tuple(Annotated[model, Tag(key)] for key, model in SOURCE_MODELS.items())
AnySource: Any = Annotated[Union[_TAGGED], Discriminator(_kind_of)]  # noqa: UP007


def _kind_of_baseline(entry: Any) -> str:
    names_one = isinstance(entry, dict) and "protocol" in map(plain_key, entry)
    return "experiment" if names_one or isinstance(entry, ProtocolSettings) else "baseline"


AnyBaseline = Annotated[
    Annotated[BaselineSettings, Tag("baseline")] | Annotated[ProtocolSettings, Tag("experiment")],
    Discriminator(_kind_of_baseline),
]


class PolicyExample(Settings):
    image: TypedPath = Field(description="An image file, with any boxes drawn on it.")
    caption: str = Field("", description="What it shows annotators.")


class DatasetConfig(Settings):
    classes: dict[str, Names] = Field(min_length=1, description="Each class, with the labels merged into it.")
    sources: list[AnySource] = Field(min_length=1, description="Where the images come from.")
    renamed_from: bool | str | None = Field(
        None, union_mode="left_to_right", description="Its former name; false if it is new."
    )
    description: str | None = Field(None, description="A few sentences for the card and the report.")
    authors: Words = Field((), description="Whom to cite for the dataset.")
    licence: str | None = Field(None, description="The licence of its labels; each image keeps its own.")
    homepage: str | None = Field(None, description="Where the dataset lives.")
    consent: str | None = Field(None, description="What the people shown have agreed to.")
    takedown: str | None = Field(None, description="Whom they can ask for a removal; by default, the contact.")
    policy: str | None = Field(None, description="What to box and what not, for the annotators' instructions.")
    examples: list[PolicyExample] = Field([], max_length=24, description="Images that follow the policy there.")
    ignore: Names = Field((), description="Labels whose boxes are dropped, in every source.")
    quality: QualityLimits = Field(QualityLimits(), description="The limits of the quality checks.")
    split: SplitSettings = Field(SplitSettings(), description="How to split.")
    baselines: list[AnyBaseline] = Field([], description="The models and protocols to train and score.")

    @field_validator("classes", mode="before")
    @classmethod
    def _from_list(cls, classes: Any) -> Any:
        if isinstance(classes, dict) or not all(isinstance(name, str) for name in listed(classes)):
            return classes
        return dict.fromkeys(listed(classes), ())

    @model_validator(mode="after")
    def _one_class_for_a_label(self) -> Self:
        owners = dict.fromkeys(map(class_key, self.ignore), "ignore")
        for name, aliases in self.classes.items():
            for label in (name, *aliases):
                if owners.setdefault(class_key(label), name) != name:
                    raise ValueError(f"'{label}' is under both {owners[class_key(label)]} and {name}; keep one")
        return self


class Config(Settings):
    contact: str | None = Field(None, description="Your email address or URL, sent to the sites that you crawl.")
    datasets: dict[str, DatasetConfig] = Field(description="Each dataset, by name.")


class ConfigFile(SettingsFile[Config]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, Config)

    def _explain(self, error: Mapping[str, Any]) -> GunsetError:
        if error["type"] == "union_tag_not_found":
            first = next(iter(error["input"]), "") if isinstance(error["input"], dict) else ""
            return self.error(
                error["loc"], f"'{first or error['input']}' is no kind of source; {suggest(first, SOURCE_MODELS)}"
            )
        place = list(error["loc"])
        if place[2:3] == ["sources"] and len(place) > 4:
            del place[4]  # pydantic names the source's kind here, as if it were a key.
        return super()._explain({**error, "loc": place})
