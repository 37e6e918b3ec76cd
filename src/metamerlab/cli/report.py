"""``metamerlab report``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli import trial_options as options
from metamerlab.cli.common import JsonOption, print_json


def command(
    data: options.DataArgument,
    out: Annotated[
        Path | None, typer.Option(help="The page. Default: report.html beside the first DATA.")
    ] = None,
    stimuli: Annotated[
        Path | None, typer.Option(help="The stimulus set. Default: the one that the logs name.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(help="A folder for figures as PDF and SVG, and tables as CSV.")
    ] = None,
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
    max_deviation_deg: options.DeviationOption = None,
    max_lost_share: options.LostOption = None,
    max_timing_error_ms: options.TimingOption = None,
    max_dropped_frames: options.DroppedOption = None,
    min_response_ms: options.EarlyOption = None,
    max_response_ms: options.LateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the results as one self-contained web page.

    Example: metamerlab report sessions --out report.html --export figures
    """
    import numpy as np

    from metamerlab.analysis.exclusions import Criteria
    from metamerlab.analysis.pages.report import write_report
    from metamerlab.analysis.results import summary
    from metamerlab.analysis.trials import read_trials

    criteria = Criteria(
        max_deviation_deg, max_lost_share, max_timing_error_ms, max_dropped_frames,
        min_response_ms, max_response_ms,
    )  # fmt: skip
    trials = read_trials(
        data,
        task=task,
        where=where,
        criteria=criteria,
        columns=[*(by or []), *(pool or []), *filter(None, [compare])],
        roles=options.roles(column),
    )
    report = write_report(
        trials,
        out or data[0].resolve().parent / "report.html",
        stimuli=stimuli,
        by=by or [],
        pool=pool or [],
        lapse=lapse,
        link=link,
        compare=compare,
        reference=reference,
        hierarchical=hierarchical,
        draws=draws,
        export=export,
        rng=np.random.default_rng(seed),
    )
    if as_json:
        files = {"report": report.path, "exported": report.exported}
        print_json(files | summary.as_json(report.results))
        return
    if trials.selected:
        typer.echo(summary.selection(report.results))
    exported = f", and {len(report.exported)} files in {export}" if export else ""
    typer.echo(f"Wrote {report.path}{exported}")
