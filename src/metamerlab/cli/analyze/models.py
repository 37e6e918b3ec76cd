"""``metamerlab analyze rsa`` and ``analyze predict``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metamerlab.cli.common import DeviceOption, JsonOption, print_json, progress_bar
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError
from metamerlab.formats.figures import check_figure_name

if TYPE_CHECKING:
    from metamerlab.workflows.rank_models import Contest, Ranked

commands = typer.Typer()
Tables = Annotated[list[Path], typer.Argument(metavar="TABLE...", help="Or one for each subject.")]
Images = Annotated[Path, typer.Option(help="The folder or stimulus set of the images named.")]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        help="As for synth, with a scaling or layer after @: energy@0.5, resnet@layer2. Repeat "
        "for several. Default: pixels, c1, views and pca.",
    ),
]
Ppd = Annotated[float | None, typer.Option(help="Pixels per degree after --size, for windows.")]
Size = Annotated[int | None, typer.Option(help="Fit the images to a square of this many pixels.")]
Scales = Annotated[int | None, typer.Option(min=1, help="Of energy, texture and c1. Default: 4.")]
Color = Annotated[bool, typer.Option("--color", help="Give the models RGB.")]
Figure = Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg to draw.")]
Seed = Annotated[int, typer.Option(min=0, help="Of the folds and the bootstrap.")]
READ_AS = {
    "responses": "responses of units",
    "dissimilarity": "dissimilarities",
    "similarity": "similarities",
    "confusion": "confusions",
}


def within(interval: tuple[float, float] | None) -> str:
    """A 95% interval, to follow its estimate."""
    return f" (95%: {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""


@contextmanager
def _contest(context: typer.Context) -> Iterator["Contest"]:
    """From the options that both verbs share."""
    given = context.params
    if figure := given["figure"]:
        check_figure_name(figure)
        if Path(given["images"]).resolve() in Path(figure).resolve().parents:
            raise InputError(f"{figure}: this would be among the images. Draw it elsewhere.")
    from metamerlab.stimuli.invariance.features import Shown
    from metamerlab.workflows.rank_models import MODELS, Contest

    shown = Shown(Path(given["images"]), *(given[k] for k in ("ppd", "size", "color", "encoding")))
    with progress_bar("Images") as progress:
        yield Contest(shown, given["models"] or MODELS, given["scales"], given["device"], progress)


def _report(found: "Ranked", figure: Path | None, json: bool) -> None:
    if figure:
        from metamerlab.analysis.similarity.figures import plot_rankings

        plot_rankings(found.areas, figure, found.simulated)
    if json:
        return print_json(asdict(found))
    lines = ["Simulated data."] * found.simulated + [f"Read as {READ_AS[found.read_as]}."]
    lines += found.notes
    for ranking in found.areas:
        counts = {"stimuli": ranking.n_stimuli, "subjects": ranking.n_subjects}
        counts |= {"units": ranking.n_units} if ranking.n_units else {}
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        lines.append(f"{ranking.area}: " * bool(ranking.area) + f"{ranking.measure} ({sizes})")
        width = max(len(x.model) for x in ranking.models)
        for x in ranking.models:
            tie = "  not reliably below the best" * bool(x.behind_best and x.behind_best[0] <= 0)
            lines.append(f"  {x.model:<{width}} {x.score:7.3f}{within(x.interval)}{tie}")
        if ceiling := ranking.ceiling:
            bounds = " to ".join(dict.fromkeys(f"{x:.3f}" for x in (ceiling.lower, ceiling.upper)))
            lines.append(f"  Noise ceiling {bounds}, from {ceiling.basis}.")
        else:
            lines.append("  No noise ceiling: too little was repeated, within or across subjects.")
    return typer.echo("\n".join(lines))


@commands.command()
def rsa(
    context: typer.Context, tables: Tables, images: Images, models: Models = None,
    values: Annotated[
        Literal["dissimilarity", "similarity", "confusion"] | None,
        typer.Option(help="What a matrix or a table of pairs holds, if it does not show."),
    ] = None,
    distance: Annotated[
        Literal["correlation", "euclidean"], typer.Option(help="Between patterns of responses.")
    ] = "correlation",
    method: Annotated[
        Literal["spearman", "pearson", "rho-a"], typer.Option(help="How matrices are compared.")
    ] = "spearman",
    ppd: Ppd = None, size: Size = None, scales: Scales = None, color: Color = False,
    encoding: EncodingOption = "auto", figure: Figure = None, seed: Seed = 0,
    device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """Rank models by representational similarity to responses, ratings or confusions.

    Columns: image, unit and response; or image_a, image_b and similarity or dissimilarity; or
    image and the response that named an image; or a square matrix. Perhaps subject and area.

    Example: metamerlab analyze rsa confusions.csv --images faces --model c1 --model pca
    """
    with _contest(context) as contest:
        found = contest.by_similarity(
            *tables, values=values, distance=distance, method=method, seed=seed
        )
    _report(found, figure, json)


@commands.command()
def predict(
    context: typer.Context, tables: Tables, images: Images, models: Models = None,
    folds: Annotated[int, typer.Option(help="Of the stimuli, each held out in turn.")] = 10,
    ppd: Ppd = None, size: Size = None, scales: Scales = None, color: Color = False,
    encoding: EncodingOption = "auto", figure: Figure = None, seed: Seed = 0,
    device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """Rank models by how well they predict responses to held-out images.

    Columns: image, unit and response, or image and one for each unit. Perhaps subject and area.

    Example: metamerlab analyze predict responses.csv --images faces --model c1 --model pca
    """
    with _contest(context) as contest:
        found = contest.by_prediction(*tables, folds=folds, seed=seed)
    _report(found, figure, json)
