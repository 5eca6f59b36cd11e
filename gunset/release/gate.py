"""What must hold before anything is published."""

import pandas as pd

from gunset.core.checksums import checksum_or_none
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items
from gunset.release.licences import allows_sharing


def choose_links(dataset: Dataset, links_only: bool) -> pd.Series:
    """Return which images go out as links: all if asked, and any that is not known to be free to share."""
    images = dataset.images
    is_link = ~images["licence"].map(allows_sharing).astype(bool) | links_only
    if len(stuck := images[is_link & ~images["url"].fillna("").str.match("https?://")]):
        source, licence = stuck.iloc[0][["source", "licence"]]
        count = f"{(stuck['source'] == source).sum():,} images of {source} have no URL to link to"
        if allows_sharing(licence):
            raise GunsetError(f"{count}; leave out --links-only, or give that source 'publish: false'.")
        stated = f"the licence '{licence}' is not known to allow sharing" if licence else "no licence"
        raise GunsetError(
            f"{count}, and {stated}; give that source its 'licence:' or 'publish: false' in datasets.yaml, "
            "or use 'gunset export' for a private copy."
        )
    return is_link


def require_sound_files(dataset: Dataset) -> None:
    images = dataset.images
    found = map_items(checksum_or_none, images["path"].tolist(), "Verifying images")
    for file, expected, actual in zip(images["file"], images["sha256"], found, strict=True):
        if actual != expected:
            state = "is missing from" if actual is None else "is damaged in"
            raise GunsetError(f"{file} {state} the store; run 'gunset verify --repair'.")
