"""``metamerlab probe``."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metamerlab.cli import common, synth

if TYPE_CHECKING:
    from metamerlab.stimuli.from_settings import ModelChoice
    from metamerlab.stimuli.probes.bench import Bench, Probed

command = typer.Typer(
    help="Make stimuli that test a model.\n\n"
    "Example: metamerlab probe eigen skimage:camera --model on-off --size 128 --out eigen.h5",
    no_args_is_help=True,
)
RmsList = list[float] | None


@dataclass(frozen=True)
class ProbeOptions:
    """What all probes take."""

    out: Annotated[Path, typer.Option(help="The set, an .h5. A protocol is written beside it.")]
    scaling: synth.ScalingOption = None
    layers: synth.LayersOption = None
    scales: synth.PoolingScalesOption = None
    window: synth.WindowOption = None
    rig: common.RigOption = None
    ppd: common.PpdOption = None
    size: common.SizeOption = None
    range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Default: 0.1 0.9, but a .npy stays as it is."),
    ] = None
    color: synth.ColorOption = None
    encoding: synth.EncodingOption = "auto"
    figure: common.FigureOption = None
    replace: common.ReplaceOption = False
    device: common.DeviceOption = None
    json: common.JsonOption = False

    def model(self, name: str, **effort: object) -> "ModelChoice":
        """The model of this name, as the options describe it."""
        from metamerlab.stimuli.single import choose_model

        pooling = {"scales": self.scales, "window": self.window}
        return choose_model(name, self.scaling, self.layers, **pooling, **effort)

    @contextmanager
    def bench(self, *sources: str) -> Iterator["Bench"]:
        """The bench for these images, with a progress bar."""
        from metamerlab.stimuli.probes.bench import Bench

        with common.progress_bar("Probing") as progress:
            yield Bench(
                sources, self.out, rig=self.rig, pixels_per_degree=self.ppd, size_px=self.size,
                luminance_range=self.range, color=self.color, encoding=self.encoding,
                figure=self.figure, replace=self.replace, device=self.device, progress=progress,
            )  # fmt: skip

    def report(self, found: "Probed", lines: Iterable[str]) -> None:
        """Print what a probe found."""
        facts = found.results | {"stimuli": found.path, "protocol": found.protocol}
        wrote = f"Wrote {found.path}. Its protocol is {found.protocol}."
        common.show(self.json, facts, *lines, wrote)
        common.warn(*found.warnings)


@command.command()
@common.sharing
def eigen(
    given: ProbeOptions,
    image: synth.ImageArgument,
    model: synth.ModelOption,
    most: Annotated[RmsList, typer.Option(help="An RMS amplitude. Default: what fits.")] = None,
    least: Annotated[RmsList, typer.Option(help="The same, for the least visible.")] = None,
    margin: Annotated[int, typer.Option(min=0, help="Pixels to leave alone at each edge.")] = 0,
    iterations: Annotated[int, typer.Option(min=1, help="At most, for each.")] = 1000,
    seed: common.SeedOption = 0,
) -> None:
    """The distortions that a model predicts to be most and least visible.

    Example: metamerlab probe eigen skimage:camera --model on-off --size 128 --out eigen.h5

    With J the model's Jacobian at the image, these are the extreme eigenvectors of F = JᵀJ. For a
    model without a second derivative, such as texture, J is applied by finite differences, which is
    slower. Amplitudes are RMS, as a share of the display's range, and a pooling model's fovea is
    never distorted.

    `eigenvalue` is ‖Jv‖² for the unit vector v that was found. `residual` is ‖Fv − λv‖ over the
    largest eigenvalue: converged is 10⁻³ for the most visible, and 10⁻⁵ for the least. `gain` is
    the model's distance for each unit of amplitude, and `threshold_ratio` the predicted threshold
    of the least visible over that of the most.

    The levels are half an octave apart, and span what the display shows within 25%. Each has the
    model's real `distance` as displayed, the share `clipped`, and its `fidelity`: the cosine
    between the pattern and what 256 levels make of it. Over 10% clipped is refused, as is a
    fidelity under 0.5 without dither.
    """
    from metamerlab.stimuli.probes.files import probe_eigen

    choice = given.model(model)
    levels = {"most": most or (), "least": least or ()}
    with given.bench(image) as bench:
        found = probe_eigen(
            bench, choice, levels=levels, margin_px=margin, iterations=iterations, seed=seed
        )
    lines = []
    for name in levels:
        one = found.results[name]
        low, high = one["levels"][0], one["levels"][-1]
        real = ""
        if "rms_cd_m2" in low:
            real = f" ({low['rms_cd_m2']:.3g} to {high['rms_cd_m2']:.3g} cd/m²)"
        lines.append(
            f"{name.capitalize()} visible: eigenvalue {one['eigenvalue']:.3g}, residual "
            f"{one['residual']:.1e}, gain {one['gain']:.3g}. {len(one['levels'])} RMS amplitudes "
            f"from {low['level']:g} to {high['level']:g}{real}, which as shown are "
            f"distances of {low['distance']:.2g} to {high['distance']:.2g}."
        )
    ratio = found.results["threshold_ratio"]
    predicted = f"{ratio:.3g}" if ratio else "infinite"
    lines.append(f"Predicted ratio of thresholds, for small amplitudes: {predicted}.")
    given.report(found, lines)


@command.command()
@common.sharing
def mad(
    given: ProbeOptions,
    image: synth.ImageArgument,
    model: Annotated[str, typer.Option(help="As for synth, or mse, ssim, ms-ssim or nlpd.")],
    against: Annotated[str, typer.Option(help="The other one.")],
    against_scaling: Annotated[float | None, typer.Option(help="Its --scaling.")] = None,
    against_layer: Annotated[list[str] | None, typer.Option(help="Its --layer.")] = None,
    noise: Annotated[RmsList, typer.Option(help="An RMS level. Default: 0.01, 0.02, 0.04.")] = None,
    evaluations: Annotated[int, typer.Option(min=4, help="For each pair.")] = 200,
    seed: common.SeedOption = 0,
) -> None:
    """Images that one metric finds equally distorted, and another as unequal as can be.

    Example: metamerlab probe mad skimage:camera --model mse --against ssim --size 128 --out mad.h5

    A metric is mse, one minus ssim or ms-ssim, nlpd, or the distance between a model's responses.
    All see linear luminance, and SSIM mirrors the edges. Each is held in turn, at each --noise, and
    measured after rounding to the display's levels. `residual` is how far the held metric has
    moved, and over 1% is refused. `ratio` is the other's worst over its best, and under 2 gives a
    warning. The extremes are local ones, and more --evaluations push them further.
    """
    from metamerlab.stimuli.probes.files import NOISE_LEVELS, probe_mad
    from metamerlab.stimuli.single import choose_model

    # --scales and --window go to whichever pools. If neither does, the first refuses them.
    pooling = {"scales": given.scales, "window": given.window}
    first = pooling if given.scaling or not against_scaling else {}
    choices = (
        choose_model(model, given.scaling, given.layers, **first),
        choose_model(against, against_scaling, against_layer, **pooling if against_scaling else {}),
    )
    with given.bench(image) as bench:
        found = probe_mad(
            bench, choices, levels=noise or NOISE_LEVELS, evaluations=evaluations, seed=seed
        )
    lines = (
        f"Noise {pair['level']:g}: {pair['held']} held within {pair['residual']:.2%}, while "
        f"{pair['varied']} differs {pair['ratio']:,.1f} times."
        for pair in found.results["pairs"]
    )
    given.report(found, lines)


@command.command()
@common.sharing
def geodesic(
    given: ProbeOptions,
    first: Annotated[str, typer.Argument(help="A photograph, a linear .npy, or skimage:NAME.")],
    last: Annotated[str, typer.Argument(help="The image to end on.")],
    model: synth.ModelOption,
    steps: Annotated[int, typer.Option(help="From the first image to the last.")] = 10,
    evaluations: Annotated[int, typer.Option(min=6, help="Of the whole path.")] = 400,
) -> None:
    """The shortest path between two images, in a model's responses.

    Example: metamerlab probe geodesic a.png b.png --model energy --scaling 0.5 --out path.h5

    The path has the least sum of squared steps in the model's responses and, among such paths, in
    pixels. `energy` is that sum over a straight line's, so it is at least 1: compare it with
    `cross_fade_energy`. `residual` is how far the pulls of each frame's two neighbors are from
    canceling, from 0 to 1. The set pairs the first image with each frame of both paths.
    """
    from metamerlab.stimuli.probes.files import probe_geodesic

    choice = given.model(model)
    with given.bench(first, last) as bench:
        found = probe_geodesic(bench, choice, steps=steps, evaluations=evaluations)
    line = (
        "Path energy {energy:.3f} times a straight line's, against {cross_fade_energy:.3f} for the "
        "cross-fade. In pixels, {pixel_energy:.3f}. Residual {residual:.2g}."
    )
    given.report(found, [line.format(**found.results)])


@command.command()
@common.sharing
def metamers(
    given: ProbeOptions,
    image: synth.ImageArgument,
    model: synth.ModelOption,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Metamers of each layer.")] = 1,
    max_band_error: synth.BandErrorOption = None,
    max_evaluations: synth.EvaluationsOption = None,
) -> None:
    """Metamers of any model, or of each of a network's layers, to show against the original.

    Example: metamerlab probe metamers cat.png --model resnet --layer layer2 --out layers.h5

    A module's error is the L2 distance from the target's responses, over how much those vary across
    space. Synthesis stops at 1%, or at 10% for a network with ReLUs. For scale, rounding a
    photograph to 8 bits moves ResNet-18's stages by 3–5%, and another photograph lies at about
    150%. A network is solved first with softened ReLUs and then as it is, because synthesis from
    noise stalls otherwise.
    """
    from metamerlab.stimuli.probes.files import probe_metamers

    choice = given.model(model, max_band_error=max_band_error, max_evaluations=max_evaluations)
    with given.bench(image) as bench:
        found = probe_metamers(bench, choice, seeds=seeds)
    line = "Level {level}, {model}, seed {seed}: error {band_error:.1%}, {evaluations} evaluations."
    given.report(found, (line.format(**row) for row in found.results["metamers"]))
