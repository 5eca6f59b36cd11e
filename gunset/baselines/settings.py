"""What a baseline is."""

from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from gunset.core.settings import Settings

Option = Annotated[int | float | bool | str, Field(union_mode="left_to_right")]
_OUR_OWN = {"data", "model", "project", "name", "resume", "save", "save_dir", "exist_ok", "cfg", "split", "val", "mode"}


class BaselineSettings(Settings):
    model: str = Field("yolo11n", description="An Ultralytics detector's name, or a .pt file to start from.")
    name: str | None = Field(None, description="What tables call it; by default, the model.")
    pretrained: bool = Field(True, description="Start from COCO weights, which are downloaded.")
    imgsz: int = Field(640, ge=64, multiple_of=32, description="The longer side of the network's input, in pixels.")
    epochs: PositiveInt = Field(100, description="Passes over train.")
    batch: PositiveInt = Field(16, description="Pictures in a step.")
    seed: int = Field(0, ge=0, description="Another seed gives another run.")
    device: str | None = Field(None, description="`cpu`, `mps` or a GPU's number; by default, the fastest there is.")
    options: dict[str, Option] = Field({}, description="Further Ultralytics training arguments.")

    @field_validator("options")
    @classmethod
    def _can_take_effect(cls, options: dict[str, Option]) -> dict[str, Option]:
        if taken := sorted(options.keys() & (_OUR_OWN | cls.model_fields.keys())):
            raise ValueError(f"gunset sets {taken[0]} itself, so take it out of options")
        if options.keys() & {"lr0", "momentum"} and options.get("optimizer", "auto") == "auto":
            raise ValueError("Ultralytics ignores lr0 and momentum unless you also name an optimizer, such as AdamW")
        return options
