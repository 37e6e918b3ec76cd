"""``metamerlab demo``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli.common import JsonOption, print_json, progress_bar


def command(
    out: Annotated[Path, typer.Option(help="The folder for everything it makes.")],
    json: JsonOption = False,
) -> None:
    """Run the whole loop on embedded photographs, with a simulated observer.

    Example: metamerlab demo --out demo-output
    """
    from metamerlab.analysis.results.summary import describe, records
    from metamerlab.workflows.demo import OBSERVER, demo

    result = demo(out, progress_bar)
    if json:
        print_json(
            {
                "simulated": True,
                "true_critical_scaling": OBSERVER.critical_scaling,
                "critical_scaling": result.fits[0].critical_scaling,
                "critical_scaling_interval": result.fits[0].critical_scaling_interval,
                "n_trials": result.fits[0].n_trials,
                "fits": records(result.fits),
                "report": result.report,
            }
        )
        return
    typer.echo(
        f"The simulated observer's critical scaling is {OBSERVER.critical_scaling}. The fits:"
    )
    for fit in result.fits:
        typer.echo(describe(fit))
    typer.echo(f"Open {result.report}")
