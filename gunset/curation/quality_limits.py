"""The limits past which an image or a box is doubted."""

from pydantic import Field

from gunset.core.settings import Settings


class QualityLimits(Settings):
    min_side_px: int = Field(64, ge=0, description="An image with a shorter side is tiny.")
    min_sharpness: float = Field(0.28, ge=0, le=1, description="Under this, even its crispest edges are blurred.")
    min_highlights: int = Field(40, ge=0, le=255, description="It is dark if its brightest 1% is under this level.")
    max_shadows: int = Field(200, ge=0, le=255, description="It is blown out if its darkest 0.2% is over this level.")
    min_contrast: int = Field(8, ge=0, le=255, description="It is blank if its grey levels span less than this.")
    min_box_side_px: float = Field(4, ge=0, description="A box with a shorter side is tiny.")
