"""Finding a dataset's duplicates, and writing it without them."""

from collections.abc import Sequence

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path
from gunset.core.findings import Finding, Findings
from gunset.core.groups import join_groups
from gunset.core.tables import write_csv
from gunset.curation.duplicates import Duplicates, find_duplicates
from gunset.curation.duplicates.search import COLUMNS
from gunset.formats.reading import as_dataset
from gunset.formats.writing import write

_COLUMNS = ["file", "cluster", "group", "keep", "siblings", "twin"]


def dedup(
    path: Data,
    *,
    csv: PathLike | None = None,
    out: PathLike | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Duplicates:
    """Return the table of copies and groups, with the findings of reading, searching and writing.

    `csv` gets the table, and the new folder `out` the kept images with their groups.
    """
    for output in (csv, out):
        if output is not None:
            require_outside(output, path)
    if out is not None:
        require_new_folder(user_path(out))
    with using_workers(workers, scheduler), temporary_cache() as cache:
        dataset = with_checksums(as_dataset(path, classes, image_size))
        table, findings = _until_no_copy_is_left(dataset, cache)
        findings = [*dataset.findings, *findings]
        if out is not None:
            findings += write(dataset.assign(group=table["group"]).select(table["keep"]), user_path(out))
    if csv is not None:  # Last, since it may lie in `out`, which has to start empty.
        write_csv(table[_COLUMNS], user_path(csv))
    return Duplicates(table, Findings(findings))


def _until_no_copy_is_left(dataset: Dataset, cache: Cache) -> Duplicates:
    """With its copies gone, an image can turn out to be a copy of one that it had not been compared with."""
    table, findings = find_duplicates(dataset, cache=cache)
    table, searched = table[COLUMNS].set_index("file", drop=False), len(table)
    while (kept := table["keep"].sum()) < searched:
        again, found = find_duplicates(dataset.select(table["keep"].to_numpy()), cache=cache)
        dropped = dict(again[["file", "twin"]].dropna().to_numpy().tolist())
        table["twin"] = [dropped.get(file) or dropped.get(twin, twin) for file, twin in table["twin"].items()]
        table["keep"] = table["twin"].isna()
        for column in ("cluster", "siblings", "group"):
            joined = again.set_index("file")[column].reindex(table.index)
            table[column] = join_groups(table["file"], table[column], joined).to_numpy()
        findings, searched = [f for f in found if f.kind != "copy"], kept
    twins = table["twin"].dropna()
    copies = [Finding("copy", file, f"is a copy of {twin}") for file, twin in twins.items()]
    table = table.astype(object).astype({"keep": bool}).reset_index(drop=True)
    return Duplicates(table.where(table.notna(), None), sorted({*copies, *findings}))
