"""Small images for a page, which draws boxes over them as text, and boxes drawn into pixels for everything else."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gunset.core.images import UnreadableImage, load_image

SIDE_PX = 240

_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#b8569a", "#8a6d00", "#5b4bb5", "#00808c", "#555555")
_LINES_ACROSS, _LETTERS_ACROSS, _LEAST_LETTER_PX = 300, 45, 11


def thumbnail(path: str, side_px: int = SIDE_PX) -> str | None:
    try:
        image = Image.fromarray(load_image(path, min_side_px=side_px * 2 // 3))
    except UnreadableImage:
        return None
    image.thumbnail((side_px, side_px))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=70)
    return data_address("image/jpeg", encoded.getvalue())


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def draw_boxes(pixels: np.ndarray, rows: np.ndarray, classes: Sequence[str]) -> Image.Image:
    """`rows` are corners, score or NaN, and class index. The best box is drawn last, on top."""
    image = Image.fromarray(pixels)
    pen, longer = ImageDraw.Draw(image), max(image.size)
    font = ImageFont.load_default(max(_LEAST_LETTER_PX, longer // _LETTERS_ACROSS))
    for x1, y1, x2, y2, score, label in rows[np.argsort(rows[:, 4])].tolist():
        words = [*classes[int(label)].split(), *([] if np.isnan(score) else [f"{score:.2f}"])]
        colour, text = _COLOURS[int(label) % len(_COLOURS)], f" {' '.join(words)} "
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=max(2, longer // _LINES_ACROSS))
        _, _, width, height = pen.textbbox((0, 0), f"{text}g", font)
        left, top = max(0, min(x1, image.width - width)), max(0, y1 - height - 2)
        pen.rectangle((left, top, left + pen.textlength(text, font), top + height + 2), fill=colour)
        pen.text((left, top), text, "white", font)
    return image


def write_drawn(task: tuple[str, np.ndarray, Sequence[str], Path]) -> None:
    source, rows, classes, target = task
    target.parent.mkdir(parents=True, exist_ok=True)
    draw_boxes(load_image(source), rows, classes).save(target, "JPEG", quality=90)
