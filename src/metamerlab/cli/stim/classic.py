"""The ``stim`` verbs for classic stimuli. Each gives the keys that a protocol would."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from metamerlab.cli.common import KeepColorOption, SeedOption, sharing
from metamerlab.cli.stim.options import MakerOptions
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

Number = float | None
Photographs = Annotated[list[str], Argument(help="Files, folders or skimage:NAME.")]
FramingOption = Annotated[
    Literal["fit", "crop", "enlarge"], Option(help="How a photograph is brought to size.")
]
Seeds = Annotated[int | None, Option(help="Exemplars at each level. Default: 3.")]
Places = Annotated[
    list[float] | None, Option("--eccentricity-deg", help="Repeat it for a series at each.")
]
Font = Annotated[str | None, Option(help="A TrueType or OpenType file.")]
LettersOption = Annotated[
    str | None, Option(help="Those besides the target. Default: Sloan's ten.")
]
Target = Annotated[str | None, Option(help="The letter to find. Default: X.")]
MetamerScaling = Annotated[
    Number, Option(help="Replace each image by its texture metamer at this scaling.")
]

commands = typer.Typer()


@commands.command()
@sharing
def texture_noise(
    given: MakerOptions,
    photographs: Photographs,
    seeds: Annotated[int | None, Option("--samples", help="Of each family. Default: 15.")] = None,
    contrast: Annotated[Number, Option(help="RMS. Default: 0.2.")] = None,
    scales: Annotated[int | None, Option(help="Of the texture model. Default: 4.")] = None,
    framing: FramingOption = "fit",
    encoding: EncodingOption = "auto",
    seed: SeedOption = 0,
) -> None:
    """Naturalistic textures and spectrally matched noise. The level is phase coherence.

    Example: metamerlab stim texture-noise skimage:brick skimage:grass --out textures.h5
    """
    given.make("texture-noise", (6, 6), given.own())


@commands.command()
@sharing
def julesz(
    given: MakerOptions,
    kind: Annotated[Literal["even", "odd"] | None, Option(help="Default: both.")] = None,
    check_size: Annotated[int | None, Option(metavar="PX", help="Default: 8.")] = None,
    check_deg: Annotated[Number, Option(help="The same, in degrees.")] = None,
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """Even and odd Julesz textures. The level is the fourth-order correlation.

    Example: metamerlab stim julesz --kind odd --size 256 --check-size 8 --out odd.png
    """
    options = {"kinds": kind and [kind], "check_px": check_size, "check_deg": check_deg}
    in_degrees = check_deg is not None
    given.make("julesz", (6, 6), options | {"seeds": seeds, "seed": seed}, in_degrees)


@commands.command()
@sharing
def logpolar(
    given: MakerOptions,
    radial: Annotated[Number, Option(help="ω_r: radians for each unit of ln r.")] = None,
    angular: Annotated[int | None, Option(help="ω_a: cycles in a turn.")] = None,
    phase_deg: Annotated[list[float] | None, Option(help="Default: eight, from 0.")] = None,
) -> None:
    """Log-polar gratings: one class, or with neither frequency all 48. The level is contrast.

    Example: metamerlab stim logpolar --radial 16 --angular 16 --size 512 --out spiral.png
    """
    classes = None if radial is None and angular is None else [[radial or 0, angular or 0]]
    options = {"classes": classes, "phases_deg": phase_deg}
    given.make("logpolar", (12, 12), options, needs_degrees=False)


@commands.command()
@sharing
def anstis(
    given: MakerOptions,
    eccentricities_deg: Places = None,
    per_ring: Annotated[int | None, Option(help="Letters in each ring. Default: 8.")] = None,
    letters: LettersOption = None,
    target: Target = None,
    font: Font = None,
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """The Anstis chart. The level is a letter's height over its eccentricity.

    Example: metamerlab stim anstis --rig rig.toml --level 0.2 --out chart.png
    """
    given.make("anstis", (20, 20), given.own())


@commands.command()
@sharing
def foveated_blur(
    given: MakerOptions,
    photographs: Photographs,
    variant: Annotated[Literal["blur", "noise"] | None, Option(help="Default: both.")] = None,
    cutoff_cpd: Annotated[Number, Option(help="At fixation and level 1. Default: 40.")] = None,
    e2_deg: Annotated[Number, Option(help="Where the cut-off has halved. Default: 2.3.")] = None,
    noise_contrast: Annotated[Number, Option(help="Before filtering. Default: 0.2.")] = None,
    color: KeepColorOption = False,
    framing: FramingOption = "fit",
    encoding: EncodingOption = "auto",
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """Blur, or added noise, beyond a cut-off that falls with eccentricity. The level divides it.

    Example: metamerlab stim foveated-blur skimage:camera --ppd 40 --level 4 --out blurred.png
    """
    keys = given.own(variants=variant and [variant])
    del keys["variant"]
    given.make("foveated-blur", (12, 12), keys)


@commands.command()
@sharing
def crowding(
    given: MakerOptions,
    eccentricities_deg: Places = None,
    direction_deg: Annotated[float, Option(help="Counterclockwise from rightward.")] = 0,
    height: Annotated[Number, Option(help="Of letters, over eccentricity. Default: 0.12.")] = None,
    letters: LettersOption = None,
    target: Target = None,
    font: Font = None,
    metamer_scaling: MetamerScaling = None,
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """A letter between two flankers. The level is their spacing over its eccentricity.

    Example: metamerlab stim crowding --rig rig.toml --out crowding.h5
    """
    given.make("crowding", (22, 4), given.own())


@commands.command()
@sharing
def reading(
    given: MakerOptions,
    text: Annotated[Path | None, Option(help="A UTF-8 file. Default: one sentence.")] = None,
    eccentricities_deg: Places = None,
    font: Font = None,
    metamer_scaling: MetamerScaling = None,
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """Running text with one word to read. The level is the letter spacing in degrees.

    Example: metamerlab stim reading --ppd 30 --level 0.5 --metamer-scaling 0.5 --out page.png
    """
    try:
        words = text and text.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{text}: not UTF-8 text. Save it again as UTF-8.") from None
    given.make("reading", (22, 6), given.own(text=words))


@commands.command()
@sharing
def camouflage(
    given: MakerOptions,
    photographs: Photographs,
    patterns: Annotated[
        list[str] | None,
        Option("--pattern", help="scene, plain or a photograph. Repeat it for a series each."),
    ] = None,
    eccentricities_deg: Places = None,
    diameter_deg: Annotated[Number, Option(help="Of the target. Default: 1.5.")] = None,
    metamer_scaling: MetamerScaling = None,
    color: KeepColorOption = False,
    framing: FramingOption = "fit",
    encoding: EncodingOption = "auto",
    seeds: Seeds = None,
    seed: SeedOption = 0,
) -> None:
    """A patterned disk in a scene. The level is its opacity.

    Example: metamerlab stim camouflage skimage:grass --pattern skimage:gravel --out hidden.h5
    """
    given.make("camouflage", (12, 12), given.own())
