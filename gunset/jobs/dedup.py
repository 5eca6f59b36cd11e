"""Finding a dataset's duplicates, and writing it without them."""

from collections.abc import Sequence

from gunset.core.dataset import Data
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path
from gunset.core.findings import Findings
from gunset.core.tables import write_csv
from gunset.curation.duplicates import Duplicates, find_duplicates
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
    with using_workers(workers, scheduler):
        dataset = as_dataset(path, classes, image_size)
        table, findings = find_duplicates(dataset)
        findings = [*dataset.findings, *findings]
        if out is not None:
            findings += write(dataset.assign(group=table["group"]).select(table["keep"]), user_path(out))
    if csv is not None:  # Last, since it may lie in `out`, which has to start empty.
        write_csv(table[_COLUMNS], user_path(csv))
    return Duplicates(table, Findings(findings))
