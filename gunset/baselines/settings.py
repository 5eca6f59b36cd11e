"""What a baseline is."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator

from gunset.core.settings import Settings

Option = Annotated[int | float | bool | str, Field(union_mode="left_to_right")]
_OUR_OWN = {"data", "model", "project", "name", "resume", "save", "save_dir", "exist_ok", "cfg", "split", "val", "mode"}
_OUR_OWN |= {"task", "single_cls", "augmentations"}


class BaselineSettings(Settings):
    model: str = Field("yolo11n", description="An Ultralytics detector's name, or a .pt file to start from.")
    name: str | None = Field(None, description="What tables call it; by default, the model.")
    pretrained: bool = Field(True, description="Start from COCO weights, which are downloaded.")
    imgsz: int = Field(640, ge=64, multiple_of=32, description="The longer side of the network's input, in pixels.")
    epochs: PositiveInt = Field(100, description="Passes over train.")
    batch: PositiveInt = Field(16, description="Pictures in a step.")
    seed: int = Field(0, ge=0, description="Another seed gives another run.")
    seeds: int = Field(1, ge=1, le=100, description="Runs to make, each with the next seed.")
    device: str | None = Field(None, description="`cpu`, `mps` or GPUs' numbers; by default, the fastest there is.")
    suite: Literal["paper", "camera", "all", "none"] = Field("paper", description="The conditions to score under.")
    options: dict[str, Option] = Field({}, description="Further Ultralytics training arguments.")

    @property
    def title(self) -> str:
        # Ultralytics' YOLOv5 has the newer, anchor-free head, which its makers mark with a u.
        return self.name or re.sub(r"^(yolov5[nsmlx]6?)$", r"\1u", Path(self.model).stem)

    def of_training(self) -> dict[str, Any]:
        """Return the settings that shape one run's weights."""
        return self.model_dump(exclude={"name", "device", "seeds", "suite"})

    @field_validator("device", mode="before")
    @classmethod
    def _from_list(cls, device: Any) -> Any:
        return ",".join(map(str, device)) if isinstance(device, list | tuple) else device

    @field_validator("options")
    @classmethod
    def _can_take_effect(cls, options: dict[str, Option]) -> dict[str, Option]:
        if taken := sorted(options.keys() & (_OUR_OWN | cls.model_fields.keys())):
            raise ValueError(f"gunset sets {taken[0]} itself, so take it out of options")
        if options.keys() & {"lr0", "momentum"} and options.get("optimizer", "auto") == "auto":
            raise ValueError("Ultralytics ignores lr0 and momentum unless you also name an optimizer, such as AdamW")
        return options
