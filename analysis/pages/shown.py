"""How well the metamers held on the displays that showed them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from metamerlab.analysis.pages.gallery import selected_ids, set_of
from metamerlab.analysis.pages.items import Item, Listing, Section
from metamerlab.analysis.pages.quality import session_names
from metamerlab.analysis.trials import Trials
from metamerlab.experiment.as_shown import ShownSummary, note_name, summarize
from metamerlab.formats.session import Header
from metamerlab.formats.stimulus_set import StimulusSet


@dataclass(frozen=True)
class DisplayErrors:
    """One choice of metamers on one calibration of a display."""

    sessions: str
    errors: tuple[ShownSummary, ...] | None
    """None if they were not measured, or if the set is missing or has changed."""


def errors_as_shown(trials: Trials, given: Path | None) -> list[DisplayErrors]:
    """The errors for each display in the logs, from the set that was given or that they name."""
    alike: dict[tuple[Path, str, str], list[Header]] = {}
    for log in trials.logs:
        if all(model.imported for model in log.header.protocol.stimuli.models):
            continue  # Only our own metamers have errors.
        for header in log.setups():
            key = set_of(log, given), header.stimulus_hash, note_name(header.profile)
            alike.setdefault(key, []).append(header)
    return [
        DisplayErrors(session_names(headers), _errors(path, headers[0]))
        for (path, _, _), headers in alike.items()
    ]


def _errors(path: Path, header: Header) -> tuple[ShownSummary, ...] | None:
    if not path.is_file():
        return None
    with StimulusSet(path) as stored:
        if selected_ids(header, stored) is None:  # The gallery says that the set has changed.
            return None
        return summarize(header.protocol.stimuli, stored, header.profile)


def shown_section(found: Sequence[DisplayErrors]) -> Section:
    """A row for each display, model and scaling, and a remark for each display that has none."""
    listed = [(shown.sessions, row) for shown in found for row in shown.errors or ()]
    rows = [
        {
            "": (f"{sessions}: " if len(found) > 1 else "") + f"{row.model}, {row.scaling:g}",
            "Metamers": f"{row.metamers:,}",
            "Outside tolerance": f"{row.outside_tolerance:,}",
            "Worst band error": f"{row.worst_band_error:.2%}",
            "Worst log error": f"{row.worst_log_error:.3f}",
        }
        for sessions, row in listed
    ]
    data = [
        {"sessions": sessions} | row.model_dump(exclude={"mean_band_error_off_fixation"})
        for sessions, row in listed
    ]
    outside = any(row.outside_tolerance for _, row in listed)
    items: list[Item] = [shown_sentence(found)] if found else []
    if rows:
        items.append(Listing("errors-as-shown", rows, pd.DataFrame(data), folded=not outside))
    return Section("Errors as shown", items)


def shown_sentence(found: Sequence[DisplayErrors]) -> str:
    """The worst error as shown, and the sessions for which it is not known."""
    rows = [row for shown in found for row in shown.errors or ()]
    unknown = [shown.sessions for shown in found if shown.errors is None]
    if not rows:
        return "The metamers' errors after rounding to the display's levels were not measured."
    outside = sum(row.outside_tolerance for row in rows)
    text = (
        "As shown, after rounding to the display's levels, the worst relative error of the pooled "
        f"statistics (RMS over bands) was {max(row.worst_band_error for row in rows):.2%}, and "
        f"{outside or 'none'} of the metamers missed the tolerance."
    )
    if unknown:
        text += f" That leaves out {'; '.join(unknown)}, on whose display it was not measured."
    return text
