"""A session at the rig."""

import datetime
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment import flaws
from metamerlab.experiment.found_logs import begun_unmeasured
from metamerlab.experiment.layout import Layout
from metamerlab.formats.gaze_samples import SAMPLE
from metamerlab.formats.pairs import color_faults
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.schema import software_versions
from metamerlab.formats.stimulus_set import digest
from metamerlab.rig.backends.hardware import Hardware
from metamerlab.rig.backends.keyboard import Keyboard
from metamerlab.rig.backends.mouse import MouseTracker
from metamerlab.rig.backends.own import OwnTracker, Rig, load
from metamerlab.rig.backends.simulated_eye import SimulatedTracker
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.checks import preflight
from metamerlab.rig.checks.overview import session_seconds
from metamerlab.rig.checks.quantization import lost_levels
from metamerlab.rig.checks.visibility import refuse_identical_pairs
from metamerlab.rig.devices import Devices, Responder, Tracker
from metamerlab.rig.devices.needs import check_scanner_key
from metamerlab.rig.experiment import Experiment, open_experiment
from metamerlab.rig.observers import Observer, SimulatedResponder
from metamerlab.rig.session import SessionLoop
from metamerlab.rig.session.amendments import Amendment
from metamerlab.rig.session.course import Course, due, new_header
from metamerlab.rig.session.logbook import Logbook, default_seed, observer_id
from metamerlab.rig.session.status import Operator, Status

StandIn = Literal["mouse", "simulated"]


def run(
    protocol: Path | str,
    observer: str,
    *,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    out: Path | str | None = None,
    pilot: bool = False,
    tracker: StandIn | None = None,
    simulated_observer: Observer | None = None,
    max_trials: int | None = None,
    experimenter: str = "",
    notes: str = "",
    amend: str | None = None,
    excuse: Sequence[str] = (),
    allow_code: bool = False,
    operator: Operator | None = None,
) -> Status:
    """Run the observer's next session, or resume the unfinished one.

    Parameters
    ----------
    out
        The folder for logs. If None, ``sessions`` beside the protocol, or ``pilot`` for a pilot.
    pilot
        Run on a rig that fails its preflight, and mark the data.
    tracker
        Stands in for the profile's tracker, in a pilot.
    simulated_observer
        Answers in place of the keyboard.
    max_trials
        Stop after this many. The session can be resumed.
    experimenter, notes
        Go into the log.
    amend
        The reason for going on with a changed protocol, or past the checks named in `excuse`.
    allow_code
        Run the own tracker or the hook that the rig profile names.
    """
    operator, observer = operator or Operator(), observer_id(observer)
    amendment = Amendment(amend, tuple(excuse))
    folder = Path(out) if out else Path(protocol).with_name("pilot" if pilot else "sessions")
    study = Path(protocol).parent
    simulated = simulated_observer is not None
    book = None
    if not pilot:
        book = Logbook(folder, observer, read_protocol(protocol), study, simulated=simulated)
    with open_experiment(protocol, rig, stimuli, book.begun if book else None) as opened:
        experiment = _with_tracker(opened, tracker)
        settings = experiment.protocol
        kind = _tracker_kind(experiment)
        faults = flaws.unconverged(experiment.selection)
        # An observer under way keeps the pixels that they began with, whatever is found of them.
        # So does every observer of a study that began before `build` looked at the display.
        shown = digest(experiment.selection.stimuli)
        under_way = bool(book and book.begun) or any(
            first["stimulus_hash"] == shown and not first["simulated"]
            for first in begun_unmeasured(study, settings.name).values()
        )
        if not under_way:
            faults += preflight.spoiled_by_display(experiment)
        if faults:
            raise InputError(f"{experiment.stored.path}: {faults[0]}")
        if kind == "none" and pilot:
            raise InputError(
                "The protocol enforces fixation, and the rig profile has no tracker. Add "
                "--tracker mouse, or set fixation.tracked = false in the protocol."
            )
        check_scanner_key(settings, experiment.profile, experiment.questions)
        hardware = Hardware(experiment.profile, tracked=bool(kind), allow_code=allow_code)
        book = book or Logbook(folder, observer, settings, study, tag=_pilot_tag(experiment))
        with book.locked():
            header = new_header(
                experiment,
                book,
                default_seed(observer, settings),
                simulated=simulated or kind == "simulated",
                pilot=pilot,
                simulated_observer=simulated_observer.description if simulated_observer else None,
                experimenter=experimenter,
                notes=notes,
            )
            if (course := due(experiment, book, header, amendment)) is None:
                raise InputError(
                    f"{book.path(settings.blocks.sessions)}: observer {observer} has finished "
                    "every session of this protocol. Check the id."
                )
            with _prepared(course, hardware, simulated_observer, operator, under_way) as loop:
                return loop.run(max_trials)


@contextmanager
def _prepared(
    course: Course,
    hardware: Hardware,
    observer: Observer | None,
    operator: Operator,
    under_way: bool,
) -> Iterator[SessionLoop]:
    """Pass the preflight and open the devices. No log is begun before that."""
    experiment, pilot = course.experiment, course.header.pilot
    protocol = experiment.protocol
    profile = experiment.profile
    kind = _tracker_kind(experiment)
    refuse_identical_pairs(experiment)
    # Our samples and the tracker's own file, at the highest rate.
    needed = 2 * 2000 * SAMPLE.itemsize * session_seconds(protocol, len(course.schedule))
    faults = preflight.profile_faults(protocol, profile, experiment.layout)
    faults += color_faults(experiment.selection.listed, profile)
    faults += preflight.primaries_faults(experiment.stored, profile)
    faults += preflight.disk_faults(course.path.parent, needed if kind else 0)
    doubts = preflight.spoiled_by_display(experiment) + preflight.unmeasured(experiment)
    if under_way:
        doubts = [f"{doubt} This observer goes on with the same pixels." for doubt in doubts]
    else:
        faults += doubts
        doubts = []
    preflight.refuse([] if pilot else faults, course.excused)
    with closing(WindowDisplay(profile.screen)) as display:
        refresh = preflight.measure_refresh(display)
        display_faults = preflight.display_faults(display, refresh, experiment.layout)
        if display.closed:
            raise InputError("The window was closed before the session began. Run it again.")
        preflight.refuse([] if pilot else display_faults, course.excused)
        if preflight.resolution_faults(display.size_px, profile.screen):
            refuse_identical_pairs(experiment, display.size_px)  # A pilot's window may crop them.
        refresh_hz = profile.screen.refresh_hz
        if not refresh.synchronized:
            display.pace(refresh_hz)
        elif display_faults:
            refresh_hz = refresh.rate_hz
        warnings = faults + display_faults + flaws.near_copies(experiment.selection)
        warnings += experiment.notices
        warnings += preflight.old_calibration(profile, datetime.date.today())
        warnings += doubts
        warnings += lost_levels(experiment.selection, experiment.stored, profile)
        for warning in warnings:
            operator.warn(warning)
        packages = ["numpy", "psychopy-lib"]
        if kind == "eyelink":
            packages.append("sr-research-pylink")
        measured = {"refresh_hz": refresh.rate_hz, "software": software_versions(*packages)}
        course.header = course.header.model_copy(update=measured | {"warnings": tuple(warnings)})

        eye_rng, answer_rng = course.generator().spawn(2)
        keyboard = Keyboard(display, profile.keys)  # Only now, so that it holds no earlier press.
        responder: Responder = keyboard
        if observer:
            responder = SimulatedResponder(observer, experiment, display, answer_rng)
        with ExitStack() as stack:
            triggers = stack.enter_context(hardware.open_triggers(protocol.triggers, display.now_s))
            eye = Tracker()
            if kind:
                layout, own = experiment.layout, hardware.own_tracker
                eye = open_tracker(profile, layout, display, keyboard, eye_rng, own)
                stack.callback(eye.close)
            devices = Devices(display, eye, responder, triggers)
            strict = not (pilot and display_faults)
            yield SessionLoop(course, devices, operator, refresh_hz=refresh_hz, strict=strict)


def open_tracker(
    profile: RigProfile,
    layout: Layout,
    display: WindowDisplay,
    keyboard: Responder,
    rng: np.random.Generator,
    own: Callable[[Rig], Tracker] | None = None,
    watch: Callable[[Any], Any] = lambda link: link,
) -> Tracker:
    """The tracker that a profile names.

    `own` makes a lab's own tracker. `watch` is put around an EyeLink's connection.
    """
    settings = profile.tracker
    if settings.kind == "own":
        own = own or load(profile, "tracker.source", settings.source or "", allow_code=False)
        return OwnTracker(own, Rig(profile, layout, display, keyboard))
    if settings.kind == "eyelink":
        from metamerlab.rig.backends.eyelink import EyeLinkTracker

        return EyeLinkTracker(settings, layout, display, keyboard, profile.keys, watch)
    if settings.kind == "simulated":
        return SimulatedTracker(layout, display.now_s, rng, settings.rate_hz)
    return MouseTracker(display) if settings.kind == "mouse" else Tracker()


def _tracker_kind(experiment: Experiment) -> str | None:
    """None if the protocol asks for no tracker."""
    return experiment.profile.tracker.kind if experiment.protocol.fixation.tracked else None


def _with_tracker(experiment: Experiment, kind: StandIn | None) -> Experiment:
    if kind is None:
        return experiment
    tracker = experiment.profile.tracker.model_copy(update={"kind": kind})
    return replace(experiment, profile=experiment.profile.model_copy(update={"tracker": tracker}))


def _pilot_tag(experiment: Experiment) -> str:
    """Protocols change from one pilot to the next, so each version has logs of its own."""
    facts = experiment.protocol.model_dump_json(exclude_defaults=True) + digest(
        experiment.selection.stimuli
    )
    facts += experiment.profile.tracker.kind + experiment.profile.screen.model_dump_json()
    return f"pilot-{hashlib.sha256(facts.encode()).hexdigest()[:6]}"
