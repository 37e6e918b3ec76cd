"""An observer's logs: where they are, and whether a run may add to them."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from metamerlab.errors import InputError
from metamerlab.experiment.found_logs import first_lines, one_for_each_session
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import (
    Header,
    Session,
    is_finished,
    open_log,
    read_session,
)
from metamerlab.psychometric import Link
from metamerlab.rig.session.amendments import fixed_parts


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
    """The logs of one observer in one protocol, wherever in the study they have been put.

    Parameters
    ----------
    folder
        Where new logs go.
    study
        The protocol's folder. It is searched, as is `folder`.
    tag
        Names one version of a pilot. Its logs are known by their file names alone.
    simulated
        Whether the observer is. A simulation may be repeated into another folder, so outside
        `folder` only the logs that were begun in it count.
    """

    def __init__(
        self,
        folder: Path,
        observer: str,
        protocol: Protocol,
        study: Path,
        *,
        tag: str = "",
        simulated: bool = False,
    ) -> None:
        self.folder, self.observer, self._protocol = folder, observer, protocol
        self.written_to = relative_path(folder, study)
        self._searched = [] if tag else [folder, study]
        self._simulated = simulated
        self._sessions: dict[int, Session] = {}
        title = re.sub(r"\W+", "-", protocol.name.lower())[:40].strip("-")
        # In lower case, so that every file system finds the same logs for "AB" and "ab".
        self._stem = "_".join(filter(None, [f"sub-{observer.lower()}", title, tag]))
        self._search()

    def _search(self) -> None:
        numbers = range(1, self._protocol.blocks.sessions + 1)
        in_place = [path for path in map(self._new_path, numbers) if path.exists()]
        own = {path: open_log(path)[0] for path in in_place}
        self._renamed: dict[Path, Header] = {}
        self._others: list[Path] = []
        for path, first in first_lines(self._searched):
            if path in own or not self._counts(path, first):
                continue
            if str(first.get("observer")).lower() != self.observer.lower():
                self._others.append(path)
            elif (header := open_log(path)[0]).protocol.name == self._protocol.name:
                own[path] = header
            elif _changed_sections(header.protocol, self._protocol) == ["name"]:
                self._renamed[path] = header
        # Two experiments may share a name, if each keeps its logs in a folder of its own.
        if inside := [header for path, header in own.items() if path.is_relative_to(self.folder)]:
            own = {
                path: header
                for path, header in own.items()
                if header in inside or any(_same_experiment(header, other) for other in inside)
            }
        self._paths = one_for_each_session(own)
        self._headers = [own[self._paths[number]] for number in sorted(self._paths)]

    def _counts(self, path: Path, first: dict[str, Any]) -> bool:
        """Whether a log with this first line is the same kind of data as this observer's."""
        if first.get("pilot") or first.get("simulated") != self._simulated:
            return False
        if not self._simulated or first.get("written_to") == self.written_to:
            return True
        return path.is_relative_to(self.folder)

    @property
    def begun(self) -> Header | None:
        """The header of the observer's latest log, if need be under the protocol's former name."""
        return self._headers[-1] if self._headers else next(iter(self._renamed.values()), None)

    @cached_property
    def schedule_link(self) -> Link | None:
        """What an adaptive schedule assumes: the task's own link, unless the study began otherwise.

        Up to 0.2.0 it followed `analysis.link`. Such a study keeps the link that it last ran with.
        """
        if self._protocol.blocks.schedule != "adaptive":
            return None
        default = self._protocol.task.form.link
        others = (open_log(path)[0] for path in reversed(self._others))
        for header in chain(reversed(self._headers), others):
            if not _changed_sections(header.protocol, self._protocol):
                return header.schedule_link or header.protocol.analysis.link or default
        return default

    def path(self, session: int) -> Path:
        """Where that session's log is, or will be."""
        return self._paths.get(session) or self._new_path(session)

    def _new_path(self, session: int) -> Path:
        return self.folder / f"{self._stem}_ses-{session:02d}.jsonl"

    def check_not_renamed(self, now: Header) -> None:
        """Refuse to start an observer again because the protocol has a new name."""
        for path, then in self._renamed.items():
            if not self._headers and _same_experiment(then, now):
                raise InputError(
                    f"{path}: observer {then.observer} began this protocol under the name "
                    f"{then.protocol.name!r}, and would start again at session 1. Put that name "
                    "back in the protocol, or to test them anew, use another observer id."
                )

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
            self._search()  # Again, now that no other run can add to them.
            yield
        finally:
            lock.release()

    def read(self) -> dict[int, Session]:
        """The sessions that were begun, by number."""
        for number in sorted({*range(1, self._protocol.blocks.sessions + 1), *self._paths}):
            known = self._sessions.get(number)
            path = self.path(number)
            if path.exists() and not (known and is_finished(known.events)):
                self._sessions[number] = session = read_session(path)
                if session.header.session != number:
                    raise InputError(
                        f"{path}: holds session {session.header.session}, under the name that "
                        f"session {number} needs. Give it another name."
                    )
        return self._sessions


def relative_path(path: Path, start: Path) -> str:
    """`path` as seen from the folder `start`, for a header."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # On another drive.
        return path.resolve().as_posix()


def _changed_sections(then: Protocol, now: Protocol) -> list[str]:
    """Those that differ in more than an amendment can change."""
    before, after = fixed_parts(then), fixed_parts(now)
    return [name for name in sorted(after) if before[name] != after[name]]


def _same_experiment(one: Header, other: Header) -> bool:
    """Whether two logs have one design and one set of pixels, whatever the protocol is called."""
    if set(_changed_sections(one.protocol, other.protocol)) - {"name"}:
        return False
    return one.stimulus_hash in (other.stimulus_hash, other.stands_for) or (
        one.stands_for == other.stimulus_hash
    )


def check_continues(session: Session, now: Header, stimulus_hashes: Container[str | None]) -> None:
    """Refuse to add to an observer's data under other conditions than they were begun in."""
    then = session.header
    changed = _changed_sections(then.protocol, now.protocol)
    if then.observer != now.observer:
        difference = f"belongs to observer {then.observer}, not {now.observer}. Use that spelling"
    elif changed == ["name"]:
        difference = f"was begun under the name {then.protocol.name!r}. Put that name back"
    elif changed:
        difference = (
            f"was begun with another protocol ({', '.join(changed)}). Restore it, give this one a "
            "name of its own"
        )
    elif then.stimulus_hash not in stimulus_hashes or _models(then) != _models(now):
        difference = (
            "was begun with other stimuli. Restore the set and the protocol's [stimuli], give this "
            "protocol a name of its own"
        )
    elif then.seed != now.seed:
        difference = f"was begun with seed {then.seed}. Give that seed"
    elif _source(then) != _source(now):
        difference = "holds answers or gaze from another source, real or simulated. Use that source"
    else:
        return
    raise InputError(f"{session.path}: {difference}, or use another observer id.")


def check_gaze_whole(session: Session) -> None:
    """Refuse to add samples in rows that the log has given to earlier attempts."""
    named = max((a.gaze_rows[1] for a in session.attempts if a.gaze_rows), default=0)
    path = gaze_path(session.path)
    if named and not (path.exists() and len(read_gaze_samples(path).samples) >= named):
        raise InputError(
            f"{path}: the gaze of this unfinished session is missing or cut short. Copy the whole "
            "file back, under this name and beside its log."
        )


def _models(header: Header) -> object:
    stimuli = header.protocol.stimuli
    return header.level, stimuli.series, [(m.name, set(m.scalings)) for m in stimuli.models]


def _source(header: Header) -> object:
    return header.simulated, header.pilot, header.simulated_observer
