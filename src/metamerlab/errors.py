"""The errors that users are meant to read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

EXTRAS = {
    "synthesis": ("imagecodecs", "numba", "psutil", "skimage", "submitit", "tifffile", "torch"),
    "rig": ("psychopy", "pyglet", "pylink"),
    "analysis": ("eyelinkio", "jax", "jinja2", "numpyro"),
    "probe": ("huggingface_hub", "plenoptic", "safetensors"),
    "color": ("colour",),
    "photometer": ("psychopy_crs", "psychopy_minolta", "psychopy_photoresearch", "serial"),
}


class InputError(ValueError):
    """Something that the user supplied is wrong.

    The message names the file, the place and the cure. The command line prints it alone and
    exits with status 2.
    """


class MissingExtra(ModuleNotFoundError):
    """An optional part of metamerlab is not installed. The message is the command that adds it."""


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn a failed import of what an extra brings into `MissingExtra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((name for name, packages in EXTRAS.items() if package in packages), None)
        if extra is None:
            raise
        # Naming this Python makes pip add to the copy that is installed, wherever that came from.
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        cure = f'this needs the {extra} extra. Run: {python} -m pip install "metamerlab[{extra}]"'
        raise MissingExtra(cure, name=error.name) from None
