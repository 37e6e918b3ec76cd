"""The ``metamerlab`` command."""

import importlib
import importlib.util
import sys

import typer

from metamerlab.errors import InputError

VERBS = (
    "demo", "init", "check", "synth", "build", "stim", "calibrate", "run", "simulate",
    "fit", "plan", "probe", "analyze", "report", "browse", "gaze", "export", "inspect",
)  # fmt: skip
EXTRAS = {
    "synthesis": ("imagecodecs", "numba", "psutil", "skimage", "submitit", "torch"),
    "rig": ("psychopy", "pyglet", "pylink"),
    "analysis": ("eyelinkio", "jax", "jinja2", "numpyro"),
    "probe": ("huggingface_hub", "plenoptic", "safetensors"),
    "color": ("colour",),
    "photometer": ("psychopy_crs", "psychopy_minolta", "psychopy_photoresearch", "serial"),
}

app = typer.Typer(
    help="From photographs to metamers to trials to a critical scaling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in VERBS:
    if importlib.util.find_spec(f"metamerlab.cli.{verb}") is None:
        continue
    command = importlib.import_module(f"metamerlab.cli.{verb}").command
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=verb)
    else:
        app.command(verb)(command)


def main() -> None:
    """Run a verb. What the user can cure ends in one message and status 2."""
    try:
        app(prog_name="metamerlab")
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((name for name, packages in EXTRAS.items() if package in packages), None)
        if extra is None:
            raise
        message = f'this needs {package}. In metamerlab\'s folder, run: pip install ".[{extra}]"'
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
