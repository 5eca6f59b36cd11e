"""Reading datasets.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError, suggest
from gunset.formats.settings_file import SettingsFile
from gunset.workspace.config import SOURCE_MODELS, Config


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
