"""``metamerlab analyze rsa`` and ``analyze predict``."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metamerlab.cli import common
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError
from metamerlab.formats.figures import check_figure_name

if TYPE_CHECKING:
    from metamerlab.workflows.rank_models import Contest, Ranked

commands = typer.Typer()
Tables = Annotated[list[Path], typer.Argument(metavar="TABLE...", help="Or one for each subject.")]
READ_AS = {
    "responses": "responses of units",
    "dissimilarity": "dissimilarities",
    "similarity": "similarities",
    "confusion": "confusions",
}


def within(interval: tuple[float, float] | None) -> str:
    """A 95% interval, to follow its estimate."""
    return f" (95%: {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""


def show(json: bool, facts: dict[str, object], lines: Iterable[str], simulated: bool) -> None:
    """Print an analysis, which says so if its data were simulated."""
    if simulated:
        lines = ["Simulated data.", *lines]
    common.show(json, facts, *lines)


@dataclass(frozen=True)
class ContestOptions:
    """What both verbs take."""

    images: Annotated[Path, typer.Option(help="The folder or stimulus set of the images named.")]
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="As for synth, with a scaling or layer after @: energy@0.5, resnet@layer2. Repeat "
            "for several. Default: pixels, c1, views and pca.",
        ),
    ] = None
    ppd: Annotated[float | None, typer.Option(help="Pixels per degree after --size.")] = None
    size: common.SizeOption = None
    scales: Annotated[
        int | None, typer.Option(min=1, help="Of energy, texture and c1. Default: 4.")
    ] = None
    color: common.KeepColorOption = False
    encoding: EncodingOption = "auto"
    figure: common.FigureOption = None
    seed: common.SeedOption = 0
    device: common.DeviceOption = None
    json: common.JsonOption = False

    @contextmanager
    def contest(self) -> Iterator["Contest"]:
        """The contest that these options describe, with a progress bar."""
        if figure := self.figure:
            check_figure_name(figure)
            if self.images.resolve() in figure.resolve().parents:
                raise InputError(f"{figure}: this would be among the images. Draw it elsewhere.")
        from metamerlab.stimuli.invariance.features import Shown
        from metamerlab.workflows.rank_models import MODELS, Contest

        shown = Shown(self.images, self.ppd, self.size, self.color, self.encoding)
        with common.progress_bar("Images") as progress:
            yield Contest(shown, self.model or MODELS, self.scales, self.device, progress)


def _report(found: "Ranked", figure: Path | None, json: bool) -> None:
    if figure:
        from metamerlab.analysis.similarity.figures import plot_rankings

        plot_rankings(found.areas, figure, found.simulated)
    lines = [f"Read as {READ_AS[found.read_as]}.", *found.notes]
    for ranking in found.areas:
        counts = {"stimuli": ranking.n_stimuli, "subjects": ranking.n_subjects}
        counts |= {"units": ranking.n_units} if ranking.n_units else {}
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        area = f"{ranking.area}: " if ranking.area else ""
        lines.append(f"{area}{ranking.measure} ({sizes})")
        width = max(len(x.model) for x in ranking.models)
        for x in ranking.models:
            tie = "  not reliably below the best" if x.behind_best and x.behind_best[0] <= 0 else ""
            lines.append(f"  {x.model:<{width}} {x.score:7.3f}{within(x.interval)}{tie}")
        if ceiling := ranking.ceiling:
            bounds = " to ".join(dict.fromkeys(f"{x:.3f}" for x in (ceiling.lower, ceiling.upper)))
            lines.append(f"  Noise ceiling {bounds}, from {ceiling.basis}.")
        else:
            lines.append("  No noise ceiling: too little was repeated, within or across subjects.")
    show(json, asdict(found), lines, found.simulated)


@commands.command()
@common.sharing
def rsa(
    given: ContestOptions,
    tables: Tables,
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
) -> None:
    """Rank models by representational similarity to responses, ratings or confusions.

    Columns: image, unit and response; or image_a, image_b and similarity or dissimilarity; or
    image and the response that named an image; or a square matrix. Perhaps subject and area.

    Example: metamerlab analyze rsa confusions.csv --images faces --model c1 --model pca

    In a long table of responses, `unit` may be `voxel`, `channel`, or several together. Further
    rows of a cell are repeats, even from another `session`, so give each neuron its own name. A
    wide table has `image` and a column for each unit. There, text is skipped, as are `index`,
    `trial`, `repeat`, `run`, `block`, `session`, `identity`, `view`, `angle`, `category` and
    `condition`, also with an ending such as `_id`. Ratings may also be `same` or `different`, and
    confusions may have a `count`. Two columns that could hold the values are refused. Each `area`
    is ranked by itself.

    An image's label is its file's name, with or without its ending and folders, or an id in a
    stimulus set. A folder's name stands for the mean response to its images. An image that a
    subject never saw, or never gave as an answer, is left out for that subject.

    A symmetric matrix with a diagonal of zeros is read as dissimilarities, and with a constant,
    highest diagonal as similarities. An asymmetric one with a high diagonal is read as confusions.
    For any other, give --values. Confusions n become −ln √(nᵢⱼnⱼᵢ / nᵢᵢnⱼⱼ), which cancels biases
    toward some answers. Each count first gains 0.5, and each proportion half of the least above
    zero.

    The score is the mean over subjects of the correlation between their dissimilarities and the
    model's. The noise ceiling is each subject against the mean of the others, and of all. For one
    subject with repeats of 90% of its responses, it is the Spearman-Brown reliability of odd
    against even ones, and its root. Intervals resample images and subjects. `behind_best` is the
    interval of a model's distance from the best, with no correction for the number of models.
    """
    with given.contest() as contest:
        found = contest.by_similarity(
            *tables, values=values, distance=distance, method=method, seed=given.seed
        )
    _report(found, given.figure, given.json)


@commands.command()
@common.sharing
def predict(
    given: ContestOptions,
    tables: Tables,
    folds: Annotated[int, typer.Option(help="Of the stimuli, each held out in turn.")] = 10,
) -> None:
    """Rank models by how well they predict responses to held-out images.

    Columns: image, unit and response, or image and one for each unit. Perhaps subject and area.

    Example: metamerlab analyze predict responses.csv --images faces --model c1 --model pca

    Tables are read as for `analyze rsa`. The score is the median over units of R² on held-out
    images, by ridge regression, with each unit's penalty chosen within the training images. A
    held-out image may be another view of an identity in the training folds. The noise ceiling is
    the median share of variance that repeats show to be reliable, and intervals resample units.
    Units that miss up to a fifth of their subject's images share most of the work. Any other
    pattern of gaps costs a fit of its own.
    """
    with given.contest() as contest:
        found = contest.by_prediction(*tables, folds=folds, seed=given.seed)
    _report(found, given.figure, given.json)
