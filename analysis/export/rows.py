"""The rows that both exports are made of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metamerlab.analysis.logs import recipe_of
from metamerlab.errors import InputError
from metamerlab.formats.session import Attempt, Session

ATTEMPT_COLUMNS = {
    "trial": "The trial's number in its session. It is kept when an aborted trial comes back.",
    "attempt": "Which showing of the trial this is, from 1.",
    "block": "From 1. Practice is block 0.",
    "practice": "Whether this was practice.",
    "condition": "The condition's name in the protocol.",
    "stimulus_ms": "The intended duration of each stimulus, in ms.",
    "cue": "The kind of attention cue.",
    "cue_direction_deg": "Where the cue pointed, in degrees counterclockwise from rightward.",
    "model": "The pooling model's name in the protocol, or the series of other stimuli.",
    "comparison": "Metamer with original, metamer with metamer, or test with reference.",
    "image": "The photograph.",
    "scaling": "The model's pooling window size over eccentricity.",
    "level": "For stimuli other than metamers, the test image's level.",
    "answer": "The right alternative, from 0.",
    "outcome": "'completed', or why the attempt was aborted.",
    "response": "The alternative chosen, from 0.",
    "correct": "1 for a right response and 0 for a wrong one.",
    "response_time_ms": "From the end of the last stimulus, in ms.",
    "early_presses": "Answer keys pressed before the last stimulus ended.",
    "dropped_frames": "Late flips from the first stimulus's onset to the last one's end.",
    "start_s": "The attempt's first flip, in seconds since the session began.",
    "gaze_samples": "Gaze samples while fixation was enforced.",
    "lost_samples": "Those of them with no signal.",
    "max_deviation_deg": "The largest distance of gaze from the fixation point, in degrees.",
    "mean_deviation_deg": "The mean of that distance, in degrees.",
    **{f"stimulus_{n}": f"The id of stimulus {n} in the stimulus set." for n in (1, 2, 3)},
    **{f"shown_{n}_ms": f"The measured duration of stimulus {n}, in ms." for n in (1, 2, 3)},
    "lost_share": "lost_samples over gaze_samples.",
    "timing_error_ms": "The largest difference between a measured duration and the intended one.",
    "recipe": "A digest of the model's settings. Metamers with one recipe were made alike.",
    "level_name": "What the level measures.",
}
_OF_GAZE = {"gaze_samples": "samples"} | {
    name: name for name in ("lost_samples", "max_deviation_deg", "mean_deviation_deg")
}
_COPIED = ATTEMPT_COLUMNS.keys() & {*Attempt.model_fields, "lost_share", "timing_error_ms"}


def attempt_columns(session: Session) -> dict[str, Sequence[Any]]:
    """The columns of `ATTEMPT_COLUMNS`, with a value or None for each attempt."""
    attempts, nothing = session.attempts, [None] * len(session.attempts)
    found: dict[str, Sequence[Any]] = {n: list(map(attrgetter(n), attempts)) for n in _COPIED}
    found["correct"] = [None if right is None else int(right) for right in found["correct"]]
    found["start_s"] = [a.flips_s[0] if a.flips_s else None for a in attempts]
    found["recipe"] = list(map(recipe_of(session.header), found["model"]))
    found["level_name"] = [session.header.level] * len(attempts)
    for name, field in _OF_GAZE.items():
        found[name] = [a.gaze and getattr(a.gaze, field) for a in attempts]
    for name, field in (("stimulus_{}", "stimuli"), ("shown_{}_ms", "shown_ms")):
        for n, values in enumerate(zip_longest(*map(attrgetter(field), attempts)), 1):
            found[name.format(n)] = values
    return {name: found.get(name, nothing) for name in ATTEMPT_COLUMNS}


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose content moves to `out` once it is whole."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: this exists and is not an empty folder. Give another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", out) as temporary:
        yield Path(temporary)
        for path in list(Path(temporary).iterdir()):
            path.rename(out / path.name)
