"""Whether a log holds each of its attempts exactly once, and whether any log is missing."""

from collections import Counter
from collections.abc import Iterable

from metamerlab.errors import InputError
from metamerlab.experiment.design import curves
from metamerlab.formats.session import Header, Session, is_finished


def refuse_repeated_lines(session: Session) -> None:
    """Refuse a log in which an attempt stands twice, as after a faulty merge or copy."""
    counts = Counter((attempt.trial, attempt.attempt) for attempt in session.attempts)
    if len(counts) < len(session.attempts):
        trial, attempt = next(key for key, count in counts.items() if count > 1)
        raise InputError(
            f"{session.path}: trial {trial}, attempt {attempt} is repeated, and so would count "
            f"twice ({len(session.attempts) - len(counts):,} repeats in all). Copy the log from "
            "the rig again, or delete the repeated lines."
        )


def what_is_missing(session: Session) -> str:
    """A note on lost lines and on an unfinished session. Empty for a whole log."""
    header, attempts = session.header, session.attempts
    name = f"Session {header.session} of observer {header.observer} ({session.path.name})"
    done = {attempt.trial for attempt in attempts if attempt.outcome == "completed"}
    lines = Counter(attempt.trial for attempt in attempts)
    # Trials are first shown in the order of their numbers, and attempts are counted from 1.
    lost = {attempt.trial for attempt in attempts if attempt.attempt > lines[attempt.trial]}
    last = max(lines, default=0)
    sentences = []
    if is_finished(session.events):
        given_up = [e.data.get("trial") for e in session.events if e.kind == "abandoned"]
        lost |= {trial for trial in lines.keys() - done if trial not in given_up}
        last = max(last, _fewest_trials(session))
    else:
        sentences.append(f"{name} is unfinished or cut short: it ends after {len(done):,} trials.")
    count = len(lost) + last - len(lines)
    if count:
        first = min(lost | (set(range(1, min(last, len(lines) + 1) + 1)) - lines.keys()), default=1)
        sentences.append(
            f"{name} has gaps: lines are missing for {count:,} of its trials, from trial {first}. "
            "Copy the log from the rig again."
        )
    return " ".join(sentences)


def missing_sessions(headers: Iterable[Header]) -> dict[str, str]:
    """A note for each run of absent sessions, by the `session_id` of the one that follows it."""
    notes = {}
    latest: dict[tuple[object, ...], int] = {}
    for header in sorted(headers, key=lambda header: header.session):
        course = header.observer, header.protocol.name, header.simulated, header.pilot
        first, last = latest.get(course, 0) + 1, header.session - 1
        latest[course] = header.session
        if first <= last:
            which = f"session {last}" if first == last else f"sessions {first} to {last}"
            notes[header.session_id] = (
                f"These logs lack {which} of observer {header.observer}, and have session "
                f"{header.session}. Unless that is meant, copy the logs from the rig again."
            )
    return notes


def _fewest_trials(session: Session) -> int:
    """What a finished session holds at least. Only the set knows how many pairs there are."""
    protocol = session.header.protocol
    if protocol.stimuli.paired or session.header.session > protocol.blocks.sessions:
        return 0
    number, sessions, repeats = session.header.dealt
    images = len({attempt.image for attempt in session.attempts})
    total = sum(len(curve.levels) for curve in curves(protocol)) * images * repeats
    dealt = range(number - 1, total, sessions)
    return protocol.blocks.practice_trials + protocol.blocks.catch_trials + len(dealt)
