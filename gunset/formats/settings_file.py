"""Reading a YAML file of settings, and remembering each setting's line for messages."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import yaml
from pydantic import ValidationError

from gunset.core.errors import GunsetError
from gunset.core.settings import Settings, explain, plain_key
from gunset.formats.text import read_text, storable

MAX_VALUES = 200_000  # Aliases let a few lines stand for billions of values.
Place = tuple[str | int, ...]
Model = TypeVar("Model", bound=Settings)


class SettingsFile(Generic[Model]):
    def __init__(self, path: Path, model: type[Model]) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._count = 0
        try:
            loader = yaml.SafeLoader(read_text(path).replace("\xa0", " ").expandtabs(2))
            root = loader.get_single_node()
            self.config = model.model_validate(self._plain(root, (), loader) if root else {})
        except ValidationError as error:
            raise self._explain(error.errors()[0]) from error
        except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or "it is not plain YAML"
            remedy = "write paths with /" if "escape" in cause else "check its indentation, brackets and quotes"
            raise GunsetError(f"{path}:{mark.line + 1 if mark else 1}: {cause}; {remedy}.") from error

    def error(self, place: Iterable[str | int], message: str) -> GunsetError:
        """Return an error that starts with the line of the setting at `place`, or of the nearest one around it."""
        known: Place = ()
        for part in place:
            deeper = (*known, part if isinstance(part, int) else plain_key(part))
            known = deeper if deeper in self._lines else known
        return GunsetError(f"{self.path}:{self._lines.get(known, 1)}: {message}")

    def _plain(self, node: yaml.Node, place: Place, loader: yaml.SafeLoader) -> Any:
        """Return text, lists and mappings only. pydantic converts them, so `007` and `no` can be names."""
        self._count += 1
        self._lines.setdefault(place, node.start_mark.line + 1)
        if self._count > MAX_VALUES:
            raise self.error((), f"it holds more than the limit of {MAX_VALUES:,} values; use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, index), loader) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag.endswith(":null") else storable(node.value)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key.value, str) or key.value in seen:
                problem = (
                    f"'{key.value}' is set twice; keep one" if isinstance(key.value, str) else "a key must be a word"
                )
                raise GunsetError(f"{self.path}:{key.start_mark.line + 1}: {problem}.")
            seen.add(key.value)
        for key, value in node.value:
            if key.tag.endswith(":merge"):  # Walking what it merges counts it, before PyYAML copies it all.
                self._plain(value, (*place, "<<"), loader)
        loader.flatten_mapping(node)
        self._lines.update({(*place, plain_key(key.value)): key.start_mark.line + 1 for key, _ in node.value})
        return {
            storable(key.value): self._plain(value, (*place, plain_key(key.value)), loader) for key, value in node.value
        }

    def _explain(self, error: Mapping[str, Any]) -> GunsetError:
        if error["type"] == "too_short":
            return self.error(error["loc"], f"{error['loc'][-1]} is empty; add at least one.")
        place = list(error["loc"])
        if error["type"] == "unknown_key":
            place.append(error["ctx"]["key"])
        return self.error(place, explain(error))
