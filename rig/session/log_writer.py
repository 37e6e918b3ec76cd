"""Appending to a session's log and gaze file, so that no crash can spoil either."""

import os
from collections import deque
from pathlib import Path

from numpy.lib.recfunctions import unstructured_to_structured

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.gaze_samples import SAMPLE, GazeHeader, gaze_path, read_gaze_samples
from metamerlab.formats.session import Attempt, Event, Header, as_line, parse_line
from metamerlab.rig.devices.fixation import SampleRows


class LogWriter:
    """Appends to a log and its gaze file. A write that fails leaves the file as it was."""

    def __init__(self, path: Path, header: Header, *, sync: bool) -> None:
        self.path, self.header, self._sync = path, header, sync
        self._gaze = gaze_path(path)
        self.gaze_rows = 0
        """How many samples the gaze file holds."""
        if path.exists():
            _mend(path)
        else:
            _create(path, header.model_dump_json())
        if self._gaze.exists():
            gaze = read_gaze_samples(path)
            session_id = gaze.header.session_id
            self.gaze_rows = len(gaze.samples)
            del gaze  # Windows cannot shorten a file that is mapped.
            if session_id != header.session_id:
                raise InputError(f"{self._gaze}: this is from another session. Move it away.")
            with self._gaze.open("rb+") as file:
                file.truncate(len(file.readline()) + self.gaze_rows * SAMPLE.itemsize)
        elif header.protocol.fixation.tracked:
            simulated = header.simulated or not header.profile.tracker.is_real
            first = GazeHeader(session_id=header.session_id, simulated=simulated)
            _create(self._gaze, first.model_dump_json())

    def write_gaze(self, samples: SampleRows) -> None:
        """Append samples. They go first, so that no logged attempt lacks its own."""
        if len(samples):
            self._append(self._gaze, unstructured_to_structured(samples, SAMPLE).tobytes())
            self.gaze_rows += len(samples)

    def write(self, record: Attempt | Event) -> None:
        """Append one line."""
        self._append(self.path, as_line(record))

    def _append(self, path: Path, data: bytes) -> None:
        with path.open("rb+", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            rest = memoryview(data)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                if self._sync:
                    os.fsync(file.fileno())
            except BaseException:
                file.truncate(size)
                raise


def _create(path: Path, line: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(line.encode() + b"\n")


def _mend(path: Path) -> None:
    """End the last line if it is whole, and drop it if a crash cut it short."""
    with path.open("rb+") as file:
        (last,) = deque(file, maxlen=1)
        if not last.endswith(b"\n"):
            if parse_line(last) is None:
                file.truncate(file.tell() - len(last))
            else:
                file.write(b"\n")
