"""The report's pictures: photographs beside their metamers."""

import io
from dataclasses import dataclass
from pathlib import Path

from metamerlab.analysis.pages.rendering import data_url, flaws, model_names, picture, targets
from metamerlab.analysis.trials import Trials
from metamerlab.analysis.trials.logs import Log
from metamerlab.errors import InputError
from metamerlab.experiment.selection import select
from metamerlab.formats.session import Header
from metamerlab.formats.stimulus_set import Stimulus, StimulusSet, digest

PHOTOGRAPHS, SCALINGS, LONGEST_PX = 4, 11, 520
"""The most that are shown for each model. `browse` shows the rest."""


@dataclass(frozen=True)
class Tile:
    """One picture."""

    url: str
    caption: str
    flaws: list[str]


@dataclass(frozen=True)
class Shelf:
    """One model's metamers, with a row of tiles for each of a few photographs."""

    model: str
    stimuli: list[Stimulus]
    used: bool
    """Whether any trial showed this model."""
    shown: list[Stimulus]
    """Those of `stimuli` that the logs' protocols show. Empty if any has been rebuilt since."""
    rows: dict[str, list[Tile]]

    @property
    def summary(self) -> str:
        """How many metamers there are, and how good they are."""
        qualities = [s.quality for s in self.stimuli if s.quality]
        text = f"{len(self.stimuli):,} in the set"
        if qualities:
            text += (
                f"; worst band error {max(q.band_error for q in qualities):.2%}"
                f"; {sum(not q.converged for q in qualities)} not converged"
                f"; {sum(q.near_copy for q in qualities)} near-copies"
            )
        if not qualities:
            return f"{text}."
        basis = "Errors are as built, before rounding to a display's levels"
        if mended := sum(q.mended for q in qualities):
            basis = (
                f"Of these, {mended:,} were mended for a display's levels, and their errors are as "
                "that display shows them"
            )
            if mended < len(qualities):
                basis += ". The others' are as built, before rounding"
        return f"{text}. {basis}."


def set_of(log: Log, given: Path | None) -> Path:
    """The stimulus set that was given, or else the one that the log names."""
    return (given or log.path.parent / log.header.stimulus_set.replace("\\", "/")).resolve()


def selected_ids(header: Header, stored: StimulusSet) -> set[str] | None:
    """The stimuli of a session. None if the set no longer holds those very pixels."""
    try:
        stimuli = select(header.protocol.stimuli, stored).stimuli
    except InputError:
        return None
    return {s.id for s in stimuli} if digest(stimuli) == header.stimulus_hash else None


def shelves(trials: Trials, given: Path | None) -> tuple[list[Shelf], list[str]]:
    """The stimuli of the set that was given, or of those that the logs name, and any warnings."""
    logs_by_set: dict[Path, list[Log]] = {given.resolve(): []} if given else {}
    for log in trials.logs:
        logs_by_set.setdefault(set_of(log, given), []).append(log)
    found, warnings = [], []
    for path, logs in logs_by_set.items():
        if not given and not path.is_file():
            warnings.append(f"The stimulus set {path.name} was not found. Name it with --stimuli.")
            continue
        with StimulusSet(path) as stored:
            shown: set[str] = set()
            before = len(warnings)
            for header in {log.header.stimulus_hash: log.header for log in logs}.values():
                ids = selected_ids(header, stored)
                shown |= ids or set()
                if ids is None:
                    warnings.append(
                        f"{path.name} no longer holds the very pixels that {header.observer} saw."
                    )
            found += _of_set(stored, shown if logs and len(warnings) == before else None)
    return found, warnings


def _of_set(stored: StimulusSet, ids_shown: set[str] | None) -> list[Shelf]:
    everything = stored.stimuli.values()
    originals, found = targets(stored), []
    for (model, recipe), name in model_names(everything).items():
        stimuli, rows = [s for s in everything if (s.model, s.recipe) == (model, recipe)], {}
        # Of a scaling's seeds, a flawed one is the one to see.
        ranked = sorted(
            stimuli, key=lambda s: (s.scaling or s.level or 0, bool(flaws(s)), -(s.seed or 0))
        )
        for source in list(dict.fromkeys(s.source for s in stimuli))[:PHOTOGRAPHS]:
            chosen = list({s.scaling or s.level: s for s in ranked if s.source == source}.values())
            chosen = chosen[:: -(-len(chosen) // SCALINGS)]
            original = [originals[chosen[0].id]] if chosen[0].id in originals else []
            rows[source] = [_tile(stored, stimulus) for stimulus in original + chosen]
        shown = [s for s in stimuli if s.id in (ids_shown or ())]
        found.append(Shelf(name, stimuli, ids_shown is None or bool(shown), shown, rows))
    return sorted(found, key=lambda shelf: not shelf.used)


def _tile(stored: StimulusSet, stimulus: Stimulus) -> Tile:
    kind = "png" if max(stored.header.geometry.shape) <= LONGEST_PX else "jpeg"
    file = io.BytesIO()
    picture(stored.image(stimulus.id), LONGEST_PX).save(file, kind, quality=90)
    caption = f"scaling {stimulus.scaling:g}" if stimulus.scaling else stimulus.model
    caption = f"level {stimulus.level:g}" if stimulus.level else caption
    return Tile(
        data_url(file.getvalue(), f"image/{kind}"),
        caption or ("photograph" if stimulus.source_sha256 else "reference"),
        flaws(stimulus),
    )
