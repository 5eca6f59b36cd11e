"""The base of everything that users can set in datasets.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from gunset.core.errors import GunsetError, suggest
from gunset.core.files import user_path


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, populate_by_name=True)

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Return the settings for a command's options; one that is None keeps its default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise GunsetError(explain(error.errors()[0])) from error

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        seen = set()
        for key, value in given.items():
            if plain_key(key) not in (*cls.setting_names(), *cls.model_fields):
                context = {"key": key, "remedy": suggest(plain_key(key), cls.setting_names())}
                raise PydanticCustomError("unknown_key", "'{key}' is not a setting here; {remedy}", context)
            if plain_key(key) in seen:
                raise PydanticCustomError("unknown_key", "'{key}' is set twice; keep one", {"key": key})
            seen.add(plain_key(key))
            # Whoever leaves `publish:` blank may well mean no.
            if value is None and getattr(cls.model_fields.get(plain_key(key)), "default", None) is True:
                raise PydanticCustomError("unknown_key", "'{key}' is blank; write true or false", {"key": key})
        return {plain_key(key): value for key, value in given.items() if value is not None}


def plain_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_").replace("license", "licence")


def explain(error: Mapping[str, Any]) -> str:
    """Return one of pydantic's errors as a sentence."""
    key = next((part for part in reversed(error["loc"]) if isinstance(part, str)), None)
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "unknown_key" or key is None:
        return message if message.endswith("?") else f"{message}."
    if error["type"] == "missing":
        return f"'{key}' is missing; add it."
    if error["type"] == "value_error":
        return f"{key}: {message}."
    if error["type"] in ("model_type", "dict_type"):
        message = "Input should be lines of 'key: value'"
    return f"{key} cannot be {str(error['input'])[:60]!r}; {message.replace('Input', 'it', 1)}."


def _expand(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    return user_path(str(path).replace("\\", "/"))


# Kept as typed, so that a workspace can be moved; whoever opens it joins it to the workspace's folder.
TypedPath = Annotated[Path, AfterValidator(_expand)]


def listed(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or []


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
