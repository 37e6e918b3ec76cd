"""Small photographs, and models for them."""

import numpy as np
import skimage.data
import skimage.transform
import torch

from metamerlab.geometry import Geometry
from metamerlab.stimuli.windows import FoveatedWindows


def picture(name="camera", shape=(64, 64)):
    """An embedded photograph, roughly linear, away from black and white."""
    image = (getattr(skimage.data, name)() / 255) ** 2.2
    return (0.05 + 0.9 * skimage.transform.resize(image, shape)).astype(np.float32)


def batch(image):
    return torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)[None]


def windows(shape=(64, 64), scaling=0.6, profile="gaussian", **geometry):
    return FoveatedWindows(Geometry(*shape, 8.0, **geometry), scaling, profile)


def dense_weights(rows, columns, fixation, first_ring_px, scaling, profile, rings):
    """Every window at every point, straight from the published formulas: (rings, wedges, y, x)."""
    y, x = rows[:, None] - fixation[0], columns - fixation[1]
    if profile == "gaussian":
        spacing = np.arcsinh(scaling / 2) / np.sqrt(2 * np.log(2))
        wedges = round(4 * np.pi / spacing)
    else:
        spacing, wedges = 2 * np.arcsinh(scaling / 2), round(4 * np.pi / scaling)

    def shape(d):
        if profile == "gaussian":
            return np.exp(-(d**2) / 2)
        return np.where(abs(d) < 0.75, np.cos(np.pi * np.maximum(abs(d) - 0.25, 0)) ** 2, 0)

    centers = first_ring_px * np.exp(spacing * np.arange(rings))
    radial = np.log(np.maximum(np.hypot(x, y), 1e-9) / centers[:, None, None]) / spacing
    angles = (np.arange(wedges)[:, None, None] - 0.25) * 2 * np.pi / wedges
    turn = np.angle(np.exp(1j * (np.arctan2(y, x) + np.pi - angles)))
    return shape(radial)[:, None] * shape(turn * wedges / (2 * np.pi))
