"""The ``stim`` verbs for classic stimuli. Each gives the keys that a protocol would."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from metamerlab.cli.stim.options import Keys, maker_command
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

Number = float | None
Photographs = Annotated[list[str], Argument(help="Files, folders or skimage:NAME.")]
Framing = Annotated[
    Literal["fit", "crop", "enlarge"], Option(help="How a photograph is brought to size.")
]
Color = Annotated[bool, Option("--color", help="Keep the photographs' color.")]
Seeds = Annotated[int | None, Option(help="Exemplars at each level. Default: 3.")]
Seed = Annotated[int, Option(help="Fixes all that is left to chance.")]
Places = Annotated[list[float] | None, Option(help="Repeat it for a series at each.")]
Font = Annotated[str | None, Option(help="A TrueType or OpenType file.")]
Letters = Annotated[str | None, Option(help="Those besides the target. Default: Sloan's ten.")]
Target = Annotated[str | None, Option(help="The letter to find. Default: X.")]
Metamer = Annotated[
    Number, Option(help="Replace each image by its texture metamer at this scaling.")
]

commands = typer.Typer()


@commands.command("texture-noise")
@maker_command("texture-noise", (6, 6))
def texture_noise(
    photographs: Photographs,
    samples: Annotated[int | None, Option(help="Of each family. Default: 15.")] = None,
    contrast: Annotated[Number, Option(help="RMS. Default: 0.2.")] = None,
    scales: Annotated[int | None, Option(help="Of the texture model. Default: 4.")] = None,
    framing: Framing = "fit",
    encoding: EncodingOption = "auto",
    seed: Seed = 0,
) -> Keys:
    """Naturalistic textures and spectrally matched noise. The level is phase coherence.

    Example: metamerlab stim texture-noise skimage:brick skimage:grass --out textures.h5
    """
    options = {"contrast": contrast, "scales": scales, "seed": seed}
    keys = {"photographs": photographs, "framing": framing, "encoding": encoding}
    return keys | {"seeds": samples, "options": options}


@commands.command("julesz")
@maker_command("julesz", (6, 6), needs_degrees=False)
def julesz(
    kind: Annotated[Literal["even", "odd"] | None, Option(help="Default: both.")] = None,
    check_size: Annotated[int | None, Option(metavar="PX", help="Default: 8.")] = None,
    check_deg: Annotated[Number, Option(help="The same, in degrees.")] = None,
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """Even and odd Julesz textures. The level is the fourth-order correlation.

    Example: metamerlab stim julesz --kind odd --size 256 --check-size 8 --out odd.png
    """
    options = {"kinds": kind and [kind], "check_px": check_size, "check_deg": check_deg}
    return {"seeds": seeds, "options": options | {"seed": seed}}


@commands.command("logpolar")
@maker_command("logpolar", (12, 12), needs_degrees=False)
def logpolar(
    radial: Annotated[Number, Option(help="ω_r: radians for each unit of ln r.")] = None,
    angular: Annotated[int | None, Option(help="ω_a: cycles in a turn.")] = None,
    phase_deg: Annotated[list[float] | None, Option(help="Default: eight, from 0.")] = None,
) -> Keys:
    """Log-polar gratings: one class, or with neither frequency all 48. The level is contrast.

    Example: metamerlab stim logpolar --radial 16 --angular 16 --size 512 --out spiral.png
    """
    classes = None if radial is None and angular is None else [[radial or 0, angular or 0]]
    return {"options": {"classes": classes, "phases_deg": phase_deg}}


@commands.command("anstis")
@maker_command("anstis", (20, 20))
def anstis(
    eccentricity_deg: Places = None,
    per_ring: Annotated[int | None, Option(help="Letters in each ring. Default: 8.")] = None,
    letters: Letters = None,
    target: Target = None,
    font: Font = None,
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """The Anstis chart. The level is a letter's height over its eccentricity.

    Example: metamerlab stim anstis --rig rig.toml --level 0.2 --out chart.png
    """
    options = {"eccentricities_deg": eccentricity_deg, "per_ring": per_ring, "seed": seed}
    return {
        "seeds": seeds,
        "options": options | {"letters": letters, "target": target, "font": font},
    }


@commands.command("foveated-blur")
@maker_command("foveated-blur", (12, 12))
def foveated_blur(
    photographs: Photographs,
    variant: Annotated[Literal["blur", "noise"] | None, Option(help="Default: both.")] = None,
    cutoff_cpd: Annotated[Number, Option(help="At fixation and level 1. Default: 40.")] = None,
    e2_deg: Annotated[Number, Option(help="Where the cut-off has halved. Default: 2.3.")] = None,
    noise_contrast: Annotated[Number, Option(help="Before filtering. Default: 0.2.")] = None,
    color: Color = False,
    framing: Framing = "fit",
    encoding: EncodingOption = "auto",
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """Blur, or added noise, beyond a cut-off that falls with eccentricity. The level divides it.

    Example: metamerlab stim foveated-blur skimage:camera --ppd 40 --level 4 --out blurred.png
    """
    options = {"variants": variant and [variant], "cutoff_cpd": cutoff_cpd, "e2_deg": e2_deg}
    options |= {"noise_contrast": noise_contrast, "seed": seed}
    keys = {"photographs": photographs, "color": color, "framing": framing, "encoding": encoding}
    return keys | {"seeds": seeds, "options": options}


@commands.command("crowding")
@maker_command("crowding", (22, 4))
def crowding(
    eccentricity_deg: Places = None,
    direction_deg: Annotated[float, Option(help="Counterclockwise from rightward.")] = 0,
    height: Annotated[Number, Option(help="Of letters, over eccentricity. Default: 0.12.")] = None,
    letters: Letters = None,
    target: Target = None,
    font: Font = None,
    metamer_scaling: Metamer = None,
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """A letter between two flankers. The level is their spacing over its eccentricity.

    Example: metamerlab stim crowding --rig rig.toml --out crowding.h5
    """
    options = {"eccentricities_deg": eccentricity_deg, "direction_deg": direction_deg}
    options |= {"height": height, "metamer_scaling": metamer_scaling, "seed": seed}
    return {
        "seeds": seeds,
        "options": options | {"letters": letters, "target": target, "font": font},
    }


@commands.command("reading")
@maker_command("reading", (22, 6))
def reading(
    text: Annotated[Path | None, Option(help="A UTF-8 file. Default: one sentence.")] = None,
    eccentricity_deg: Places = None,
    font: Font = None,
    metamer_scaling: Metamer = None,
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """Running text with one word to read. The level is the letter spacing in degrees.

    Example: metamerlab stim reading --ppd 30 --level 0.5 --metamer-scaling 0.5 --out page.png
    """
    try:
        words = text and text.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{text}: not UTF-8 text. Save it again as UTF-8.") from None
    options = {"text": words, "eccentricities_deg": eccentricity_deg, "font": font, "seed": seed}
    return {"seeds": seeds, "options": options | {"metamer_scaling": metamer_scaling}}


@commands.command("camouflage")
@maker_command("camouflage", (12, 12))
def camouflage(
    photographs: Photographs,
    pattern: Annotated[
        list[str] | None, Option(help="scene, plain or a photograph. Repeat it for a series each.")
    ] = None,
    eccentricity_deg: Places = None,
    diameter_deg: Annotated[Number, Option(help="Of the target. Default: 1.5.")] = None,
    metamer_scaling: Metamer = None,
    color: Color = False,
    framing: Framing = "fit",
    encoding: EncodingOption = "auto",
    seeds: Seeds = None,
    seed: Seed = 0,
) -> Keys:
    """A patterned disk in a scene. The level is its opacity.

    Example: metamerlab stim camouflage skimage:grass --pattern skimage:gravel --out hidden.h5
    """
    options = {"patterns": pattern, "eccentricities_deg": eccentricity_deg, "seed": seed}
    own = {"diameter_deg": diameter_deg, "metamer_scaling": metamer_scaling}
    keys = {"photographs": photographs, "color": color, "framing": framing, "encoding": encoding}
    return keys | {"seeds": seeds, "options": options | own}
