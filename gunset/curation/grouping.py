"""Groups from every kind of evidence: what the source says, what the user says and what the pixels show."""

from collections.abc import Mapping

import pandas as pd

from gunset.core.cache import Cache
from gunset.core.dataset import Dataset
from gunset.core.findings import Finding
from gunset.core.groups import join_groups
from gunset.curation import duplicates


def find_groups(
    dataset: Dataset,
    scene_links: pd.Series | bool = True,
    *,
    among: pd.Series | bool = True,
    cache: Cache | None = None,
    precedence: Mapping[str, int] | None = None,
    name: str | None = None,
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return each image's `cluster`, `siblings`, `group` and `twin`, searching only the images `among`.

    An image without `scene_links` is joined to its copies and siblings, but not to what only looks like its scene.
    """
    files = dataset.images["file"]
    searched = dataset.select(dataset.images["path"].notna() & among)
    table, findings = (
        pd.DataFrame(index=files.index, columns=["cluster", "siblings", "group", "twin"], dtype=object),
        [],
    )
    if len(searched):
        found = duplicates.find_duplicates(searched.assign(group=None), cache=cache, precedence=precedence, name=name)
        table = found.table.set_index("file").reindex(files).reset_index(drop=True).astype(object)
        findings = found.findings
    scenes = table["group"].where(pd.Series(scene_links, files.index, dtype=bool))
    groups = join_groups(files, dataset.images["group"], table["siblings"], scenes)
    return table.assign(
        cluster=table["cluster"].fillna(files), siblings=table["siblings"].fillna(files), group=groups
    ), findings
