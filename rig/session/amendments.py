"""Changes to a study under way that are logged, and leave an observer's data one whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from metamerlab.errors import InputError
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.schema import validate
from metamerlab.formats.session import Session
from metamerlab.rig.checks.preflight import EXCUSABLE

MAX_TEXT = 10_000


@dataclass(frozen=True)
class Amendment:
    """The operator's leave to go on with a changed protocol, or past checks that fail."""

    reason: str | None = None
    """None if there is no such leave."""
    excused: tuple[str, ...] = ()
    """Names in `preflight.EXCUSABLE`. They hold for one run."""

    def __post_init__(self) -> None:
        if unknown := [name for name in self.excused if name not in EXCUSABLE]:
            raise InputError(f"--excuse takes {', '.join(EXCUSABLE)}, not {unknown[0]!r:.60}.")
        given = self.excused or self.reason is not None
        if given and not (self.reason or "").strip():
            raise InputError('An amendment needs its reason. Give it as --amend "REASON".')
        check_length("--amend", self.reason or "")


def check_length(option: str, text: str) -> None:
    """Refuse an operator's text that is too long for a log."""
    if len(text) > MAX_TEXT:
        raise InputError(f"{option}: over the limit of {MAX_TEXT:,} characters. Shorten it.")


def fixed_parts(protocol: Protocol) -> dict[str, Any]:
    """All that says how trials go and that no amendment can change, by section.

    Stimuli are left out, since they are compared by their pixels.
    """
    parts = protocol.model_dump(exclude={"analysis", "stimuli", "words"})
    del parts["task"]["instructions"], parts["blocks"]["sessions"], parts["blocks"]["repeats"]
    for question in parts["task"]["questions"]:
        del question["text"]
        count = len(question.pop("alternatives"))
        if question["asks"] in ("rating", "opinion"):
            question["alternatives"] = count
        elif question["asks"] == "task" and protocol.task.form.kind == "rating":
            question["alternatives"] = count or len(protocol.task.form.alternatives)
    return parts


def _amendable(protocol: Protocol) -> Iterator[tuple[str, object]]:
    yield "blocks.sessions", protocol.blocks.sessions
    yield "blocks.repeats", protocol.blocks.repeats
    yield "task.instructions", protocol.task.instructions
    for number, question in enumerate(protocol.task.questions, 1):
        yield f"task.questions[{number}].text", question.text
        yield f"task.questions[{number}].alternatives", list(question.alternatives)
    for name, value in protocol.words:
        yield f"words.{name}", value


def changes(then: Protocol, now: Protocol) -> list[str]:
    """What an amendment would change, between protocols with the same `fixed_parts`."""
    before = dict(_amendable(then))
    return [
        f"{key} from {before[key]!r} to {value!r}"
        for key, value in _amendable(now)
        if value != before[key]
    ]


def in_force(session: Session) -> Protocol:
    """The protocol as the session's last amendment left it."""
    amended = [event.data.get("protocol") for event in session.events if event.kind == "amendment"]
    return validate(Protocol, amended[-1], session.path) if amended else session.header.protocol


def earlier_plans(latest: Session, now: Protocol) -> tuple[tuple[int, int], ...]:
    """`Header.earlier_plans` for an observer with this latest log, if `now` only adds to them."""
    protocols = [latest.header.protocol]
    for event in (event for event in latest.events if event.kind == "amendment"):
        protocols.append(validate(Protocol, event.data.get("protocol"), latest.path))
    plans = [*latest.header.earlier_plans]
    plans += [(p.blocks.sessions, p.blocks.repeats) for p in protocols]
    sessions, repeats = plans[-1]
    wanted = now.blocks.sessions, now.blocks.repeats
    if wanted != plans[-1] and not (wanted[0] > sessions and wanted[1] > repeats):
        raise InputError(
            f"{latest.path}: was begun with another protocol (blocks), of {sessions} sessions and "
            f"{repeats} repeats. Restore those, or to add sessions, raise both: for one more of "
            f"about the same length, to {sessions + 1} and "
            f"{repeats + max(round(repeats / sessions), 1)}."
        )
    return tuple(plan for plan in dict.fromkeys(plans) if plan != wanted)
