"""Distortions of an RGB image. Each takes its strength and a canvas, and moves no box."""

import cv2
import numpy as np
from numpy.random import Generator

from gunset.evaluation.distortions.canvas import ArrayCanvas, Canvas

_DISPLAY_GAMMA = 2.2
_FULL_WELL_ELECTRONS, _READ_NOISE_ELECTRONS = 1000, 2  # A small, cheap sensor.
_FOG_GREY = 220


def salt_and_pepper(share: float, canvas: Canvas) -> None:
    count = canvas.width * canvas.height
    hit = canvas.draw(lambda rng: rng.choice(count, round(share * count), replace=False))
    canvas.paint(hit[..., ::2], 255)
    canvas.paint(hit[..., 1::2], 0)


def cutout(count: int, share: float, canvas: Canvas) -> None:
    # Patches have the image's shape, so that their area holds on a long, thin image too.
    shape = np.array([canvas.height, canvas.width])
    sides = np.round(shape * share**0.5).astype(int)
    starts = canvas.draw(lambda rng: rng.integers(shape - sides + 1, size=(count, 2)))
    canvas.black_out(starts, starts + sides)


def blur(kernel_px: int, canvas: Canvas) -> None:
    canvas.blur(kernel_px)


def gamma(power: float, canvas: Canvas) -> None:
    canvas.look_up(np.rint((np.arange(256) / 255) ** power * 255).astype(np.uint8))


def shrink(interpolation: int, canvas: Canvas) -> None:
    width, height = canvas.width, canvas.height
    canvas.resize(max(1, width // 2), max(1, height // 2), cv2.INTER_AREA)
    canvas.resize(width, height, interpolation)


def motion_blur(length_px: int, canvas: Canvas) -> None:
    """Average along a line of random direction, centred on each pixel."""

    def line(rng: Generator) -> np.ndarray:
        angle, reach = rng.uniform(0, np.pi), length_px // 2
        steps = np.rint(np.outer([np.sin(angle), np.cos(angle)], np.arange(-reach, reach + 1))).astype(int) + reach
        kernel = np.zeros((length_px, length_px), np.float32)
        np.add.at(kernel, tuple(steps), 1 / length_px)
        return kernel

    canvas.filter(canvas.draw(line))


def defocus(radius_px: int, canvas: Canvas) -> None:
    rows, columns = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    disc = rows**2 + columns**2 <= radius_px**2
    canvas.filter(disc / disc.sum())


def fog(density: float, canvas: Canvas) -> None:
    canvas.look_up(np.rint(np.arange(256) * (1 - density) + _FOG_GREY * density).astype(np.uint8))


def jpeg(quality: int, canvas: ArrayCanvas) -> None:
    bgr = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2BGR)
    canvas.pixels = cv2.imdecode(
        cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR_RGB
    )


def low_light(share_of_light: float, canvas: ArrayCanvas) -> None:
    """Add the shot and read noise of a camera that gets less light and turns up its gain to make up for it."""
    white = _FULL_WELL_ELECTRONS * share_of_light
    electrons = cv2.LUT(canvas.pixels, ((np.arange(256) / 255) ** _DISPLAY_GAMMA * white).astype(np.float32))
    noise = canvas.draw(lambda rng: rng.standard_normal(electrons.shape, np.float32))
    electrons += np.sqrt(electrons + _READ_NOISE_ELECTRONS**2) * noise
    canvas.pixels = np.rint((electrons / white).clip(0, 1) ** (1 / _DISPLAY_GAMMA) * 255).astype(np.uint8)


# One needs libjpeg. The other's noise is drawn on the host, and has four times the bytes of its result.
HOST_ONLY = (jpeg, low_light)
