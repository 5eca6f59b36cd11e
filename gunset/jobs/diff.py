"""Comparing two releases or datasets."""

from collections.abc import Sequence

from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset
from gunset.core.files import PathLike, require_outside, user_path
from gunset.core.findings import Findings
from gunset.core.tables import write_findings
from gunset.formats.provenance import ABOUT
from gunset.formats.reading import as_dataset
from gunset.release.changes import find_changes
from gunset.release.data import read_release


def diff(
    a: Data,
    b: Data,
    *,
    csv: PathLike | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
) -> Findings:
    """Return a finding for each image that was added, removed, replaced, relabelled or moved from `a` to `b`."""

    def load(path: Data) -> Dataset:
        if csv is not None:
            require_outside(csv, path)
        if not isinstance(path, Dataset) and (user_path(path) / ABOUT).is_file():
            return read_release(user_path(path))
        return with_checksums(as_dataset(path, classes, image_size))

    changes = find_changes(load(a), load(b))
    if csv is not None:
        write_findings(changes, user_path(csv))
    return Findings(changes)
