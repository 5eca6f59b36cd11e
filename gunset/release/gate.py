"""What must hold before anything is published."""

from gunset.core.checksums import file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.release.licences import allows_sharing


def check_release(dataset: Dataset) -> None:
    images = dataset.images
    closed = images[~images["licence"].map(allows_sharing).astype(bool)]
    if len(closed):
        source, licence = closed.iloc[0][["source", "licence"]]
        stated = f"the licence '{licence}', which is not known to allow sharing" if licence else "no licence"
        raise GunsetError(
            f"{(closed['source'] == source).sum():,} pictures of {source} have {stated}; give that source "
            "its 'licence:' or 'publish: false' in datasets.yaml, or use 'gunset export' for a private copy."
        )
    found = map_items(_checksum_or_none, images["path"].tolist(), "Verifying pictures")
    for file, expected, actual in zip(images["file"], images["sha256"], found, strict=True):
        if actual != expected:
            state = "is missing from" if actual is None else "is damaged in"
            raise GunsetError(
                f"{file} {state} the store; restore .gunset/files/{expected[:2]}/{expected} from its source."
            )


def _checksum_or_none(path: str) -> str | None:
    try:
        return file_sha256(path)
    except FileNotFoundError:
        return None
