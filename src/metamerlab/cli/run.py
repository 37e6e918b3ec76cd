"""``metamerlab run``."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli import common

if TYPE_CHECKING:
    from metamerlab.rig.session.status import Operator, Status


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    observer: Annotated[str, typer.Option(metavar="ID", help="Who is in the chair.")],
    rig: common.RigOption = None,
    stimuli: common.SetOption = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for logs. Default: sessions, or pilot, by the protocol."),
    ] = None,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Run on a rig that is not ready, and mark the data.")
    ] = False,
    tracker: Annotated[
        Literal["mouse", "simulated"] | None,
        typer.Option(help="Stands in for the profile's tracker, in a pilot."),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many. The session can be resumed.")
    ] = None,
    experimenter: Annotated[str, typer.Option(metavar="NAME", help="Who runs it.")] = "",
    notes: Annotated[str, typer.Option(help="Anything else for the log.")] = "",
    amend: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Go on with more sessions or new words, and log why."),
    ] = None,
    excuse: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK", help="With --amend, go on past this check. Repeatable."),
    ] = None,
    allow_code: Annotated[
        bool, typer.Option("--allow-code", help="Run the tracker or hook that the profile names.")
    ] = False,
    json: common.JsonOption = False,
) -> None:
    """Run an observer's next session, or resume the unfinished one.

    By default P pauses, C recalibrates and Escape quits. Ctrl+C quits from any screen.

    Example: metamerlab run protocol.toml --observer AB

    An observer's id is up to 40 letters, digits, `.`, `-` and `_`. The terminal and the EyeLink's
    host show trials done, time left and aborts by cause. Each attempt runs at raised priority,
    where the system allows that.

    An answer counts from the flip that removes the last stimulus. Earlier presses are logged and
    ignored, and a key that is held from then does not answer. Response times are good to one frame.

    Before the first trial, every pair that a trial may draw is compared as it would be shown: after
    the aperture and the display's rounding, and without what the mark or the photodiode's patch
    covers or the window crops. A pair must differ in at least one pixel, and on a split screen in
    each half. This takes about as long as reading the set.

    A pilot's logs are new for each version of the protocol. If the display fails its checks, a
    pilot counts late frames and does not void them.

    --excuse holds for one run, and logs the fault as a warning. It takes `calibration` (none, or a
    failed verification), `as-shown` (metamers not measured on this calibration), `photodiode` (a
    patch over the image), `durations` (too far from whole frames), `refresh` (another rate, or
    dropped frames) and `gamma` (a ramp that cannot be read, or is not the identity).
    """
    # PsychoPy and pylink print as they load.
    with redirect_stdout(sys.stderr), terminal_operator() as operator:
        status = ml.run(**common.keywords(context), operator=operator)
    state = "is complete" if status.complete else "can be resumed with the same command"
    facts = asdict(status) | {"complete": status.complete, "pilot": pilot}
    common.show(json, facts, f"Session {status.session} {state}: {status}.", f"Log: {status.log}")


@contextmanager
def terminal_operator(real_time: bool = True) -> Iterator["Operator"]:
    """Report on standard error. There is no drawing thread, which could delay a frame."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from metamerlab.rig.session.status import Operator

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def progress(status: "Status") -> None:
            shown = status if real_time else replace(status, seconds_left=None)
            line = f"Session {status.session}: {shown}"
            if console.is_terminal and (real_time or status.done % 20 == 0):
                live.update(Text(line), refresh=True)
            elif real_time:
                console.out(line, highlight=False)

        def tell(text: str) -> None:
            if real_time:
                console.out(text, highlight=False)

        yield Operator(
            progress, lambda text: console.out(f"Warning: {text}", highlight=False), tell
        )
