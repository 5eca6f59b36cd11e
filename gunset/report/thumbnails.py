"""Small images for a page. Boxes are drawn over them by the page, so that their names stay text."""

import base64
import io

from PIL import Image

from gunset.core.images import UnreadablePicture, load_picture

SIDE_PX = 240


def thumbnail(path: str) -> str | None:
    try:
        picture = Image.fromarray(load_picture(path, min_side_px=SIDE_PX))
    except UnreadablePicture:
        return None
    picture.thumbnail((SIDE_PX, SIDE_PX))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=70)
    return data_address("image/jpeg", encoded.getvalue())


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
