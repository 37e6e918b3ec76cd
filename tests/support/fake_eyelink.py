"""A strict stand-in for `pylink.EyeLink`. It opens no connection.

It refuses what a tracker would refuse or silently mishandle. Its files are kept in a folder, as a
host's would be, so they outlive the process. They hold the messages only.
"""

import contextlib
import gzip
import io
import math
import re
from pathlib import Path

import numpy as np

with contextlib.redirect_stdout(io.StringIO()):
    import pylink

ADDRESS = "127.0.0.1"
MISSING = -32768.0
SETTINGS = {
    "file_event_filter", "file_sample_data", "link_event_filter", "link_sample_data",
    "screen_pixel_coords", "calibration_type",
}  # fmt: skip
OPTIONAL = {"sample_rate", "calibration_area_proportion", "validation_area_proportion"}
HOST_EPOCH_MS = 7_000_000


def link_sample(time_ms, left, right):
    """pylink's own `Sample`, for eyes given as (x, y, pupil) or None."""
    flags = 0x8000 * (left is not None) + 0x4000 * (right is not None)
    x, y, pupil = zip(*(eye or (MISSING, MISSING, 0) for eye in (left, right)), strict=True)
    pair = (0, 0)
    return pylink.Sample(time_ms, 200, flags, pair, pair, pair, pair, pupil, x, y, *[0] * 23)


class FakeEyeLink:
    """`gaze(seconds into the recording)` gives (left, right), or None for no sample."""

    def __init__(self, host, display, gaze, rate_hz=500):
        self.host = Path(host).resolve()
        self.display, self.gaze, self.rate_hz = display, gaze, rate_hz
        self.host.mkdir(exist_ok=True)
        self.graphics = self.file = self.recording_since = self.trial = None
        self.connected = self.offline = self.calibrated = False
        self.settings, self.messages, self.delivered = {}, [], []
        self.drift_results, self.drift_checks, self.setups, self.recordings = [], 0, 0, 0
        self.drop_out_at = None
        """(the recording's number, seconds into it)."""
        self.next_sample, self.stopped_s, self.offline_s = 0, 0, 0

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

    def _alive(self):
        if self.drop_out_at and self.recording_since is not None:
            elapsed_s = self.display.now_s() - self.recording_since
            self.connected &= (self.recordings, elapsed_s) < self.drop_out_at
        return self.connected

    def _need_link(self):
        if not self._alive():
            raise RuntimeError("link terminated")

    def isConnected(self):
        return int(self._alive())

    def getTrackerVersion(self):
        return 3

    def getTrackerVersionString(self):
        return "EYELINK CL 5.15"

    def trackerTimeUsec(self):
        return 1000 * HOST_EPOCH_MS + 1e6 * self.display.now_s()

    def openDataFile(self, name):
        self._need_link()
        assert re.fullmatch(r"[A-Z0-9_]{1,8}\.EDF", name)
        assert not (self.host / name).exists(), "a host would overwrite this recording"
        self.file = self.host / name
        self.file.write_bytes(b"SR_RESEARCH_1000FILE\n")
        return 0

    def setOfflineMode(self):
        self._need_link()
        assert self.recording_since is None
        self.offline, self.offline_s = True, self.display.now_s()

    def sendCommand(self, command_text):
        self._need_link()
        assert self.offline and self.file and command_text.isascii()
        if re.fullmatch(r"record_status_message '[^'\n]{1,79}'", command_text):
            return 0
        name, value = re.fullmatch(r"(\w+) = ([\w ,.]+)", command_text).groups()
        assert name in SETTINGS | OPTIONAL
        self.settings[name] = value
        return 0

    def sendMessage(self, message_text, offset=0):
        self._need_link()
        assert self.file and re.fullmatch(r"[A-Z!][ -~]{0,118}", message_text), message_text
        if message_text.startswith("TRIALID"):
            assert self.offline and self.trial is None and self.calibrated
            self.trial = message_text
        elif message_text.startswith(("!V TRIAL_VAR", "TRIAL_RESULT")):
            assert self.trial and self.recording_since is None
            self.trial = None if message_text == "TRIAL_RESULT 0" else self.trial
        self.messages.append((self.display.now_s(), message_text))
        self._store(message_text)
        return 0

    def _store(self, text):
        with self.file.open("ab") as file:
            file.write(text.encode() + b"\0")

    def doTrackerSetup(self):
        self._need_link()
        assert isinstance(self.graphics, pylink.EyeLinkCustomDisplay)
        assert self.settings.keys() >= SETTINGS and self.recording_since is None
        assert any(text.startswith("DISPLAY_COORDS") for _, text in self.messages)
        self.graphics.setup_cal_display()
        self.graphics.draw_cal_target(10, 20)
        self.graphics.erase_cal_target()
        self.graphics.exit_cal_display()
        self._store("!CAL VALIDATION HV9 R RIGHT GOOD ERROR 0.31 avg. 0.52 max")
        self.calibrated, self.offline, self.setups = True, False, self.setups + 1

    def exitCalibration(self):
        pass

    def getCalibrationMessage(self):
        return "a simulated result"

    def getCalibrationResult(self):
        return 0

    def doDriftCorrect(self, x, y, draw, allow_setup):
        self._need_link()
        assert type(x) is type(y) is int and self.trial and self.recording_since is None
        self.drift_checks, self.offline = self.drift_checks + 1, False
        return self.drift_results.pop(0) if self.drift_results else 0

    def startRecording(self, file_samples, file_events, link_samples, link_events):
        self._need_link()
        assert self.offline and self.trial
        assert file_samples == file_events == link_samples == link_events == 1
        self.offline, self.recording_since, self.stopped_s = False, self.display.now_s(), math.inf
        self.recordings, self.next_sample = self.recordings + 1, 0
        self.began_s = self.recording_since
        return 0

    def isRecording(self):
        return 0 if self._alive() and self.recording_since is not None else -1

    def stopRecording(self):
        self._need_link()
        assert self.display.now_s() - self.recording_since >= 0.2
        self.recording_since, self.stopped_s = None, self.display.now_s()

    def getNextData(self):
        while self.recordings and self._alive():
            since_s = self.next_sample / self.rate_hz
            if self.began_s + since_s > min(self.display.now_s() - 0.002, self.stopped_s):
                break
            self.next_sample += 1
            eyes = self.gaze(since_s)
            if isinstance(eyes, int):
                return eyes  # An event.
            if eyes:
                # As on a real link, the stamp is whole milliseconds, and repeats at 2000 Hz.
                time_ms = math.floor(HOST_EPOCH_MS + 1000 * (self.began_s + since_s))
                self.data = link_sample(time_ms, *eyes)
                self.delivered.append(eyes)
                return pylink.SAMPLE_TYPE
        return 0

    def getFloatData(self):
        return self.data

    def closeDataFile(self):
        self._need_link()
        assert self.offline and self.display.now_s() - self.offline_s >= 0.499
        self.file = self.trial = None
        return 0

    def receiveDataFile(self, src, dest):
        self._need_link()
        assert self.file is None and not Path(dest).exists()
        if not (self.host / src).exists():
            raise RuntimeError("file not found")
        return Path(dest).write_bytes((self.host / src).read_bytes())

    def close(self):
        self.connected = False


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
