"""The facts that a release states, besides its data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gunset.core.results import Annotator


class About(NamedTuple):
    """`annotators` are under pseudonyms, and `changes` counts from the release before."""

    name: str
    number: int
    date: str
    description: str
    authors: tuple[str, ...]
    licence: str | None
    homepage: str | None
    takedown: str | None
    consent: str | None
    homepages: Mapping[str, str | None]
    summary: Mapping[str, Any]
    annotators: list[Annotator]
    changes: Mapping[str, int] | None

    @property
    def creators(self) -> tuple[str, ...]:
        return self.authors or (f"The authors of {self.name}",)

    @property
    def abstract(self) -> str:
        return self.description or "Images with boxes, for research on detecting firearms."
