"""``metamerlab learn density``, ``thresholds`` and ``discrimination``."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from metamerlab.cli.common import JsonOption, SeedOption, progress_bar, sharing, show
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.stimuli.discrimination.samples import Reading

commands = typer.Typer()


@dataclass(frozen=True)
class SampleOptions:
    """The samples to learn from, and how they are read."""

    train: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TRAIN]...",
            help="A table or .npy with a sample in each row, or images and folders of them. "
            "Default: the embedded photographs.",
        ),
    ] = None
    column: Annotated[
        list[str] | None, typer.Option(help="A column of the table to use. Default: all.")
    ] = None
    color: Annotated[
        Literal["xy", "uv", "xyz", "rgb"] | None,
        typer.Option(
            case_sensitive=False, help="If colors: CIE 1931 xy or XYZ, 1976 u'v', or linear sRGB."
        ),
    ] = None
    encoding: EncodingOption = "auto"
    pixels: Annotated[int, typer.Option(min=1000, help="To draw from all the images.")] = 20_000
    seed: SeedOption = 0
    json: JsonOption = False

    def reading(self) -> "Reading":
        """These options as the library takes them."""
        from metamerlab.stimuli.discrimination.samples import Reading

        return Reading(self.column or (), self.color, self.encoding, self.pixels)


@commands.command()
@sharing
def density(
    given: SampleOptions,
    method: Annotated[
        Literal["rbig", "ppa", "spca"] | None,
        typer.Option(case_sensitive=False, help="Default: spca for colors, and else rbig."),
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(help="Held-out samples or images, to score the model on.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to keep the model, as .h5.")] = None,
) -> None:
    """Learn the density of samples or of images' colors, and with it a discrimination metric.

    Example: metamerlab learn density train.npy --method rbig --test test.npy --out model.h5

    A table or array is taken as plain numbers, and never decoded. With --color, a table's columns
    have those letters for names. RGB in whole numbers up to 255 is refused as gamma-encoded, unless
    you give `--encoding linear`. The columns of --test are matched by name, or by position if
    either file has no names. Tied values are spread over the step between them. A column that is
    constant, numbers the rows, or is a linear function of others is refused.

    Photographs are decoded to linear sRGB, which loses colors outside its gamut. Calibrated images
    are .npy floats of shape (height, width, 3): linear sRGB, or XYZ with `--color xyz`, in any unit
    and gamut. Pixels with a channel at exactly 0 or 1 are left out as clipped, as are those under
    2% of an image's highlights. So scale a calibrated RGB image to make its sensor's ceiling 1.
    Colors are modeled in CIE 1976 u′v′, without luminance.

    `nll_nats` is the mean negative log-likelihood of a row of --test, and `gaussian_nll_nats` what
    one Gaussian gives. The model's file holds up to 2,000 training rows, by which it knows where
    its data lie.
    """
    from metamerlab.stimuli.discrimination.models import learn_density

    with progress_bar("Learning") as progress:
        model, scores = learn_density(
            given.train or (), given.reading(), method, test or (), out, given.seed, progress
        )
    code, samples = model.code, model.examples
    result = {"method": code.name, "rows": model.rows, "dimensions": code.dimensions}
    result |= {"columns": samples.columns, **asdict(scores), "model": out}
    columns = ", ".join(samples.columns) or f"{code.dimensions} columns"
    lines = [f"{code.name.upper()} on {model.rows:,} samples of {columns} from {samples.label}."]
    if test:
        lines.append(
            f"Held-out negative log-likelihood: {scores.nll_nats:.3f} nats a row. One Gaussian "
            f"gives {scores.gaussian_nll_nats:.3f}."
        )
    saved = f"Saved as {out}." if out else "The model was not saved. --out keeps it."
    show(given.json, result, *lines, saved)


@commands.command()
def thresholds(
    at: Annotated[
        list[str], typer.Option(metavar="A,B,...", help="A point. For colors, CIE 1931 x,y.")
    ],
    model: Annotated[
        Path | None, typer.Argument(help="From `learn density`. Default: the embedded colors.")
    ] = None,
    criterion: Annotated[
        Literal["infomax", "errormin"], typer.Option(help="How resolution follows the density.")
    ] = "errormin",
    json: JsonOption = False,
) -> None:
    """Print the axes of the discrimination ellipse that a model predicts at each point.

    Example: metamerlab learn thresholds colors.h5 --at 0.313,0.329 --at 0.45,0.38
    """
    from metamerlab.stimuli.discrimination.models import load

    trained = load(model)
    try:
        points = [[float(number) for number in point.split(",")] for point in at]
    except ValueError:
        points = [[]]
    if {*map(len, points)} != {width := trained.code.dimensions}:
        raise InputError(f"--at takes {width} numbers with commas between them.")
    found = trained.thresholds(trained.from_user(points), criterion)
    columns = trained.examples.columns
    space = f", in {', '.join(columns)}" if columns else ""
    lines = [f"Thresholds relative to that at a typical training sample{space}."]
    listed = []
    parts = points, found.inside.tolist(), found.radii.tolist(), found.directions.tolist()
    for point, inside, radii, directions in zip(*parts, strict=True):
        listed.append({"at": point, "inside": inside, "radii": radii, "directions": directions})
        lines.append(f"At {_numbers(point, 'g')}{'' if inside else ' (outside the data: a guess)'}")
        for radius, direction in zip(radii, directions, strict=True):
            lines.append(f"  {radius:8.3g} along {_numbers(direction, '.3f')}")
    show(json, {"columns": columns, "points": listed}, *lines)


@commands.command()
@sharing
def discrimination(
    given: SampleOptions,
    out: Annotated[Path, typer.Option(help="The folder for the figures.")],
    adapt: Annotated[
        list[str] | None,
        typer.Option(help="The aftereffect's environment. Default: the redder half of TRAIN."),
    ] = None,
) -> None:
    """Draw the predicted color ellipses, masking, opponent sensors and aftereffect.

    Example: metamerlab learn discrimination --out figures

    It takes the same colors as `learn density`, at least 1,000 of them, and masking needs images.
    The numbers go to `discrimination.json`.

    In masking, the test is a vertical cosine with 2 cycles in a patch of 16 pixels. The similar
    mask has 3, and the distant one is horizontal with 6. Masks are matched by their percentile
    among natural contrasts of their own pattern. The threshold is the contrast that gives the
    response of the median test contrast without a mask. If none does, its elevation is null.
    """
    import numpy as np

    from metamerlab.stimuli.discrimination.figures import check_folder, save_figures
    from metamerlab.stimuli.discrimination.predictions import predict

    check_folder(out)
    rng = np.random.default_rng(given.seed)
    with progress_bar("Models") as progress:
        found = predict(given.train or (), rng, given.reading(), adapt or (), progress)
    result: dict[str, Any] = found.summary() | {"figures": save_figures(found, out)}
    lines = [f"Trained on {found.colors.label}.", "Agreement with MacAdam's ellipses:"]
    for name, compared in found.ellipses.items():
        for score in filter(None, [compared.everywhere, compared.within_data]):
            where = "centers" if score is compared.everywhere else "in data"
            lines.append(
                f"  {name:14}{score.centers:3} {where}: ρ of areas {score.area_correlation:5.2f}, "
                f"angles off by {score.angle_error_deg:.0f}°, radii by × {score.radius_factor:.3g}"
            )
    for mask in found.masking:
        lines.append(
            f"A strong {mask.mask} mask, {mask.criterion}: threshold × {mask.elevations[-1]:.1f}"
        )
    white, seen = (_numbers(result["aftereffect"][k], ".3f") for k in ("white_xy", "appearance_xy"))
    lines.append(
        f"The first opponent sensor turns by {found.opponents.turn_deg:.0f}°.\n"
        f"After adaptation, the neutral xy {white} looks like {seen}.\nThe figures are in {out}."
    )
    show(given.json, result, *lines)


def _numbers(values: list[float], form: str) -> str:
    return f"({', '.join(format(value, form) for value in values)})"
