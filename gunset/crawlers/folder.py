"""Gathering outside a workspace: a folder of pictures, with tables of their sources and of what went wrong."""

from pathlib import Path
from typing import Any

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.tables import write_csv
from gunset.crawlers.gather import GatherFailed, gather
from gunset.crawlers.settings import SOURCE_KINDS, GatherSettings


def gather_to_folder(
    kind: str, options: dict[str, Any], out: Path, contact: str | None, table: str, columns: list[str]
) -> Dataset:
    """Gather a source, and write `table` and findings.csv even if it then fails."""

    def write_tables(dataset: Dataset) -> None:
        write_csv(dataset.images[columns], out / table)
        write_csv(pd.DataFrame(dataset.findings, columns=["kind", "subject", "message"]), out / "findings.csv")

    try:
        dataset = gather(_settings(kind, options), out, base=Path(), contact=contact)
    except GatherFailed as error:
        write_tables(error.dataset)
        raise
    write_tables(dataset)
    return dataset


def _settings(kind: str, options: dict[str, Any]) -> GatherSettings:
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    if foreign := given.keys() - SOURCE_KINDS[kind].model_fields.keys():
        raise GunsetError(f"{min(foreign)}: a '{kind}' source has no such option; leave it out.")
    return SOURCE_KINDS[kind].from_options(**given)
