"""``metamerlab learn symbols``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from metamerlab.cli import common
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

commands = typer.Typer()
COLUMNS = {
    "wavelength_px": ("Wavelength", "d"),
    "symbols": ("Symbols", "d"),
    "links": ("    Links", ","),
    "coverage": ("Coverage", ".1%"),
    "predicted": ("Predicted", ".1%"),
    "commonest": ("Commonest", ".1%"),
    "level2_saving": ("Level 2", ".0%"),
    "level2_saving_shuffled": ("Shuffled", ".0%"),
}


@commands.command("symbols")
def command(
    context: typer.Context,
    photographs: Annotated[
        list[str] | None, Argument(help="Files, folders or skimage:NAME. Default: embedded ones.")
    ] = None,
    out: Annotated[Path | None, Option(help="Where to keep the model, as .h5.")] = None,
    figures: common.FiguresOption = None,
    model: Annotated[Path | None, Option(help="Test this model, and train none.")] = None,
    test: Annotated[str, Option(help="The photograph to test on.")] = "skimage:camera",
    symbols: Annotated[int, Option(help="For each scale, a multiple of 16.")] = 512,
    turns: Annotated[int, Option(help="How many angles each photograph is counted at.")] = 4,
    encoding: EncodingOption = "auto",
    seed: common.SeedOption = 0,
    json: common.JsonOption = False,
) -> None:
    """Learn Gabor symbols and their links, for filling-in by confabulation.

    Example: metamerlab learn symbols photographs --out symbols.h5 --figures figures

    Photographs are read one at a time, in gray, at their own size. All are opened before the long
    count begins, so a bad file stops it early. More symbols need more photographs and memory, and a
    count that might not fit is refused. The turns run from 0° to 45°. With 1, training is faster
    and keeps the excess of horizontals and verticals. The seven figures replace earlier plots, and
    no other image.

    Symbols are learned on luminance to the power 1/2.2, at five scales of 4 to 64 pixels a cycle,
    with two sites to a cycle. They come in families of 16, under quarter turns, mirroring and
    reversal of contrast, which share their counts. One seen under 200 times is dropped. Pairs are
    counted out to 7 sites, within a scale and between neighboring scales, and stored if 3 standard
    deviations above chance. Level 2 clusters the 3 × 3 blocks of symbols into 256 for each scale.
    It is stored, and filling does not use it.
    """
    from metamerlab.stimuli.symbols.study import learn_symbols

    if photographs and not (out or model):
        raise InputError("Give --out FILE.h5, or what is learned would be lost.")
    with common.progress_bar("Training") as progress:
        study = learn_symbols(**common.keywords(context), progress=progress)
    facts = {key: study.model.training.get(key) for key in ("images", "pixels")}
    checks = asdict(study.checks)
    status = "held out" if study.held_out else "one of them, so these figures flatter the model"
    lines = [f"Training images: {facts['images']}. Tested on {test}, which is {status}."]
    lines.append("  ".join(title for title, _ in COLUMNS.values()))
    for scale in checks["scales"]:
        cells = (
            ("–" if scale[key] is None else format(scale[key], form)).rjust(len(title))
            for key, (title, form) in COLUMNS.items()
        )
        lines.append("  ".join(cells))
    lines.append(
        "Rebuilt from its symbols at {rebuilt_db:.1f} dB, and from random ones at "
        "{rebuilt_random_db:.1f} dB.\nA line continues across a hole at r = {line[learned]:.2f}: "
        "{line[shuffled]:.2f} with the links shuffled, {line[removed]:.2f} with none.".format(
            **checks
        )
    )
    if figures:
        lines.append(f"{len(study.figures)} figures are in {figures}.")
    if out:
        lines.append(f"Saved as {out}. Next: metamerlab stim fill --model {out} …")
    more = {"held_out": study.held_out, "model": out or model, "figures": study.figures}
    common.show(json, facts | checks | more, *lines)
    if study.checks.fills_poorly:
        common.warn("these links fill poorly. Train on more photographs.")
