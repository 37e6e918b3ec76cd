"""A gaze recording in one shape, whichever file it came from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError

EYES = ("left", "right")
MAX_SAMPLES = 100_000_000
"""Almost 14 hours at 2000 Hz."""
CUT_SHORT = "The file ends inside a recording, so it was cut short."

_NUMBER = r"(-?\d{1,9}(?:\.\d{1,9})?)"
_SCREEN = re.compile(rf"(?:GAZE|DISPLAY)_COORDS[\s=]+{_NUMBER}" + rf"[\s,]+{_NUMBER}" * 3)
# By SR Research's convention, a message that starts with an integer tells of something that many ms
# before its stamp. One that holds nothing but numbers is data, such as a trigger code.
_OFFSET = re.compile(r"([-+]?\d{1,5})[ \t]+(?![-+\d\s.,;]*$)")
_CHECKS = {
    "validation": re.compile(rf"!CAL VALIDATION \w+ +[LR]+ +(LEFT|RIGHT) +\w+ +ERROR +{_NUMBER}"),
    "drift_check": re.compile(rf"DRIFTCORRECT [LR]+ +(LEFT|RIGHT) +at \S+ +OFFSET +{_NUMBER}"),
}


class Check(NamedTuple):
    """The tracker's own measure of its error, while the observer looked at known targets."""

    kind: str
    """``validation`` (the mean over its targets) or ``drift_check``."""
    time_ms: float | None
    """None where a session log has the tracker's message, but not its time."""
    eye: str | None
    error_deg: float


@dataclass(frozen=True)
class Recording:
    """Every sample of one file."""

    path: Path
    rate_hz: float
    time_ms: NDArray[np.float64]
    """On the tracker's clock, or for a session, since it began."""
    eyes: Mapping[str, NDArray[np.float32]]
    """For each tracked eye, columns of x, y (screen pixels from the top left) and pupil size.
    They are NaN where the signal was lost."""
    blocks: Sequence[tuple[slice, tuple[str, ...]]]
    """The rows of each stretch of continuous recording, and the eyes tracked in it."""
    pixels_per_degree: float | None
    screen_px: tuple[int, int] | None
    messages: Sequence[tuple[float, str]] = ()
    """Each with the time in ms of what it tells of, which is its stamp less its offset."""
    message_offsets_ms: Sequence[int] = ()
    checks: Sequence[Check] = ()
    holds: Sequence[slice] = ()
    """Rows during which the observer held gaze on `fixation_px`, from the screen's top left."""
    fixation_px: tuple[float, float] | None = None
    simulated: bool = False
    warnings: tuple[str, ...] = ()

    def stretches(self, eye: str) -> Iterator[slice]:
        """The blocks in which this eye was tracked."""
        return (rows for rows, eyes in self.blocks if eye in eyes)


class Block(NamedTuple):
    """Where an EyeLink began to record, and how."""

    first_row: int
    eyes: tuple[str, ...]
    rate_hz: float


def from_eyelink(
    path: Path,
    time_ms: NDArray[np.float64],
    eyes: Mapping[str, NDArray[np.float32]],
    starts: Sequence[Block],
    messages: Sequence[tuple[float, str]],
    resolutions: Sequence[float],
    warnings: Sequence[str] = (),
) -> Recording:
    """What ASC and EDF files share: the marks of lost signal, and the tracker's messages."""
    ends = [start.first_row for start in starts[1:]] + [len(time_ms)]
    used = [(s, end) for s, end in zip(starts, ends, strict=False) if end > s.first_row]
    if not used:
        raise InputError(
            f"{path}: there are no gaze samples in this file. Give an EyeLink recording, and "
            "convert an EDF with both its samples and its events."
        )
    rates = sorted({start.rate_hz for start, _ in used})
    if len(rates) > 1 or not 10 <= rates[0] <= 10_000:
        raise InputError(
            f"{path}: recorded at {' and '.join(f'{rate:g}' for rate in rates)} Hz, where one "
            "rate from 10 to 10,000 Hz is needed. Split the file where the rate changes."
        )
    for samples in eyes.values():
        x, y, pupil = samples.T
        seen = (np.abs(x) < 32768) & (np.abs(y) < 32768)  # 1e8 in files, and -32768 on the link.
        if (pupil > 0).any():  # `edf2asc -miss` writes any number for lost gaze, but no pupil.
            seen &= pupil != 0
        samples[~seen] = np.nan
    screen = None
    for _, text in messages:
        if found := _SCREEN.search(text):
            left, top, right, bottom = map(float, found.groups())
            screen = (round(right - left + 1), round(bottom - top + 1))
    timed, offsets_ms = [], []
    for stamp_ms, text in messages:
        offset = _OFFSET.match(text)
        offsets_ms.append(int(offset[1]) if offset else 0)
        timed.append((stamp_ms - offsets_ms[-1], text[offset.end() :] if offset else text))
    plausible = [value for value in resolutions if 1 < value < 1000]
    return Recording(
        path,
        rates[0],
        time_ms,
        {eye: eyes[eye] for eye in EYES if any(eye in start.eyes for start, _ in used)},
        [(slice(start.first_row, end), start.eyes) for start, end in used],
        float(np.median(plausible)) if plausible else None,
        screen if screen and min(screen) > 1 else None,
        timed,
        offsets_ms,
        reported_checks(timed),
        warnings=tuple(warnings),
    )


def part_repeated_stamps(time_ms: NDArray[np.float64]) -> None:
    """At 2000 Hz, whole-millisecond stamps come twice. Move the second of each on, in place."""
    time_ms[1:][time_ms[1:] == time_ms[:-1]] += 0.5


def reported_checks(messages: Iterable[tuple[float | None, str]]) -> list[Check]:
    """The validations and drift checks among an EyeLink's messages."""
    return [
        Check(kind, when, found[1].lower(), float(found[2]))
        for when, text in messages
        for kind, pattern in _CHECKS.items()
        if (found := pattern.search(text))
    ]


def check_size(samples: int, path: Path) -> None:
    """Refuse a recording past the limit."""
    if samples > MAX_SAMPLES:
        raise InputError(f"{path}: over the limit of {MAX_SAMPLES:,} samples. Split the recording.")
