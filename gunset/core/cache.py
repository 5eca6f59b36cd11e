"""Keeping what was computed for a picture, without knowing where it is kept."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

from gunset.core.executor import map_items

Item = TypeVar("Item")

_SAVE_EVERY = 500


class Cache(Protocol):
    """Bytes by method and key. `method` names the version and settings; a key is made of pictures' SHA-256."""

    def load(self, method: str, keys: Iterable[str]) -> dict[str, bytes]: ...

    def save(self, method: str, values: Mapping[str, bytes]) -> None: ...


def compute_cached(
    function: Callable[[Item], bytes], items: Mapping[str, Item], method: str, cache: Cache | None, description: str
) -> dict[str, bytes]:
    """Return `function(item)` by key, computing only what the cache lacks and saving it as it comes."""
    values = cache.load(method, items) if cache else {}
    missing = [key for key in items if key not in values]
    unsaved = {}
    for key, value in zip(missing, map_items(function, [items[key] for key in missing], description), strict=True):
        values[key] = unsaved[key] = value
        if cache and (len(unsaved) == _SAVE_EVERY or key == missing[-1]):
            cache.save(method, unsaved)
            unsaved = {}
    return values
