"""``metamerlab diff``."""

from typing import Annotated

import typer

from metamerlab.cli import common, synth


def command(
    context: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A photograph, a linear .npy, or skimage:NAME.")
    ],
    image: Annotated[
        str, typer.Argument(metavar="IMAGE", help="One of the same size, such as a metamer of it.")
    ],
    model: synth.ModelOption,
    scaling: synth.ScalingOption = None,
    ppd: synth.PpdOption = None,
    sweep: Annotated[
        list[float] | None,
        typer.Option(help="Another scaling to try. Repeat for several. Default: half to twice."),
    ] = None,
    figure: common.FigureOption = None,
    layers: synth.LayersOption = None,
    scales: synth.PoolingScalesOption = None,
    window: synth.WindowOption = None,
    aspect: synth.AspectOption = None,
    overlap: synth.OverlapOption = None,
    acuity: synth.AcuityOption = False,
    color: synth.ColorOption = None,
    encoding: synth.EncodingOption = "auto",
    luminance_range: synth.RangeOption = (0.0, 1.0),
    fixation: synth.FixationOption = None,
    fovea: synth.FoveaOption = 0.5,
    projection: synth.ProjectionOption = "linear",
    eccentricity: synth.EccentricityOption = None,
    border: synth.BorderOption = None,
    highpass: synth.HighpassOption = True,
    groups_off: synth.GroupsOption = None,
    max_band_error: synth.BandErrorOption = None,
    device: common.DeviceOption = None,
    json: common.JsonOption = False,
) -> None:
    """Show what a model makes of any two images.

    Example: metamerlab diff skimage:camera m.png --model energy --scaling 0.5 --ppd 20

    With --json, `band_error`, `log_error` and `group_errors` are relative to the first image, and
    `within_tolerance` says whether all are within the model's limits. `octave_likeness` is taken in
    each of eight rings, out to the image's farthest edge, and `outer_likeness` over the outer four
    together. Uniform windows have one ring, the whole image. An octave is a raised cosine that ends
    an octave either side of a period of 4, 8, 16… pixels, up to an eighth of the image. One period
    is left out at the border.

    `by_scaling` is the band error at other scalings. Under Gaussian windows it falls as they grow.
    Cosine windows alias, so it dips at the scaling that an image was made for.

    The figure's map spreads each window's share of the squared band error over that window, so its
    RMS is the band error. Where statistics have no known window, as in c1 or a network, it shows
    how much each pixel bears on the error.
    """
    from metamerlab.stimuli.diff import diff

    found = diff(**common.keywords(context))
    common.show(json, found.summary(), repr(found))
