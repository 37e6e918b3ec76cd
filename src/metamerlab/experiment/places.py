"""Where a protocol's places put its images, and whether the images hold there."""

import math
from dataclasses import replace

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment.aperture import contrast, inscribed_radius_deg
from metamerlab.experiment.layout import MAX_SIZE_ERROR, Layout, Spot
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.trial import Place
from metamerlab.geometry import Geometry, offset_px, separation_deg

UNIFORM_MAKERS = ("color-thresholds", "julesz", "texture-noise")
"""Their images are the same wherever the observer looks."""
LETTER_MAKERS = ("anstis", "crowding", "letter-identification", "reading")
SAME_DEG = 0.01


def is_movable(protocol: Protocol) -> bool:
    """Whether the images can lie anywhere. All others were made for one fixation point."""
    return protocol.task.movable or protocol.stimuli.maker in UNIFORM_MAKERS


def check_places(protocol: Protocol, geometry: Geometry) -> None:
    """Refuse a place at which images of this geometry would not be what they were made to be."""
    stimuli, task = protocol.stimuli, protocol.task
    if task.movable and (stimuli.models or stimuli.maker):
        raise InputError(
            "task.movable: this is for a ready set, of which only you can know it. Remove it."
        )
    if not protocol.places:
        return
    if is_movable(protocol) and task.aperture != "none":
        raise InputError(
            "task.aperture: it is centered on the fixation point, and these images move. Remove "
            "it, and give each place a radius_deg."
        )
    largest_deg = inscribed_radius_deg(replace(geometry, fixation_px=None))
    for number, place in enumerate(protocol.places, 1):
        key = f"places[{number}]"
        if not is_movable(protocol):
            _check_holds(protocol, place, key)
        # The image's size was rounded to whole pixels.
        if (place.radius_deg or 0) > largest_deg + 0.5 / geometry.pixels_per_degree:
            raise InputError(
                f"{key}.radius_deg: the image's edge would cut the aperture. Make it "
                f"{math.floor(100 * largest_deg) / 100:g} or less, or enlarge the stimuli."
            )
        if not contrast(task, geometry, place).any():
            raise InputError(f"{key}: its aperture and the task's leave nothing. Enlarge one.")
        if protocol.cued and protocol.cue.shape == "line" and place.center_deg == (0, 0):
            raise InputError(f'{key}: no line can point to fixation. Set cue.shape = "ring".')
    if len(protocol.places) < 2 and any(c.cue == "invalid" for c in protocol.conditions):
        raise InputError("places: an invalid cue marks another place. Add a second one.")
    if not is_movable(protocol):
        _check_projection(geometry)


def _check_holds(protocol: Protocol, place: Place, key: str) -> None:
    stimuli = protocol.stimuli
    home = [0 - angle for angle in stimuli.fixation_deg]
    if any(abs(abs(a) - abs(b)) > SAME_DEG for a, b in zip(place.center_deg, home, strict=True)):
        wanted = ", ".join(f"{0 - angle:g}" for angle in place.center_deg)
        cure = f"set stimuli.fixation_deg = [{wanted}] and build them for this place"
        if stimuli.ready and not stimuli.models:
            cure = "set task.movable = true if they do not depend on where the observer looks"
        raise InputError(
            f"{key}.center_deg: these images were made to be centered at [{home[0]:g}, "
            f"{home[1]:g}], and hold only there or mirrored about fixation. Use that place, with "
            f"either sign, or {cure}."
        )
    if stimuli.maker in LETTER_MAKERS and mirrored_axes(protocol, place):
        raise InputError(
            f"{key}.center_deg: the letters would be mirrored. Remove the place, and set where "
            "they lie in stimuli.options."
        )


def _check_projection(geometry: Geometry) -> None:
    """The images were made as if at the screen's center, which is where the mark now goes."""
    if geometry.projection == "linear":
        return
    rows = np.linspace(0, geometry.height_px - 1, 9)[:, None]
    columns = np.linspace(0, geometry.width_px - 1, 9)
    row, column = geometry.fixation
    made_deg = geometry.polar(rows, columns)[0]
    shown_deg = separation_deg(columns - column, rows - row, (0, 0), geometry.pixels_per_degree)
    error = float((abs(shown_deg - made_deg) / made_deg.clip(1)).max())
    if error > MAX_SIZE_ERROR:
        raise InputError(
            f"places: with the mark at the screen's center, eccentricities would be up to "
            f"{error:.1%} from those that the images were made for. Make the images smaller, or "
            'set stimuli.projection = "linear", which takes degrees as pixels over a constant.'
        )


def mirrored_axes(protocol: Protocol, place: Place) -> tuple[int, ...]:
    """The axes along which the place lies on the other side of fixation than the images do."""
    if is_movable(protocol):
        return ()
    right, up = place.center_deg
    fixation_right, fixation_up = protocol.stimuli.fixation_deg
    crossed = (up * fixation_up > 0, right * fixation_right > 0)
    return tuple(axis for axis in (0, 1) if crossed[axis])


def with_places(protocol: Protocol, layout: Layout) -> Layout:
    """The layout with a spot for each of the protocol's places, if they fit the screen."""
    spots = [_spot(protocol, layout, place) for place in protocol.places]
    sides = layout.screen.height_px, layout.screen.width_px
    for number, spot in enumerate(spots, 1):
        if any(s.start < 0 or s.stop > side for s, side in zip(spot.box, sides, strict=True)):
            raise InputError(
                f"places[{number}]: the image would leave the screen. Move the place inward, make "
                "the stimuli smaller, or seat the observer nearer and put that in the rig "
                "profile's screen.distance_cm."
            )
    return replace(layout, placed=tuple(spots))


def _spot(protocol: Protocol, layout: Layout, place: Place) -> Spot:
    geometry, screen = layout.geometry, layout.screen
    fixation = geometry.fixation
    mirrored = mirrored_axes(protocol, place)
    if is_movable(protocol):
        right, up = (offset_px(angle, screen.pixels_per_degree) for angle in place.center_deg)
        fixation = geometry.center[0] + up, geometry.center[1] - right
    spans = []
    for axis, side in enumerate((screen.height_px, screen.width_px)):
        length = geometry.shape[axis]
        start = round((side - 1) / 2 - fixation[axis])
        if axis in mirrored:
            start = side - start - length
        spans.append(slice(start, start + length))
    return Spot((spans[0], spans[1]), place, mirrored)
