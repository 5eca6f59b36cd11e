"""Which of a dataset's images make a batch, in what order, and with what already drawn."""

import os
import random
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gunset.annotation import choosing
from gunset.annotation.regions import Region, regions_by_file, unmatched
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike, user_path
from gunset.core.filters import FilterIndex
from gunset.core.results import Keyword
from gunset.curation.label_checks import find_label_errors
from gunset.store.batches import shown_before, task_states
from gunset.store.decisions import load_marks
from gunset.workspace.commands.build import curate_if_due
from gunset.workspace.commands.status import DONE
from gunset.workspace.current import load_current, with_tags
from gunset.workspace.labels.marks import FOR_ANNOTATORS
from gunset.workspace.labels.source_sets import class_map
from gunset.workspace.labels.stored_sets import covered_classes
from gunset.workspace.project import Project
from gunset.workspace.steps.keys import is_current

MIN_SCORE = 0.5
_IN_DOUBT = "These boxes are in doubt. Check each, and add any that is missing."
_SECOND_LOOKS = ("false-alarms", "label-errors")


class Model(NamedTuple):
    weights: PathLike
    class_map: Mapping[str, str] | None
    min_score: float

    @property
    def author(self) -> str:
        path = Path(os.path.abspath(self.weights))
        return f"model {path.parent.name if path.suffix == '.yaml' else path.name}"  # An ensemble is its folder.


class Detected(NamedTuple):
    """`boxes` holds every prediction and `sure` those that reach the threshold, all under our classes' names."""

    classes: set[str]
    boxes: pd.DataFrame
    sure: dict[str, list[Region]]


class Selection(NamedTuple):
    """`files` are in the order in which to label them. Those that are `known` only test the annotators."""

    files: list[str]
    shown: dict[str, list[Region]]
    notes: dict[str, str]
    keywords: list[Keyword]
    known: Mapping[str, tuple[list[str], list[Region]]] = {}


def load_pool(project: Project) -> Dataset:
    """Return the dataset, with the columns `out` (annotators have it) and `rechecked` (they gave it a second look)."""
    if project.result("curate") and not is_current(project, "gather"):
        raise GunsetError(f"The sources of {project.name} have changed; run 'gunset build {project.name}' first.")
    if project.result("curate"):
        curate_if_due(project)
    dataset = with_tags(load_current(project), load_marks(project.catalogue, project.name))
    images, states = dataset.images, task_states(project.catalogue, project.name)
    out = images["identity"].isin({identity for identity, state, _ in states if state not in (*DONE, "deleted")})
    # A better copy that arrives meanwhile takes the place of the one that is out, and is the same work again.
    out |= images["file"].isin(images["twin"][out])
    rechecked = {identity for identity, state, purpose in states if state in DONE and purpose in _SECOND_LOOKS}
    return dataset.assign(out=out, rechecked=images["identity"].isin(rechecked))


def waiting(pool: Dataset) -> Dataset:
    images = pool.images
    return pool.select(~pool.is_usable & (images["status"] != "rejected") & ~images["out"])


def detect(project: Project, dataset: Dataset, model: Model) -> Detected:
    from gunset.baselines.inference.prediction import predict

    if not 0 < model.min_score <= 1:
        raise GunsetError(f"The confidence threshold must be above 0 and at most 1, not {model.min_score}.")
    if not len(dataset):
        raise GunsetError(
            f"{project.name} has no labelled images of that kind for the model to check; label some first."
        )
    predictions = predict(user_path(model.weights), dataset)
    names = choosing.map_model_classes(predictions.classes, model.class_map, class_map(project))
    boxes = predictions.boxes["clean"]
    boxes = boxes.assign(label=boxes["label"].map(names)).dropna(subset="label")
    sure = choosing.suggestions_by_file(boxes[boxes["score"] >= model.min_score], model.author)
    return Detected(set(names.values()), boxes, defaultdict(list, sure))


def missing_classes(dataset: Dataset) -> dict[str, set[str]]:
    """Return the classes whose boxes each image may lack: all of them, if its labels are in doubt."""
    rows = zip(dataset.images["file"], dataset.images["status"], covered_classes(dataset), strict=True)
    return {
        file: set(dataset.classes) - set(() if status == "uncertain" else covered) for file, status, covered in rows
    }


def with_suggestions(dataset: Dataset, detected: Detected, missing: dict[str, set[str]]) -> dict[str, list[Region]]:
    return {
        file: present + unmatched([r for r in detected.sure[file] if r.label in missing[file]], present)
        for file, present in regions_by_file(dataset).items()
    }


def select_waiting(project: Project, pool: Dataset, model: Model | None) -> Selection:
    """Those that were tagged for annotators go first, whether they wait or not."""
    is_free = (pool.images["status"] != "rejected") & ~pool.images["out"]
    asked = pool.select(FilterIndex(pool).matching(f"tag:{FOR_ANNOTATORS}") & is_free)
    found = _select_waiting(project, pool, model)
    notes = found.notes | dict.fromkeys(
        asked.usable().images["file"], "Check the boxes: this was sent for another look."
    )
    files = list(dict.fromkeys([*asked.images["file"], *found.files]))
    return Selection(files, regions_by_file(asked) | found.shown, notes, [])


def _select_waiting(project: Project, pool: Dataset, model: Model | None) -> Selection:
    dataset, images = waiting(pool), pool.images
    missing = missing_classes(dataset)
    notes = {file: _still_wanted(dataset.classes, wanted) for file, wanted in missing.items()}
    notes |= dict.fromkeys(dataset.images["file"][dataset.images["status"] == "uncertain"], _IN_DOUBT)
    if model is None or not len(dataset):
        covered = images["group"][pool.is_usable | images["out"]].value_counts()
        return Selection(choosing.order_by_variety(dataset.images, covered), regions_by_file(dataset), notes, [])
    detected = detect(project, dataset, model)
    files = choosing.order_by_priority(dataset.images, choosing.doubt_by_file(detected.boxes))
    return Selection(files, with_suggestions(dataset, detected, missing), notes, [])


def _still_wanted(classes: list[str], wanted: set[str]) -> str:
    """An image that has its other boxes looks finished, and one Submit would make it background for these."""
    names = ", ".join(name for name in classes if name in wanted)
    return f"Still wanted: {names}. No one has looked for that here yet." if len(wanted) < len(classes) else ""


def with_known_images(
    project: Project,
    pool: Dataset,
    selection: Selection,
    share: float,
    where: str,
    size: int | None,
    model: Model | None,
) -> Selection:
    """Spread labelled images through the batch. Each asks for the same classes as the image after it."""
    count = round(len(selection.files) * share / (1 - share))
    count = max(1, count if size is None else min(count, round(size * share)))
    files, images = selection.files[: None if size is None else max(1, size - count)], pool.images
    is_trusted = pool.is_usable & (images["labelled_by"] != "model") & ~images["out"] & ~images["file"].isin(files)
    if not where:  # Private images that need no labels go to annotators only if the user asks for them.
        private = images["source"].isin([source.name for source in project.sources if not source.settings.publish])
        is_trusted &= ~images["siblings"].isin(images["siblings"][private])
    trusted = images[is_trusted & FilterIndex(pool).matching(where)].drop_duplicates("identity")
    if len(trusted) < count:
        raise GunsetError(
            f"--known needs {count:,} images that a person or a source has labelled for every class, "
            f"and there are {len(trusted):,}; lower it or --size."
        )
    is_familiar = trusted["identity"].isin(shown_before(project.catalogue))
    chosen = trusted.assign(is_familiar=is_familiar).sort_values(["is_familiar", "sha256"])["file"][:count].tolist()
    places = sorted(random.Random(project.name).choices(range(len(files)), k=count))  # A fixed step would be noticed.
    missing = missing_classes(pool.select(images["file"].isin(files)))
    hidden = {file: missing[files[place]] or set(pool.classes) for file, place in zip(chosen, places, strict=True)}
    tests = pool.select(images["file"].isin(chosen))
    is_hidden = [label in hidden[file] for file, label in zip(tests.boxes["file"], tests.boxes["label"], strict=True)]
    answers, disguised = (tests.with_boxes(tests.boxes[np.equal(is_hidden, side)]) for side in (True, False))
    shown = with_suggestions(disguised, detect(project, tests, model), hidden) if model else regions_by_file(disguised)
    order = sorted([*zip(places, chosen, strict=True), *((at + 0.5, file) for at, file in enumerate(files))])
    return Selection(
        [file for _, file in order],
        selection.shown | shown,
        selection.notes | {file: _still_wanted(pool.classes, wanted) for file, wanted in hidden.items()},
        [],
        {file: (sorted(hidden[file]), regions) for file, regions in regions_by_file(answers).items()},
    )


def select_model_labelled(project: Project, pool: Dataset, model: Model | None) -> Selection:
    dataset = pool.select(pool.is_usable & (pool.images["labelled_by"] == "model") & ~pool.images["out"])
    files = choosing.order_by_variety(dataset.images, pd.Series(dtype=int))
    return Selection(files, regions_by_file(dataset), dict.fromkeys(files, "A model drew these boxes."), [])


def select_false_alarms(project: Project, pool: Dataset, model: Model | None) -> Selection:
    dataset = pool.select(pool.is_usable & (pool.images["status"] == "negative"))
    detected = detect(project, dataset, _required(model))
    alarmed = pd.Series([bool(detected.sure[file]) for file in dataset.images["file"]], dtype=bool)
    notes = dict.fromkeys(
        dataset.images["file"][alarmed], "This was taken to show nothing, but a model sees something."
    )
    priority = detected.boxes.groupby("file")["score"].max()
    keywords = choosing.rank_keywords(dataset.images, alarmed) if notes else []
    return _second_look(dataset, detected, notes, priority)._replace(keywords=keywords)


def select_label_errors(project: Project, pool: Dataset, model: Model | None) -> Selection:
    dataset = pool.boxed()
    detected = detect(project, dataset, _required(model))
    notes: dict[str, str] = {}
    for finding in find_label_errors(dataset, detected.boxes):
        notes[finding.file] = f"{notes.get(finding.file, 'Check the boxes:')} {finding.message}."
    return _second_look(dataset, detected, notes, pd.Series(range(len(notes), 0, -1), list(notes), dtype=int))


def _second_look(dataset: Dataset, detected: Detected, notes: dict[str, str], priority: pd.Series) -> Selection:
    images = dataset.images
    # One that is already confirmed would otherwise come up again in every such batch.
    again = images["file"].isin(list(notes)) & ~images["out"] & ~images["rechecked"]
    dataset = dataset.select(again)
    # The model's boxes are uncertain, so that one careless Submit cannot turn a false alarm into a label.
    shown = {
        file: present + [region._replace(uncertain=True) for region in unmatched(detected.sure[file], present)]
        for file, present in regions_by_file(dataset).items()
    }
    return Selection(choosing.order_by_priority(dataset.images, priority), shown, notes, [])


def _required(model: Model | None) -> Model:
    if model is None:
        raise GunsetError("False alarms and label errors are found by a model; name its weights with --model.")
    return model


SELECTIONS = {
    "waiting": select_waiting,
    "false-alarms": select_false_alarms,
    "label-errors": select_label_errors,
    "model-labelled": select_model_labelled,
}
