"""``metamerlab plan``."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from metamerlab.cli.common import JsonOption, ProtocolArgument, print_json, progress_bar

if TYPE_CHECKING:
    from metamerlab.analysis.planning import Outlook


def command(
    protocol: ProtocolArgument,
    critical_scaling: Annotated[
        float | None, typer.Option(help="As expected. Default: a third of the way up the scalings.")
    ] = None,
    gain: Annotated[float, typer.Option(help="As expected.")] = 4.0,
    lapse: Annotated[float, typer.Option(help="As expected.")] = 0.02,
    precision: Annotated[
        float | None, typer.Option(help="A target for the 95% interval: 0.1 is ±10%.")
    ] = None,
    shift: Annotated[
        float | None, typer.Option(help="A shift between conditions to find: 0.3 is 30%.")
    ] = None,
    power: Annotated[float | None, typer.Option(help="A target for finding --shift.")] = None,
    photographs: Annotated[
        int | None, typer.Option(help="How many there will be. Default: as many as there are.")
    ] = None,
    simulations: Annotated[int, typer.Option(help="Experiments for each design.")] = 200,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonOption = False,
) -> None:
    """Simulate a protocol's precision and power, and find the design that reaches a target.

    Example: metamerlab plan protocol.toml --critical-scaling 0.26 --precision 0.1
    """
    import numpy as np

    from metamerlab.analysis.planning import plan

    with progress_bar("Simulating") as progress:
        found = plan(
            protocol,
            photographs=photographs,
            critical_scaling=critical_scaling,
            gain=gain,
            lapse=lapse,
            precision=precision,
            shift=shift,
            power=power,
            simulations=simulations,
            rng=np.random.default_rng(seed),
            progress=progress,
        )
    if as_json:
        print_json(asdict(found))
        return
    typer.echo(f"{found.n_trials:,} trials for each observer. Each figure is for one curve.")
    for curve in found.plans:
        typer.echo(f"\n{curve.model}: {'; '.join(curve.curves)}")
        designs = {
            "As planned": curve.planned,
            "To reach the target with these scalings": curve.with_these_scalings,
            "To reach the target with other scalings": curve.with_best_scalings,
        }
        for name, outlook in designs.items():
            if outlook:
                typer.echo(f"  {name}\n{_describe(outlook)}")
    typer.echo("\n" + "\n".join(found.notes))


def _describe(outlook: "Outlook") -> str:
    precision = f"±{outlook.precision:.1%}" if outlook.precision else "usually open"
    return (
        f"    scalings = {list(outlook.scalings)}, repeats = {outlook.repeats} "
        f"({outlook.n_trials:,} trials)\n"
        f"    95% interval {precision}; located in {outlook.located_share:.0%} of experiments"
        + ("" if outlook.power is None else f"; power {outlook.power:.0%}")
    )
