"""An SR Research EyeLink, through pylink, at the profile's address and no other."""

import re
import secrets
import string
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from itertools import chain, count
from math import nan
from pathlib import Path
from typing import Any

import pylink

from metamerlab.experiment.layout import Layout
from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.rig.backends.eyelink_graphics import CalibrationGraphics
from metamerlab.rig.devices import Display, LogFacts, Responder, Sample, Tracker, TrackerError

LOST = (nan, nan, nan)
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
        self, settings: TrackerSettings, layout: Layout, display: Display, responder: Responder
    ) -> None:
        if settings.address is None:  # pylink would dial an address of its own choice.
            raise TrackerError("The rig profile gives no tracker.address. Add the host PC's.")
        self._settings, self._layout, self._clock = settings, layout, display.now_s
        self._display = display
        self._offset_s = 0.0
        self._fault: RuntimeError | None = None
        try:
            self._link = pylink.EyeLink(str(settings.address))
        except RuntimeError as error:
            raise TrackerError(
                f"No EyeLink answers at {settings.address}: {error}. Start the host program, and "
                "check the cable and tracker.address in the rig profile."
            ) from None
        graphics = CalibrationGraphics(layout, display, responder, self._link.exitCalibration)
        pylink.openGraphicsEx(graphics)

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        """pylink reports a failure as RuntimeError, or only by having lost its connection."""
        try:
            yield
            if not self._link.isConnected():
                raise RuntimeError("the link is closed")
        except RuntimeError as error:
            raise TrackerError(
                f"The EyeLink at {self._settings.address} failed while {what}: {error}. Check the "
                "host program and the cable."
            ) from None

    def new_recording(self) -> str:
        # A host overwrites a file of the same name without asking. There are 2e11 of these.
        return "".join(secrets.choice(string.ascii_uppercase) for _ in range(8)) + ".EDF"

    def open_recording(self, name: str, session_id: str) -> None:
        link, settings, screen = self._link, self._settings, self._layout.screen
        corners = f"0 0 {screen.width_px - 1} {screen.height_px - 1}"
        area = f"{settings.calibration_area:g} {settings.calibration_area:g}"
        with self._doing(f"opening {name}"):
            _succeed(link.openDataFile(name))
            link.setOfflineMode()
            version = re.search(r"(\d+)[\d.]*\s*$", link.getTrackerVersionString())
            remote = link.getTrackerVersion() >= 3 and version and int(version[1]) >= 4
            samples = SAMPLES + (",HTARGET" if remote else "")
            for command in (
                f"file_event_filter = {EVENTS},MESSAGE",
                f"file_sample_data = {samples}",
                f"link_event_filter = {EVENTS}",
                f"link_sample_data = {samples}",
                *([f"sample_rate = {settings.rate_hz}"] if settings.rate_hz else []),
                f"screen_pixel_coords = {corners}",
                f"calibration_area_proportion = {area}",
                f"validation_area_proportion = {area}",
                f"calibration_type = {settings.calibration}",  # Last: it lays out the targets.
            ):
                link.sendCommand(command)
            link.sendMessage(f"DISPLAY_COORDS {corners}")
            link.sendMessage(plain(f"SESSION {session_id}"))

    def fetch_recording(self, name: str, to: Path, session_id: str, attempts: int) -> LogFacts:
        with tempfile.TemporaryDirectory(prefix=".transfer-", dir=to.parent) as folder:
            try:
                self._link.setOfflineMode()
                pylink.msecDelay(500)
                with suppress(RuntimeError):  # After a crash, the host may have closed it already.
                    self._link.closeDataFile()
                with chdir(folder):  # The library's own paths are bytes, in an unknown encoding.
                    size = self._link.receiveDataFile(name, name)
                content = Path(folder, name).read_bytes()
            except (RuntimeError, FileNotFoundError) as error:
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

    def calibrate(self) -> LogFacts | None:
        with self._doing("calibrating"):
            try:
                self._link.doTrackerSetup()
            except RuntimeError:
                self._link.exitCalibration()
                if not self._display.closed:
                    raise
            return None if self._display.closed else self._last_result()

    def _last_result(self) -> LogFacts:
        result = self._link.getCalibrationResult()
        return {"message": self._link.getCalibrationMessage(), "result": result}

    def begin_trial(self, label: str, status: str) -> None:
        with self._doing("starting a trial"):
            self._link.setOfflineMode()
            self._link.sendMessage(plain(f"TRIALID {label}"))
            self._link.sendCommand(f"record_status_message '{plain(status)[:78]}'")

    def check_drift(self) -> list[tuple[str, LogFacts]]:
        x, y = map(round, self._layout.fixation_px)
        events: list[tuple[str, LogFacts]] = []
        while not self._display.closed:
            with self._doing("checking drift"):
                try:
                    status = self._link.doDriftCorrect(x, y, 1, 1)
                except RuntimeError:
                    if not self._display.closed:
                        raise
                if self._display.closed:  # Which cut the check short.
                    break
                if status != pylink.ESC_KEY:
                    _succeed(status)
                    return [*events, ("drift_check", self._last_result() | {"offset_deg": None})]
                events.append(("calibration", self._last_result()))  # The operator went to set-up.
        return events

    def start(self) -> None:
        self._fault = None
        with self._doing("starting to record"):
            self._link.setOfflineMode()
            self.drain()
            _succeed(self._link.startRecording(1, 1, 1, 1))
            pylink.pumpDelay(100)
            self._offset_s = self._clock() - self._link.trackerTimeUsec() / 1e6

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
                    time_ms = sample.getTime()
                    samples.append((time_ms / 1000 + offset_s, time_ms, *left, *right))
                elif kind == pylink.LOSTDATAEVENT:  # Gaze that was never seen is not fixation.
                    now_s = samples[-1][0] if samples else self._clock()
                    samples.append((now_s, 1000 * (now_s - offset_s), *LOST, *LOST))
        except RuntimeError as error:  # The trial ends on stale samples, and `stop` reports this.
            self._fault = error
        return samples

    def mark(self, text: str) -> None:
        try:
            self._link.sendMessage(f"PHASE {text}")
        except RuntimeError as error:
            self._fault = error

    def stop(self) -> None:
        with self._doing("recording"):
            status = self._link.isRecording()  # 0 while all is well.
            self._link.stopRecording()
            pylink.msecDelay(10)  # The last samples are still on their way.
            _succeed(status)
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
