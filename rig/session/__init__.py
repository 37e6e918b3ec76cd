"""The session loop, which real and simulated devices share."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.session import Attempt, Event, new_attempt
from metamerlab.rig.checks import preflight
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Devices, TrackerError
from metamerlab.rig.devices.fixation import FixationWindow
from metamerlab.rig.session.course import Course
from metamerlab.rig.session.log_writer import LogWriter
from metamerlab.rig.session.recordings import Recordings
from metamerlab.rig.session.status import Operator, Status
from metamerlab.rig.trial import wording
from metamerlab.rig.trial.attempt import measure, show_attempt
from metamerlab.rig.trial.painter import Painter
from metamerlab.rig.trial.phases import commands, plan_trial, scene

MESSAGE_S = 1.2
RESUME = "Every finished trial is saved. Run the same command again to go on."


class _Quit(Exception):
    """The operator asked to stop, or the window was closed."""


class SessionLoop:
    """Carries out a course on some devices.

    Parameters
    ----------
    refresh_hz
        The rate at which durations are counted.
    strict
        Whether the display passed its preflight. Then a dropped stimulus frame voids the attempt,
        and the gamma ramp is checked again at each block.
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
        self._course, self._devices, self._operator = course, devices, operator
        self._refresh_hz, self._strict = refresh_hz, strict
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
        self._failures = self._since_drift_check = self._done_now = 0
        self._busy_s = 0.0
        self._request = ""

        elapsed = datetime.datetime.now().astimezone() - self._log.header.started
        logged_s = [a.flips_s[-1] + 1 for a in earlier.attempts] if earlier else []
        devices.display.set_clock(max([elapsed.total_seconds() if real_time else 0, *logged_s]))
        if earlier:
            now = {"profile", "refresh_hz", "true_size_deg", "software", "warnings"}
            self._event("resume", course.header.model_dump(mode="json", include=now))

    def run(self, max_trials: int | None = None) -> Status:
        """Go on until the session is complete, the operator quits, or `max_trials` are done."""
        for problem in self._recordings.fetch():
            self._operator.warn(problem)
        try:
            with suppress(_Quit):
                self._blocks(max_trials)
        except BaseException as error:
            with suppress(InputError, OSError):  # The first fault is the one to report.
                self._event("end", {"complete": False, "error": str(error) or repr(error)})
                self._recordings.fetch()
            if isinstance(error, TrackerError):
                raise TrackerError(f"{error} {RESUME}") from None
            raise
        self._show("Thank you. Saving…")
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
        self._operator.progress(self._status())
        self._recordings.open()
        self._calibrate()
        question = self._course.experiment.selection.listed.question
        self._prompt(wording.instructions(self._protocol, self._profile.keys, question))
        while schedule and self._done_now != max_trials:
            trial = self._course.next()
            if trial.block != block:
                if block is not None or trial.block == 0:
                    self._prompt(wording.block_opening(trial.block, schedule.blocks))
                block = trial.block
                self._begin_block(block)
            began_s = self._devices.display.now_s()
            left = len(schedule)
            attempt = self._attempt(trial)
            self._busy_s += self._devices.display.now_s() - began_s
            self._done_now += left - len(schedule)
            self._operator.progress(self._status())
            if schedule:
                self._between(attempt)

    def _begin_block(self, block: int) -> None:
        if self._strict and (faults := preflight.gamma_faults(self._devices.display.gamma_ramp())):
            raise InputError(f"{faults[0]} It changed during the last block. {RESUME}")
        self._event("block", {"block": block})
        self._since_drift_check = 0

    def _attempt(self, trial: Trial) -> Attempt:
        course, display, tracker = self._course, self._devices.display, self._devices.tracker
        if faults := preflight.disk_faults(course.path.parent):
            raise InputError(f"{faults[0]} {RESUME}")
        rest = scene(self._profile, "rest", "mark")
        ready_s = display.show(rest) + self._protocol.timing.intertrial_ms / 1000
        direction_deg = self._painter.load(trial)
        plan = plan_trial(
            self._protocol, self._profile, trial, self._window, self._refresh_hz, self._strict
        )
        fields = course.describe(trial)
        tracker.begin_trial(f"{trial.number}.{fields['attempt']}", str(self._status()))
        if self._since_drift_check in (0, self._protocol.fixation.drift_check_every):
            self._since_drift_check = 0
            for kind, report in tracker.check_drift():
                self._event(kind, report)
        self._since_drift_check += 1
        display.wait(ready_s - display.show(rest))
        if display.closed:
            raise _Quit
        self._devices.responder.prepare(trial)

        trace = show_attempt(plan, self._devices)
        observed, samples = measure(plan, trace)
        rows = self._log.gaze_rows, self._log.gaze_rows + len(samples)
        observed |= {"cue_direction_deg": direction_deg, "gaze_rows": self._window and rows}
        attempt = new_attempt(**fields, **observed)
        self._save(partial(self._log.write_gaze, samples))
        self._save(partial(self._log.write, attempt))
        course.record(attempt)
        self._recordings.attempts += 1
        if trial.number in course.schedule.abandoned:
            self._event("abandoned", {"trial": trial.number})
        if trace.fault:
            raise trace.fault
        tracker.end_trial(fields | {"outcome": attempt.outcome, "correct": attempt.correct})
        self._request = trace.result.command or ""
        return attempt

    def _between(self, attempt: Attempt) -> None:
        """Tell the observer why an attempt failed, and do what the operator asked."""
        self._failures = 0 if attempt.outcome == "completed" else self._failures + 1
        reason = wording.REASONS.get(attempt.outcome)
        if self._request == "quit":
            raise _Quit
        if self._request == "recalibrate":
            self._calibrate()
        elif self._request == "pause":
            self._event("pause", {})
            self._prompt(f"Paused.\n\n{self._status()}")
        elif self._failures >= self._protocol.fixation.recalibrate_after:
            self._prompt(f"{reason}\n\nThe last {self._failures} attempts failed.")
        elif reason:
            self._show(reason)
            self._devices.display.wait(MESSAGE_S)

    def _show(self, text: str) -> None:
        self._devices.display.show(scene(self._profile, "message", text=text))

    def _prompt(self, text: str) -> None:
        """Wait for the key that goes on, recalibrating or quitting if that is asked for."""
        keys, devices = self._profile.keys, self._devices
        choices = wording.choices(keys, self._window is not None)
        prompt = scene(self._profile, "prompt", text=f"{text}\n\n\n{choices}")
        self._failures = 0
        while True:
            devices.display.show(prompt)
            pressed = {key.name for key in devices.responder.keys(prompt)}
            asked = {commands(keys).get(name) for name in pressed}
            if "quit" in asked or devices.display.closed:
                raise _Quit
            if "recalibrate" in asked:
                self._calibrate()
            elif keys.proceed in pressed:
                return

    def _calibrate(self) -> None:
        self._failures = 0
        if report := self._devices.tracker.calibrate():
            self._event("calibration", report)

    def _event(self, kind: str, data: dict[str, JsonValue]) -> None:
        time_s = round(self._devices.display.now_s(), 6)
        self._log.write(Event(kind=kind, time_s=time_s, data=data))

    def _save(self, write: Callable[[], None]) -> None:
        """Hold an attempt that the disk refuses in memory, while the operator makes room."""
        for tries_left in reversed(range(10)):
            try:
                return write()
            except OSError as error:
                problem = f"{self._log.path}: the last trial cannot be saved: {error.strerror}."
            with suppress(_Quit):
                if tries_left:
                    self._operator.warn(problem)
                    self._prompt(f"{problem} Free some space, and go on to save it.")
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
