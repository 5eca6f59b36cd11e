"""Gathering outside a workspace: a folder of images, with tables of their sources and of what went wrong."""

from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError
from gunset.core.tables import write_rows
from gunset.crawlers.gather import GatherFailed, gather
from gunset.crawlers.outcome import Gathered
from gunset.crawlers.settings import SOURCE_KINDS, GatherSettings


def gather_to_folder(
    kind: str, options: dict[str, Any], out: Path, contact: str | None, table: str, columns: list[str]
) -> Gathered:
    """Gather a source, and write `table` and findings.csv even if it then fails."""

    def write_tables(gathered: Gathered) -> None:
        rows = ({**row, "group": row.get("group") or row["file"]} for row in gathered.rows)
        write_rows(columns, ([row.get(name) for name in columns] for row in rows), out / table)
        write_rows(["kind", "subject", "message"], gathered.findings, out / "findings.csv")

    try:
        gathered = gather(_settings(kind, options), out, base=Path(), contact=contact)
    except GatherFailed as error:
        write_tables(error.gathered)
        raise
    write_tables(gathered)
    return gathered


def _settings(kind: str, options: dict[str, Any]) -> GatherSettings:
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    if foreign := given.keys() - SOURCE_KINDS[kind].model_fields.keys():
        raise GunsetError(f"{min(foreign)}: a '{kind}' source has no such option; leave it out.")
    return SOURCE_KINDS[kind].from_options(**given)
