"""An SR Research EyeLink, through pylink, at the profile's address and no other."""

import re
import secrets
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from itertools import chain, count
from math import nan
from pathlib import Path
from typing import Any

import pylink

from metamerlab.experiment.layout import Layout
from metamerlab.formats.files import staging
from metamerlab.formats.profile.devices import KeySettings, TrackerSettings
from metamerlab.rig.backends.eyelink_graphics import DRIFT_KEYS, SETUP_KEYS, CalibrationGraphics
from metamerlab.rig.devices import (
    Display,
    Interrupted,
    LogFacts,
    Responder,
    Sample,
    Tracker,
    TrackerError,
)

LOST = (nan, nan, nan)
TRIES = 3
"""For a change of mode, which a host that is still busy with the last one refuses."""
EVENTS = "LEFT,RIGHT,FIXATION,SACCADE,BLINK,BUTTON,INPUT"
SAMPLES = "LEFT,RIGHT,GAZE,GAZERES,AREA,STATUS"
CHECKS = re.compile(rb"(?:!CAL VALIDATION|DRIFTCORRECT) [ -~]+")
"""The host's own messages on each validation and drift check, which an EDF holds as plain text."""


def plain(text: str) -> str:
    """One short line of ASCII, since the host neither checks nor truncates a message."""
    return re.sub(r"[^\w .,:=+()!-]", "_", text, flags=re.ASCII)[:119]


def _position(eye: Any) -> tuple[float, float, float]:
    (x, y), pupil = eye.getGaze(), eye.getPupilSize()
    # Missing gaze is -32768 on the link and 1e8 in files. NaN fails these comparisons too.
    return (x, y, pupil) if pupil > 0 and -32768 < x < 1e5 and -32768 < y < 1e5 else LOST


class EyeLinkTracker(Tracker):
    """Connects when it is made. The calls follow the order in SR Research's programmer's guide."""

    def __init__(
        self,
        settings: TrackerSettings,
        layout: Layout,
        display: Display,
        responder: Responder,
        keys: KeySettings | None = None,
        watch: Callable[[Any], Any] = lambda link: link,
    ) -> None:
        """`watch` may put something that notes each call around pylink's connection."""
        if settings.address is None:  # pylink would dial an address of its own choice.
            raise TrackerError("The rig profile gives no tracker.address. Add the host PC's.")
        self._settings, self._layout, self._clock = settings, layout, display.now_s
        self._offset_s = self._newest_ms = 0.0
        self._fault: RuntimeError | None = None
        try:
            self._link = watch(pylink.EyeLink(str(settings.address)))
        except RuntimeError as error:
            raise TrackerError(
                f"No EyeLink answers at {settings.address}: {error}. Start the host program, and "
                "check the cable and tracker.address in the rig profile."
            ) from None
        self._graphics = CalibrationGraphics(
            layout, display, responder, keys or KeySettings(), self._link
        )
        pylink.openGraphicsEx(self._graphics)

    @contextmanager
    def _doing(self, what: str, *, can_go_on: bool = False) -> Iterator[None]:
        """pylink reports a failure as RuntimeError, or only by having lost its connection."""
        try:
            yield
            if not self._link.isConnected():
                raise RuntimeError("the link is closed")
        except RuntimeError as error:
            failure = f"The EyeLink at {self._settings.address} failed while {what}: {error}."
            if not self._link.isConnected():
                raise TrackerError(f"{failure} Check the host program and the cable.") from None
            if can_go_on:
                advice = "Try again. If the host program was restarted, quit and run again."
                raise Interrupted(reason=f"{failure} {advice}") from None
            raise TrackerError(f"{failure} Restart the host program.") from None

    def _from_offline(self, change_mode: Callable[[], int]) -> None:
        """Try a few times, as the vendor's examples do."""
        for tries_left in reversed(range(TRIES)):
            self._link.setOfflineMode()
            try:
                _succeed(change_mode())
                return
            except RuntimeError:
                if not tries_left or not self._link.isConnected():
                    raise
            pylink.msecDelay(50)

    def new_recording(self) -> str:
        # A host overwrites a file of the same name without asking. There are 2e11 of these.
        return "".join(secrets.choice(string.ascii_uppercase) for _ in range(8)) + ".EDF"

    def open_recording(self, name: str, session_id: str) -> LogFacts:
        link, screen = self._link, self._layout.screen
        with self._doing(f"opening {name}"):
            _succeed(link.openDataFile(name))
            link.setOfflineMode()
            host = link.getTrackerVersionString()
            version = re.search(r"(\d+)[\d.]*\s*$", host)
            remote = link.getTrackerVersion() >= 3 and version and int(version[1]) >= 4
            commands = self._commands(SAMPLES + (",HTARGET" if remote else ""))
            refused = [command for command in commands if link.sendCommand(command)]
            link.sendMessage(f"DISPLAY_COORDS 0 0 {screen.width_px - 1} {screen.height_px - 1}")
            link.sendMessage(plain(f"SESSION {session_id}"))
        return {"host": host, "refused": "; ".join(refused) or None}

    def _commands(self, samples: str) -> list[str]:
        settings, screen = self._settings, self._layout.screen
        area = f"{settings.calibration_area:g} {settings.calibration_area:g}"
        right_mm, top_mm = 10 * screen.width_cm / 2, 10 * screen.height_cm / 2
        return [
            f"file_event_filter = {EVENTS},MESSAGE",
            f"file_sample_data = {samples}",
            f"link_event_filter = {EVENTS}",
            f"link_sample_data = {samples}",
            *([f"sample_rate = {settings.rate_hz}"] if settings.rate_hz else []),
            f"screen_pixel_coords = 0 0 {screen.width_px - 1} {screen.height_px - 1}",
            # The host's errors and speeds in degrees rest on these two.
            f"screen_phys_coords = {-right_mm:.1f} {top_mm:.1f} {right_mm:.1f} {-top_mm:.1f}",
            f"screen_distance = {10 * screen.distance_cm:.0f}",
            f"calibration_area_proportion = {area}",
            f"validation_area_proportion = {area}",
            f"calibration_type = {settings.calibration}",  # Last: it lays out the targets.
        ]

    def fetch_recording(self, name: str, to: Path, session_id: str, attempts: int) -> LogFacts:
        with staging(to.parent) as folder:
            try:
                self._link.setOfflineMode()
                pylink.msecDelay(500)
                with suppress(RuntimeError):  # After a crash, the host may have closed it already.
                    self._link.closeDataFile()
                with chdir(folder):  # The library's own paths are bytes, in an unknown encoding.
                    size = self._link.receiveDataFile(name, name)
                content = Path(folder, name).read_bytes()
            except FileNotFoundError:
                return {"problem": "it could not be fetched (nothing arrived)"}
            except RuntimeError as error:
                return {"problem": f"it could not be fetched ({error})"}
            if size != len(content) or not content:
                return {"problem": f"only {len(content)} of its {size} bytes arrived"}
            spares = (to.with_stem(f"{to.stem}-{k}") for k in count(2))
            to = next(p for p in chain([to], spares) if not p.exists() or p.read_bytes() == content)
            Path(folder, name).replace(to)
        sessions = {found.decode() for found in re.findall(rb"SESSION ([0-9a-f]{32})", content)}
        trials = content.count(b"TRIALID ")
        problem = None
        if sessions != {session_id}:
            problem = "it is not a recording of this session alone"
        elif trials not in (attempts, attempts + 1):  # One more may have been cut off.
            problem = f"it holds {trials} attempts, where the log has {attempts}"
        report: LogFacts = {"file": to.name, "bytes": size, "attempts": trials, "problem": problem}
        return report | {"checks": [line.decode() for line in CHECKS.findall(content)]}

    def calibrate(self) -> LogFacts:
        with self._doing("calibrating", can_go_on=True):
            try:
                with self._graphics.listening(SETUP_KEYS):
                    self._link.doTrackerSetup()
            except RuntimeError as error:
                self._link.exitCalibration()
                if not _is_escape(error):
                    raise
            finally:
                self._link.setOfflineMode()
            return {"message": self._link.getCalibrationMessage()}

    def begin_trial(self, label: str, status: str) -> None:
        with self._doing("starting a trial"):
            self._link.setOfflineMode()
            self._link.sendMessage(plain(f"TRIALID {label}"))
            self._link.sendCommand(f"record_status_message '{plain(status)[:78]}'")

    def check_drift(self) -> list[tuple[str, LogFacts]]:
        with self._doing("checking drift", can_go_on=True):
            try:
                self._from_offline(self._drift_check)
            finally:
                self._link.setOfflineMode()
            message = self._link.getCalibrationMessage()
        return [("drift_check", {"message": message, "offset_deg": None})]

    def _drift_check(self) -> int:
        """We open the set-up ourselves, so that it is logged as one."""
        x, y = map(round, self._layout.fixation_px)
        self._graphics.draw_cal_target(x, y)
        try:
            with self._graphics.listening(DRIFT_KEYS):
                status: int = self._link.doDriftCorrect(x, y, 0, 0)
        except RuntimeError as error:
            if not _is_escape(error):
                raise
            status = pylink.ESC_KEY
        if status == pylink.ESC_KEY:  # pylink's manual says that this is returned, and 2.2 raises.
            raise Interrupted("recalibrate")
        return status

    def start(self) -> None:
        with self._doing("starting to record"):
            self._from_offline(self._start_recording)
            began_s = self._clock()
            pylink.pumpDelay(100)
            self._offset_s = self._clock() - self._link.trackerTimeUsec() / 1e6
            self._newest_ms = 1000 * (began_s - self._offset_s)

    def _start_recording(self) -> int:
        self.drain()  # Whatever came during a set-up or a pause, and the gap if it overflowed.
        self._fault = None
        return int(self._link.startRecording(1, 1, 1, 1))

    def drain(self) -> Sequence[Sample]:
        link = self._link
        offset_s = self._offset_s
        samples = []
        try:
            while kind := link.getNextData():
                if kind == pylink.SAMPLE_TYPE:
                    sample = link.getFloatData()
                    left = _position(sample.getLeftEye()) if sample.isLeftSample() else LOST
                    right = _position(sample.getRightEye()) if sample.isRightSample() else LOST
                    time_ms = self._newest_ms = sample.getTime()
                    samples.append((time_ms / 1000 + offset_s, time_ms, *left, *right))
                elif kind == pylink.LOSTDATAEVENT:  # Gaze that was never seen is not fixation.
                    time_ms = self._newest_ms  # The event has no time of its own.
                    samples.append((time_ms / 1000 + offset_s, time_ms, *LOST, *LOST))
        except RuntimeError as error:  # The trial ends on stale samples, and `stop` reports this.
            self._fault = error
        return samples

    def mark(self, text: str) -> None:
        try:
            self._link.sendMessage(f"PHASE {text}")
        except RuntimeError as error:
            self._fault = error

    def stop(self) -> None:
        with self._doing("recording", can_go_on=True):
            try:
                with self._graphics.listening(SETUP_KEYS):  # It may wait at the host's Abort menu.
                    status = self._link.isRecording()  # 0 while all is well.
            finally:
                self._link.stopRecording()
            pylink.msecDelay(20)  # The last samples are still on their way, through its filter.
            if status:
                raise RuntimeError(f"the recording was stopped at the host (code {status})")
            if self._fault:
                raise self._fault

    def end_trial(self, variables: Mapping[str, object]) -> None:
        with self._doing("ending a trial"):
            for name, value in variables.items():
                for k, item in enumerate(value, 1) if isinstance(value, tuple) else [("", value)]:
                    self._link.sendMessage(plain(f"!V TRIAL_VAR {name}{k} {item}"))
                    pylink.msecDelay(1)  # The host drops messages that come too thickly.
            self._link.sendMessage("TRIAL_RESULT 0")

    def close(self) -> None:
        pylink.closeGraphics()
        with suppress(RuntimeError):
            self._link.close()


def _succeed(status: int | None) -> None:
    if status:
        raise RuntimeError(f"error code {status}")


def _is_escape(error: RuntimeError) -> bool:
    return "Escape" in str(error)
