"""Small images for a page. Boxes are drawn over them by the page, so that their names stay text."""

import base64
import io

from PIL import Image

from gunset.core.images import UnreadableImage, load_image

SIDE_PX = 240


def thumbnail(path: str) -> str | None:
    try:
        image = Image.fromarray(load_image(path, min_side_px=SIDE_PX))
    except UnreadableImage:
        return None
    image.thumbnail((SIDE_PX, SIDE_PX))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=70)
    return data_address("image/jpeg", encoded.getvalue())


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
