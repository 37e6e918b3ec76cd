"""The session loop, which real and simulated devices share."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from metamerlab.errors import InputError
from metamerlab.formats.protocol.words import fill
from metamerlab.formats.session import Attempt, Event, new_attempt
from metamerlab.rig.checks import preflight
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Devices, Interrupted, LogFacts, Scene, TrackerError
from metamerlab.rig.devices.fixation import FixationWindow
from metamerlab.rig.devices.pulses import Pulses
from metamerlab.rig.session.course import Course
from metamerlab.rig.session.log_writer import LogWriter
from metamerlab.rig.session.recordings import Recordings
from metamerlab.rig.session.status import Operator, Status
from metamerlab.rig.trial import wording
from metamerlab.rig.trial.attempt import measure, show_attempt
from metamerlab.rig.trial.painter import Painter
from metamerlab.rig.trial.phases import plan_trial, scene
from metamerlab.rig.trial.waits import Quit, Waits

MESSAGE_S = 1.2
RESUME = "Every finished trial is saved. Run the same command again to go on."


class SessionLoop:
    """Carries out a course on some devices.

    Parameters
    ----------
    refresh_hz
        The rate at which durations are counted.
    strict
        Whether the display passed its preflight. Then a dropped stimulus frame voids the attempt,
        and the gamma ramp is checked again at each block, unless an amendment excuses that.
    real_time
        False on a virtual clock, where records are not forced onto the disk, and no time passes
        between one run and the next.
    """

    def __init__(
        self,
        course: Course,
        devices: Devices,
        operator: Operator,
        *,
        refresh_hz: float,
        strict: bool = True,
        real_time: bool = True,
    ) -> None:
        self._pulses = None
        if course.experiment.protocol.triggers.wait_for_scanner:
            self._pulses = Pulses(devices.responder, course.experiment.profile.triggers.scanner_key)
            devices = replace(devices, responder=self._pulses)
        self._course, self._devices, self._operator = course, devices, operator
        self._refresh_hz = refresh_hz
        self._voids_late_frames = strict and "refresh" not in course.excused
        self._checks_gamma = strict and "gamma" not in course.excused
        experiment, earlier = course.experiment, course.earlier
        self._protocol, self._profile = experiment.protocol, experiment.profile
        fixation = self._protocol.fixation
        window = FixationWindow.on(experiment.layout, fixation.window_deg)
        self._window = window if fixation.tracked else None
        self._painter = Painter(experiment, devices.display)
        self._log = LogWriter(
            course.path, earlier.header if earlier else course.header, sync=real_time
        )
        self._recordings = Recordings(self._log, earlier, devices.tracker, self._event)
        self._waits = Waits(
            devices, self._profile.keys, self._prompt_scene, self._pause_text, self._event
        )
        self._failures = self._since_drift_check = self._done_now = 0
        self._busy_s = 0.0

        elapsed = datetime.datetime.now().astimezone() - self._log.header.started
        logged_s = [a.flips_s[-1] + 1 for a in earlier.attempts] if earlier else []
        devices.display.set_clock(max([elapsed.total_seconds() if real_time else 0, *logged_s]))
        if earlier:
            now = {"profile", "refresh_hz", "true_size_deg", "software", "warnings"}
            now |= {"experimenter", "notes"}
            self._event("resume", course.header.model_dump(mode="json", include=now))
        for kind, data in course.opening_events:
            self._event(kind, data)

    def run(self, max_trials: int | None = None) -> Status:
        """Go on until the session is complete, the operator quits, or `max_trials` are done."""
        for problem in self._recordings.fetch():
            self._operator.warn(problem)
        try:
            with suppress(Quit):
                self._blocks(max_trials)
        except BaseException as error:
            with suppress(InputError, OSError):  # The first fault is the one to report.
                self._event("end", {"complete": False, "error": str(error) or repr(error)})
                self._recordings.fetch()
            if isinstance(error, TrackerError):
                raise TrackerError(f"{error} {RESUME}") from None
            raise
        self._log_pulses()
        self._devices.display.show(self._painter.message("message", self._protocol.words.thanks))
        if problems := self._recordings.fetch():
            raise TrackerError(f"{problems[0]} {RESUME}")
        status = self._status()
        self._event("end", {"complete": status.complete})
        return status

    def _blocks(self, max_trials: int | None) -> None:
        schedule = self._course.schedule
        block = None
        if not schedule:
            return
        self._operator.tell(wording.choices(self._profile.keys, self._window is not None))
        self._operator.progress(self._status())
        for warning in self._recordings.open():
            self._operator.warn(warning)
        self._waits.calibrate()
        self._prompt(wording.opening(self._course.experiment))
        while schedule and self._done_now != max_trials:
            trial = self._course.next()
            opens_block = trial.block != block
            if opens_block:
                if block is not None or trial.block == 0:
                    score = self._course.score
                    self._prompt(wording.rest(self._protocol, trial.block, schedule.blocks, score))
                block = trial.block
                self._begin_block(block)
            self._check_drift_if_due()
            if opens_block and self._protocol.triggers.wait_for_scanner:
                self._wait_for_scanner(trial.block)
            began_s = self._devices.display.now_s()
            left = len(schedule)
            attempt, stop = self._attempt(trial)
            self._busy_s += self._devices.display.now_s() - began_s
            self._done_now += left - len(schedule)
            self._operator.progress(self._status())
            if schedule:
                self._between(attempt, stop)

    def _begin_block(self, block: int) -> None:
        display = self._devices.display
        if self._checks_gamma and (faults := preflight.gamma_faults(display.gamma_ramp())):
            raise InputError(f"{faults[0]} It changed during the last block. {RESUME}")
        self._event("block", {"block": block})
        self._since_drift_check = 0

    def _check_drift_if_due(self) -> None:
        if self._since_drift_check in (0, self._protocol.fixation.drift_check_every):
            self._since_drift_check = 0
            # Escape may be waiting to be read, and it means something else at a drift check.
            self._waits.obey_keys(scene(self._profile, "rest", "mark"))
            self._waits.check_drift()
        self._since_drift_check += 1

    def _wait_for_scanner(self, block: int) -> None:
        key_s = self._devices.display.now_s()
        if self._course.header.simulated_observer is None:
            key = self._profile.triggers.scanner_key
            self._operator.tell(f"Waiting for the scanner, whose key is {key.upper()}.")
            key_s = self._waits.for_key(key, scene(self._profile, "scanner", "mark"))
        self._devices.triggers.begin({"block": block})
        self._devices.triggers.flipped("scanner", key_s)
        self._event("scanner", {"block": block, "key_s": round(key_s, 6)})

    def _attempt(self, trial: Trial) -> tuple[Attempt, Interrupted | None]:
        """Show and save one. Also returns whatever calls for the operator."""
        course, display, tracker = self._course, self._devices.display, self._devices.tracker
        if faults := preflight.disk_faults(course.path.parent):
            raise InputError(f"{faults[0]} {RESUME}")
        rest = scene(self._profile, "rest", "mark")
        ready_s = display.show(rest) + self._protocol.timing.intertrial_ms / 1000
        direction_deg = self._painter.load(trial)
        voids = self._voids_late_frames
        plan = plan_trial(
            self._protocol, self._profile, trial, self._window, self._refresh_hz, voids
        )
        fields = course.describe(trial)
        self._hold(rest, ready_s - display.show(rest))
        if display.closed:
            raise Quit
        tracker.begin_trial(f"{trial.number}.{fields['attempt']}", str(self._status()))
        self._devices.responder.prepare(trial)
        self._devices.triggers.begin(fields)

        with display.hurried():
            trace = show_attempt(plan, self._devices)
        observed, samples = measure(plan, trace)
        rows = self._log.gaze_rows, self._log.gaze_rows + len(samples)
        observed |= {"cue_direction_deg": direction_deg, "gaze_rows": self._window and rows}
        attempt = new_attempt(**fields, **observed)
        self._save(partial(self._log_triggers, attempt))
        self._save(self._log_pulses)
        self._save(partial(self._log.write_gaze, samples))
        self._save(partial(self._log.write, attempt))
        course.record(attempt)
        self._recordings.attempts += 1
        if trial.number in course.schedule.abandoned:
            self._event("abandoned", {"trial": trial.number})
        if trace.fault and not isinstance(trace.fault, Interrupted):
            raise trace.fault
        tracker.end_trial(fields | {"outcome": attempt.outcome, "correct": attempt.correct})
        if fault := self._devices.triggers.fault:
            raise InputError(f"{fault} {RESUME}")
        command = trace.result.command
        if isinstance(trace.fault, Interrupted) and command != "quit":
            return attempt, trace.fault
        return attempt, Interrupted(command) if command else None

    def _log_triggers(self, attempt: Attempt) -> None:
        triggers = self._devices.triggers
        triggers.end()
        if triggers.sent or triggers.fault:
            data: LogFacts = {"trial": attempt.trial, "attempt": attempt.attempt}
            data["sent"] = [sent._asdict() for sent in triggers.sent]
            data["problem"] = str(triggers.fault) if triggers.fault else None
            self._event("triggers", data)

    def _log_pulses(self) -> None:
        if self._pulses and self._pulses.times_s:
            self._event("pulses", {"times_s": [*self._pulses.times_s]})
            self._pulses.times_s.clear()

    def _between(self, attempt: Attempt, stop: Interrupted | None) -> None:
        """Tell the observer why an attempt failed, or attend to the operator."""
        self._failures = 0 if attempt.outcome == "completed" else self._failures + 1
        words = self._protocol.words
        reason = words.reason(attempt.outcome)
        if stop:
            self._failures = 0
            self._waits.obey(stop.command, stop.reason)
        elif self._failures >= self._protocol.fixation.recalibrate_after:
            failures = fill(words.failures, count=self._failures)
            self._prompt(f"{reason or ''}\n\n{failures}".strip())
        elif reason:
            message = self._painter.message("message", reason, mark=True)
            self._devices.display.show(message)
            self._hold(message, MESSAGE_S)

    def _hold(self, shown: Scene, seconds: float) -> None:
        """Let time pass. A key is timed at the next flip, so with a scanner the flips go on."""
        display = self._devices.display
        if self._pulses is None:
            display.wait(seconds)
            return
        until_s = display.now_s() + seconds
        while display.now_s() < until_s:
            display.show(shown)

    def _prompt(self, text: str) -> None:
        self._failures = 0
        self._waits.prompt(text)

    def _prompt_scene(self, text: str) -> Scene:
        go_on = wording.go_on(self._protocol, self._profile.keys)
        return self._painter.message("prompt", f"{text}\n\n\n{go_on}".strip())

    def _pause_text(self, reason: str) -> str:
        fault = self._fault_text(reason) if reason else ""
        choices = wording.choices(self._profile.keys, self._window is not None)
        self._operator.tell(f"Paused at {self._status()}.\n{choices}")
        return f"{self._protocol.words.paused}\n\n{fault}".strip()

    def _fault_text(self, problem: str) -> str:
        """Tell the operator. By default the screen has it too, as it may cover the terminal."""
        self._operator.warn(problem)
        return fill(self._protocol.words.fault, problem=problem)

    def _event(self, kind: str, data: LogFacts) -> None:
        time_s = round(self._devices.display.now_s(), 6)
        self._log.write(Event(kind=kind, time_s=time_s, data=data))

    def _save(self, write: Callable[[], None]) -> None:
        """Hold an attempt that the disk refuses in memory, while the operator makes room."""
        for tries_left in reversed(range(10)):
            try:
                return write()
            except OSError as error:
                problem = f"{self._log.path}: the last trial cannot be saved: {error.strerror}."
            with suppress(Quit):
                if tries_left:
                    cure = "Free some space, and go on to save it."
                    self._prompt(self._fault_text(f"{problem} {cure}"))
                    continue
            break
        raise InputError(
            f"{problem} Free some space. Earlier trials are saved, and it will resume."
        )

    def _status(self) -> Status:
        course = self._course
        left = len(self._course.schedule)
        return Status(
            log=course.path,
            session=course.header.session,
            done=course.schedule.total - left,
            total=course.schedule.total,
            aborts={outcome: n for outcome, n in course.outcomes.items() if outcome != "completed"},
            abandoned=len(course.schedule.abandoned),
            seconds_left=left * self._busy_s / self._done_now if self._done_now else None,
        )
