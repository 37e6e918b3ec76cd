"""``metamerlab learn symbols``."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from metamerlab.cli.common import FiguresOption, JsonOption, SeedOption, progress_bar, show, warn
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.stimuli.symbols.checks import Checks

commands = typer.Typer()
POOR_CONTINUATION = 0.7
"""The correlation with a line across a hole, below which the fill is of little use."""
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
    photographs: Annotated[
        list[str] | None, Argument(help="Files, folders or skimage:NAME. Default: embedded ones.")
    ] = None,
    out: Annotated[Path | None, Option(help="Where to keep the model, as .h5.")] = None,
    figures: FiguresOption = None,
    model: Annotated[Path | None, Option(help="Test this model, and train none.")] = None,
    test: Annotated[str, Option(help="The photograph to test on.")] = "skimage:camera",
    symbols: Annotated[int, Option(help="For each scale, a multiple of 16.")] = 512,
    turns: Annotated[int, Option(help="How many angles each photograph is counted at.")] = 4,
    encoding: EncodingOption = "auto",
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Learn Gabor symbols and their links, for filling-in by confabulation.

    Example: metamerlab learn symbols photographs --out symbols.h5 --figures figures
    """
    import numpy as np

    from metamerlab.formats.learned import check_destination
    from metamerlab.formats.photographs import locate
    from metamerlab.stimuli.symbols import checks, training
    from metamerlab.stimuli.symbols.model import KIND

    own = bool(photographs) or (symbols, turns, seed) != (512, 4, 0)
    if model and (photographs or out or (symbols, turns) != (512, 4)):
        raise InputError("--model trains nothing. Remove it, or the photographs and their options.")
    if photographs and not out:
        raise InputError("Give --out FILE.h5, or what is learned would be lost.")
    if out:
        check_destination(out, KIND)
    if figures:
        from metamerlab.stimuli.symbols.figures import draw_figures, figure_paths

        figure_paths(figures, [locate(entry, Path()) for entry in (test, *(photographs or ()))])
    for folder in filter(None, (figures, out and out.parent)):
        folder.mkdir(parents=True, exist_ok=True)
    photograph, image = checks.read_held_out(test, encoding)
    with progress_bar("Training") as progress:
        if own and not model:
            trained = training.train_on_photographs(
                photographs or training.DEFAULT_PHOTOGRAPHS,
                symbols=symbols,
                turns=turns,
                encoding=encoding if photographs else "auto",
                seed=seed,
                progress=progress,
            )
        else:
            trained = training.load_model(model, progress)
    if out:
        trained.save(out)
    found = checks.check_model(trained, image, np.random.default_rng(seed))
    drawn = []
    if figures:
        drawn = draw_figures(trained, image, figures, np.random.default_rng(seed))
    held_out = photograph.sha256 not in str(trained.training)
    facts: dict[str, object] = {key: trained.training.get(key) for key in ("images", "pixels")}
    facts |= asdict(found) | {"held_out": held_out, "model": out or model, "figures": drawn}
    status = "held out" if held_out else "one of them, so these figures flatter the model"
    lines = [f"Training images: {facts['images']}. Tested on {photograph.name}, which is {status}."]
    lines += _describe(found)
    if figures:
        lines.append(f"{len(drawn)} figures are in {figures}.")
    if out:
        lines.append(f"Saved as {out}. Next: metamerlab stim fill --model {out} …")
    show(json, facts, *lines)
    if found.line["learned"] < POOR_CONTINUATION:
        warn("these links fill poorly. Train on more photographs.")


def _describe(found: "Checks") -> Iterator[str]:
    yield "  ".join(title for title, _ in COLUMNS.values())
    for scale in map(asdict, found.scales):
        cells = (
            ("–" if scale[key] is None else format(scale[key], form)).rjust(len(title))
            for key, (title, form) in COLUMNS.items()
        )
        yield "  ".join(cells)
    yield (
        f"Rebuilt from its symbols at {found.rebuilt_db:.1f} dB, and from random ones at "
        f"{found.rebuilt_random_db:.1f} dB.\n"
        "A line continues across a hole at r = {learned:.2f}: {shuffled:.2f} with the links "
        "shuffled, {removed:.2f} with none.".format(**found.line)
    )
