"""A lab's own tracker or hook, from the file or package that a rig profile names."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from metamerlab.errors import InputError
from metamerlab.experiment.layout import Layout
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.session import as_line
from metamerlab.rig.devices import Display, LogFacts, Responder, Sample, Tracker, TrackerError

MAX_LEAD_S = 0.02
"""How far ahead of the display's clock a sample may be stamped."""


@dataclass(frozen=True)
class Rig:
    """What an own tracker is made with."""

    profile: RigProfile
    layout: Layout
    display: Display
    keyboard: Responder


def load(profile: RigProfile, key: str, source: str, allow_code: bool) -> Callable[..., Any]:
    """The class or function that `source` names, as the value of `key` in the profile."""
    where = f"{profile.path or 'The rig profile'}: {key}"
    if not allow_code:
        raise InputError(
            f"{where}: {source} is Python code, which a rig profile may not run by itself. If you "
            "trust it, add --allow-code."
        )
    place, _, name = source.rpartition(":")
    folder = profile.path.parent if profile.path else Path.cwd()
    file = folder / Path(place).expanduser() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{where}: there is no {file}. Check the path.")
    # As under `python FILE.py`, it can import its neighbors.
    if (home := str(file.parent if file else folder)) not in sys.path:
        sys.path.append(home)
    try:
        module = _run_file(file) if file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"{where}: {place} cannot be imported: {_described(error)}.") from None
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        raise InputError(f"{where}: {place} has no class or function '{name}'. Check that name.")
    return found


def _run_file(file: Path) -> ModuleType:
    module = ModuleType(f"metamerlab_rig_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _described(error: BaseException) -> str:
    """An error in the lab's code, with its line."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    if last.filename == __file__ or last.filename.startswith("<"):
        return f"{type(error).__name__}: {error}"
    return f"{type(error).__name__}: {error} ({Path(last.filename).name}, line {last.lineno})"


def _loggable(report: Any) -> Any:
    """With NumPy's numbers as plain ones. It fails here if the log could not hold it."""
    return msgspec.json.decode(as_line(report))


class OwnTracker(Tracker):
    """Passes each call on. Whatever goes wrong becomes a `TrackerError`, so that all is saved."""

    def __init__(self, make: Callable[[Rig], Tracker], rig: Rig) -> None:
        self._source = rig.profile.tracker.source
        self._clock = rig.display.now_s
        self._fault: TrackerError | None = None
        self._newest_s = -float("inf")
        with self._doing("connecting"):
            self._own = make(rig)
            if not isinstance(self._own, Tracker):
                raise TypeError("it must make a subclass of metamerlab.rig.devices.Tracker")

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except TrackerError:
            raise
        except Exception as error:
            raise TrackerError(
                f"The tracker {self._source} failed while {what}: {_described(error)}."
            ) from None

    def new_recording(self) -> str | None:
        with self._doing("naming a recording"):
            return self._own.new_recording()

    def open_recording(self, name: str, session_id: str) -> LogFacts | None:
        with self._doing(f"opening {name}"):
            return dict(_loggable(self._own.open_recording(name, session_id) or {}))

    def fetch_recording(self, name: str, to: Path, session_id: str, attempts: int) -> LogFacts:
        try:
            with self._doing(f"fetching {name}"):
                report = self._own.fetch_recording(name, to, session_id, attempts)
                return {"problem": None, **_loggable(report)}
        except TrackerError as error:
            return {"problem": str(error).removesuffix(".")}

    def calibrate(self) -> LogFacts | None:
        with self._doing("calibrating"):
            return dict(_loggable(self._own.calibrate() or {}))

    def begin_trial(self, label: str, status: str) -> None:
        with self._doing("starting a trial"):
            self._own.begin_trial(label, status)

    def check_drift(self) -> list[tuple[str, LogFacts]]:
        with self._doing("checking drift"):
            events = _loggable(self._own.check_drift() or [])
            return [(str(kind), dict(report)) for kind, report in events]

    def start(self) -> None:
        self._fault = None
        self._newest_s = -float("inf")
        with self._doing("starting to record"):
            self._own.start()

    def drain(self) -> Sequence[Sample]:
        if self._fault:
            return ()
        try:
            with self._doing("giving samples"):
                return self._checked(self._own.drain())
        except TrackerError as fault:  # The trial ends on stale samples, and `stop` reports this.
            self._fault = fault
            return ()

    def _checked(self, given: Sequence[Sample]) -> list[Sample]:
        """Samples on another clock could pass for fresh, or be left out of the judged span."""
        samples: list[Sample] = [tuple(map(float, sample)) for sample in given]
        latest_s = self._clock() + MAX_LEAD_S
        for sample in samples:
            if len(sample) != 8:
                raise ValueError(f"a sample must have 8 numbers, not {len(sample)}")
            if not self._newest_s <= sample[0] <= latest_s:
                raise ValueError(
                    f"a sample is stamped {sample[0]:.3f} s, and it is {self._clock():.3f} s. Give "
                    "them oldest first, in seconds on the clock of display.now_s()"
                )
            self._newest_s = sample[0]
        return samples

    def mark(self, text: str) -> None:
        try:
            with self._doing("marking a phase"):
                self._own.mark(text)
        except TrackerError as fault:
            self._fault = self._fault or fault

    def stop(self) -> None:
        with self._doing("recording"):
            self._own.stop()
        if self._fault:
            raise self._fault

    def end_trial(self, variables: Mapping[str, object]) -> None:
        with self._doing("ending a trial"):
            self._own.end_trial(variables)

    def close(self) -> None:
        with suppress(Exception):  # All is saved by now, and an earlier fault matters more.
            self._own.close()
