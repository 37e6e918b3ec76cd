"""A stand-in for `pylink.EyeLink`, and for the host behind it. It opens no connection.

Each behavior has its source beside it:

- [dummy]: seen in pylink 2.2's dummy mode. `support.eyelink_contract` compares the two.
- [shim]: the same, with the C library's `do_drift_correct` replaced by one that returns a code.
- [manual]: pylink's docstrings.
- [guide]: SR Research's Programmer's Guide and INI files, as public scripts quote them.
- [scripts]: what public experiments that ran on trackers do or guard against. They are copies of
  SR Research's PsychoPy examples, and PyGaze.
- [assumed]: no source says. The adapter must cope with it, but must not depend on it.

An `assert` is no behavior of a tracker. It marks a call that is out of the documented order, which
a tracker might silently mishandle. Files are kept in a folder, as a host's would be, so they
outlive the process. They hold the messages only.
"""

import contextlib
import gzip
import io
import math
import re
from collections import deque
from pathlib import Path

import numpy as np

with contextlib.redirect_stdout(io.StringIO()):
    import pylink

ADDRESS = "127.0.0.1"
MISSING = -32768.0
SETTINGS = {
    "file_event_filter", "file_sample_data", "link_event_filter", "link_sample_data",
    "screen_pixel_coords", "screen_phys_coords", "screen_distance", "calibration_type",
}  # fmt: skip
OPTIONAL = {"sample_rate", "calibration_area_proportion", "validation_area_proportion"}
HOST_EPOCH_MS = 7_000_000
LOST_DATA = 0x3F
QUEUE_S = 2
"""[guide] The link's queue holds 2 to 10 s."""
POLL_S = 0.01
MAX_POLLS = 20_000
NO_LINK = "Link terminated or tracker not connected"
DRIFT_ERRORS = {27: "Escape key pressed", 0x7FFF: "Terminate key pressed"}
INVALID_MODE = "Invalid tracker mode"


def link_sample(time_ms, left, right):
    """pylink's own `Sample`, for eyes given as (x, y, pupil) or None."""
    flags = 0x8000 * (left is not None) + 0x4000 * (right is not None)
    x, y, pupil = zip(*(eye or (MISSING, MISSING, 0) for eye in (left, right)), strict=True)
    pair = (0, 0)
    return pylink.Sample(time_ms, 200, flags, pair, pair, pair, pair, pupil, x, y, *[0] * 23)


class FakeEyeLink:
    """`gaze(seconds into the recording)` gives (left, right), an event's code, or None."""

    def __init__(self, host, display, gaze, rate_hz=500):
        self.host = Path(host).resolve()
        self.display, self.gaze, self.rate_hz = display, gaze, rate_hz
        self.host.mkdir(exist_ok=True)
        self.graphics = self.file = self.recording_since = self.trial = None
        self.connected = self.calibrated = self.leaving = False
        self.mode = pylink.IN_UNKNOWN_MODE
        self.settings, self.messages, self.delivered = {}, [], []
        self.drift_checks = self.setups = self.recordings = 0
        self.next_sample = self.stopped_s = self.offline_s = 0
        self.queue = deque()
        self.version = "EYELINK CL 5.15"
        """[scripts] It ends in 4 for an EyeLink 1000, 5 for a 1000 Plus, 6 for a Portable Duo."""
        self.rates_hz = (250, 500, 1000, 2000)
        self.epoch_ms = HOST_EPOCH_MS
        self.filter_level = 1
        """[guide] Each level delays the link by one sample."""
        self.host_operator = True
        """Whether someone at the host PC calibrates, and accepts drift checks."""
        self.drift_results = []
        """What the next drift checks come to at once: a code of the C library's, or a message."""
        self.failed_starts = 0
        """How many of the next recordings do not start."""
        self.drop_out_at = self.abort_at = None
        """(the recording's number, seconds into it): the link dies, or the host stops recording."""

    def install(self, patch):
        """Take pylink's place. `patch` is `monkeypatch.setattr` or `setattr`."""
        patch(pylink, "EyeLink", self.connect)
        patch(pylink, "openGraphicsEx", lambda graphics: setattr(self, "graphics", graphics))
        patch(pylink, "closeGraphics", lambda: None)
        for delay in ("pumpDelay", "msecDelay"):
            patch(pylink, delay, lambda ms: self.display.wait(ms / 1000))
        return self

    def connect(self, trackeraddress):
        assert trackeraddress == ADDRESS
        self.connected = True
        return self

    def restart(self):
        """[manual] Its clock counts from the program's start. [assumed] The link dies with it."""
        self.connected = self.calibrated = False
        self.epoch_ms = -1000 * math.floor(self.display.now_s())
        self.file = self.trial = self.recording_since = self.drop_out_at = None
        self.settings, self.stopped_s = {}, -math.inf
        self.queue.clear()

    def _due(self, moment):
        if not moment or self.recording_since is None:
            return False
        return (self.recordings, self.display.now_s() - self.recording_since) >= moment

    def _alive(self):
        if self._due(self.drop_out_at):
            self.connected = False
        if self._due(self.abort_at):
            self.stopped_s, self.abort_at = self.display.now_s(), None
        return self.connected

    def isConnected(self):
        return int(self._alive())  # [manual] 1 for a normal connection. [dummy] 0 once closed.

    def getCurrentMode(self):
        return self.mode if self._alive() else pylink.IN_DISCONNECT_MODE  # [dummy]

    def getTrackerVersion(self):
        return 3  # [scripts] For every model since the EyeLink II.

    def getTrackerVersionString(self):
        return self.version

    def trackerTimeUsec(self):
        if not self._alive():
            return -1.0  # [dummy]
        return 1000 * self.epoch_ms + 1e6 * self.display.now_s()

    def openDataFile(self, name):
        if not self._alive():
            raise RuntimeError(NO_LINK)  # [dummy]
        if not re.fullmatch(r"\w{1,8}\.EDF", name, re.ASCII):
            raise RuntimeError("Unexpected EOL")  # [dummy]
        assert not (self.host / name).exists(), "a host would overwrite this recording"
        self.file, self.trial = self.host / name, None
        self.file.write_bytes(b"SR_RESEARCH_1000FILE\n")
        return 0

    def setOfflineMode(self):
        if self._alive():  # [dummy] It says nothing of a dead link.
            assert self.recording_since is None
            self.mode, self.offline_s = pylink.IN_IDLE_MODE, self.display.now_s()

    def sendCommand(self, command_text):
        if not self._alive():
            raise RuntimeError(NO_LINK)  # [dummy]
        assert self.mode == pylink.IN_IDLE_MODE and self.file and command_text.isascii()
        if re.fullmatch(r"record_status_message '[^'\n]{1,79}'", command_text):
            return 0
        name, value = re.fullmatch(r"(\w+) = ([-\w ,.]+)", command_text).groups()
        assert name in SETTINGS | OPTIONAL
        if name == "sample_rate" and int(value) not in self.rates_hz:
            return -1  # [manual] It returns the command's result. [assumed] The code.
        self.settings[name] = value
        return 0

    def sendMessage(self, message_text, offset=0):
        if not self._alive():
            return 0  # [dummy] It says nothing of a dead link.
        assert self.file and re.fullmatch(r"[A-Z!][ -~]{0,118}", message_text), message_text
        if message_text.startswith("TRIALID"):
            assert self.mode == pylink.IN_IDLE_MODE and self.trial is None and self.calibrated
            self.trial = message_text
        elif message_text.startswith(("!V TRIAL_VAR", "TRIAL_RESULT")):
            assert self.trial and self.recording_since is None
            self.trial = None if message_text == "TRIAL_RESULT 0" else self.trial
        self.messages.append((self.display.now_s(), message_text))
        self._store(message_text)
        return 0

    def _store(self, text):
        if self._alive():
            with self.file.open("ab") as file:
                file.write(text.encode() + b"\0")

    def _poll(self):
        try:
            return self.graphics.get_input_key()
        except BaseException as error:
            raise AssertionError("[dummy] pylink dies of a segmentation fault") from error

    def _keys(self, at_host):
        """[dummy] It polls the graphics. After a while, someone at the host presses `at_host`."""
        at_host = list(at_host) if self.host_operator else []
        self.leaving = False
        # [dummy] First it throws keys away until none comes.
        assert not all(self._poll() for _ in range(1000)), "pylink would hang"
        for poll in range(MAX_POLLS):
            self.display.wait(POLL_S)
            keys = self._poll()
            if not self._alive():
                return
            yield from (key.__key__ for key in keys)
            if self.leaving:
                raise RuntimeError(DRIFT_ERRORS[27])  # [dummy]
            if at_host and poll:
                yield at_host.pop(0)
        raise AssertionError("nothing gets the operator out of this screen")

    def doTrackerSetup(self):
        if not self._alive():
            return  # [dummy]
        assert self.settings.keys() >= SETTINGS and self.recording_since is None
        assert any(text.startswith("DISPLAY_COORDS") for _, text in self.messages)
        self.mode, self.setups = pylink.IN_SETUP_MODE, self.setups + 1  # [dummy]
        self.graphics.setup_cal_display()  # [dummy] It opens and closes with these two.
        try:
            for key in self._keys(b"cvo"):
                if key == pylink.TERMINATE_KEY:
                    raise RuntimeError(DRIFT_ERRORS[key])  # [dummy]
                if key in (pylink.ESC_KEY, ord("o")):  # [dummy] for Escape, [scripts] for O.
                    self.calibrated = True
                    return
                if key in (ord("c"), ord("v")):
                    self._targets(validating=key == ord("v"))
        finally:
            self.graphics.exit_cal_display()

    def _targets(self, validating):
        self.mode = pylink.IN_SETUP_MODE | pylink.IN_TARGET_MODE  # [manual]
        self.graphics.setup_cal_display()  # [manual] Before each calibration or validation.
        self._poll()
        self.graphics.draw_cal_target(10, 20)
        self.graphics.erase_cal_target()
        self.graphics.clear_cal_display()
        if validating:  # The line is as in real EDFs.
            self._store("!CAL VALIDATION HV9 R RIGHT GOOD ERROR 0.31 avg. 0.52 max")
        self.mode = pylink.IN_SETUP_MODE

    def exitCalibration(self):
        self.leaving = True  # [dummy] It ends a call that is under way, and no later one.

    def getCalibrationMessage(self):
        return "a simulated result" if self._alive() else ""  # [dummy] for a dead link.

    def doDriftCorrect(self, x, y, draw, allow_setup):
        if not isinstance(x, int) or not isinstance(y, int):
            raise TypeError("'float' object cannot be interpreted as an integer")  # [dummy]
        if not self._alive():
            return 0  # [dummy] Just as if it had been accepted.
        assert self.calibrated and self.recording_since is None
        self.drift_checks += 1
        self.mode = pylink.IN_SETUP_MODE | pylink.IN_TARGET_MODE | pylink.IN_DRIFTCORR_MODE
        if draw:  # [dummy] These four, and none of them without `draw`.
            self.graphics.setup_cal_display()
            self.graphics.draw_cal_target(x, y)
        result = self.drift_results.pop(0) if self.drift_results else self._drift_result()
        if draw:
            self.graphics.erase_cal_target()
            self.graphics.exit_cal_display()
        if result == pylink.ESC_KEY and allow_setup:
            self.doTrackerSetup()  # [manual]
        if result:  # [shim] It raises, though the manual says that it returns 27.
            raise RuntimeError(DRIFT_ERRORS.get(result, result))  # [dummy] for INVALID_MODE.
        return 0

    def _drift_result(self):
        for key in self._keys(b" "):
            if key in DRIFT_ERRORS:
                return key
            if key in (ord(" "), pylink.ENTER_KEY):  # [scripts]
                break
        return 0

    def startRecording(self, file_samples, file_events, link_samples, link_events):
        if not self._alive():
            return pylink.ABORT_EXPT  # [dummy]
        assert self.mode == pylink.IN_IDLE_MODE and self.trial
        assert file_samples == file_events == link_samples == link_events == 1
        if self.failed_starts:
            self.failed_starts -= 1
            raise RuntimeError("Could not start recording")  # [scripts] They catch a RuntimeError.
        self._receive()
        self.mode, self.stopped_s = pylink.IN_RECORD_MODE, math.inf
        self.recordings, self.next_sample = self.recordings + 1, 0
        self.began_s = self.recording_since = self.display.now_s()
        return 0

    def isRecording(self):
        if not self._alive():
            return pylink.ABORT_EXPT  # [dummy]
        return 0 if self.stopped_s == math.inf else pylink.TRIAL_ERROR  # [manual]

    def stopRecording(self):
        if self._alive():  # [dummy] It says nothing of a dead link.
            assert self.display.now_s() - self.recording_since >= 0.2  # [manual] 100 ms each end.
            self.stopped_s = min(self.stopped_s, self.display.now_s())
            self.mode, self.recording_since = pylink.IN_IDLE_MODE, None

    def _receive(self):
        """Queue what has come over the link by now."""
        delay_s = 0.001 + self.filter_level / self.rate_hz
        until_s = min(self.display.now_s() - delay_s, self.stopped_s)
        while self.recordings and self.began_s + self.next_sample / self.rate_hz <= until_s:
            since_s = self.next_sample / self.rate_hz
            self.next_sample += 1
            if eyes := self.gaze(since_s):
                # As in real recordings, the stamp is whole milliseconds, and repeats at 2000 Hz.
                self.queue.append(
                    (math.floor(self.epoch_ms + 1000 * (self.began_s + since_s)), eyes)
                )
        if len(self.queue) > QUEUE_S * self.rate_hz:  # [guide] The oldest go, and an event says so.
            while len(self.queue) >= QUEUE_S * self.rate_hz:
                self.queue.popleft()
            self.queue.appendleft((None, LOST_DATA))

    def getNextData(self):
        if not self._alive():
            return 0  # [dummy]
        if not self.queue:
            self._receive()
        if not self.queue:
            return 0
        time_ms, eyes = self.queue.popleft()
        self.data = None
        if isinstance(eyes, int):
            return eyes
        self.data = link_sample(time_ms, *eyes)
        self.delivered.append(eyes)
        return pylink.SAMPLE_TYPE

    def getFloatData(self):
        assert self.data, "[guide] the event of lost data has no data to fetch"
        return self.data

    def closeDataFile(self):
        if not self._alive():
            raise RuntimeError("Cannot close file")  # [dummy]
        assert self.mode == pylink.IN_IDLE_MODE
        assert self.display.now_s() - self.offline_s >= 0.499  # [scripts]
        self.file = self.trial = None
        return 0

    def receiveDataFile(self, src, dest):
        if not self._alive():
            raise RuntimeError("Link terminated")  # [dummy]
        assert self.file is None and not Path(dest).exists()
        if not (self.host / src).exists():
            raise RuntimeError("File not found")  # [manual] Dummy mode returns 0, and no file.
        return Path(dest).write_bytes((self.host / src).read_bytes())  # [manual] Its size.

    def close(self):
        self.connected = False
        return 0  # [dummy]


def real_gaze(path):
    """A recording as (rate in Hz, samples × eyes × (x, y, pupil), rows of its fixations).

    Positions are degrees. It is read here, apart from the product's reader, and the fixations are
    the tracker's own.
    """
    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace").read()
    eyes, rate_hz = re.search(r"^SAMPLES\s+GAZE(.*?)RATE\s+([\d.]+)", text, re.M).groups()
    width = 1 + 3 * (("LEFT" in eyes) + ("RIGHT" in eyes))
    lines = [line.split()[:width] for line in text.splitlines() if line[:1].isdigit()]
    rows = np.array([[math.nan if cell == "." else float(cell) for cell in r] for r in lines])
    resolution = np.array(re.findall(r"^END.*RES\s+([\d.]+)\s+([\d.]+)", text, re.M), float)
    samples = rows[:, 1:].reshape(len(rows), -1, 3) / [*np.median(resolution, axis=0), 1]
    spans = np.array(re.findall(r"^EFIX\s+\w\s+(\d+)\s+(\d+)", text, re.M), float)
    return float(rate_hz), samples, [slice(*rows[:, 0].searchsorted(span)) for span in spans]


def steady_gaze(path):
    """A recording's rate, and its fixations of over 150 ms, each centered and all joined up."""
    rate_hz, samples, fixations = real_gaze(path)
    pieces = [samples[rows] for rows in fixations if rows.stop - rows.start > 0.15 * rate_hz]
    centered = [p - p.mean(axis=0) * [1, 1, 0] for p in pieces if np.isfinite(p).all()]
    return rate_hz, np.concatenate(centered)
