"""``metamerlab analyze``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli import common, trial_options
from metamerlab.cli.analyze.models import commands, show, within
from metamerlab.cli.common import FigureOption, JsonOption, SeedOption, progress_bar
from metamerlab.errors import InputError

command = typer.Typer(
    help="Analyze neurons, voxels and crowding; rank models.\n\n"
    "Example: metamerlab analyze modulation responses.csv --figure modulation.png",
    no_args_is_help=True,
)
command.registered_commands += commands.registered_commands
TableArgument = Annotated[Path, typer.Argument(metavar="TABLE", help="A .csv, .tsv or .xlsx.")]


@command.command()
def units(
    stimuli: Annotated[Path, typer.Argument(metavar="SET", help="A set of texture families.")],
    out: Annotated[Path, typer.Option(help="The table to write, a .csv or .tsv.")],
    units: Annotated[int, typer.Option(help="In each area.")] = 100,
    repeats: Annotated[int, typer.Option(help="Trials of each image.")] = 10,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Simulate the spike counts of model V1 and V2 units.

    Example: metamerlab analyze units textures.h5 --out responses.csv

    A model V1 unit pools the energy of one band, at one of the two finest scales, over a quarter of
    the image's width. A model V2 unit pools, over half of it, the correlation between the
    magnitudes of each band and of the next coarser one, in a mixture of orientations. Counts are
    Poisson, with a mean of 10.
    """
    # The name could be that of a table of recordings.
    if out.exists() or out.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{out}: give a new name that ends in .csv or .tsv.")
    import numpy as np

    from metamerlab.formats.tables import write_table
    from metamerlab.stimuli.models.units import model_responses

    with progress_bar("Images") as progress:
        rng = np.random.default_rng(seed)
        rows = model_responses(stimuli, units=units, repeats=repeats, rng=rng, progress=progress)
    write_table(out, rows)
    line = (
        f"{out}: {len(rows):,} simulated trials. Model V2 measures statistics that a family's "
        "samples were made to share, so it wins on family partly by construction."
    )
    common.show(json, {"out": out, "trials": len(rows), "simulated": True}, line)


@command.command()
def modulation(
    table: TableArgument,
    figure: FigureOption = None,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """How much more each area responds to textures than to spectrally matched noise.

    Columns: unit, family, kind (texture or noise), response, and perhaps area.

    Example: metamerlab analyze modulation responses.csv --figure modulation.png

    The index is averaged over families and then over units, and its interval is a bootstrap over
    units. A column `subject`, `animal` or `monkey` keeps apart units that share an id. Each area is
    analyzed by itself.
    """
    import numpy as np

    from metamerlab.analysis.neural import textures

    found = textures.modulation(table, np.random.default_rng(seed))
    if figure:
        from metamerlab.analysis.neural.figures import plot_modulation

        plot_modulation(found, figure)
    lines = (
        f"{m.area}: modulation index {m.index:.3f}{within(m.index_interval)}, "
        f"{len(m.by_unit)} units"
        + (f", without {m.silent} silent pairs of unit and family" if m.silent else "")
        for m in found
    )
    show(json, {"areas": list(map(asdict, found))}, lines, found[0].simulated)


@command.command()
def decoding(
    table: TableArgument,
    figure: FigureOption = None,
    draws: Annotated[int, typer.Option(help="Random populations and splits.")] = 30,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """How well each area tells texture families apart, and exemplars within a family.

    Columns: unit, family, sample, response, and perhaps area and kind. A row is a trial.

    Example: metamerlab analyze decoding responses.csv --figure decoding.png

    A diagonal linear discriminant decodes single trials. For families it is trained on half of the
    samples, and for exemplars on half of the trials, so every unit needs two or more trials of
    every image. Every area gets the same number of units (up to 512) and of trials, drawn at
    random. The figure's bands are the standard deviation over draws, and its crosses the accuracy
    with shuffled labels. Trials are shuffled within each unit, so noise correlations are ignored.
    """
    import numpy as np

    from metamerlab.analysis.neural import textures

    found = textures.decoding(table, draws=draws, rng=np.random.default_rng(seed))
    if figure:
        from metamerlab.analysis.neural.figures import plot_decoding

        plot_decoding(found, figure)
    lines = (
        f"{d.area}, {task}: {score.correct[-1]:.1%} correct from {d.sizes[-1]} units "
        f"(shuffled labels {score.permuted:.1%}, chance {score.chance:.1%})"
        for d in found
        for task, score in (("family", d.family), ("exemplar", d.exemplar))
    )
    show(json, {"areas": list(map(asdict, found))}, lines, found[0].simulated)


@command.command()
def crowding(
    data: Annotated[list[Path], typer.Argument(help="Session logs, folders of them, or tables.")],
    figure: FigureOption = None,
    by: Annotated[list[str] | None, typer.Option(help="A column to fit separately by.")] = None,
    pool: trial_options.PoolOption = None,
    column: trial_options.ColumnOption = None,
    chance: Annotated[float | None, typer.Option(help="Default: that of the task.")] = None,
    criterion: Annotated[
        float | None, typer.Option(help="Proportion correct. Default: midway from chance to 1.")
    ] = None,
    lapse: Annotated[float | None, typer.Option(help="Default: estimated.")] = None,
    json: JsonOption = False,
) -> None:
    """Critical spacing at each eccentricity, and its slope beside Bouma's.

    Columns: eccentricity_deg, spacing_deg, and correct or else n_correct and n_trials.

    Example: metamerlab analyze crowding letters.csv --chance 0.1 --figure crowding.png

    A Weibull curve gives the critical spacing at each eccentricity, and a line is fitted through
    those, weighted by their intervals. An eccentricity whose threshold is not bracketed is named
    and left out. Each observer and condition gets a line, unless it is pooled.
    """
    from metamerlab.analysis.neural.crowding import BOUMA, critical_spacing
    from metamerlab.analysis.trials import title

    found = critical_spacing(
        data,
        by=by or (),
        pool=pool or (),
        roles=column,
        chance=chance,
        criterion=criterion,
        lapse=lapse,
    )
    if figure:
        from metamerlab.analysis.neural.figures import plot_crowding

        plot_crowding(found, figure)
    lines = []
    for line in found:
        if len(found) > 1:
            lines.append(title(line.labels))
        lines.append(
            f"Slope {line.slope:.3f}{within(line.slope_interval)}, against Bouma's {BOUMA}. "
            f"Intercept {line.intercept_deg:.2f}°. Spacing at {line.criterion:.0%} correct:"
        )
        lines += [
            f"  {s.eccentricity_deg:g}°: {s.spacing_deg:.3f}°{within(s.interval_deg)}"
            for s in line.spacings
        ]
        lines += [f"  {e:g}°: not bracketed by the spacings tested" for e in line.unmeasured_deg]
        lines += line.notes
    show(
        json,
        {"lines": list(map(asdict, found)), "bouma": BOUMA},
        lines,
        any(line.labels.get("simulated") for line in found),
    )


@command.command()
def frequency(
    table: TableArgument,
    figure: FigureOption = None,
    model: Annotated[
        str, typer.Option(help="The sub-model to report: constant, proportional, affine...")
    ] = "affine+absolute+relative+gain",
    folds: Annotated[int, typer.Option(help="Of the cross-validation. 0 skips it.")] = 12,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Fit the nine-parameter model of spatial-frequency tuning to voxels.

    Columns: voxel, eccentricity_deg, angle_deg, radial, angular, response, and perhaps subject
    and precision.

    Example: metamerlab analyze frequency voxels.csv --figure frequency.png

    For a voxel at eccentricity r and polar angle φ, and a local frequency ω at angle θ, the
    response is A · exp(−(log₂ω + log₂p)² / 2σ²). The preferred period is p = (a·r + b)(1 + p₁cos 2θ
    + p₂cos 4θ + p₃cos 2(θ − φ) + p₄cos 4(θ − φ)), and A = 1 + A₁cos 2θ + A₂cos 4θ. θ is the
    direction in which luminance changes, so 0 means vertical stripes. A grating is cos(radial · ln
    r + angular · φ).

    Repeated rows are averaged, and empty cells skipped. `precision` is one over the variance, and a
    voxel's weight is one over its mean variance. Voxels whose mean response is not positive are
    counted and left out. The loss is the weighted squared error between each voxel's responses and
    predictions, both scaled to unit length. Each subject is fitted separately, and parameters are
    unweighted means. Their intervals are a bootstrap over three or more subjects, widened for small
    samples.

    The sub-models constant, proportional and affine free b, a, or both, besides σ. After affine,
    +absolute adds p₁ and p₂, +relative p₃ and p₄, and +gain A₁ and A₂. Cross-validation holds out
    gratings. It prefers the fewest parameters among the sub-models that are not reliably worse than
    the best, by a paired 95% interval. That is over subjects if there are four or more. Otherwise
    it is over voxels, and too narrow where their noise is shared.
    """
    import numpy as np

    from metamerlab.analysis.neural.frequency import frequency_map

    with progress_bar("Subjects") as progress:
        rng = np.random.default_rng(seed)
        found = frequency_map(table, model=model, folds=folds, rng=rng, progress=progress)
    if figure:
        from metamerlab.analysis.neural.figures import plot_frequency

        plot_frequency(found, figure)
    lines = [
        f"{found.model}: {found.n_voxels:,} voxels of {len(found.by_subject)} subjects"
        + (f", without {found.n_negative:,} that respond negatively" if found.n_negative else ""),
        *(f"  {k:<6}{x.value:7.3f}{within(x.interval)}" for k, x in found.parameters.items()),
    ]
    if found.validation:
        lines.append(f"Cross-validation prefers {found.preferred}. Held-out loss, and its excess:")
        lines += [
            f"  {name:<36}{v.loss:.5f}  {v.excess:.5f} ± {v.excess_margin:.5f}"
            for name, v in found.validation.items()
        ]
    show(json, asdict(found), lines, found.simulated)
