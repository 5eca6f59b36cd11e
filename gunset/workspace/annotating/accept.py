"""`gunset annotate accept`: taking a model's boxes into a dataset without review."""

from collections.abc import Mapping

from gunset.annotation.regions import as_box
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, user_path
from gunset.core.labels import status_of, unmatched
from gunset.core.results import Accepted
from gunset.store.decisions import AddedSet, append_sets, decide
from gunset.workspace.annotating import selecting
from gunset.workspace.commands.build import curate_if_due
from gunset.workspace.project import open_project


def annotate_accept(
    name: str,
    *,
    model: PathLike,
    class_map: Mapping[str, str] | None = None,
    min_score: float = selecting.MIN_SCORE,
    workspace: PathLike | None = None,
    workers: int | None = None,
) -> Accepted:
    """Complete waiting images with a model's boxes. Return how many were `accepted`, and how many are `waiting`."""
    with using_workers(workers), open_project(name, workspace, writing=True) as project:
        dataset = selecting.waiting(selecting.load_pool(project))
        images = dataset.images
        dataset = dataset.select(images["status"] != "uncertain")  # A model settles no dispute.
        if not len(dataset):
            raise GunsetError(
                f"No image of {name} is waiting for labels that a model could add; see 'gunset status {name}'."
            )
        chosen = selecting.Model(model, class_map, min_score)
        detected, missing = selecting.detect(project, dataset, chosen), selecting.missing_classes(dataset)
        covered = dataset.select([missing[file] <= detected.classes for file in dataset.images["file"]])
        if not len(covered):
            lacking = ", ".join(sorted(min(missing.values(), key=len) - detected.classes))
            raise GunsetError(
                f"The images also lack boxes of {lacking}, which the model does not draw and which would become "
                f"background; send its boxes to annotators with 'gunset annotate push {name} --model'."
            )
        sets = []
        for image, known in zip(covered.images.itertuples(), covered.box_lists(), strict=True):
            boxes = [as_box(region) for region in detected.sure[image.file] if region.label in missing[image.file]]
            # A model's silence does not make a negative of an image that nobody has looked at, nor mend a lost row.
            if unmatched(boxes, known) or image.covered:
                left_out = [name for name in dataset.classes if name not in missing[image.file]]
                sets.append(
                    AddedSet(image.sha256, status_of(bool(boxes), True), boxes, sorted(missing[image.file]), left_out)
                )
        with project.catalogue.transaction():
            subject = str(user_path(model).resolve())
            decision = decide(project.catalogue, name, "annotate accept", subject=subject, author=chosen.author)
            append_sets(project.catalogue, name, decision, "model", chosen.author, sets)
        curate_if_due(project)
        return {"accepted": len(sets), "waiting": project.result("curate")["waiting"]}
