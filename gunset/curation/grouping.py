"""Groups from every kind of evidence: what the source says, what the user says and what the pixels show."""

from typing import Any

import pandas as pd

from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.groups import join_groups
from gunset.curation import duplicates
from gunset.curation.augmentation import find_augmented


def find_groups(
    dataset: Dataset, scene_links: pd.Series | bool = True, *, among: pd.Series | bool = True, **search: Any
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return each image's `cluster`, `siblings`, `series`, `group` and `twin`, searching only the images `among`.

    Siblings are named by the most original of them. An image without `scene_links` is joined to its copies and
    siblings, but not to what only looks like its scene or video. `search` is passed to `find_duplicates`.
    """
    files, is_searched = dataset.images["file"], dataset.images["path"].notna() & among
    searched = dataset.select(is_searched).assign(group=None)
    if "names" in search:
        search["names"] = pd.Series(search["names"], dtype=object)[is_searched].tolist()
    table, findings = duplicates.find_duplicates(searched, **search)
    findings += find_augmented(searched, table)
    table = table.set_index("file").reindex(files).reset_index(drop=True).astype(object)
    linked = pd.Series(scene_links, files.index, dtype=bool)
    return table.assign(
        cluster=table["cluster"].fillna(files),
        siblings=table["original"].fillna(files),
        series=dataset.images["video"].fillna(table["series"].where(linked)),
        group=join_groups(files, dataset.images["group"], table["siblings"], table["group"].where(linked)),
    ), findings
