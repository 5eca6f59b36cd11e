"""Distorted images as files."""

from pathlib import Path

import cv2

from gunset.evaluation.distortions.views import Shot, load_views


def write_copies(task: tuple[Shot, int, list[str]]) -> None:
    """Write the image under each of its conditions as PNG, since JPEG would add a distortion of its own."""
    shot, side_px, targets = task
    for view, target in zip(load_views(shot, side_px, side_px), targets, strict=True):
        Path(target).write_bytes(cv2.imencode(".png", cv2.cvtColor(view, cv2.COLOR_RGB2BGR))[1])
