"""``metamerlab synth``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metamerlab.cli.common import DeviceOption, JsonOption, SeedOption, keywords, show, warn

if TYPE_CHECKING:
    from metamerlab.stimuli.synthesis import Metamer

ImageArgument = Annotated[
    str, typer.Argument(metavar="IMAGE", help="A photograph, a linear .npy, or skimage:NAME.")
]
OutOption = Annotated[Path, typer.Option(help="A .npy (linear) or .png (8-bit sRGB) file.")]
ScalesOption = Annotated[int, typer.Option(help="Of the pyramid.")]
StartOption = Annotated[Path | None, typer.Option(help="An image to start from in place of noise.")]
GroupsOption = Annotated[
    list[str] | None, typer.Option("--group-off", help="Texture statistics to leave out.")
]
ColorOption = Annotated[
    bool | None, typer.Option("--color/--gray", help="Default: gray, but a .npy stays as it is.")
]
EncodingOption = Annotated[
    Literal["auto", "auto-srgb", "auto-linear", "srgb", "linear"],
    typer.Option(help="What the file's numbers mean."),
]
ModelOption = Annotated[
    str,
    typer.Option(
        help="luminance, energy, texture; c1; views, pca, oja, each perhaps with :FILE.h5; ln, lg, "
        "lgg, on-off; resnet; or your own FILE.py:NAME."
    ),
]
ScalingOption = Annotated[
    float | None, typer.Option(help="A window's width over its eccentricity, if the model pools.")
]
LayersOption = Annotated[
    list[str] | None, typer.Option("--layer", help="A network's layer to use. Repeat for several.")
]
PoolingScalesOption = Annotated[int | None, typer.Option(help="Of the pyramid. Default: 4.")]
WindowOption = Annotated[
    Literal["gaussian", "cosine"] | None,
    typer.Option(help="Default: cosine for texture, else gaussian."),
]
BandErrorOption = Annotated[
    float | None,
    typer.Option(help="Default: 0.01; texture, c1, signatures 0.05; a network 0.1."),
]
EvaluationsOption = Annotated[int | None, typer.Option(help="Default: 3000.")]
PpdOption = Annotated[float | None, typer.Option(help="Pixels per degree, with --scaling.")]
AspectOption = Annotated[
    float | None, typer.Option(help="A window's radial length over its width. Default: 2.")
]
OverlapOption = Annotated[
    float | None,
    typer.Option(help="Of neighboring windows, up to 0.75. Default: cosine 0, gaussian 0.58."),
]
AcuityOption = Annotated[
    bool, typer.Option("--acuity", help="Blur first, as acuity falls with eccentricity.")
]
RangeOption = Annotated[
    tuple[float, float],
    typer.Option(metavar="LOW HIGH", help="Where the photograph's black and white go, in 0..1."),
]
FixationOption = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="X Y", help="In pixels from the top left. Default: the center."),
]
FoveaOption = Annotated[float, typer.Option(help="The radius that a metamer copies, in degrees.")]
ProjectionOption = Annotated[
    Literal["linear", "exact"], typer.Option(help="Exact takes true angles on a flat screen.")
]
EccentricityOption = Annotated[
    float | None, typer.Option(help="Uniform windows, as wide as at this many degrees.")
]
BorderOption = Annotated[
    Literal["wrap", "mirror"] | None,
    typer.Option(help="Beyond the edges. Default: mirror for texture, else wrap."),
]
HighpassOption = Annotated[bool, typer.Option(help="Pool the high-pass residual (energy).")]


def command(
    context: typer.Context,
    image: ImageArgument,
    model: ModelOption,
    out: OutOption,
    scaling: ScalingOption = None,
    ppd: PpdOption = None,
    layers: LayersOption = None,
    scales: PoolingScalesOption = None,
    window: WindowOption = None,
    aspect: AspectOption = None,
    overlap: OverlapOption = None,
    acuity: AcuityOption = False,
    seed: SeedOption = 0,
    apart: Annotated[
        bool, typer.Option("--apart", help="As unlike the image as the tolerance allows.")
    ] = False,
    start: StartOption = None,
    color: ColorOption = None,
    encoding: EncodingOption = "auto",
    luminance_range: RangeOption = (0.0, 1.0),
    fixation: FixationOption = None,
    fovea: FoveaOption = 0.5,
    projection: ProjectionOption = "linear",
    eccentricity: EccentricityOption = None,
    border: BorderOption = None,
    highpass: HighpassOption = True,
    groups_off: GroupsOption = None,
    max_band_error: BandErrorOption = None,
    max_evaluations: EvaluationsOption = None,
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Make one metamer.

    Example: metamerlab synth skimage:camera --model energy --scaling 0.5 --ppd 20 --out m.png
    """
    from metamerlab.registry import MAX_EVALUATIONS
    from metamerlab.stimuli.single import metamer

    with solver_status() as progress:
        result = metamer(**keywords(context), progress=progress)
    print_verdict(result, out, json, max_evaluations or MAX_EVALUATIONS)


@contextmanager
def solver_status() -> Iterator[Callable[[int, float], None]]:
    """Yield a callback that shows the solver's progress on a terminal."""
    from rich.console import Console

    with Console(stderr=True).status("Setting up", refresh_per_second=2) as status:
        yield lambda count, error: status.update(f"{count} evaluations, band error {error:.1%}")


def print_verdict(result: "Metamer", out: Path, json: bool, limit: int | None = None) -> None:
    """Say how well a synthesis went, which was allowed `limit` evaluations."""
    log_error = f"log error {result.log_error:.1%}, " if result.log_error else ""
    lines = [
        f"{out}: {'converged' if result.converged else 'NOT converged'} after "
        f"{result.evaluations} evaluations in {result.seconds:.1f} s. Band error "
        f"{result.band_error:.2%}, {log_error}"
        f"{result.statistics_per_pixel:.2g} statistics per pixel."
    ]
    if result.starts > 1:
        lines.append(f"It stalled, and took {result.starts} starts.")
    show(json, result.summary() | {"out": out}, *lines)
    if not result.converged:
        if result.mended:
            cure = "It is too dark or too faint for 8 bits. Write .npy."
        elif limit is None:
            cure = "It stalled, or the file's levels are too few for it."
        elif result.evaluations >= limit:
            cure = "It ran out of evaluations. Raise --max-evaluations."
        else:
            cure = (
                "It stalled, so more evaluations would not help. If the image has large areas of "
                "pure black or white, add --luminance-range 0.05 0.95."
            )
        warn(f"{out} is not a metamer. {cure}")
    if result.near_copy:
        cure = "Use a larger image or scaling, or a model that discards more."
        warn(f"{out} is a near-copy of its target. {cure}")
