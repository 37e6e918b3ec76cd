"""``metamerlab learn invariance``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from metamerlab.cli.common import FiguresOption, JsonOption, SeedOption, progress_bar, show
from metamerlab.cli.synth import EncodingOption
from metamerlab.errors import InputError

commands = typer.Typer()


@commands.command()
def invariance(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FOLDER]",
            help="Views of identities, or a table of them. Default: synthetic heads.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The .h5 in which to store the model.")] = None,
    figures: FiguresOption = None,
    format: Annotated[Literal["png", "pdf", "svg"], typer.Option(help="Of the figures.")] = "png",
    seed: SeedOption = 0,
    heads: Annotated[int | None, typer.Option(help="How many to render. Default: 40.")] = None,
    size: Annotated[int, typer.Option(help="Images are scaled to fit so many pixels.")] = 64,
    scales: Annotated[int, typer.Option(help="Of C1's eight bands, from the finest.")] = 4,
    encoding: EncodingOption = "auto",
    json: JsonOption = False,
) -> None:
    """Learn signatures that are invariant to the view, and test them on unseen identities.

    Example: metamerlab learn invariance --seed 1 --figures figures

    Training needs four identities with two views each, and no angles. The tests by angle need
    degrees from the front. File names give those if each is a number, perhaps after one word and
    `_`, and at least one has a sign, since numbers without signs may count frames. Transparent
    parts become a gray of 0.2.

    The stored model has every identity. Its arrays `views`, `pca` and `oja` hold rows of C1, and
    `views_counts` and so on say how many belong to each identity. The test makes 8 splits, each of
    which leaves out a third of the identities, 12 at most. It draws 3,000 same and 3,000 different
    pairs of those, at the same angles where it can, and gives the area under the ROC curve of their
    signatures' cosine. `auc` is the mean at ±95°, or as far as your views go, and `auc_by_range`
    has the curves.
    """
    if figures and figures.is_file():
        raise InputError(f"{figures}: this is a file. Give --figures a folder.")
    if figures and source and figures.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{figures}: the figures would be among the images. Draw them elsewhere.")
    from metamerlab.stimuli.invariance.study import learn_invariance

    with progress_bar("Identities") as progress:
        study = learn_invariance(
            source,
            out=out,
            seed=seed,
            heads=heads,
            size_px=size,
            scales=scales,
            encoding=encoding,
            progress=progress,
        )
    drawn = []
    if figures:
        from metamerlab.stimuli.invariance.figures import draw_figures

        drawn = draw_figures(study, figures, f".{format}")
    lines = [*_describe(study.summary()), *(f"Drew {path}." for path in drawn)]
    if out:
        lines.append(f"Wrote {out}. Use it as --model pca:{out}, or with views: or oja:.")
    elif source:
        lines.append("The model was not stored. To keep it, add --out FILE.h5.")
    show(json, study.summary() | {"seed": seed, "out": out, "figures": drawn}, *lines)


def _describe(found: dict[str, Any]) -> Iterator[str]:
    names = found["identities"]
    whose = "synthetic heads" if found["synthetic"] else f"identities ({names[0]} to {names[-1]})"
    yield f"{found['images']:,} views of {len(names)} {whose}."
    views = "among all views" if found["range_deg"] is None else f"within ±{found['range_deg']:g}°"
    yield f"Same or different, on unseen identities {views} (AUC ± its deviation over splits):"
    yield from (f"  {k:<18}{x:.3f} ± {found['auc_sd'][k]:.3f}" for k, x in found["auc"].items())
    if symmetry := found["mirror_symmetry"]:
        each = (f"{x:.2f} from {name.replace('_', ' ')}" for name, x in symmetry.items())
        yield f"Mirror symmetry of the leading pixel components: {', '.join(each)}."
    if samples := found["sample_complexity"]:
        each = (f"{name} {x[0]:.2f}" for name, x in samples.items() if name != "examples")
        yield f"Cars against airplanes, correct from one example each: {', '.join(each)}."
    yield from found["notes"]
