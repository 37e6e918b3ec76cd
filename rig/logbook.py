"""An observer's logs: finding the session that is due, and appending to it safely."""

import hashlib
import os
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from numpy.lib.recfunctions import unstructured_to_structured

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.gaze_samples import SAMPLE, GazeHeader, gaze_path, read_gaze_samples
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import (
    Attempt,
    Event,
    Header,
    Session,
    is_finished,
    parse_line,
    read_session,
)
from metamerlab.rig.fixation import Samples


def observer_id(text: str) -> str:
    """The id in composed form. It is an error unless it is safe in a file name on any system."""
    text = unicodedata.normalize("NFC", text)
    if not re.fullmatch(r"[^\W_][\w.-]{0,39}", text):
        raise InputError(
            f"Observer {text[:60]!r}: an id is up to 40 letters, digits, '.', '-' and '_', and "
            "starts with a letter or digit. Choose another."
        )
    return text


def default_seed(observer: str, protocol: Protocol) -> int:
    """The same on any computer, so that an observer's sessions make up one balanced design."""
    return int.from_bytes(hashlib.sha256(f"{observer}\n{protocol.name}".encode()).digest()[:4])


class Logbook:
    """The logs of one observer in one protocol."""

    def __init__(self, folder: Path, observer: str, protocol: Protocol, tag: str = "") -> None:
        self.folder, self.observer, self._protocol = folder, observer, protocol
        self._sessions: dict[int, Session] = {}
        title = re.sub(r"\W+", "-", protocol.name.lower())[:40].strip("-")
        # In lower case, so that every file system finds the same logs for "AB" and "ab".
        self._stem = "_".join(filter(None, [f"sub-{observer.lower()}", title, tag]))

    def path(self, session: int) -> Path:
        """Where that session's log is, or will be."""
        return self.folder / f"{self._stem}_ses-{session:02d}.jsonl"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system drops the lock if this process is killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / f".{self._stem}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.folder}: observer {self.observer} is being run by another process. "
                "Let it finish, or quit it."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read(self) -> dict[int, Session]:
        """The sessions that were begun, by number. Each attempt keeps only its outer flips."""
        for number in range(1, self._protocol.blocks.sessions + 1):
            known, path = self._sessions.get(number), self.path(number)
            if path.exists() and not (known and is_finished(known.events)):
                self._sessions[number] = read_session(path, all_flips=False)
        return self._sessions


def check_continues(session: Session, now: Header) -> None:
    """Refuse to add to an observer's data under other conditions than they were begun in."""
    then = session.header
    changed = [
        name
        for name in Protocol.model_fields.keys() - {"analysis", "stimuli"}
        if getattr(then.protocol, name) != getattr(now.protocol, name)
    ]
    if then.observer != now.observer:
        difference = f"belongs to observer {then.observer}, not {now.observer}. Use that spelling"
    elif changed:
        difference = f"was begun with another protocol ({', '.join(sorted(changed))}). Restore it"
    elif then.stimulus_hash != now.stimulus_hash or _models(then) != _models(now):
        difference = "was begun with other stimuli. Restore the set and the protocol's [stimuli]"
    elif then.seed != now.seed:
        difference = f"was begun with seed {then.seed}. Give that seed"
    elif _source(then) != _source(now):
        difference = "holds answers or gaze from another source, real or simulated. Use that source"
    else:
        return
    raise InputError(f"{session.path}: {difference}, or use another observer id or --out folder.")


def check_gaze_whole(session: Session) -> None:
    """Refuse to add samples in rows that the log has given to earlier attempts."""
    named = max((a.gaze_rows[1] for a in session.attempts if a.gaze_rows), default=0)
    path = gaze_path(session.path)
    if named and not (path.exists() and len(read_gaze_samples(path).samples) >= named):
        raise InputError(
            f"{path}: the gaze of this unfinished session is missing or cut short. Copy the whole "
            "file back, or use another observer id or --out folder."
        )


def _models(header: Header) -> object:
    stimuli = header.protocol.stimuli
    return header.level, stimuli.series, [(m.name, set(m.scalings)) for m in stimuli.models]


def _source(header: Header) -> object:
    return header.simulated, header.pilot, header.simulated_observer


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
            session_id, self.gaze_rows = gaze.header.session_id, len(gaze.samples)
            del gaze  # Windows cannot shorten a file that is mapped.
            if session_id != header.session_id:
                raise InputError(f"{self._gaze}: this is from another session. Move it away.")
            with self._gaze.open("rb+") as file:
                file.truncate(len(file.readline()) + self.gaze_rows * SAMPLE.itemsize)
        elif header.protocol.fixation.tracked:
            simulated = header.simulated or header.profile.tracker.kind != "eyelink"
            first = GazeHeader(session_id=header.session_id, simulated=simulated)
            _create(self._gaze, first.model_dump_json())

    def write_gaze(self, samples: Samples) -> None:
        """Append samples. They go first, so that no logged attempt lacks its own."""
        if len(samples):
            self._append(self._gaze, unstructured_to_structured(samples, SAMPLE).tobytes())
            self.gaze_rows += len(samples)

    def write(self, record: Attempt | Event) -> None:
        """Append one line."""
        self._append(self.path, record.model_dump_json().encode() + b"\n")

    def _append(self, path: Path, data: bytes) -> None:
        with path.open("rb+", buffering=0) as file:
            size, rest = file.seek(0, os.SEEK_END), memoryview(data)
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
