"""`gunset label`: taking in labels that were drawn elsewhere for a dataset's pictures."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gunset.core.boxes import is_same_shape
from gunset.core.checksums import with_checksums
from gunset.core.dataset import CORNERS
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike
from gunset.core.findings import Finding
from gunset.formats.reading import read
from gunset.store.sightings import append_labels
from gunset.workspace.build import curate_if_due
from gunset.workspace.classes import map_labels
from gunset.workspace.export import ID_LENGTH
from gunset.workspace.keys import is_current
from gunset.workspace.opening import open_project
from gunset.workspace.standing import load_standing

_ID_IN_NAME = re.compile(rf"(?<![0-9a-f])[0-9a-f]{{{ID_LENGTH}}}(?![0-9a-f])")


class Labelled(NamedTuple):
    pictures: int
    findings: list[Finding]


def label(
    name: str,
    path: PathLike,
    *,
    author: str | None = None,
    model_labelled: bool = False,
    classes: Sequence[str] | None = None,
    workspace: PathLike | None = None,
) -> Labelled:
    """Add the labels of the dataset at `path` to the pictures with the same bytes, or the name that `export` gave."""
    with open_project(name, workspace, writing=True) as project:
        ours = load_standing(project).images.drop_duplicates("sha256")
        ours = ours.set_index(ours["sha256"].str[:ID_LENGTH])
        theirs = with_checksums(read(path, classes=classes))
        theirs = theirs.select(theirs.images["status"].isin(["labelled", "negative"]) & theirs.images["label"].isna())
        ids, findings = {}, [f for f in theirs.findings if f.kind != "unread_file"]
        for image in theirs.images.itertuples():
            candidates = [(image.sha256 or "")[:ID_LENGTH], *_ID_IN_NAME.findall(image.file)]
            found = next((candidate for candidate in candidates if candidate in ours.index), None)
            if found is None:
                findings.append(Finding("unknown_picture", image.file, f"is not a picture of {name}"))
            elif not is_same_shape((image.width, image.height), (ours.at[found, "width"], ours.at[found, "height"])):
                findings.append(
                    Finding("size_mismatch", image.file, "has changed shape, so its boxes may not fit ours")
                )
            else:
                ids[image.file] = found
        if not ids:
            raise GunsetError(
                f"{path} has labels for no picture of {name}; keep the names that 'export --waiting' gave."
            )

        theirs = theirs.select(theirs.images["file"].isin(list(ids)))
        map_labels(project, theirs)  # Refuses an unknown label before anything is recorded.
        matched = ours.loc[theirs.images["file"].map(ids)].set_index(theirs.images["file"])
        scale = matched[["width", "height"]] / theirs.images.set_index("file")[["width", "height"]]
        theirs.boxes[CORNERS] *= scale.loc[theirs.boxes["file"], ["width", "height"] * 2].to_numpy()
        theirs.boxes["author"] = author
        theirs.classes = list(project.config.classes)
        theirs = theirs.assign(sha256=matched["sha256"].to_numpy())
        append_labels(project.catalogue, name, theirs, "model" if model_labelled else "person", author)
        if is_current(project, "gather"):
            curate_if_due(project)
        return Labelled(len(ids), findings)
