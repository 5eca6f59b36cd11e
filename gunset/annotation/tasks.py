"""Label Studio's tasks: writing them, and reading what its JSON export says of them."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from gunset.annotation.form import UNCERTAIN, form_label, plain_label
from gunset.annotation.regions import Region, match_regions
from gunset.core.errors import GunsetError
from gunset.formats.label_studio import read_results
from gunset.formats.records import MALFORMED, Record

_ONE_REQUEST = timedelta(seconds=1)  # An annotation that changed later than this after it was made was there before.


class Task(NamedTuple):
    """An image to send. `wanted` is how many people should label it.

    A review's `basis` is the time of the latest answer that it shows.
    """

    sha256: str
    path: str
    width: int
    height: int
    shown: list[Region]
    note: str
    wanted: int
    name: str = ""
    basis: str | None = None


class Annotation(NamedTuple):
    """One revision of an annotation, by `user`, who need not be its `owner`. `result` is the server's JSON."""

    number: int
    user: int
    created_at: str
    updated_at: str
    seconds: float | None
    skipped: bool
    result: str
    owner: int | None = None
    basis: str | None = None


class Exported(NamedTuple):
    """`marker` names its batch and stage. `state` is what it is when it lacks answers: draft, skipped or to_do."""

    id: int
    marker: str
    sha256: str
    state: str
    annotations: list[Annotation]
    emails: dict[int, str]
    basis: str | None


class Answer(NamedTuple):
    """`unknown` holds labels that no class claims, and `faults` says which boxes could not be read.

    `doubt` is why it may not be its author's whole word. `time` is when it was given, and `basis` that of its task.
    """

    author: str
    regions: list[Region]
    rejection: str | None = None
    seconds: float | None = None
    unknown: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    doubt: str | None = None
    time: str = ""
    basis: str | None = None


def task_json(task: Task, marker: str, image_url: str) -> dict[str, Any]:
    data = {"image": image_url, "name": task.name, "note": task.note, "image_id": task.sha256, "gunset": marker}
    data |= {} if task.basis is None else {"basis": task.basis}
    results = [
        {
            "id": f"box{number}",
            "type": "rectanglelabels",
            "from_name": "box",
            "to_name": "image",
            "original_width": task.width,
            "original_height": task.height,
            "value": {
                "x": region.x1 / task.width * 100,
                "y": region.y1 / task.height * 100,
                "width": (region.x2 - region.x1) / task.width * 100,
                "height": (region.y2 - region.y1) / task.height * 100,
                "rotation": 0,
                "rectanglelabels": [form_label(region.label, region.uncertain)],
            },
        }
        for number, region in enumerate(task.shown)
    ]
    # The form is filled in from one model version only, so present and suggested boxes share a name.
    return {"data": data} | ({"predictions": [{"model_version": "gunset", "result": results}]} if results else {})


def read_export(content: bytes, source: str) -> list[Exported]:
    """Return the tasks that gunset sent. Any others, which someone added by hand, are passed over."""
    try:
        document = json.loads(content)
        return [_exported(task) for task in document if "gunset" in task["data"]]
    except MALFORMED as error:
        raise GunsetError(f"{source} is not a Label Studio export; export as JSON, not as JSON-MIN.") from error


def _exported(task: dict[str, Any]) -> Exported:
    annotations, emails, data = [], {}, task["data"]
    basis = str(data["basis"]) if "basis" in data else None

    def number_of(user: Any) -> int:
        if isinstance(user, dict):
            emails[int(user["id"])], user = str(user["email"]), user["id"]
        return int(user or 0)  # Nothing, once the account has been deleted.

    for found in task.get("annotations") or []:
        owner = number_of(found.get("completed_by"))
        user = number_of(found.get("updated_by")) or owner
        times = (datetime.fromisoformat(found[key]).astimezone(UTC) for key in ("created_at", "updated_at"))
        created_at, updated_at = (time.isoformat(timespec="microseconds") for time in times)
        seconds = None if found.get("lead_time") is None else float(found["lead_time"])
        result, skipped = json.dumps(found["result"] or [], sort_keys=True), bool(found.get("was_cancelled"))
        annotations.append(
            Annotation(int(found["id"]), user, created_at, updated_at, seconds, skipped, result, owner, basis)
        )
    has_draft = task.get("drafts") or task.get("draft_exists")  # The list of tasks holds only one's own.
    state = "draft" if has_draft else "skipped" if any(a.skipped for a in annotations) else "to_do"
    return Exported(int(task["id"]), str(data["gunset"]), str(data["image_id"]), state, annotations, emails, basis)


def standing_answers(
    revisions: Sequence[Annotation], name_of: Callable[[int], str], task: Task, class_of: Callable[[str], str | None]
) -> list[Answer]:
    """Return each person's latest answer among a task's revisions, both the oldest first.

    A server that is not gunset's lets an Update overwrite a colleague's answer, and a Skip one's own.
    """
    latest: dict[int, tuple[Annotation, str | None]] = {}
    before: dict[int, Annotation] = {}
    for revision in revisions:
        user, earlier, doubt = revision.user, before.get(revision.number), None
        before[revision.number], owner = revision, revision.owner or revision.user
        if revision.skipped:
            made, changed = map(datetime.fromisoformat, (revision.created_at, revision.updated_at))
            if earlier or changed - made < _ONE_REQUEST:
                continue
            user, doubt = owner, "An answer was submitted, and then skipped."
        elif earlier and user != owner and revision.result == earlier.result and not earlier.skipped:
            continue  # It was only starred, or saved again.
        elif user != owner and owner not in latest and not (earlier and earlier.skipped):
            doubt = "An annotator wrote over another's answer, which is lost."
        latest.pop(user, None)
        latest[user] = revision, doubt
    return [
        read_answer(revision, name_of(user), task, class_of)._replace(doubt=doubt)
        for user, (revision, doubt) in latest.items()
    ]


def read_answer(annotation: Annotation, author: str, task: Task, class_of: Callable[[str], str | None]) -> Answer:
    """`class_of` gives a label's class or None to drop it, and raises KeyError for one that it does not know."""
    record, rejections = Record("the annotation", "", [], relative=True), []
    with record.row("its result"):
        results = json.loads(annotation.result)
        rejections = list(_rejections(results))
        read_results(record, results, "it")
        if not (record.looked_at or any(result.get("from_name") == "reject" for result in results)):
            raise ValueError("it holds no box, but something that the form does not ask for")
    regions, unknown = [], []
    for box in record.boxes:
        try:
            label, uncertain = _class_and_doubt(plain_label(box.label), class_of)
        except KeyError:
            unknown.append(box.label)
            continue
        x1, x2 = sorted(min(max(x, 0), 1) * task.width for x in box.corners[::2])
        y1, y2 = sorted(min(max(y, 0), 1) * task.height for y in box.corners[1::2])
        if x1 == x2 or y1 == y2:
            record.bad_rows.append(f"a {box.label} box is empty, or outside the image")
        elif label:
            regions.append(Region(label, round(x1, 6), round(y1, 6), round(x2, 6), round(y2, 6), uncertain))
    regions = [region._replace(author=author) for region in regions]
    for i, j, _ in match_regions(regions, task.shown):  # The form does not show these flags.
        regions[i] = regions[i]._replace(crowd=task.shown[j].crowd, difficult=task.shown[j].difficult)
    rejection = next(iter(rejections), None)
    return Answer(
        author,
        regions,
        rejection,
        annotation.seconds,
        tuple(unknown),
        tuple(record.bad_rows),
        None,
        annotation.updated_at,
        annotation.basis,
    )


def _rejections(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    for result in results:
        if result.get("from_name") == "reject":
            yield from map(str, result["value"]["choices"])


def _class_and_doubt(label: str, class_of: Callable[[str], str | None]) -> tuple[str | None, bool]:
    try:
        return class_of(label), False
    except KeyError:
        return class_of(label.removeprefix(UNCERTAIN)), True
