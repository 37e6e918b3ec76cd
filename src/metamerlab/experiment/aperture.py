"""The part of an image that the observer sees."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.protocol.session import TaskSettings
from metamerlab.formats.protocol.trial import Place
from metamerlab.geometry import Geometry


def inscribed_radius_deg(geometry: Geometry) -> float:
    """The largest circle around the fixation point that lies inside the image."""
    (height, width), (row, column) = geometry.shape, geometry.fixation
    if not (0 <= row < height and 0 <= column < width):
        return 0
    sides = geometry.polar(np.arange(height)[:, None], [-0.5, width - 0.5])[0]
    ends = geometry.polar([[-0.5], [height - 0.5]], np.arange(width))[0]
    return float(min(sides.min(), ends.min()))


def clear_annulus_deg(task: TaskSettings, geometry: Geometry) -> tuple[float, float]:
    """The eccentricities between which the image is at full contrast all the way round."""
    inscribed = inscribed_radius_deg(geometry)
    if task.aperture == "none":
        return 0, inscribed
    hole, edge = task.aperture_hole_deg, task.aperture_edge_deg
    radius = task.aperture_radius_deg or inscribed
    inner, outer = (hole + edge if hole else 0), radius - edge
    if inner >= outer:
        raise InputError(
            f"task.aperture: a radius of {radius:.3g}° leaves nothing between its hole and its "
            "edge. Enlarge aperture_radius_deg, or shrink aperture_hole_deg or aperture_edge_deg."
        )
    return inner, outer


def check_aperture(task: TaskSettings, geometry: Geometry) -> None:
    """Refuse an aperture that shows nothing of the image."""
    if task.aperture == "none" or contrast(task, geometry).any():
        return
    eccentricity = geometry.polar_grid()[0]
    raise InputError(
        f"task.aperture: it hides the whole image, which lies {eccentricity.min():.3g}° to "
        f"{eccentricity.max():.3g}° from the fixation point. The aperture is centered on that "
        "point: enlarge aperture_radius_deg, shrink aperture_hole_deg, or remove the aperture."
    )


def contrast(
    task: TaskSettings, geometry: Geometry, place: Place | None = None
) -> NDArray[np.float32]:
    """Each pixel's share of the image, from 0 where only the background shows to 1."""
    weight = np.ones(geometry.shape, np.float32)
    if task.aperture == "circle":
        inner, outer = clear_annulus_deg(task, geometry)
        eccentricity = geometry.polar_grid()[0]
        beyond = np.maximum(inner - eccentricity, eccentricity - outer)
        weight[:] = _soft_edge(beyond, task.aperture_edge_deg)
    if place and place.radius_deg:
        from_center = replace(geometry, fixation_px=None).polar_grid()[0]
        weight *= _soft_edge(from_center - (place.radius_deg - place.edge_deg), place.edge_deg)
    if task.form.split:
        sideways = geometry.polar(geometry.fixation[0], np.arange(geometry.width_px))[0]
        weight[:, sideways < task.divider_deg / 2] = 0
    return weight


def _soft_edge(beyond_deg: NDArray[np.float64], edge_deg: float) -> NDArray[np.float64]:
    """A raised cosine, from 1 where the edge begins to 0 where it ends."""
    ramp = (beyond_deg / max(edge_deg, 1e-9)).clip(0, 1)
    return np.asarray((1 + np.cos(np.pi * ramp)) / 2)
