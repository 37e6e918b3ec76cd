"""The ``metamerlab`` command."""

import errno
import importlib
import inspect
import io
import sys
from typing import Annotated

import typer

from metamerlab import __version__
from metamerlab.errors import InputError, MissingExtra, naming_extras

VERBS = (
    "demo", "init", "check", "synth", "diff", "build", "stim", "calibrate", "run", "simulate",
    "status", "fit", "plan", "probe", "analyze", "learn", "report", "browse", "gaze", "export",
    "inspect",
)  # fmt: skip

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in VERBS:
    command = importlib.import_module(f"metamerlab.cli.{verb}").command
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=verb)
    else:
        app.command(verb)(command)
for group in (app, *(added.typer_instance for added in app.registered_groups)):
    for listed in group.registered_commands if group else ():
        text = inspect.cleandoc(listed.help or listed.callback.__doc__ or "")
        # Left to itself, a list of verbs cuts each summary short.
        listed.short_help = text.partition("\n")[0]
        # The details that follow a verb's example are shown below its options.
        purpose, marker, rest = text.partition("Example: ")
        example, _, listed.epilog = rest.partition("\n\n")
        listed.help = purpose + marker + example


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"metamerlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """From photographs to metamers to trials to a critical scaling.

    Example: metamerlab demo --out demo-output
    """


def _system_message(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = "the disk is full" if error.errno == errno.ENOSPC else "your disk quota is full"
        return f"{place}{full}. Free some space or write elsewhere, and run the command again."
    if error.errno == errno.EFBIG:
        return f"{place}the disk is full, or allows no file this large. Write to another disk."
    return f"{place}{error.strerror}." if place else str(error)


def main() -> None:
    """Run a verb. What the user can cure ends in one message and status 2."""
    for stream in (sys.stdout, sys.stderr):  # A pipe on Windows has no d′ or Δ otherwise.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with naming_extras():
            app(prog_name="metamerlab")
    except (InputError, MissingExtra) as error:
        message = str(error)
    except OSError as error:
        message = _system_message(error)
    except MemoryError:
        message = "this machine ran out of memory. Close other programs, or use a smaller input."
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which is not imported here.
            raise
        message = "the GPU ran out of memory. Use --device cpu, a larger GPU or smaller images."
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
