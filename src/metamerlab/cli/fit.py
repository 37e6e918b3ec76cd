"""``metamerlab fit``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, progress_bar, sharing, show
from metamerlab.cli.trial_options import DataArgument, TrialOptions
from metamerlab.errors import InputError


@sharing
def command(
    options: TrialOptions,
    data: DataArgument,
    field_size: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Fit a hinged line to these receptive-field sizes."),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the fits to this table.")] = None,
    json: JsonOption = False,
) -> None:
    """Estimate the critical scaling, gain and lapse rate, with 95% intervals.

    A table has `scaling` and either `correct` or `n_correct` and `n_trials`. Each observer,
    condition and procedure is fitted apart, and each condition is summarized across observers.
    Logs of stimuli other than metamers give a Weibull threshold and beta for each series.

    Example: metamerlab fit sessions --compare condition
    """
    from metamerlab.analysis.physiology import fit_receptive_fields
    from metamerlab.analysis.results import summary
    from metamerlab.formats.tables import write_table

    if csv and csv.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{csv}: end the name in .csv or .tsv.")
    summary.refuse_overwrite([csv] if csv else [], data)
    if field_size:
        if len(data) > 1 or options != TrialOptions(by=options.by, seed=options.seed):
            raise InputError("--field-size takes one table, and --by. Leave out the rest.")
        lines = fit_receptive_fields(data[0], field_size, options.by)
        table, facts = summary.frame(lines), {"fits": summary.records(lines)}
        text = "\n\n".join([*map(summary.describe, lines), "Intervals are 95%."])
    else:
        with progress_bar("Sampling") as progress:
            results = ml.fit(data, **vars(options), progress=progress)
        table, facts, text = results.table(), results.as_json(), repr(results)
    if csv:
        write_table(csv, table)
    show(json, facts, text)
