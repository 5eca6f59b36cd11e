"""The labelling form and its instructions, made from a dataset's classes."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from typing import NamedTuple
from xml.etree import ElementTree

UNCERTAIN = "uncertain "
REJECTIONS = {"poor quality": "b", "game footage": "g", "out of scope": "x"}  # All far from the digits.
_KEYS = (*"1234567890", *(f"shift+{digit}" for digit in "1234567890"))
_COLOURS = ("#e6194b", "#3cb44b", "#4363d8", "#911eb4", "#42d4f4", "#f032e6", "#9a6324", "#469990", "#000075")
_UNCERTAIN_COLOUR = "#ffa500"
# A double click on Submit would select the page, and the next box that is drawn would never end.
_STYLE = """
.lsf-editor { user-select: none }
.note * { margin: 0 !important; font-size: 17px !important; color: #d9480f !important }
.row { display: flex; align-items: center; gap: 16px; margin-bottom: 6px; white-space: nowrap }
.row * { margin-top: 0 !important; margin-bottom: 0 !important; flex-wrap: nowrap }
.name { min-width: 0; margin-left: auto; opacity: 0.6 }
.name * { overflow: hidden; text-overflow: ellipsis; font-size: 13px !important }
"""
# The form would replace "$name" in a label with the task's data, and it has no escape, so unseen marks part them.
_PLAIN_DOLLAR = "\N{WORD JOINER}$\N{WORD JOINER}"


def form_label(name: str, uncertain: bool = False) -> str:
    return (UNCERTAIN * uncertain + name).replace("$", _PLAIN_DOLLAR)


def plain_label(label: str) -> str:
    return label.replace(_PLAIN_DOLLAR, "$")


class Example(NamedTuple):
    address: str
    caption: str


def assign_keys(classes: Sequence[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Return the key of each of the form's labels, in their order. One that had a key keeps it, or habit would err."""
    labels = dict.fromkeys(form_label(name, uncertain) for uncertain in (False, True) for name in classes)
    kept = {label: key for label, key in earlier.items() if label in labels and key}
    free = (key for key in _KEYS if key not in kept.values())
    return {label: kept.get(label) or next(free, "") for label in labels}


def make_form(classes: Sequence[str], keys: Mapping[str, str] | None = None) -> str:
    """All but the image lies above it, and so stays in view."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Style").text = _STYLE
    ElementTree.SubElement(ElementTree.SubElement(view, "View", className="note"), "Header", value="$note", size="4")
    # A turned box is stored as the upright box around it, which is looser than what its annotator saw.
    labels = ElementTree.SubElement(
        view, "RectangleLabels", name="box", toName="image", canRotate="false", strokeWidth="2"
    )
    keys = keys or assign_keys(classes, {})
    in_order = sorted(map(form_label, classes), key=lambda label: (*_KEYS, "").index(keys[label]))
    colours = dict(zip(in_order, cycle(_COLOURS)))
    for label, key in keys.items():
        tag = ElementTree.SubElement(labels, "Label", value=label, background=colours.get(label, _UNCERTAIN_COLOUR))
        if key:
            tag.set("hotkey", key)
    row = ElementTree.SubElement(view, "View", className="row")
    ElementTree.SubElement(row, "Header", value="Reject as", size="5")
    choices = ElementTree.SubElement(row, "Choices", name="reject", toName="image", showInline="true")
    for reason, key in REJECTIONS.items():
        ElementTree.SubElement(choices, "Choice", value=reason, hotkey=key)
    ElementTree.SubElement(ElementTree.SubElement(row, "View", className="name"), "Header", value="$name", size="5")
    fitted = {"maxWidth": "100%", "maxHeight": "calc(100vh - 270px)"}
    ElementTree.SubElement(view, "Image", fitted, name="image", value="$image", zoomControl="true")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def make_instructions(
    classes: Mapping[str, Sequence[str]],
    keys: Mapping[str, str],
    review: bool,
    policy: str,
    examples: Sequence[Example],
) -> str:
    """Return HTML. Each class comes with the labels that are merged into it."""
    items = "".join(
        f"<li><b>{escape(name)}</b>{f' (key {key})' if (key := keys[form_label(name)]) else ''}"
        f"{escape(': includes ' + ', '.join(aliases)) if aliases else ''}</li>"
        for name, aliases in classes.items()
    )
    doubt = (
        "Your answer is final. Orange boxes are in doubt: give each its class, or delete it."
        if review
        else "If you cannot tell what something is, box it as <b>uncertain</b>, and a reviewer will decide."
    )
    paragraphs = [
        "Draw one tight box around all that can be seen of each object. Correct any box that is already there.",
        doubt,
        "If there is nothing to box, submit the image with no box. Skip only passes it to someone else.",
        f"Reject an image for: {', '.join(f'{reason} (key {key})' for reason, key in REJECTIONS.items())}.",
        *(escape(text.strip()).replace("\n", "<br>") for text in policy.split("\n\n") if text.strip()),
        *(f'<img src="{escape(address)}" width="440"><br>{escape(caption)}' for address, caption in examples),
    ]
    return f"<p>Box every one of these:</p><ul>{items}</ul>" + "".join(f"<br><p>{text}</p>" for text in paragraphs)
