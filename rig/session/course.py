"""Where an observer stands in a protocol: the session that is due, and its remaining trials."""

import datetime
import uuid
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.schema import software_versions
from metamerlab.formats.session import Attempt, Header, Session, is_finished
from metamerlab.formats.stimulus_set import digest
from metamerlab.rig.design.adaptive import Adaptive
from metamerlab.rig.design.schedule import Schedule, Trial, session_trials
from metamerlab.rig.devices import LogFacts
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.session.logbook import Logbook, check_continues, check_gaze_whole, relative_path


def new_header(
    experiment: Experiment,
    book: Logbook,
    seed: int,
    *,
    simulated: bool,
    pilot: bool,
    simulated_observer: LogFacts | None,
) -> Header:
    """A header for a first session, before the display is measured."""
    return Header(
        session_id=uuid.uuid4().hex,
        observer=book.observer,
        session=1,
        started=datetime.datetime.now().astimezone(),
        seed=seed,
        simulated=simulated,
        pilot=pilot,
        simulated_observer=simulated_observer,
        protocol=experiment.protocol,
        profile=experiment.profile,
        stimulus_set=relative_path(experiment.stored.path, book.folder),
        stimulus_hash=digest(experiment.selection.stimuli),
        level=experiment.selection.listed.level if experiment.protocol.stimuli.paired else None,
        true_size_deg=experiment.layout.size_deg,
        fixation_px=experiment.layout.fixation_px,
        refresh_hz=experiment.profile.screen.refresh_hz,
        software=software_versions("numpy"),
        schedule_link=book.schedule_link,
        stands_for=experiment.stands_for,
        written_to=book.written_to,
    )


class Course:
    """The first unfinished session, restored from the logs. Make one with `due`."""

    def __init__(self, experiment: Experiment, book: Logbook, header: Header) -> None:
        protocol, self.experiment, self.header = experiment.protocol, experiment, header
        self.path = book.path(header.session)
        self.outcomes: Counter[str] = Counter()
        outline = experiment.selection.outline
        self.adaptive = Adaptive(protocol, outline, header.schedule_link)
        self.schedule = Schedule(
            session_trials(protocol, outline, header.seed, header.session),
            protocol.blocks.max_attempts,
            header.seed + header.session,
        )
        self.earlier: Session | None = None
        """The log so far, if the session is being resumed."""

    def generator(self) -> np.random.Generator:
        """For simulated devices. A resumed run does not repeat the draws of the first."""
        return np.random.default_rng(
            [self.header.seed, self.header.session, self.outcomes.total(), 1]
        )

    def next(self) -> Trial:
        """The trial that is due."""
        return self.adaptive.choose(self.schedule.next())

    def describe(self, trial: Trial) -> dict[str, Any]:
        """The fields of an `Attempt` that are known before it is shown."""
        pair = trial.pair(self.experiment.selection)
        order = self.experiment.protocol.task.form.orders[trial.answer]
        paired = self.experiment.protocol.stimuli.paired
        return {
            "trial": trial.number,
            "attempt": self.schedule.attempts[trial.number] + 1,
            "block": trial.block,
            "practice": trial.block == 0,
            "condition": trial.condition.name,
            "stimulus_ms": trial.condition.stimulus_ms,
            "cue": trial.condition.cue,
            "model": trial.model,
            "comparison": trial.comparison,
            "image": trial.image,
            "scaling": None if paired else trial.level,
            "level": trial.level if paired else None,
            "stimuli": tuple(pair[k].id for k in order),
            "answer": trial.answer,
        }

    def record(self, attempt: Attempt) -> None:
        """Take the outcome of the trial that was due."""
        self.schedule.record(attempt)
        self.outcomes[attempt.outcome] += 1
        self.adaptive.learn(attempt)

    def resume(self, session: Session) -> None:
        """Go through a log's attempts again, checking that each is the one that was due."""
        if session.header.fixation_px != self.header.fixation_px:
            raise InputError(f"{self.path}: begun at another screen resolution. Restore it.")
        check_gaze_whole(session)
        for attempt in session.attempts:
            level = attempt.level or attempt.scaling or 0
            due = self.schedule and self.describe(replace(self.schedule.next(), level=level))
            if not due or any(getattr(attempt, key) != value for key, value in due.items()):
                raise InputError(
                    f"{self.path}: trial {attempt.trial} is not the one that the schedule gives, "
                    "so the log was edited. Restore it, or use another observer id."
                )
            self.record(attempt)
        self.earlier = session


def due(experiment: Experiment, book: Logbook, header: Header) -> Course | None:
    """The observer's next session, or None after the last. `header` is from `new_header`."""
    sessions = book.read()
    book.check_not_renamed(header)
    hashes = {header.stimulus_hash, experiment.stands_for}
    for _, session in sorted(sessions.items(), reverse=True):
        check_continues(session, header, hashes)
        hashes.add(session.header.stands_for)
    finished = {number for number, log in sessions.items() if is_finished(log.events)}
    number = min(set(range(1, experiment.protocol.blocks.sessions + 1)) - finished, default=None)
    if number is None:
        return None
    course = Course(experiment, book, header.model_copy(update={"session": number}))
    for attempt in (attempt for done in sorted(finished) for attempt in sessions[done].attempts):
        course.adaptive.learn(attempt)
    if number in sessions:
        course.resume(sessions[number])
    return course
