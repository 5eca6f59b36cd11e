"""Finding copies of one photograph, and the wider groups that must stay in one split."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gunset.curation.duplicates.search import Duplicates, find_duplicates

__all__ = ["Duplicates", "find_duplicates"]


def __getattr__(name: str) -> Any:
    # Every worker process imports this package, and none of them needs pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.search"), name)
