"""Where a stimulus set lies on a screen, and whether it was built for it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.protocol.trial import Place
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry, extent_deg, viewing_distance_cm

MAX_SIZE_ERROR = 0.02


class Spot(NamedTuple):
    """Where on the screen the images of one place go."""

    box: tuple[slice, slice]
    """The rows and columns that they cover."""
    place: Place | None = None
    mirrored: tuple[int, ...] = ()
    """The axes along which they are reversed: 0 for up-down, and 1 for left-right."""


@dataclass(frozen=True)
class Layout:
    """Images on a screen, with their edges on whole pixels.

    They are centered on it, unless the protocol has places. Then the fixation point is.
    """

    geometry: Geometry
    screen: ScreenSettings
    placed: tuple[Spot, ...] = ()

    @property
    def spots(self) -> tuple[Spot, ...]:
        """Everywhere that images are shown."""
        height, width = self.geometry.shape
        top, left = (self.screen.height_px - height) // 2, (self.screen.width_px - width) // 2
        return self.placed or (Spot((slice(top, top + height), slice(left, left + width))),)

    def spot(self, place: str | None) -> Spot:
        """That of the place with this name."""
        return next(spot for spot in self.spots if not spot.place or spot.place.name == place)

    @property
    def box(self) -> tuple[slice, slice]:
        """The rows and columns that the image covers, at the first place if there are several."""
        return self.spots[0].box

    @property
    def fixation_px(self) -> tuple[float, float]:
        """(x, y) on the screen."""
        if self.placed:
            return (self.screen.width_px - 1) / 2, (self.screen.height_px - 1) / 2
        (rows, columns), (row, column) = self.box, self.geometry.fixation
        return columns.start + column, rows.start + row

    @property
    def size_deg(self) -> tuple[float, float]:
        """(width, height) as the observer sees them."""
        return _size_deg(self.geometry, self.screen.pixels_per_degree)


def fitting_distance_cm(settings: StimulusSettings, screen: ScreenSettings) -> float:
    """The greatest viewing distance, in whole millimeters, at which the images fit the screen."""
    height_cm = screen.width_cm * screen.height_px / screen.width_px
    across = viewing_distance_cm(screen.width_cm, settings.width_deg)
    return math.floor(10 * min(across, viewing_distance_cm(height_cm, settings.height_deg))) / 10


def lay_out(
    settings: StimulusSettings, screen: ScreenSettings, stored: StimulusSet | None = None
) -> Layout:
    """Place the set's images, or those that `build` would make. They are never resampled."""
    geometry = stored.header.geometry if stored else settings.geometry(screen.pixels_per_degree)
    layout = Layout(geometry, screen)
    if stored and (mismatch := _mismatch(settings, layout)):
        raise InputError(f"{stored.path}: built for another geometry. {mismatch}")
    if geometry.width_px > screen.width_px or geometry.height_px > screen.height_px:
        raise InputError(
            f"stimuli: {settings.width_deg:g}° × {settings.height_deg:g}° takes {geometry.width_px}"
            f" × {geometry.height_px} pixels, and the screen has {screen.width_px} × "
            f"{screen.height_px}. Seat the observer at {fitting_distance_cm(settings, screen):g} cm"
            " or nearer and put that in the rig profile's screen.distance_cm, or make the stimuli "
            "smaller. Then run `metamerlab build`."
        )
    x, y = layout.fixation_px
    if not (0 <= x < screen.width_px and 0 <= y < screen.height_px):
        raise InputError("stimuli.fixation_deg: that point is off the screen. Move it inward.")
    return layout


def _size_deg(geometry: Geometry, ppd: float) -> tuple[float, float]:
    return extent_deg(geometry.width_px, ppd), extent_deg(geometry.height_px, ppd)


def _mismatch(settings: StimulusSettings, layout: Layout) -> str | None:
    built, screen = layout.geometry, layout.screen
    asked = settings.geometry(built.pixels_per_degree)
    rebuild = "move the set away and run `metamerlab build` with this protocol and rig profile."

    def compare(size_deg: tuple[float, float]) -> str | None:
        width, height = settings.width_deg, settings.height_deg
        if max(abs(size_deg[0] / width - 1), abs(size_deg[1] / height - 1)) <= MAX_SIZE_ERROR:
            return None
        return (
            f"{size_deg[0]:.3g}° × {size_deg[1]:.3g}°, and the protocol asks for "
            f"{width:g}° × {height:g}°."
        )

    def offset(geometry: Geometry) -> list[float]:
        return [f - c for f, c in zip(geometry.fixation, geometry.center, strict=True)]

    if built.projection != asked.projection:
        cause = f"Its projection is {built.projection}, and the protocol's is {asked.projection}."
    elif math.dist(offset(built), offset(asked)) > 0.5:
        cause = "Its fixation point is not the protocol's stimuli.fixation_deg."
    elif built.shape != asked.shape and (
        sizes := compare(_size_deg(built, built.pixels_per_degree))
    ):
        cause = f"Its images were made for {sizes}"
    elif built != settings.geometry(screen.pixels_per_degree) and (
        sizes := compare(layout.size_deg)
    ):
        distance_cm = screen.distance_cm * built.pixels_per_degree / screen.pixels_per_degree
        fits = built.width_px <= screen.width_px and built.height_px <= screen.height_px
        cause = f"On this rig its images would be {sizes}"
        if fits:
            move = f"seat the observer at {distance_cm:.1f} cm and put that in screen.distance_cm"
            return f"{cause} To cure it, {move}, or {rebuild}"
    else:
        return None
    return f"{cause} To cure it, {rebuild}"
