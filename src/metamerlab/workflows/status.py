"""Who has done what in a study."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from metamerlab.errors import InputError
from metamerlab.formats.protocol import read_protocol, set_path
from metamerlab.rig.session.standing import Standing, standings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StudyStatus:
    """What `status` found."""

    protocol: str
    """Its name."""
    observers: tuple[Standing, ...]

    def table(self) -> "pd.DataFrame":
        """A row for each observer."""
        import pandas as pd

        columns = list(Standing.__annotations__)
        return pd.DataFrame([asdict(observer) for observer in self.observers], columns=columns)

    def __repr__(self) -> str:
        if not self.observers:
            return f"No observer has begun {self.protocol!r}."
        lines = []
        for one in self.observers:
            parts = [
                f"{one.sessions_done} of {one.sessions} sessions",
                f"{one.trials_done} trials done",
                f"{one.trials_left} left",
            ]
            if one.trials_given_up:
                parts.append(f"{one.trials_given_up} given up")
            parts.append(f"last begun on {one.last_session}")
            kind = " (simulated)" if one.simulated else ""
            lines.append(f"{one.observer}{kind}: {', '.join(parts)}")
            if one.experimenters:
                lines.append(f"  Run by {', '.join(one.experimenters)}")
            lines += [f"  Note: {note}" for note in one.notes]
            lines += [f"  Amended: {reason}" for reason in one.amendments]
        return "\n".join(lines)


def status(
    protocol: Path | str, *, out: Path | str | None = None, stimuli: Path | str | None = None
) -> StudyStatus:
    """Each observer's sessions and trials, from the logs in and below the protocol's folder.

    `out` is one more folder to look in, if `run` or `simulate` wrote elsewhere.
    """
    design = read_protocol(protocol)
    folders = [Path(protocol).parent]
    if out:
        if not Path(out).is_dir():
            raise InputError(f"{out}: no such folder. Check the path.")
        folders.append(Path(out))
    found = standings(design, set_path(protocol, stimuli), folders)
    return StudyStatus(design.name, tuple(found))
