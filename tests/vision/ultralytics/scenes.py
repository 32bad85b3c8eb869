"""Seeded pictures of coloured shapes, to calibrate untrained models with and to run them on."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def scene(seed, width, height):
    """An RGB array. It is blurred, so that every way of resizing it gives much the same."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 256, (2, 2, 3), np.uint8)
    picture = Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(picture)
    for shape in [draw.ellipse, draw.rectangle] * 8:
        centre = random.uniform(0, 1, 2) * (width, height)
        half = random.uniform(0.04, 0.2, 2) * (width, height)
        shape([*(centre - half), *(centre + half)], tuple(random.integers(0, 256, 3).tolist()))
    return np.array(picture.filter(ImageFilter.GaussianBlur(max(width, height) / 150)))


def calibration_batch(height, width):
    """Eight pictures, channels first. Half have the grey bars of a letterbox."""
    pictures = np.stack([scene(seed, width, height) for seed in range(100, 108)])
    pictures[:2, : height // 6] = pictures[:2, -height // 6 :] = 114
    pictures[2:4, :, : width // 6] = pictures[2:4, :, -width // 6 :] = 114
    return pictures.transpose(0, 3, 1, 2).copy()
