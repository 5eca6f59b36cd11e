"""The labelling form and its instructions, made from a dataset's classes."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from xml.etree import ElementTree

UNCERTAIN = "uncertain "
REJECTIONS = {"poor quality": "q", "game footage": "g", "out of scope": "x"}
_COLOURS = ("#e6194b", "#3cb44b", "#4363d8", "#911eb4", "#42d4f4", "#f032e6", "#9a6324", "#469990", "#000075")
_UNCERTAIN_COLOUR = "#ffa500"
# The form would replace "$name" in a label with the task's data, and it has no escape, so unseen marks part them.
_PLAIN_DOLLAR = "\N{WORD JOINER}$\N{WORD JOINER}"


def form_label(name: str, uncertain: bool = False) -> str:
    return (UNCERTAIN * uncertain + name).replace("$", _PLAIN_DOLLAR)


def plain_label(label: str) -> str:
    return label.replace(_PLAIN_DOLLAR, "$")


def make_form(classes: Sequence[str]) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Header", value="$note", size="5")
    # A turned box is stored as the upright box around it, which is looser than what its annotator saw.
    labels = ElementTree.SubElement(
        view, "RectangleLabels", name="box", toName="image", canRotate="false", strokeWidth="2"
    )
    colours = {form_label(name): colour for name, colour in zip(classes, cycle(_COLOURS))}
    for label, key in _hot_keys(classes).items():
        tag = ElementTree.SubElement(labels, "Label", value=label, background=colours.get(label, _UNCERTAIN_COLOUR))
        if key:
            tag.set("hotkey", key)
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true", maxWidth="100%")
    ElementTree.SubElement(view, "Header", value="Or reject the image:", size="5")
    choices = ElementTree.SubElement(view, "Choices", name="reject", toName="image", showInline="true")
    for reason, key in REJECTIONS.items():
        ElementTree.SubElement(choices, "Choice", value=reason, hotkey=key)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def make_instructions(classes: Mapping[str, Sequence[str]], review: bool) -> str:
    """Return HTML. Each class comes with the labels that are merged into it."""
    keys = _hot_keys(list(classes))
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
    ]
    return f"<p>Box every one of these:</p><ul>{items}</ul>" + "".join(f"<p>{text}</p>" for text in paragraphs)


def _hot_keys(classes: Sequence[str]) -> dict[str, str | None]:
    labels = dict.fromkeys(form_label(name, uncertain) for uncertain in (False, True) for name in classes)
    keys = iter("1234567890")
    return {label: next(keys, None) for label in labels}
