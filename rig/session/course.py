"""Where an observer stands in a protocol: the session that is due, and its remaining trials."""

import datetime
import uuid
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment.description import stimulus_ms
from metamerlab.experiment.synthesis import synthesis_kinds
from metamerlab.formats.schema import software_versions
from metamerlab.formats.session import Attempt, Header, Session, is_finished
from metamerlab.formats.stimulus_set import digest
from metamerlab.rig.checks.legibility import check_words
from metamerlab.rig.design.adaptive import Adaptive
from metamerlab.rig.design.schedule import Schedule, Trial, session_trials
from metamerlab.rig.devices import LogFacts
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.session import amendments
from metamerlab.rig.session.amendments import Amendment
from metamerlab.rig.session.logbook import Logbook, check_continues, check_gaze_whole, relative_path


def new_header(
    experiment: Experiment,
    book: Logbook,
    seed: int,
    *,
    simulated: bool,
    pilot: bool,
    simulated_observer: LogFacts | None,
    experimenter: str = "",
    notes: str = "",
) -> Header:
    """A header for a first session, before the display is measured."""
    amendments.check_length("--experimenter", experimenter)
    amendments.check_length("--notes", notes)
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
        synthesis=synthesis_kinds(experiment.protocol.stimuli, experiment.selection),
        questions=tuple(question.asked for question in experiment.questions),
        experimenter=experimenter,
        notes=notes,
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
            session_trials(protocol, outline, header.seed, header.session, header.dealt),
            protocol.blocks.max_attempts,
            header.seed + header.session,
        )
        self.earlier: Session | None = None
        """The log so far, if the session is being resumed."""
        self.excused: tuple[str, ...] = ()
        """The checks that an amendment lets pass in this run."""
        self.opening_events: list[tuple[str, LogFacts]] = []
        """To be logged before anything is shown."""
        self.score = (0, 0)
        """Right answers and scored trials in the latest block."""
        self._scored_block = 0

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
        protocol, selection = self.experiment.protocol, self.experiment.selection
        pair = trial.pair(selection)
        order = protocol.task.form.order(trial.answer)
        return {
            "trial": trial.number,
            "attempt": self.schedule.attempts[trial.number] + 1,
            "block": trial.block,
            "practice": trial.block == 0,
            "condition": trial.condition.name,
            "stimulus_ms": stimulus_ms(protocol, trial.condition),
            "cue": trial.condition.cue,
            "model": trial.model,
            "comparison": trial.comparison,
            "image": trial.image,
            "scaling": None,
            "level": None,
            protocol.stimuli.level_column: trial.level,
            "stimuli": tuple(pair[k].id for k in order),
            "answer": trial.answer,
            "catch": trial.catch,
            "place": trial.place,
            "cue_place": trial.cue_place(protocol),
            "factors": trial.condition.factors,
            "masks": tuple(m.id if m else "noise" for m in trial.masks(protocol, selection)),
        }

    def record(self, attempt: Attempt) -> None:
        """Take the outcome of the trial that was due."""
        self.schedule.record(attempt)
        self.outcomes[attempt.outcome] += 1
        self.adaptive.learn(attempt)
        if attempt.block != self._scored_block:
            self._scored_block = attempt.block
            self.score = (0, 0)
        if attempt.correct is not None:
            self.score = self.score[0] + attempt.correct, self.score[1] + 1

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


def due(
    experiment: Experiment, book: Logbook, header: Header, amendment: Amendment | None = None
) -> Course | None:
    """The observer's next session, or None after the last. `header` is from `new_header`.

    `amendment` is None where none can be made, as in a simulation.
    """
    protocol = experiment.protocol
    listed = experiment.selection.listed
    check_words(protocol, experiment.profile, experiment.layout, listed, experiment.folder)
    sessions = book.read()
    book.check_not_renamed(header)
    hashes = {header.stimulus_hash, experiment.stands_for}
    for _, session in sorted(sessions.items(), reverse=True):
        check_continues(session, header, hashes)
        hashes.add(session.header.stands_for)
    changes: list[str] = []
    if sessions:
        latest = sessions[max(sessions)]
        plans = amendments.earlier_plans(latest, protocol)
        header = header.model_copy(update={"earlier_plans": plans})
        changes = amendments.changes(amendments.in_force(latest), protocol)
        if changes and not (amendment and amendment.reason):
            keys = ", ".join(change.split()[0] for change in changes)
            cure = 'log the change and go on: add --amend "REASON"'
            raise InputError(
                f"{latest.path}: was begun with another protocol ({keys}). Restore it, or "
                f"{cure if amendment else 'use another observer id'}."
            )
    finished = {number for number, log in sessions.items() if is_finished(log.events)}
    number = min(set(range(1, protocol.blocks.sessions + 1)) - finished, default=None)
    if number is None:
        return None
    course = Course(experiment, book, header.model_copy(update={"session": number}))
    if not course.schedule.blocks:
        raise InputError("blocks.repeats: an added session would be empty. Raise it.")
    for attempt in (attempt for done in sorted(finished) for attempt in sessions[done].attempts):
        course.adaptive.learn(attempt)
    if number in sessions:
        course.resume(sessions[number])
    if amendment and amendment.reason:
        course.excused = amendment.excused
        facts: LogFacts = {
            "reason": amendment.reason,
            "changes": [*changes],
            "excused": [*amendment.excused],
            "experimenter": header.experimenter,
            "protocol": protocol.model_dump(mode="json"),
        }
        course.opening_events.append(("amendment", facts))
    return course
