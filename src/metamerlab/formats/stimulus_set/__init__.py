"""The stimulus set: images in linear relative luminance, and an index that describes each."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.hdf5 import writing_hdf5
from metamerlab.formats.schema import Record, check_format, validate
from metamerlab.geometry import Geometry

FORMAT, VERSION = "metamerlab-stimuli", 1
PAIRS_NOTE = "pairs"
"""The note that lists a ready set's pairs. A maker's has its recipe after a space."""
IMPORTED_NOTE = "imported"
"""Marks a set of another program's metamers."""
Image = NDArray[np.float32]
"""(height, width), or (height, width, 3) for linear RGB, in 0..1. Row 0 is the top."""
Profile = tuple[tuple[float, float], ...]
"""(eccentricity in degrees, correlation) for each ring about fixation."""


class Mismatch(Record):
    """How far a metamer's statistics are from its photograph's."""

    band_error: float
    """The relative error of the statistics, as a root mean square over bands."""
    log_error: float
    """The root mean square of their log ratios."""
    group_errors: dict[str, float]
    """The error of each group of statistics."""


class Quality(Mismatch):
    """How a synthesis ended."""

    converged: bool
    """Whether every error is within its tolerance."""
    near_copy: bool
    """Whether it is so like the photograph that it tests nothing."""
    likeness: Profile
    """To the photograph, in the finest octave."""
    octave_likeness: dict[int, Profile] = {}
    """The same in every octave, by its period in pixels."""
    outer_likeness: dict[int, float] = {}
    """For each octave, over the outer half of the field."""
    statistics_per_pixel: float
    """The more there are, the nearer a metamer must be to the photograph."""
    evaluations: int
    """How often the solver computed the statistics."""
    seconds: float
    """How long it took."""
    starts: int = 0
    """More than one if the synthesis stalled. 0 if it is from before stalls were noticed."""
    mended: bool = False
    """Whether it was solved again for a display's levels. These errors are then as that showed."""
    synthesis: Literal["earlier", "sampled", "apart"] = "earlier"
    """Read it through `experiment.synthesis.kind_of`. Up to 0.2.0 it was not recorded."""


class Stimulus(Record):
    """One row of the index."""

    id: str
    """What logs call the image."""
    source: str
    """The photograph's name."""
    pixel_sha256: str
    """Of the little-endian pixels. It is checked at each reading."""
    mean_luminance: float
    """From 0 to 1."""
    source_sha256: str = ""
    """The photograph's hash."""
    encoding: str = "linear"
    """How the photograph's file was decoded."""
    recipe: str = ""
    """A digest of the settings, by which a protocol finds the image."""
    model: str | None = None
    """None for an original. For the test image of a pair, its series."""
    scaling: float | None = None
    """Of a metamer."""
    level: float | None = None
    """Of the test image of a pair."""
    seed: int | None = None
    """Of its starting noise."""
    start: str | None = None
    """What the synthesis started from."""
    quality: Quality | None = None
    """How the synthesis ended."""
    settings: dict[str, JsonValue] = {}
    """The parameters that it was made with."""
    made_with: dict[str, str] = {}
    """The versions, device and threads that it takes to repeat these pixels."""


class StoredImage(NamedTuple):
    """A row of the index, with its pixels."""

    stimulus: Stimulus
    image: Image


class SetHeader(Record):
    """What holds for every image of a set."""

    format: Literal["metamerlab-stimuli"] = "metamerlab-stimuli"
    """Says what kind of file this is."""
    version: Literal[1] = 1
    """Of the file's format."""
    geometry: Geometry
    """The size, pixels per degree, projection, and the fixation point as row and column."""
    color: bool = False
    """Whether the images are RGB."""
    photographs: dict[str, dict[str, str]] = {}
    """For each entry of a protocol's `photographs`, the names and hashes that it last gave."""
    software: dict[str, str]
    """The versions in use."""


def pixel_hash(image: Image) -> str:
    """SHA-256 of the pixels as little-endian float32, row by row."""
    return hashlib.sha256(np.ascontiguousarray(image, dtype="<f4").data).hexdigest()


def pixel_facts(image: Image) -> dict[str, Any]:
    """The fields of a `Stimulus` that follow from its pixels."""
    return {"pixel_sha256": pixel_hash(image), "mean_luminance": float(image.mean(dtype=float))}


class StimulusSet:
    """An open stimulus set. Images are read one at a time, on request."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(
                f"{path}: no such stimulus set. Make it with `metamerlab build`, or check its name."
            )
        with self._reading():
            self._file = h5py.File(self.path, "r", locking=False)
        with self._reading(), ExitStack() as on_failure:
            on_failure.callback(self.close)  # Windows could not move a file that is left open.
            header = dict(json.loads(self._file["header"][()]))
            check_format(header, FORMAT, VERSION, self.path)  # A newer one may be laid out anew.
            self.header = validate(SetHeader, header, path)
            index = map(json.loads, self._file["index"][()])
            self.stimuli = {row["id"]: validate(Stimulus, row, path) for row in index}
            on_failure.pop_all()
        self._rows = {key: row for row, key in enumerate(self.stimuli)}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError):
            raise
        except (OSError, LookupError, AttributeError, ValueError, TypeError, RuntimeError) as error:
            # HDF5 shares one handle within a process, and only among equal settings.
            if "locking flag" in str(error):
                raise InputError(
                    f"{self.path}: this program has it open already. Close it, or open it with "
                    "h5py.File(path, locking=False)."
                ) from None
            raise InputError(
                f"{self.path}: not a stimulus set, or a damaged one. Copy it again, or move it "
                "away and run `metamerlab build`."
            ) from None

    def image(self, stimulus_id: str) -> Image:
        """The pixels of one stimulus, checked against their hash."""
        row = self._rows[stimulus_id]
        with suppress(InputError), self._reading():
            image: Image = self._file["images"][row]
            if pixel_hash(image) == self.stimuli[stimulus_id].pixel_sha256:
                return image
        cure = "run `metamerlab build` on its protocol, which makes that image again"
        if self.notes().keys() & {PAIRS_NOTE, IMPORTED_NOTE}:
            cure = "repeat the `stim` or `probe` command that wrote it, with --replace"
        raise InputError(
            f"{self.path}: image {stimulus_id} is damaged. Restore a good copy of the set, or "
            f"{cure}."
        )

    def is_damaged(self, stimulus_id: str) -> bool:
        """Whether `image` would fail."""
        try:
            self.image(stimulus_id)
        except InputError:
            return True
        return False

    def notes(self) -> dict[str, JsonValue]:
        """Results stored with the set, such as cue directions, by name."""
        with self._reading():
            return {name: json.loads(note[()]) for name, note in self._file["notes"].items()}

    def close(self) -> None:
        """Release the file."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def digest(stimuli: Iterable[Stimulus]) -> str:
    """One hash for the pixels of all these stimuli, whatever their order."""
    return hashlib.sha256("".join(sorted(s.pixel_sha256 for s in stimuli)).encode()).hexdigest()


def write_set(
    path: Path,
    header: SetHeader,
    stimuli: Sequence[Stimulus],
    pixels: Callable[[Stimulus], Image],
    notes: Mapping[str, JsonValue] | None = None,
) -> None:
    """Write a set, asking `pixels` for one image at a time. `path` is replaced only when whole."""
    shape = (*header.geometry.shape, 3) if header.color else header.geometry.shape
    with writing_hdf5(path) as (file, raise_any_error):
        file.attrs.update(format=FORMAT, version=VERSION)
        file["header"] = header.model_dump_json()
        file["index"] = np.array([s.model_dump_json() for s in stimuli], dtype=h5py.string_dtype())
        images = file.create_dataset("images", (len(stimuli), *shape), "<f4", chunks=(1, *shape))
        for row, stimulus in enumerate(stimuli):
            images[row] = pixels(stimulus)
            raise_any_error()
        group = file.create_group("notes")
        for name, note in (notes or {}).items():
            group[name] = json.dumps(note)
