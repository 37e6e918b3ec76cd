"""``metamerlab learn density``, ``thresholds`` and ``discrimination``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from metamerlab.cli.common import JsonOption, print_json, progress_bar
from metamerlab.errors import InputError

commands = typer.Typer()

Training = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TRAIN]...",
        help="A table or .npy with a sample in each row, or images and folders of them. "
        "Default: the embedded photographs.",
    ),
]
Columns = Annotated[
    list[str] | None, typer.Option("--column", help="A column of the table to use. Default: all.")
]
Color = Annotated[
    Literal["xy", "uv", "xyz", "rgb"] | None,
    typer.Option(
        case_sensitive=False, help="If colors: CIE 1931 xy or XYZ, 1976 u'v', or linear sRGB."
    ),
]
Encoding = Annotated[
    Literal["auto", "auto-srgb", "auto-linear", "srgb", "linear"],
    typer.Option(help="Of photographs."),
]
Pixels = Annotated[int, typer.Option(min=1000, help="How many to draw from all the images.")]
Seed = Annotated[int, typer.Option(min=0)]


@commands.command()
def density(
    train: Training = None,
    method: Annotated[
        Literal["rbig", "ppa", "spca"] | None,
        typer.Option(case_sensitive=False, help="Default: spca for colors, and else rbig."),
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(help="Held-out samples or images, to score the model on.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to keep the model, as .h5.")] = None,
    column: Columns = None,
    color: Color = None,
    encoding: Encoding = "auto",
    pixels: Pixels = 20_000,
    seed: Seed = 0,
    json: JsonOption = False,
) -> None:
    """Learn the density of samples or of images' colors, and with it a discrimination metric.

    Example: metamerlab learn density train.npy --method rbig --test test.npy --out model.h5
    """
    import numpy as np

    from metamerlab.formats.learned import check_destination
    from metamerlab.stimuli.discrimination import models
    from metamerlab.stimuli.discrimination.models import KIND
    from metamerlab.stimuli.discrimination.samples import Reading, read_samples

    if out:
        check_destination(out, KIND)
    reading = Reading(column or (), color, encoding, pixels)
    rng = np.random.default_rng(seed)
    with progress_bar("Images") as progress:
        samples = read_samples(train or (), rng, reading, progress)
    # A generator of its own, so that naming a test does not change the model.
    apart = np.random.default_rng([seed, 1])
    held = read_samples(test, apart, reading).like(samples) if test else None
    with progress_bar("Fits") as progress:
        model = models.train(samples, method, rng, progress if samples.values.size > 1e5 else None)
    if out:
        model.save(out)
    result: dict[str, Any] = {
        "method": model.code.name,
        "rows": model.rows,
        "dimensions": model.code.dimensions,
        "columns": samples.columns,
        "nll_nats": model.nll_nats(held) if held else None,
        "gaussian_nll_nats": models.gaussian_nll_nats(samples, held) if held else None,
        "model": out,
    }
    if json:
        return print_json(result)
    columns = ", ".join(samples.columns) or f"{model.code.dimensions} columns"
    name = model.code.name.upper()
    typer.echo(f"{name} on {model.rows:,} samples of {columns} from {samples.label}.")
    if held:
        typer.echo(
            "Held-out negative log-likelihood: {nll_nats:.3f} nats a row. One Gaussian gives "
            "{gaussian_nll_nats:.3f}.".format(**result)
        )
    return typer.echo(f"Saved as {out}." if out else "The model was not saved. --out keeps it.")


@commands.command()
def thresholds(
    at: Annotated[
        list[str], typer.Option(metavar="A,B,...", help="A point. For colors, CIE 1931 x,y.")
    ],
    model: Annotated[
        Path | None, typer.Argument(help="From `learn density`. Default: the embedded colors.")
    ] = None,
    criterion: Literal["infomax", "errormin"] = "errormin",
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
    parts = points, found.inside.tolist(), found.radii.tolist(), found.directions.tolist()
    rows = list(zip(*parts, strict=True))
    if json:
        keys = "at", "inside", "radii", "directions"
        listed = [dict(zip(keys, row, strict=True)) for row in rows]
        return print_json({"columns": trained.examples.columns, "points": listed})
    space = f", in {', '.join(trained.examples.columns)}" * bool(trained.examples.columns)
    typer.echo(f"Thresholds relative to that at a typical training sample{space}.")
    for point, inside, radii, directions in rows:
        typer.echo(f"At {_numbers(point, 'g')}" + " (outside the data: a guess)" * (not inside))
        for radius, direction in zip(radii, directions, strict=True):
            typer.echo(f"  {radius:8.3g} along {_numbers(direction, '.3f')}")
    return None


@commands.command()
def discrimination(
    out: Annotated[Path, typer.Option(help="The folder for the figures.")],
    train: Training = None,
    adapt: Annotated[
        list[str] | None,
        typer.Option(help="The aftereffect's environment. Default: the redder half of TRAIN."),
    ] = None,
    column: Columns = None,
    color: Color = None,
    encoding: Encoding = "auto",
    pixels: Pixels = 20_000,
    seed: Seed = 0,
    json: JsonOption = False,
) -> None:
    """Draw the predicted color ellipses, masking, opponent sensors and aftereffect.

    Example: metamerlab learn discrimination --out figures
    """
    import numpy as np

    from metamerlab.stimuli.discrimination.figures import check_folder, save_figures
    from metamerlab.stimuli.discrimination.predictions import predict
    from metamerlab.stimuli.discrimination.samples import Reading

    check_folder(out)
    reading, rng = Reading(column or (), color, encoding, pixels), np.random.default_rng(seed)
    with progress_bar("Models") as progress:
        found = predict(train or (), rng, reading, adapt or (), progress)
    result: dict[str, Any] = found.summary() | {"figures": save_figures(found, out)}
    if json:
        return print_json(result)
    typer.echo(f"Trained on {found.colors.label}.\nAgreement with MacAdam's ellipses:")
    for name, compared in found.ellipses.items():
        for score in filter(None, [compared.everywhere, compared.within_data]):
            where = "centers" if score is compared.everywhere else "in data"
            typer.echo(
                f"  {name:14}{score.centers:3} {where}: ρ of areas {score.area_correlation:5.2f}, "
                f"angles off by {score.angle_error_deg:.0f}°, radii by × {score.radius_factor:.3g}"
            )
    for mask in found.masking:
        typer.echo(
            f"A strong {mask.mask} mask, {mask.criterion}: threshold × {mask.elevations[-1]:.1f}"
        )
    white, seen = (_numbers(result["aftereffect"][k], ".3f") for k in ("white_xy", "appearance_xy"))
    return typer.echo(
        f"The first opponent sensor turns by {found.opponents.turn_deg:.0f}°.\n"
        f"After adaptation, the neutral xy {white} looks like {seen}.\nThe figures are in {out}."
    )


def _numbers(values: list[float], form: str) -> str:
    return f"({', '.join(format(value, form) for value in values)})"
