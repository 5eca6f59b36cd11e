"""What an entry under `baselines:`, or the options of `train`, ask for: checked before any data is read."""

from pathlib import Path
from typing import NamedTuple

from gunset.baselines.settings import BaselineSettings
from gunset.core.errors import GunsetError
from gunset.experiments.protocols.definition import Protocol, ProtocolSettings, load_protocol
from gunset.experiments.protocols.overrides import override
from gunset.experiments.protocols.tables import conditions_of
from gunset.experiments.runs import with_controls
from gunset.splits.settings import SplitSettings


class Plan(NamedTuple):
    """A single baseline is a protocol with no tables, and no `entry`."""

    name: str
    protocol: Protocol
    baselines: list[BaselineSettings]
    split: SplitSettings
    entry: ProtocolSettings | None = None
    overrides: tuple[str, ...] = ()


def make_plan(entry: BaselineSettings | ProtocolSettings, base: Path) -> Plan:
    """A protocol's file is sought from `base`."""
    if isinstance(entry, BaselineSettings):
        return Plan(entry.title, Protocol(baselines=[entry]), with_controls([entry])[0], SplitSettings())
    file = load_protocol(entry.protocol, base)
    place: tuple[str | int, ...] = ("split",)
    try:
        split = SplitSettings.from_options(**file.config.split)
        for number, table in enumerate(file.config.tables):
            place = ("tables", number, "conditions")
            conditions_of(table)
    except GunsetError as error:
        raise file.error(place, str(error)) from error
    if entry.rename and entry.test_on is None:
        raise GunsetError("rename is for the classes of another dataset; name that with --test-on (test_on).")
    baselines, overrides = override(file.config, entry)
    return Plan(file.path.stem, file.config, baselines, split, entry, tuple(overrides))
