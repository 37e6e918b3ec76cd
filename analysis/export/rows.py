"""The rows that both exports are made of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metamerlab.analysis.sources import recipe_of
from metamerlab.errors import InputError
from metamerlab.formats.session import Attempt, GazeSummary, Session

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
_FIELDS = [name for name in ATTEMPT_COLUMNS if name in Attempt.model_fields]
_WHOLE = dict.fromkeys(("response", "correct", "gaze_samples", "lost_samples"), "Int64")


def attempt_rows(session: Session) -> pd.DataFrame:
    """One row for each attempt, with the columns of `ATTEMPT_COLUMNS`."""
    recipe, copied = recipe_of(session.header), attrgetter(*_FIELDS)
    of_gaze, no_gaze = attrgetter(*GazeSummary.model_fields), [None] * len(GazeSummary.model_fields)

    def row(attempt: Attempt) -> list[object]:
        return [
            *copied(attempt),
            attempt.flips_s[0] if attempt.flips_s else None,
            *(of_gaze(attempt.gaze) if attempt.gaze else no_gaze),
            *(*attempt.stimuli, None, None, None)[:3],
            *(*attempt.shown_ms, None, None, None)[:3],
            attempt.lost_share,
            attempt.timing_error_ms,
            recipe(attempt.model),
            session.header.level,
        ]

    rows = pd.DataFrame(map(row, session.attempts), columns=list(ATTEMPT_COLUMNS))
    return rows.astype(_WHOLE | dict.fromkeys(("lost_share", "timing_error_ms"), "float"))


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


def number_lines(
    columns: Sequence[tuple[ArrayLike, int] | bytes], separator: bytes, missing: bytes
) -> bytes:
    """Delimited lines from (values, decimals) columns, with bytes for a cell that never changes.

    An hour of gaze is millions of lines, so the digits are laid out as arrays, with a zero byte
    wherever a shorter number has no character.

    >>> number_lines([b"a", ([-0.26, 12.0, np.nan], 1)], b",", b"n/a")
    b'a,-0.3\\na,12.0\\na,n/a\\n'
    """
    places: list[ArrayLike] = []
    for column in columns:
        if isinstance(column, bytes):
            places += [*column, *separator]
            continue
        values, decimals = np.asarray(column[0], float), column[1]
        known = np.abs(values) < 1e12
        rest = np.rint(np.where(known, np.abs(values), 0) * 10**decimals).astype(np.uint64)
        negative, digits = (values < 0) & (rest > 0), []
        for place in range(max(len(str(rest.max(initial=0))), decimals + 1)):
            shown = known if place <= decimals else rest > 0
            if place == decimals > 0:
                digits.append(known * np.uint8(ord(".")))
            higher = rest // 10
            digits.append(((rest - 10 * higher).astype(np.uint8) + ord("0")) * shown)
            rest = higher
        places += [negative * np.uint8(ord("-")), *digits[::-1]]
        places += [*(~known * np.uint8(letter) for letter in missing), *separator]
    places[-1] = ord("\n")
    text = np.array(np.broadcast_arrays(*(np.asarray(place, np.uint8) for place in places)))
    return text.T.tobytes().translate(None, b"\0")
