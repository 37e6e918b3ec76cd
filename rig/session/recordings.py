"""The files that a tracker keeps on its own computer: one for each run of a session."""

from collections.abc import Callable

from metamerlab.formats.session import Session
from metamerlab.rig.devices import LogFacts, Tracker
from metamerlab.rig.session.log_writer import LogWriter


class Recordings:
    """Opens them, and fetches every one that the log does not show to have arrived."""

    def __init__(
        self,
        log: LogWriter,
        earlier: Session | None,
        tracker: Tracker,
        event: Callable[[str, LogFacts], None],
    ) -> None:
        self._log, self._tracker, self._event = log, tracker, event
        self.attempts = len(earlier.attempts) if earlier else 0
        """Logged so far in the session."""
        self._first_attempt: dict[str, int] = {}
        self._pending: list[str] = []
        for event_ in earlier.events if earlier else ():
            name = str(event_.data.get("host_name"))
            if event_.kind == "recording":
                self._first_attempt[name] = int(str(event_.data["attempts_before"]))
                self._pending.append(name)
            elif event_.kind == "transfer" and event_.data.get("file"):
                self._pending.remove(name)

    def open(self) -> list[str]:
        """Begin a new one, and return any warnings.

        It is logged first, so that no crash can leave it unknown.
        """
        report = None
        if name := self._tracker.new_recording():
            self._event("recording", {"host_name": name, "attempts_before": self.attempts})
            self._first_attempt[name] = self.attempts
            self._pending.append(name)
            report = self._tracker.open_recording(name, self._log.header.session_id)
        if not report:
            return []
        self._event("tracker", report)
        if refused := report.get("refused"):
            return [f"The tracker refused a setting, and keeps its own: {refused}."]
        return []

    def fetch(self) -> list[str]:
        """Copy the pending ones beside the log, each once. Returns what went wrong."""
        starts = list(self._first_attempt.values())
        ends = dict(zip(self._first_attempt, [*starts, self.attempts][1:], strict=True))
        problems = []
        while self._pending:
            name = self._pending.pop(0)
            log = self._log
            to = log.path.with_name(f"{log.path.stem}_{name.lower()}")
            attempts = ends[name] - self._first_attempt[name]
            report = self._tracker.fetch_recording(name, to, log.header.session_id, attempts)
            self._event("transfer", {"host_name": name} | report)
            if report["problem"]:
                problems.append(f"{name} on the tracker's computer: {report['problem']}.")
        return problems
