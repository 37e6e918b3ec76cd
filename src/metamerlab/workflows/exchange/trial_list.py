"""A protocol's trials as a table that Builder or a MATLAB script can step through."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import pandas as pd

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.aperture import contrast
from metamerlab.experiment.cue import Sectors
from metamerlab.experiment.description import pose, steps_of
from metamerlab.formats.protocol.trial import Place
from metamerlab.formats.stimulus_set import Image
from metamerlab.rig.design.schedule import Trial, session_trials
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial.painter import split_columns
from metamerlab.rig.trial.phases import plan_trial

Cells = dict[str, object]


class Scenery:
    """A protocol's images in linear light, with the gray around them."""

    def __init__(self, experiment: Experiment, table: DisplayTable | None, aperture: bool) -> None:
        """The background is on a level of `table`, so that no dither outlines the image."""
        self._experiment = experiment
        self._aperture = aperture
        shape = (1, 1, 3) if experiment.protocol.stimuli.color else (1, 1)
        self.background = np.full(shape, experiment.background)
        if table:
            self.background = table.shown(self.background)
        self._weight = cache(self._make_weight)

    def _make_weight(self, place: Place | None) -> Image:
        protocol = self._experiment.protocol
        weight = contrast(protocol.task, self._experiment.layout.geometry, place)
        return weight[..., None] if protocol.stimuli.color else weight

    def image(self, key: str, place: Place | None = None) -> Image:
        """One stimulus, behind the apertures if they were asked for."""
        image = self._experiment.stored.image(key)
        if self._aperture:
            weight = self._weight(place)
            image = image * weight + (1 - weight) * self.background.astype(np.float32)
        return image


class TrialList:
    """Describes trials. `files` are the plain images by id, and `save` writes any other image."""

    def __init__(
        self,
        experiment: Experiment,
        scenery: Scenery,
        files: Mapping[str, str],
        save: Callable[[str, Image, tuple[int, ...]], None],
    ) -> None:
        self._experiment = experiment
        self._scenery = scenery
        self._files = files
        self._save = save
        self._file = cache(self._make_file)
        self._direction = cache(self._find_direction)
        self._sectors = cache(lambda: Sectors(experiment.protocol, experiment.layout.geometry))

    def table(self, seed: int) -> pd.DataFrame:
        """Every session of one observer, in order. No column's name is taken in either program."""
        protocol, outline = self._experiment.protocol, self._experiment.selection.outline
        rows = [
            {"session_number": session} | self._row(trial)
            for session in range(1, protocol.blocks.sessions + 1)
            for trial in session_trials(protocol, outline, seed, session)
        ]
        return pd.DataFrame(rows)

    def _row(self, trial: Trial) -> Cells:
        protocol, profile = self._experiment.protocol, self._experiment.profile
        row: Cells = {
            "block_number": trial.block,
            "trial_number": trial.number,
            "practice": int(trial.block == 0),
            "condition": trial.condition.name,
            "model": trial.model,
            "comparison": trial.comparison,
            "image_name": trial.image,
            protocol.stimuli.level_column: trial.level,
        }
        if protocol.blocks.catch_trials:
            row["is_catch"] = int(trial.catch)
        row |= dict(self._shown(trial)) | dict(self._durations(trial)) | self._places(trial)
        for question in pose(protocol, trial.images, profile.keys):
            if (right := trial.right_answer(protocol, question.about)) is not None:
                name = "answer" if question.asked.own else f"{question.asked.name}_answer"
                row[name] = question.asked.alternatives[right]
                row[f"{name}_key"] = question.keys[right]
        return row

    def _shown(self, trial: Trial) -> Iterator[tuple[str, str]]:
        protocol, selection = self._experiment.protocol, self._experiment.selection
        pair = [stimulus.id for stimulus in trial.pair(selection)]
        form = protocol.task.form
        for number, which in enumerate(form.order(trial.answer), 1):
            if form.split and which:
                yield f"file{number}", self._file(pair[0], trial.place, pair[1], trial.answer)
            else:
                yield f"file{number}", self._file(pair[which], trial.place)
        for number, mask in enumerate(trial.masks(protocol, selection), 1):
            yield f"mask{number}", self._file(mask.id, trial.place) if mask else "noise"

    def _make_file(self, key: str, place: str | None, other: str = "", half: int = 0) -> str:
        """The file of an image at a place, with `other` in one half if that is given."""
        if not (place or other):
            return self._files[key]
        name = self._files[key].removesuffix(".png")
        spot = self._experiment.layout.spot(place)
        image = self._scenery.image(key, spot.place)
        if other:
            columns = split_columns(self._experiment)[half]
            image[:, columns] = self._scenery.image(other, spot.place)[:, columns]
            name += f"_{('left', 'right')[half]}_{self._files[other].removesuffix('.png')}"
        if place:
            name += f"_place{[p.name for p in self._experiment.protocol.places].index(place) + 1}"
        self._save(f"{name}.png", image, spot.mirrored)
        return f"{name}.png"

    def _durations(self, trial: Trial) -> Iterator[tuple[str, float]]:
        protocol, profile = self._experiment.protocol, self._experiment.profile
        jittered = plan_trial(protocol, profile, trial, None, profile.screen.refresh_hz).planned_ms
        fixed = [(step.phase, step.least_ms) for step in steps_of(protocol, trial.condition)]
        count: Counter[str] = Counter()
        for phase, duration_ms in jittered or fixed:
            count[phase] += 1
            yield f"{phase}{count[phase]}_ms", duration_ms

    def _places(self, trial: Trial) -> Cells:
        """Pixels count rightward and upward from the screen's center."""
        protocol, layout = self._experiment.protocol, self._experiment.layout
        screen = layout.screen
        rows, columns = layout.spot(trial.place).box
        mark_x, mark_y = layout.fixation_px
        cells: Cells = {
            "x_px": (columns.start + columns.stop - screen.width_px) / 2,
            "y_px": (screen.height_px - rows.start - rows.stop) / 2,
            "mark_x_px": round(mark_x - (screen.width_px - 1) / 2, 2),
            "mark_y_px": round((screen.height_px - 1) / 2 - mark_y, 2),
        }
        if trial.place:
            cells["place"] = trial.place
        if trial.condition.cue != "uncued" and trial.place:
            cells["cue_place"] = trial.cue_place(protocol)
        elif trial.condition.cue != "uncued":
            pair = (stimulus.id for stimulus in trial.pair(self._experiment.selection))
            turn = 180 if trial.condition.cue == "invalid" else 0
            cells["cue_direction_deg"] = (self._direction(*pair) + turn) % 360
        return cells

    def _find_direction(self, first: str, second: str) -> float:
        read = self._experiment.stored.image
        return self._sectors().direction_deg(read(first), read(second))
