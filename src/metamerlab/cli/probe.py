"""``metamerlab probe``."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metamerlab.cli.common import DeviceOption, JsonOption, print_json, progress_bar
from metamerlab.cli.synth import (
    BandErrorOption,
    ColorOption,
    EncodingOption,
    EvaluationsOption,
    ImageArgument,
    LayersOption,
    ModelOption,
    PoolingScalesOption,
    ScalingOption,
    SeedOption,
    WindowOption,
    choose,
)

if TYPE_CHECKING:
    from metamerlab.stimuli.probes.bench import Bench, Probed

command = typer.Typer(
    help="Make stimuli that test a model.\n\n"
    "Example: metamerlab probe eigen skimage:camera --model on-off --size 128 --out eigen.h5",
    no_args_is_help=True,
)
Out = Annotated[Path, typer.Option(help="The set, an .h5. A protocol is written beside it.")]
Rig = Annotated[Path | None, typer.Option(help="The rig profile. Default: rig.toml by the set.")]
Ppd = Annotated[float | None, typer.Option(help="Pixels per degree, in place of a rig profile.")]
Size = Annotated[int | None, typer.Option(help="Fit the image to a square of this many pixels.")]
Range = Annotated[
    tuple[float, float] | None,
    typer.Option(
        "--range", metavar="LOW HIGH", help="Default: 0.1 0.9, but a .npy stays as it is."
    ),
]
Figure = Annotated[Path | None, typer.Option(help="A contact sheet to draw: .png, .pdf or .svg.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite an earlier set.")]
Levels = list[float] | None


@contextmanager
def _bench(context: typer.Context, *sources: str) -> Iterator["Bench"]:
    """From the options that all probes share."""
    from metamerlab.stimuli.probes.bench import Bench

    given = context.params
    paths: dict[str, Any] = {
        key: given[key] and Path(given[key]) for key in ("out", "rig", "figure")
    }
    plain = {key: given[key] for key in ("color", "encoding", "replace", "device")}
    with progress_bar("Probing") as progress:
        yield Bench(
            sources,
            pixels_per_degree=given["ppd"],
            size_px=given["size"],
            luminance_range=given["luminance_range"],
            progress=progress,
            **paths,
            **plain,
        )


def _report(found: "Probed", json: bool, lines: Iterable[str]) -> None:
    if json:
        print_json(found.results | {"stimuli": found.path, "protocol": found.protocol})
    else:
        typer.echo("\n".join([*lines, f"Wrote {found.path}. Its protocol is {found.protocol}."]))
    for warning in found.warnings:
        typer.echo(f"Warning: {warning}", err=True)


@command.command()
def eigen(
    context: typer.Context,
    image: ImageArgument,
    model: ModelOption,
    out: Out,
    most: Annotated[Levels, typer.Option(help="An RMS amplitude. Default: what fits.")] = None,
    least: Annotated[Levels, typer.Option(help="The same, for the least visible.")] = None,
    margin: Annotated[int, typer.Option(min=0, help="Pixels to leave alone at each edge.")] = 0,
    iterations: Annotated[int, typer.Option(min=1, help="At most, for each.")] = 1000,
    seed: SeedOption = 0,
    scaling: ScalingOption = None, layers: LayersOption = None,
    scales: PoolingScalesOption = None, window: WindowOption = None,
    rig: Rig = None, ppd: Ppd = None, size: Size = None, luminance_range: Range = None,
    color: ColorOption = None, encoding: EncodingOption = "auto", figure: Figure = None,
    replace: Replace = False, device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """The distortions that a model predicts to be most and least visible.

    Example: metamerlab probe eigen skimage:camera --model on-off --size 128 --out eigen.h5
    """
    from metamerlab.stimuli.probes.files import probe_eigen

    choice = choose(model, scaling, layers, scales=scales, window=window)
    levels = {"most": most or (), "least": least or ()}
    with _bench(context, image) as bench:
        found = probe_eigen(
            bench, choice, levels=levels, margin_px=margin, iterations=iterations, seed=seed
        )
    lines = []
    for name in levels:
        one = found.results[name]
        low, high = one["levels"][0], one["levels"][-1]
        real = (
            f" ({low['rms_cd_m2']:.3g} to {high['rms_cd_m2']:.3g} cd/m²)"
            if "rms_cd_m2" in low
            else ""
        )
        lines.append(
            f"{name.capitalize()} visible: eigenvalue {one['eigenvalue']:.3g}, residual "
            f"{one['residual']:.1e}, gain {one['gain']:.3g}. {len(one['levels'])} RMS amplitudes "
            f"from {low['level']:g} to {high['level']:g}{real}, which as shown are "
            f"distances of {low['distance']:.2g} to {high['distance']:.2g}."
        )
    ratio = found.results["threshold_ratio"]
    predicted = f"{ratio:.3g}" if ratio else "infinite"
    lines.append(f"Predicted ratio of thresholds, for small amplitudes: {predicted}.")
    _report(found, json, lines)


@command.command()
def mad(
    context: typer.Context,
    image: ImageArgument,
    model: Annotated[str, typer.Option(help="As for synth, or mse, ssim, ms-ssim or nlpd.")],
    against: Annotated[str, typer.Option(help="The other one.")],
    out: Out,
    against_scaling: Annotated[float | None, typer.Option(help="Its --scaling.")] = None,
    against_layer: Annotated[list[str] | None, typer.Option(help="Its --layer.")] = None,
    noise: Annotated[Levels, typer.Option(help="An RMS level. Default: 0.01, 0.02, 0.04.")] = None,
    evaluations: Annotated[int, typer.Option(min=4, help="For each pair.")] = 200,
    seed: SeedOption = 0,
    scaling: ScalingOption = None, layers: LayersOption = None,
    scales: PoolingScalesOption = None, window: WindowOption = None,
    rig: Rig = None, ppd: Ppd = None, size: Size = None, luminance_range: Range = None,
    color: ColorOption = None, encoding: EncodingOption = "auto", figure: Figure = None,
    replace: Replace = False, device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """Images that one metric finds equally distorted, and another as unequal as can be.

    Example: metamerlab probe mad skimage:camera --model mse --against ssim --size 128 --out mad.h5
    """
    from metamerlab.stimuli.probes.files import NOISE_LEVELS, probe_mad

    # --scales and --window go to whichever pools. If neither does, the first refuses them.
    pooling = {"scales": scales, "window": window}
    choices = (
        choose(model, scaling, layers, **pooling if scaling or not against_scaling else {}),
        choose(against, against_scaling, against_layer, **pooling if against_scaling else {}),
    )
    with _bench(context, image) as bench:
        found = probe_mad(
            bench, choices, levels=noise or NOISE_LEVELS, evaluations=evaluations, seed=seed
        )
    lines = (
        f"Noise {pair['level']:g}: {pair['held']} held within {pair['residual']:.2%}, while "
        f"{pair['varied']} differs {pair['ratio']:,.1f} times."
        for pair in found.results["pairs"]
    )
    _report(found, json, lines)


@command.command()
def geodesic(
    context: typer.Context,
    first: Annotated[str, typer.Argument(help="A photograph, a linear .npy, or skimage:NAME.")],
    last: Annotated[str, typer.Argument(help="The image to end on.")],
    model: ModelOption,
    out: Out,
    steps: Annotated[int, typer.Option(help="From the first image to the last.")] = 10,
    evaluations: Annotated[int, typer.Option(min=6, help="Of the whole path.")] = 400,
    scaling: ScalingOption = None, layers: LayersOption = None,
    scales: PoolingScalesOption = None, window: WindowOption = None,
    rig: Rig = None, ppd: Ppd = None, size: Size = None, luminance_range: Range = None,
    color: ColorOption = None, encoding: EncodingOption = "auto", figure: Figure = None,
    replace: Replace = False, device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """The shortest path between two images, in a model's responses.

    Example: metamerlab probe geodesic a.png b.png --model energy --scaling 0.5 --out path.h5
    """
    from metamerlab.stimuli.probes.files import probe_geodesic

    choice = choose(model, scaling, layers, scales=scales, window=window)
    with _bench(context, first, last) as bench:
        found = probe_geodesic(bench, choice, steps=steps, evaluations=evaluations)
    line = (
        "Path energy {energy:.3f} times a straight line's, against {cross_fade_energy:.3f} for the "
        "cross-fade. In pixels, {pixel_energy:.3f}. Residual {residual:.2g}."
    )
    _report(found, json, [line.format(**found.results)])


@command.command()
def metamers(
    context: typer.Context,
    image: ImageArgument,
    model: ModelOption,
    out: Out,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Metamers of each layer.")] = 1,
    max_band_error: BandErrorOption = None,
    max_evaluations: EvaluationsOption = None,
    scaling: ScalingOption = None, layers: LayersOption = None,
    scales: PoolingScalesOption = None, window: WindowOption = None,
    rig: Rig = None, ppd: Ppd = None, size: Size = None, luminance_range: Range = None,
    color: ColorOption = None, encoding: EncodingOption = "auto", figure: Figure = None,
    replace: Replace = False, device: DeviceOption = None, json: JsonOption = False,
) -> None:  # fmt: skip
    """Metamers of any model, or of each of a network's layers, to show against the original.

    Example: metamerlab probe metamers cat.png --model resnet --layer layer2 --out layers.h5
    """
    from metamerlab.stimuli.probes.files import probe_metamers

    effort = {"max_band_error": max_band_error, "max_evaluations": max_evaluations}
    choice = choose(model, scaling, layers, scales=scales, window=window, **effort)
    with _bench(context, image) as bench:
        found = probe_metamers(bench, choice, seeds=seeds)
    line = "Level {level}, {model}, seed {seed}: error {band_error:.1%}, {evaluations} evaluations."
    _report(found, json, (line.format(**row) for row in found.results["metamers"]))
