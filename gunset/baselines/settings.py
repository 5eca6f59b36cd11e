"""What a baseline is."""

import operator
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PositiveInt, StrictBool, field_validator, model_validator

from gunset.core.settings import Names, Settings

CLASSIFIERS = ("vgg-like", "vgg16", "resnet50", "resnet101")
STRIDE_PX, LEAST_YOLO_PX, LEAST_CLASSIFIER_PX = 32, 64, 48
_CLASSIFIER_DEFAULTS = {"pretrained": False, "imgsz": 144, "epochs": 30, "batch": 32}
_FOR_YOLO = ("equalise", "letterbox", "augment", "train_under", "plain")
_OUR_OWN = {"data", "model", "project", "name", "resume", "save", "save_dir", "exist_ok", "cfg", "split", "val", "mode"}
_OUR_OWN |= {"task", "single_cls", "augmentations"}

Option = Annotated[StrictBool | int | float | bool | str, Field(union_mode="left_to_right")]
Method = Literal["wbf", "nms", "soft-nms", "nmw"]
METHODS: tuple[Method, ...] = get_args(Method)
Suite = Literal["paper", "camera", "all", "none"]
Device = Annotated[
    str | None, BeforeValidator(lambda given: ",".join(map(str, given)) if isinstance(given, list | tuple) else given)
]


class BaselineSettings(Settings):
    model: str = Field("yolo11n", description="An Ultralytics detector, a .pt file to start from, or a classifier.")
    name: str | None = Field(None, description="What tables call it; by default, the model.")
    pretrained: bool = Field(True, description="Start from COCO or ImageNet weights, which are downloaded.")
    imgsz: int = Field(640, description="The longer side of the network's input, in pixels.")
    epochs: PositiveInt = Field(100, description="Number of epochs.")
    batch: PositiveInt = Field(16, description="Batch size.")
    seed: int = Field(0, ge=0, description="Another seed gives another run.")
    seeds: int = Field(1, ge=1, le=100, description="Runs to make, each with the next seed.")
    device: Device = Field(None, description="`cpu`, `mps` or GPUs' numbers; by default, the fastest there is.")
    suite: Suite = Field("paper", description="The conditions to score under.")
    options: dict[str, Option] = Field({}, description="Further Ultralytics training arguments.")
    without: Names = Field((), description="Classes that it neither learns nor is scored on.")
    negatives: bool = Field(True, description="Train on the images that hold nothing, too.")
    equalise: bool = Field(False, description="Equalise contrast adaptively, in training and in use.")
    letterbox: bool = Field(False, description="Pad each image to a square with black, in training and in use.")
    augment: bool = Field(False, description="Add five turned or mirrored copies of each train image.")
    # Left out at their defaults, so that runs that were stored before they existed keep their keys.
    train_under: Suite = Field("none", exclude_if="none".__eq__, description="Distortions to train with.")
    plain: bool = Field(False, exclude_if=operator.not_, description="Never use gunset's faster GPU loader and loss.")
    background: bool = Field(False, description="Give a classifier a background class, which makes it a detector.")

    @property
    def title(self) -> str:
        return self.name or model_title(self.model) + f" under {self.train_under}" * (self.train_under != "none")

    @property
    def scored_under(self) -> Suite:
        """Its suite, with any that it was trained under."""
        return joint_suite(self.suite, self.train_under)

    @property
    def is_classifier(self) -> bool:
        return self.model in CLASSIFIERS

    @property
    def detects(self) -> bool:
        return self.background or not self.is_classifier

    def of_training(self) -> dict[str, Any]:
        """Return the settings that shape one run's weights."""
        return self.model_dump(mode="json", exclude={"name", "device", "seeds", "suite"})

    @model_validator(mode="before")
    @classmethod
    def _classifier_defaults(cls, given: Any) -> Any:
        stated = cls._known_keys(given)  # type: ignore[operator]
        if isinstance(stated, dict) and (model := str(stated.get("model")).lower()) in CLASSIFIERS:
            return _CLASSIFIER_DEFAULTS | stated | {"model": model}
        return given

    @field_validator("options")
    @classmethod
    def _not_ours(cls, options: dict[str, Option]) -> dict[str, Option]:
        if taken := sorted(options.keys() & (_OUR_OWN | cls.model_fields.keys())):
            raise ValueError(f"gunset sets {taken[0]} itself, so take it out of options")
        return options

    @model_validator(mode="after")
    def _suit_the_model(self) -> Self:
        if self.is_classifier:
            stated = self.model_dump(exclude_defaults=True)
            if foreign := [*(self.options.keys() - {"lr0"}), *(name for name in _FOR_YOLO if name in stated)]:
                raise ValueError(f"{foreign[0]} is for YOLO models; a classifier's only option is lr0")
            if self.imgsz < LEAST_CLASSIFIER_PX:
                raise ValueError(f"imgsz cannot be {self.imgsz}; a classifier needs {LEAST_CLASSIFIER_PX} or more")
        elif self.imgsz < LEAST_YOLO_PX or self.imgsz % STRIDE_PX:
            raise ValueError(f"imgsz cannot be {self.imgsz}; use a multiple of {STRIDE_PX}, from {LEAST_YOLO_PX} up")
        elif self.background:
            raise ValueError(f"background is for classifiers ({', '.join(CLASSIFIERS)}), so take it out")
        elif self.options.keys() & {"lr0", "momentum"} and self.options.get("optimizer", "auto") == "auto":
            raise ValueError("Ultralytics ignores lr0 and momentum unless you also name an optimizer, such as AdamW")
        return self


def joint_suite(first: Suite, second: Suite) -> Suite:
    return first if second in (first, "none") else second if first == "none" else "all"


def model_title(model: str) -> str:
    # Ultralytics' YOLOv5 has the newer, anchor-free head, which its makers mark with a u.
    return re.sub(r"^(yolov5[nsmlx]6?)$", r"\1u", Path(model).stem)
