"""What the page can ask to be done, and to which images or boxes."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from gunset.app.library import Library
from gunset.app.listing import Key, Listing, View
from gunset.core.errors import GunsetError

if TYPE_CHECKING:
    from gunset.workspace.live import LiveDataset, Outcome

Placed = tuple[str, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Action(BaseModel):
    """It is for the `keys` or, with a `stamp`, for all of the view but those. `text` is a reason, tag or class."""

    model_config = ConfigDict(extra="forbid")

    action: Literal[
        "keep", "reject", "complete", "tag", "untag", "annotate", "classify", "accept", "delete", "place", "choose",
        "undo", "save", "workspace",
    ]  # fmt: skip
    view: View = View()
    keys: list[Key] = []
    stamp: int | None = None
    text: str = Field("", max_length=4096)
    box: Placed | None = None
    decision: int = Field(0, ge=0, lt=2**62)
    to: str | None = None


def chosen_keys(action: Action, listing: Listing | None) -> list[Key]:
    if listing is None:
        return action.keys
    if listing.stamp() != action.stamp:
        raise GunsetError("The list has changed since you selected it; look again, and select it anew.")
    left_out = set(action.keys)
    return [key for key in listing.keys() if key not in left_out]  # noqa: SIM118


def save_selection(library: Library, keys: list[Key], action: Action) -> dict[str, Any]:
    if library.live:
        raise GunsetError("In a workspace, write the dataset with 'gunset export'.")
    dataset = library.index.dataset
    chosen = dataset.select(dataset.images["file"].isin({key[0] for key in keys}))
    findings = chosen.write(action.text, action.to)
    return {"decision": None, "images": len(chosen), "notes": list(dict.fromkeys(f.message for f in findings))[:5]}


def decide(live: "LiveDataset", keys: list[Key], action: Action, listing: Listing | None) -> "Outcome":
    from gunset.workspace.labels.edits import EDITING, SORTING, Change
    from gunset.workspace.labels.marks import FOR_ANNOTATORS, Marking

    files, text = [key[0] for key in keys], action.text.strip()
    boxes: list[tuple[str, Any]] = [(key[0], key[1:]) for key in keys if key[1:]]
    markings = {
        "keep": Marking(keep=True),
        "reject": Marking(reject=True),
        "complete": Marking(complete=True),
        "tag": Marking(tag=[text]),
        "untag": Marking(untag=[text]),
        "annotate": Marking(tag=[FOR_ANNOTATORS]),
    }
    match action.action:
        case "undo":
            return live.undo(action.decision)
        case name if name in markings and files:
            return live.mark(files, markings[name], text if name == "reject" and text else None)
        case "choose" if len(files) == 2:
            return live.choose(*files)
        case "place" if len(keys) == 1 and action.box:
            return live.edit([Change(files[0], boxes[0][1] if boxes else None, action.box)])
        case "delete" if boxes:
            return live.edit([Change(file, box, None) for file, box in boxes])
        case "classify" if boxes:
            changes = [Change(file, box, _as_class(box, action.text)) for file, box in boxes]
            return live.edit(changes, SORTING if action.view.divide else EDITING)
        case "accept" if listing is not None and listing.proposals is not None and not action.keys:
            proposed = zip(boxes, listing.proposals.tolist(), strict=True)
            changes = [Change(file, box, _as_class(box, label)) for (file, box), label in proposed if label != box[0]]
            return live.edit(changes, SORTING, by_model=True)
    raise GunsetError("Nothing is selected that this could apply to.")


def _as_class(box: Placed, label: str) -> Placed:
    return label, *box[1:]
