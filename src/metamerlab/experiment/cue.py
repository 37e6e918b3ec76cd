"""Where the attention cue points: the sector in which two images differ most."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.experiment.aperture import check_aperture, clear_annulus_deg, inscribed_radius_deg
from metamerlab.experiment.design import curves, shown_pairs
from metamerlab.experiment.places import check_places
from metamerlab.experiment.selection import Selection
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.stimulus_set import Image, Stimulus
from metamerlab.geometry import Geometry


class Sectors:
    """Equal sectors of the protocol's annulus. The first is centered on rightward."""

    def __init__(self, protocol: Protocol, geometry: Geometry) -> None:
        low, high = clear_annulus_deg(protocol.task, geometry)
        high = min(high, inscribed_radius_deg(geometry))
        self.outer_deg = protocol.cue.outer_deg or high
        self.inner_deg = protocol.cue.inner_deg or max(low, self.outer_deg / 3)
        self.count, self._geometry = protocol.cue.sectors, geometry
        if not low <= self.inner_deg < self.outer_deg <= high:
            raise InputError(
                f"cue: the annulus from {self.inner_deg:.3g}° to {self.outer_deg:.3g}° must lie "
                f"where the image is fully visible, from {low:.3g}° to {high:.3g}°. Change "
                "cue.inner_deg or cue.outer_deg."
            )

    @property
    def note_name(self) -> str:
        """The name under which a set stores directions for these sectors."""
        return f"cue {self.count} {self.inner_deg:.3f} {self.outer_deg:.3f}"

    @cached_property
    def _sector(self) -> NDArray[np.intp]:
        eccentricity, clockwise = self._geometry.polar_grid()
        sector = np.rint(-clockwise * self.count / (2 * np.pi)).astype(np.intp) % self.count
        inside = (self.inner_deg <= eccentricity) & (eccentricity <= self.outer_deg)
        return np.where(inside, sector, self.count).ravel()

    def direction_deg(self, first: Image, second: Image) -> float:
        """Toward the greatest mean squared error, counterclockwise from rightward."""
        error = np.square(first - second).reshape(len(self._sector), -1).sum(axis=1)
        total = np.bincount(self._sector, error, self.count + 1)
        area = np.bincount(self._sector, minlength=self.count + 1)
        return 360 * int((total / area.clip(1))[: self.count].argmax()) / self.count


def check_aperture_and_cue(protocol: Protocol, geometry: Geometry, file: Path | str = "") -> None:
    """Refuse an aperture, place or cue that does not fit such images. It needs no pixels."""
    try:
        check_aperture(protocol.task, geometry)
        check_places(protocol, geometry)
        if protocol.cued and not protocol.places:
            Sectors(protocol, geometry)
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else error) from None


def pair_key(first: Stimulus, second: Stimulus) -> str:
    """The same for either order, so that the cue cannot tell which image comes when."""
    return " ".join(sorted(s.pixel_sha256[:16] for s in (first, second)))


def cue_notes(
    protocol: Protocol,
    selection: Selection,
    geometry: Geometry,
    pixels: Callable[[Stimulus], Image],
) -> dict[str, JsonValue]:
    """The direction for every pair that the protocol cues, to be stored in the set's notes."""
    cued = [
        curve for curve in curves(protocol, selection.outline) if curve.condition.cue != "uncued"
    ]
    if not cued or protocol.places:  # Then it points to the place.
        return {}
    sectors = Sectors(protocol, geometry)
    stimuli = {stimulus.id: stimulus for stimulus in selection.stimuli}
    read = lru_cache(protocol.stimuli.seeds + 1)(lambda key: pixels(stimuli[key]))
    pairs = {pair_key(a, b): (a.id, b.id) for _, a, b in shown_pairs(cued, selection)}
    directions: dict[str, JsonValue] = {
        key: sectors.direction_deg(read(a), read(b)) for key, (a, b) in pairs.items()
    }
    return {sectors.note_name: directions}
