"""``metamerlab fit``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli import trial_options as options
from metamerlab.cli.common import JsonOption, print_json, progress_bar
from metamerlab.errors import InputError


def command(
    data: options.DataArgument,
    task: options.TaskOption = None,
    by: options.ByOption = None,
    pool: options.PoolOption = None,
    lapse: options.LapseOption = None,
    link: options.LinkOption = None,
    where: options.WhereOption = None,
    column: options.ColumnOption = None,
    compare: options.CompareOption = None,
    reference: options.ReferenceOption = None,
    hierarchical: options.HierarchicalOption = False,
    draws: options.DrawsOption = 1000,
    seed: options.SeedOption = 0,
    level: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Fit an ordinary curve against it instead.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="With --level: normal, logistic or weibull.")
    ] = None,
    chance: Annotated[float | None, typer.Option(help="With --level: the chance level.")] = None,
    criterion: Annotated[
        float | None, typer.Option(help="With --level: the proportion at threshold.")
    ] = None,
    field_size: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Fit a hinged line to these receptive-field sizes."),
    ] = None,
    max_deviation_deg: options.DeviationOption = None,
    max_lost_share: options.LostOption = None,
    max_timing_error_ms: options.TimingOption = None,
    max_dropped_frames: options.DroppedOption = None,
    min_response_ms: options.EarlyOption = None,
    max_response_ms: options.LateOption = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the fits to this table.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate the critical scaling, gain and lapse rate, with 95% intervals.

    A table has `scaling` and either `correct` or `n_correct` and `n_trials`. Each observer,
    condition and procedure is fitted apart, and each condition is summarized across observers.
    Logs of stimuli other than metamers give a Weibull threshold and beta for each series.

    Example: metamerlab fit sessions --compare condition
    """
    import numpy as np

    from metamerlab.analysis.exclusions import Criteria
    from metamerlab.analysis.physiology import fit_receptive_fields
    from metamerlab.analysis.results import analyze, summary
    from metamerlab.analysis.trials import read_trials
    from metamerlab.formats.tables import write_table

    criteria = Criteria(
        max_deviation_deg, max_lost_share, max_timing_error_ms, max_dropped_frames,
        min_response_ms, max_response_ms,
    )  # fmt: skip
    if csv and csv.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{csv}: end the name in .csv or .tsv.")
    summary.refuse_overwrite([csv] if csv else [], data)
    by, pool = by or [], pool or []
    if field_size:
        others = level, compare, reference, hierarchical, where, pool, column
        if len(data) > 1 or any(others) or criteria != Criteria():
            raise InputError("--field-size takes one table, and --by. Leave out the rest.")
        lines = fit_receptive_fields(data[0], field_size, by)
        if csv:
            write_table(csv, summary.frame(lines))
        if as_json:
            print_json({"fits": summary.records(lines)})
        else:
            typer.echo("\n\n".join([*map(summary.describe, lines), "Intervals are 95%."]))
        return

    trials = read_trials(
        data,
        task=task,
        where=where,
        criteria=criteria,
        level=level,
        columns=[*by, *pool, *filter(None, [compare])],
        roles=options.roles(column),
    )
    with progress_bar("Sampling") as progress:
        results = analyze(
            trials, by=by, pool=pool, lapse=lapse, link=link, compare=compare, reference=reference,
            hierarchical=hierarchical, draws=draws, level=level, shape=shape, chance=chance,
            criterion=criterion, rng=np.random.default_rng(seed), progress=progress,
        )  # fmt: skip
    if csv:
        write_table(csv, summary.frame(results.tables()["fits"]))
    if as_json:
        print_json(summary.as_json(results))
    else:
        typer.echo(summary.as_text(results))
