"""The options that every classic ``stim`` verb shares, and how they become a call."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from metamerlab.cli import common
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.geometry import Geometry

PairDeg = tuple[float, float]
USUAL_SIZE_PX = 512
STIMULI_KEYS = ("photographs", "seeds", "color", "framing", "encoding")


@dataclass(frozen=True)
class MakerOptions:
    """Where the stimuli go, and their size and levels."""

    context: Context
    out: Annotated[Path, Option(help="A set (.h5), or one image (.png or .npy).")]
    rig: common.RigOption = None
    ppd: common.PpdOption = None
    size: Annotated[int | None, Option(min=2, help="Of a square image, in pixels.")] = None
    size_deg: Annotated[PairDeg | None, Option(metavar="WIDTH HEIGHT", help="In degrees.")] = None
    fixation_deg: Annotated[PairDeg, Option(metavar="RIGHT UP", help="From the center.")] = (0, 0)
    level: Annotated[list[float] | None, Option(help="Repeat it for each level.")] = None
    replace: common.ReplaceOption = False
    device: common.DeviceOption = None
    json: common.JsonOption = False

    def own(self, **parsed: object) -> dict[str, Any]:
        """The verb's other options, which are named as a protocol's keys. `parsed` replace some."""
        given = common.keywords(self.context, **parsed)
        return {key: value for key, value in given.items() if key not in vars(self)}

    def make(
        self, maker: str, default_deg: PairDeg, keys: dict[str, Any], needs_degrees: bool = True
    ) -> None:
        """Write the stimuli. `keys` are the protocol's and its maker's, with None for a default."""
        from metamerlab.stimuli.classic.files import write_stimuli

        options = {key: value for key, value in keys.items() if value is not None}
        settings = {key: options.pop(key) for key in STIMULI_KEYS if key in options}
        geometry = _geometry(self, default_deg, needs_degrees)
        with common.progress_bar("Images") as progress:
            written = write_stimuli(
                maker,
                self.out,
                geometry,
                options,
                levels=self.level or (),
                replace=self.replace,
                device=self.device,
                progress=progress,
                **settings,
            )
        if written.unconverged:
            common.warn(f"{written.unconverged} images did not converge.")
        if written.protocol:
            text = (
                f"{written.images} images in {len(written.series)} series, by {written.level}.\n"
                f"Next: metamerlab check {written.protocol}"
            )
        else:
            text = f"{written.series[0]}, {written.level} {written.levels[0]:g}."
        common.show(self.json, asdict(written), f"{written.path}: {text}")


def _geometry(given: MakerOptions, default_deg: PairDeg, needs_degrees: bool) -> "Geometry":
    from metamerlab.formats.profile import read_profile
    from metamerlab.formats.protocol.stimuli import StimulusSettings
    from metamerlab.formats.schema import validate
    from metamerlab.geometry import Geometry, extent_deg

    rig, ppd, size, size_deg, out = given.rig, given.ppd, given.size, given.size_deg, given.out
    if (rig and ppd is not None) or (size and size_deg):
        raise InputError("Give only one of --rig and --ppd, and only one of --size and --size-deg.")
    if ppd is None:
        if not rig:
            in_degrees = needs_degrees or size_deg or any(given.fixation_deg)
            if not in_degrees and out.suffix.lower() != ".h5":
                return Geometry(size or USUAL_SIZE_PX, size or USUAL_SIZE_PX, pixels_per_degree=1)
            if not (rig := out.with_name("rig.toml")).is_file():
                raise InputError(
                    f"There is no {rig} to give the pixels per degree. Add --rig or --ppd."
                )
        ppd = read_profile(rig).screen.pixels_per_degree
    Geometry(size or 1, size or 1, ppd)  # Checks both.
    width, height = (extent_deg(size, ppd),) * 2 if size else size_deg or default_deg
    place = {"width_deg": width, "height_deg": height, "fixation_deg": given.fixation_deg}
    # A profile describes a flat screen. Pixels per degree alone are taken to hold everywhere.
    place |= {"set": "any.h5", "projection": "exact" if rig else "linear"}
    return validate(StimulusSettings, place, "The image's size").geometry(ppd)
