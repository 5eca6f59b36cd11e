"""Writing a dataset in another format."""

from collections.abc import Sequence

from gunset.core.dataset import Data
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path
from gunset.core.findings import Findings
from gunset.formats.reading import as_dataset
from gunset.formats.writing import format_name, write


def convert(
    path: Data,
    out: PathLike,
    *,
    to: str,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Findings:
    """Write the dataset into the new folder `out`. Return the findings of reading it, and what `to` cannot hold."""
    to = format_name(to)
    require_outside(out, path)
    require_new_folder(user_path(out))
    with using_workers(workers, scheduler):
        dataset = as_dataset(path, classes, image_size)
        return Findings(dataset.findings + write(dataset, user_path(out), to))
