"""``metamerlab fit``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from metamerlab.cli import trial_options as options
from metamerlab.cli.common import JsonOption, print_json, progress_bar
from metamerlab.errors import InputError


def command(
    data: options.DataArgument,
    task: options.TaskOption = None,
    by: options.ByOption = None,
    lapse: options.LapseOption = None,
    link: options.LinkOption = None,
    where: options.WhereOption = None,
    compare: options.CompareOption = None,
    reference: options.ReferenceOption = None,
    hierarchical: options.HierarchicalOption = False,
    draws: options.DrawsOption = 1000,
    seed: Annotated[int, typer.Option(min=0, help="For sampling and goodness of fit.")] = 0,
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

    A table has `scaling` and either `correct` or `n_correct` and `n_trials`. Models, tasks and
    comparisons are always fitted apart, as are simulated, pilot and real data. Logs of stimuli
    other than metamers give a Weibull threshold and beta for each series.

    Example: metamerlab fit sessions --by observer --compare condition
    """
    import numpy as np

    from metamerlab.analysis import checks, comparison, curves, fitting, physiology, summary
    from metamerlab.analysis.exclusions import Criteria
    from metamerlab.analysis.hierarchical import fit_hierarchical
    from metamerlab.analysis.trials import read_trials

    criteria = Criteria(
        max_deviation_deg, max_lost_share, max_timing_error_ms, max_dropped_frames,
        min_response_ms, max_response_ms,
    )  # fmt: skip
    if csv and csv.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{csv}: end the name in .csv or .tsv.")
    summary.refuse_overwrite([csv] if csv else [], data)
    if reference and not (compare or hierarchical):
        raise InputError("--reference needs --compare COLUMN.")
    by = by or []
    results: dict[str, Sequence[Any]] = {}
    if field_size:
        if len(data) > 1 or level or compare or hierarchical or where or criteria != Criteria():
            raise InputError("--field-size takes one table, and --by. Leave out the rest.")
        results["fits"] = physiology.fit_receptive_fields(data[0], field_size, by)
        return _show(results, csv, as_json)

    trials = read_trials(
        data,
        task=task,
        where=options.selection(where),
        criteria=criteria,
        level=level,
        columns=[*by, *filter(None, [compare])],
    )
    level = level or (None if trials.level == "scaling" else trials.level)
    if level and (compare or hierarchical or link):
        raise InputError("A curve against a level takes none of --compare, --hierarchical, --link.")
    if not level and (shape, chance, criterion) != (None, None, None):
        raise InputError("--shape, --chance and --criterion need --level COLUMN.")
    model: dict[str, Any] = {"by": by, "lapse": lapse, "link": link}
    rng = np.random.default_rng(seed)
    if level:
        results["fits"] = curves.fit_curves(
            trials, level, by=by, lapse=lapse, shape=shape, chance=chance, criterion=criterion
        )
    elif hierarchical:
        with progress_bar("Sampling") as progress:
            results["fits"] = fit_hierarchical(
                trials, compare=compare, reference=reference, draws=draws, rng=rng,
                progress=progress, **model,
            )  # fmt: skip
    elif compare:
        compared = comparison.compare(trials, compare, reference=reference, **model)
        results["fits"] = fitting.fit(trials, by=[*by, compare], lapse=lapse, link=link, rng=rng)
        results["comparisons"] = compared
    else:
        results["fits"] = fitting.fit(trials, rng=rng, **model)
    results |= {"exclusions": trials.exclusions, "checks": checks.check_observers(trials, by)}
    return _show(results, csv, as_json)


def _show(results: Mapping[str, Sequence[Any]], csv: Path | None, as_json: bool) -> None:
    from metamerlab.analysis import summary
    from metamerlab.formats.tables import write_table

    if csv:
        write_table(csv, summary.frame(results["fits"]))
    if as_json:
        print_json({name: summary.records(found) for name, found in results.items()})
        return
    flagged = [check for check in results.get("checks", ()) if check.notes]
    for result in (*results["fits"], *results.get("comparisons", ()), *flagged):
        typer.echo(summary.describe(result) + "\n")
    for rule in results.get("exclusions", ()):
        typer.echo(f"Excluded {rule.removed:,}, leaving {rule.remaining:,}: {rule.rule}")
    typer.echo("Intervals are 95%.")
