"""How a dataset is to be split."""

import math
import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gunset.core.settings import Settings

GroupBy = Literal["video", "folder", "day", "channel"]
_LARGEST_TOTAL_OF_PARTS = 20  # 8,1,1 is a fair way to write ratios; 80,10,20 is a slip.


class SplitSettings(Settings):
    method: Literal["balanced", "folds", "random"] = Field("balanced", description="How groups are placed.")
    ratios: tuple[float, ...] = Field((80, 10, 10), description="Shares of train, val and test, or of train and test.")
    folds: int | None = Field(None, ge=2, le=100, description="Make this many folds for cross-validation instead.")
    seed: int = Field(0, ge=0, description="Another seed gives another split.")

    @field_validator("ratios", mode="before")
    @classmethod
    def _from_text(cls, ratios: Any) -> Any:
        if isinstance(ratios, list | tuple) and len(ratios) != 1:
            return [ratio.rstrip("% ") if isinstance(ratio, str) else ratio for ratio in ratios]
        return re.findall(r"[^\s,;:/%'\[\]]+", str(ratios))

    @field_validator("ratios")
    @classmethod
    def _make_sense(cls, ratios: tuple[float, ...]) -> tuple[float, ...]:
        if len(ratios) not in (2, 3) or not math.isfinite(total := sum(ratios)) or min(ratios) < 0:
            raise ValueError("give two or three shares that are not negative, such as 80,10,10")
        if ratios[0] == 0 or total == ratios[0]:
            raise ValueError("train and at least one other split need a share, such as 80,10,10")
        are_parts = total <= _LARGEST_TOTAL_OF_PARTS and all(float(ratio).is_integer() for ratio in ratios)
        if not (are_parts or abs(total - 100) <= 1 or abs(total - 1) <= 0.011):
            raise ValueError(f"the shares add up to {total:g}; make them add up to 100 or to 1")
        return ratios

    @model_validator(mode="after")
    def _one_way_only(self) -> Self:
        if "ratios" in self.model_fields_set and (self.folds or self.method == "folds"):
            raise ValueError("folds are of equal size, so leave out ratios")
        if self.method == "folds" and self.folds == 2:
            raise ValueError("the folds method needs three folds or more: one each for train, val and test")
        return self

    def asks_the_same(self, dumped: dict[str, Any]) -> bool:
        """Say whether settings that were once dumped differ from these in nothing but how the ratios are written."""
        ours, theirs = (
            {name: round(s, 6) for name, s in each.shares().items()} for each in (self, self.model_construct(**dumped))
        )
        return ours == theirs and (self.method, self.seed) == (dumped["method"], dumped["seed"])

    def shares(self) -> dict[str, float]:
        if self.folds:
            return {f"fold{number}": 1 / self.folds for number in range(1, self.folds + 1)}
        names = ("train", "val", "test") if len(self.ratios) == 3 else ("train", "test")
        return {name: ratio / sum(self.ratios) for name, ratio in zip(names, self.ratios, strict=True) if ratio}


class GroupingSettings(Settings):
    group_by: GroupBy | None = Field(None, description="Group by this, in place of scenes that look alike.")
    group_pattern: re.Pattern[str] | None = Field(None, description="Group by what this captures in a file's name.")
