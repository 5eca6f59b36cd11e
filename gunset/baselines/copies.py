"""Distorted pictures as files."""

from PIL import Image

from gunset.baselines.views import Shot, load_views


def write_copies(task: tuple[Shot, int, list[str]]) -> None:
    """Write the picture under each of its conditions as PNG, since JPEG would add a distortion of its own."""
    shot, side_px, targets = task
    for view, target in zip(load_views(shot, side_px, side_px), targets, strict=True):
        Image.fromarray(view).save(target, compress_level=1)
