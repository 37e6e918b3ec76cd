"""Who has done how much of a protocol."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from metamerlab.experiment.design import trial_count
from metamerlab.experiment.found_logs import first_lines, one_for_each_session
from metamerlab.experiment.selection import select
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import Header, Session, is_finished, open_log, read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.earlier_set import source_for
from metamerlab.rig.session.amendments import fixed_parts, in_force


@dataclass(frozen=True)
class Standing:
    """One observer. Practice and catch trials are not counted."""

    observer: str
    simulated: bool
    sessions_done: int
    sessions: int
    trials_done: int
    trials_left: int
    trials_given_up: int
    last_session: datetime.date
    """The day on which it was begun."""
    experimenters: tuple[str, ...]
    notes: tuple[str, ...]
    amendments: tuple[str, ...]
    """The reason for each."""
    logs: tuple[Path, ...]


def standings(protocol: Protocol, stimuli: Path, folders: Iterable[Path]) -> list[Standing]:
    """Each observer who has a log of this protocol in or below the folders. Pilots do not count."""
    found: dict[tuple[object, ...], dict[Path, Header]] = {}
    for path, first in first_lines(folders):
        header = open_log(path)[0] if not first.get("pilot") else None
        if header and header.protocol.name == protocol.name:
            # A simulation may be repeated into another folder, and is then another observer.
            folder = str(header.written_to or path.parent) if header.simulated else ""
            found.setdefault((header.simulated, header.observer, folder), {})[path] = header
    listed = []
    for key in sorted(found, key=str):
        paths = one_for_each_session(found[key])
        sessions = [read_session(paths[number]) for number in sorted(paths)]
        listed.append(_standing(sessions, protocol, stimuli))
    return listed


def _standing(sessions: list[Session], protocol: Protocol, stimuli: Path) -> Standing:
    latest = sessions[-1].header
    own = in_force(sessions[-1])
    # Sessions that the protocol has gained are still to do, once they are logged as an amendment.
    if fixed_parts(own) == fixed_parts(protocol) and protocol.blocks.sessions > own.blocks.sessions:
        own = own.model_copy(update={"blocks": protocol.blocks})
    source = source_for(latest, own, stimuli)
    with StimulusSet(source.path) as stored:
        total = trial_count(own, select(source.protocol.stimuli, stored).outline)
    done = given_up = 0
    for session in sessions:
        counted = [a for a in session.attempts if not (a.practice or a.catch)]
        abandoned = {e.data.get("trial") for e in session.events if e.kind == "abandoned"}
        done += len({attempt.trial for attempt in counted if attempt.outcome == "completed"})
        given_up += len({attempt.trial for attempt in counted} & abandoned)
    events = [event for session in sessions for event in session.events]
    runs = []
    for session in sessions:
        runs += [dict(session.header), *(e.data for e in session.events if e.kind == "resume")]

    def texts(key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(run[key]) for run in runs if run.get(key)))

    return Standing(
        observer=latest.observer,
        simulated=latest.simulated,
        sessions_done=sum(is_finished(session.events) for session in sessions),
        sessions=own.blocks.sessions,
        trials_done=done,
        trials_left=max(total - done - given_up, 0),
        trials_given_up=given_up,
        last_session=latest.started.date(),
        experimenters=texts("experimenter"),
        notes=texts("notes"),
        amendments=tuple(str(e.data.get("reason")) for e in events if e.kind == "amendment"),
        logs=tuple(session.path for session in sessions),
    )
