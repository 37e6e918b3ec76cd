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
    from metamerlab.analysis.summary import describe
    from metamerlab.workflows.demo import OBSERVER, demo

    result = demo(out, progress_bar)
    if json:
        print_json(
            {
                "simulated": True,
                "true_critical_scaling": OBSERVER.critical_scaling,
                "critical_scaling": result.fit.critical_scaling,
                "critical_scaling_interval": result.fit.critical_scaling_interval,
                "n_trials": result.fit.n_trials,
                "report": result.report,
            }
        )
        return
    typer.echo(
        f"The simulated observer's critical scaling is {OBSERVER.critical_scaling}. The fit:"
    )
    typer.echo(describe(result.fit))
    typer.echo(f"Open {result.report}")
