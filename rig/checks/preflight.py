"""What must hold before the first trial. Each fault comes with its cure."""

import datetime
import shutil
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import spoiled, summarize
from metamerlab.experiment.layout import Layout
from metamerlab.formats.profile import PRIMARIES_NOTE, RigProfile, ScreenSettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.devices import Display, Scene, Sprite
from metamerlab.rig.devices.needs import device_faults
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial.phases import durations

MAX_RATE_ERROR = 0.01
MIN_FREE_BYTES = 50 * 2**20
"""No trial starts with less."""
EXCUSABLE = ("calibration", "as-shown", "photodiode", "durations", "refresh", "gamma")
"""The checks that an amendment can excuse."""


class Excusable(str):
    """A fault that an amendment can excuse, by the name of its `check`."""

    check: str


def _excusable(check: str, message: str) -> str:
    fault = Excusable(message)
    fault.check = check
    return fault


@dataclass(frozen=True)
class Refresh:
    """How a display was found to flip."""

    rate_hz: float
    synchronized: bool
    late_share: float


def refuse(faults: list[str], excused: Container[str] = ()) -> None:
    """Stop with one message that has every fault, other than those of the `excused` checks."""
    faults = [f for f in faults if not (isinstance(f, Excusable) and f.check in excused)]
    if not faults:
        return
    lines = "".join(f"\n- {fault}" for fault in faults)
    ways = "--pilot runs anyway, and marks the data."
    checks = [fault.check for fault in faults if isinstance(fault, Excusable)]
    if len(checks) == len(faults):
        options = " ".join(f"--excuse {check}" for check in dict.fromkeys(checks))
        ways += f' To count the session all the same, and log why: {options} --amend "REASON".'
    raise InputError(f"the rig is not ready.{lines}\n{ways}")


def spoiled_by_display(experiment: Experiment) -> list[str]:
    """Metamers that were measured on this display's levels, and do not hold on them."""
    settings = experiment.protocol.stimuli
    missed = spoiled(settings, experiment.selection, experiment.stored, experiment.profile)
    if not missed:
        return []
    return [
        f"Metamers miss their tolerance as this display shows them: {len(missed)}, such as "
        f"{missed[0].id}. Run `metamerlab build` with this rig profile, which mends them or names "
        "the photograph that is too dark."
    ]


def unmeasured(experiment: Experiment) -> list[str]:
    """Metamers of which it is not known whether they hold on this display's levels."""
    if summarize(experiment.protocol.stimuli, experiment.stored, experiment.profile) is not None:
        return []
    message = (
        "The metamers have not been measured on this calibration of the display. Run `metamerlab "
        "build` with this rig profile on a machine that has the synthesis extra, and use the set "
        "that it leaves. It changes only those that do not hold."
    )
    return [_excusable("as-shown", message)]


def old_calibration(profile: RigProfile, today: datetime.date) -> list[str]:
    """A luminance table that is due to be checked."""
    if profile.luminance is None or not profile.luminance.is_old(today):
        return []
    return [
        f"The display's calibration is old ({profile.luminance.date}). Check it with `metamerlab "
        "calibrate verify`, or measure it again."
    ]


def profile_faults(protocol: Protocol, profile: RigProfile, layout: Layout) -> list[str]:
    """What the files alone show to be wrong."""
    faults = []
    channels = profile.channels if protocol.stimuli.color else None
    if not profile.luminance or profile.luminance.simulated or (channels and channels.simulated):
        state = "is uncalibrated" if profile.luminance is None else "has a simulated calibration"
        faults.append(
            f"The display {state}, and stimuli hold only in linear luminance. Run `metamerlab "
            "calibrate measure` and `calibrate fit`."
        )
    if profile.luminance and profile.luminance.failed:
        faults.append(
            f"The display failed its verification on {profile.luminance.failed}. Restore its "
            "settings and run `metamerlab calibrate verify`, or measure and fit it again."
        )
    faults = [_excusable("calibration", fault) for fault in faults]
    faults += device_faults(protocol, profile)
    if _diode_covers(protocol, profile, layout):
        message = "The photodiode's patch covers part of the image. Shrink its size_px."
        faults.append(_excusable("photodiode", message))
    return faults + duration_faults(protocol, profile.screen.refresh_hz)


def _diode_covers(protocol: Protocol, profile: RigProfile, layout: Layout) -> bool:
    diode, screen = profile.photodiode, profile.screen
    if not diode or protocol.task.aperture != "none":
        return False
    for rows, columns in (spot.box for spot in layout.spots):
        across = screen.width_px - columns.stop if "right" in diode.corner else columns.start
        along = screen.height_px - rows.stop if "bottom" in diode.corner else rows.start
        if max(across, along) < diode.size_px:
            return True
    return False


def primaries_faults(stored: StimulusSet, profile: RigProfile) -> list[str]:
    """Color matches that were solved for other primaries than this display's."""
    made_for = stored.notes().get(PRIMARIES_NOTE)
    if not made_for or (profile.spectra and profile.spectra.digest == made_for):
        return []
    return [
        "These colors were matched for other primary spectra than the rig profile's. Use the "
        "profile that they were made with, or run `metamerlab stim color-match` with this one."
    ]


def duration_faults(protocol: Protocol, refresh_hz: float) -> list[str]:
    """Durations that are too far from any whole number of frames."""
    faults = [
        f"At {refresh_hz:g} Hz, the {d.name} would last {d.shown_ms:.1f} ms, not {d.asked_ms:g}. "
        f"Ask for {d.shown_ms:.1f} ms, change the refresh rate, or raise timing.tolerance."
        for d in durations(protocol, refresh_hz)
        if abs(d.shown_ms / d.asked_ms - 1) > protocol.timing.tolerance + 1e-9
    ]
    return [_excusable("durations", fault) for fault in faults]


def disk_faults(folder: Path, needed_bytes: float = 0) -> list[str]:
    """Too little room where the data go."""
    free, needed = shutil.disk_usage(folder).free, needed_bytes + MIN_FREE_BYTES
    if free >= needed:
        return []
    return [
        f"The disk that holds {folder} is full: {free / 1e6:.0f} MB are free and "
        f"{needed / 1e6:.0f} MB are needed. Free some space."
    ]


def measure_refresh(display: Display, flips: int = 120) -> Refresh:
    """Time some flips. Under vertical sync, a short wait before one does not move it."""
    scene = Scene("rest")
    period_s = float(np.median(np.diff([display.show(scene) for _ in range(20)])))
    times_s = []
    for k in range(flips + 1):
        if k % 2:
            display.wait(max(0.3 * period_s, 0.001))
        times_s.append(display.show(scene))
    intervals_s = np.diff(times_s)
    delayed_s, prompt_s = np.median(intervals_s[0::2]), np.median(intervals_s[1::2])
    steady = abs(intervals_s / np.median(intervals_s) - 1) < 0.5
    synchronized = bool(abs(delayed_s / prompt_s - 1) < 0.1 and steady.mean() > 0.5)
    rate_hz = 1 / (intervals_s[steady] if synchronized else intervals_s).mean()
    return Refresh(float(rate_hz), synchronized, float(1 - steady.mean()))


def refresh_faults(refresh: Refresh, screen: ScreenSettings) -> list[str]:
    """Flips that would not give the protocol's durations."""
    if not refresh.synchronized:
        return [
            "The display has no vertical sync. Turn it on in the graphics driver, turn off any "
            "variable refresh rate and screen mirroring, and run full screen."
        ]
    if abs(refresh.rate_hz / screen.refresh_hz - 1) > MAX_RATE_ERROR:
        message = (
            f"The display refreshes at {refresh.rate_hz:.1f} Hz, and the rig profile says "
            f"{screen.refresh_hz:g}. Set the display to that rate, or correct screen.refresh_hz "
            "and calibrate again."
        )
        return [_excusable("refresh", message)]
    if refresh.late_share > 0.05:
        message = (
            f"The display dropped {refresh.late_share:.0%} of its frames. Close other programs."
        )
        return [_excusable("refresh", message)]
    return []


def resolution_faults(size_px: tuple[int, int], screen: ScreenSettings) -> list[str]:
    """A screen of another size than the profile's."""
    if size_px == (screen.width_px, screen.height_px):
        return []
    return [
        f"The screen's resolution is {size_px[0]} × {size_px[1]}, and the rig profile says "
        f"{screen.width_px} × {screen.height_px}. Set that resolution with display scaling at "
        "100%, or check screen.number."
    ]


def gamma_faults(ramp: np.ndarray | None) -> list[str]:
    """A graphics card that changes drive levels after our own table has set them."""
    if ramp is None or ramp.shape[-1] < 2:
        message = (
            "The graphics card's gamma ramp cannot be read, so it cannot be verified. Use the "
            "card's own driver and a local session (X11 on Linux), with no CI variables set."
        )
        return [_excusable("gamma", message)]
    # Identity ramps are written both as i × 256 and as i × 257 of 65535, a level apart at the top.
    error = float(abs(ramp - np.linspace(0, 1, ramp.shape[-1])).max()) * 255
    if error <= 1.01:
        return []
    message = (
        f"The graphics card's gamma ramp is up to {error:.0f} levels from the identity. Turn off "
        "night light and color profiles, and log in again to clear a ramp that a program left."
    )
    return [_excusable("gamma", message)]


def pixel_faults(display: Display, box: tuple[slice, slice]) -> list[str]:
    """A window that scales, smooths or recolors a test image drawn in these rows and columns."""
    rows, columns = box
    shape = rows.stop - rows.start, columns.stop - columns.start, 3
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    display.load("image0", lambda: Sprite(noise, columns.start, rows.start))
    if np.array_equal(display.capture(Scene("check", ("image0",)), box), noise):
        return []
    return [
        "A test image did not read back pixel for pixel. Turn off display scaling, and any "
        "antialiasing or texture filtering that the graphics driver forces."
    ]


def display_faults(display: Display, refresh: Refresh, layout: Layout) -> list[str]:
    """What the open display shows to be wrong."""
    faults = resolution_faults(display.size_px, layout.screen) or pixel_faults(display, layout.box)
    return faults + refresh_faults(refresh, layout.screen) + gamma_faults(display.gamma_ramp())
