"""`gunset annotate accept`: taking a model's boxes into a dataset with no person's look."""

from collections.abc import Mapping

from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike
from gunset.store.sightings import append_labels
from gunset.workspace.annotating import selecting
from gunset.workspace.annotating.settling import labelled_dataset
from gunset.workspace.build import curate_if_due
from gunset.workspace.opening import open_project


def annotate_accept(
    name: str,
    *,
    model: PathLike,
    class_map: Mapping[str, str] | None = None,
    min_score: float = selecting.MIN_SCORE,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> dict[str, int]:
    """Complete waiting pictures with a model's boxes. Return how many were `accepted`, and how many are `waiting`."""
    with using_workers(workers), open_project(name, workspace, writing=True) as project:
        dataset = selecting.waiting(selecting.load_pool(project))
        images = dataset.images
        # A model neither settles a dispute nor overrules a person.
        dataset = dataset.select((images["status"] != "uncertain") & (images["labelled_by"] != "person"))
        if not len(dataset):
            raise GunsetError(f"No picture of {name} waits for a model's boxes; see 'gunset status {name}'.")
        chosen = selecting.Model(model, class_map, min_score)
        detected, missing = selecting.detect(project, dataset, chosen), selecting.missing_classes(project, dataset)
        covered = dataset.select([missing[file] <= detected.classes for file in dataset.images["file"]])
        if not len(covered):
            lacking = ", ".join(sorted(min(missing.values(), key=len) - detected.classes))
            raise GunsetError(
                f"The pictures also lack boxes of {lacking}, which the model does not draw and which would become "
                f"background; send its boxes to annotators with 'gunset annotate push {name} --model'."
            )
        regions = selecting.with_suggestions(covered, detected, missing)
        pictures = [
            ({"sha256": image.sha256, "status": "labelled" if regions[image.file] else "negative"}, regions[image.file])
            for image in covered.images.itertuples()
            # That a model sees nothing in a picture which nobody has looked at does not make it a negative.
            if regions[image.file] or image.status == "negative"
        ]
        append_labels(project.catalogue, name, labelled_dataset(pictures, dataset.classes), "model", chosen.author)
        curate_if_due(project)
        return {"accepted": len(pictures), "waiting": project.result("curate")["waiting"]}
