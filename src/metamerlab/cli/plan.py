"""``metamerlab plan``."""

from dataclasses import asdict
from typing import Annotated

from typer import Context, Option

import metamerlab as ml
from metamerlab.cli import common
from metamerlab.cli.simulate import BY_NAME
from metamerlab.experiment import parameters


def command(
    context: Context,
    protocol: common.ProtocolArgument,
    critical_scaling: Annotated[
        list[str] | None,
        Option(metavar=BY_NAME, help="As expected. Default: a third of the way up the scalings."),
    ] = None,
    gain: Annotated[
        list[str] | None,
        Option(metavar=BY_NAME, help="As expected: 4. Name a condition to test a change."),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar=BY_NAME, help="For other stimuli. Default: the middle level."),
    ] = None,
    slope: Annotated[
        list[str] | None, Option(metavar=BY_NAME, help="The Weibull's beta. Default: 3.")
    ] = None,
    lapse: Annotated[float, Option(help="As expected.")] = 0.02,
    precision: Annotated[
        float | None, Option(help="A target for the 95% interval: 0.1 is ±10%.")
    ] = None,
    shift: Annotated[
        float | None, Option(help="A shift between conditions to find: 0.3 is 30%.")
    ] = None,
    gain_change: Annotated[float | None, Option(help="A change of gain to find, likewise.")] = None,
    observers: Annotated[int, Option(help="How many there will be.")] = 1,
    spread: Annotated[
        float, Option(help="Of a change among observers: the SD of its logarithm.")
    ] = 0.0,
    power: Annotated[float | None, Option(help="A target for finding the change.")] = None,
    photographs: Annotated[
        int | None, Option(help="How many there will be. Default: as many as there are.")
    ] = None,
    simulations: Annotated[int, Option(help="Experiments for each design.")] = 200,
    seed: common.SeedOption = 0,
    json: common.JsonOption = False,
) -> None:
    """Simulate a protocol's precision and power, and find the design that reaches a target.

    Example: metamerlab plan protocol.toml --critical-scaling 0.26 --precision 0.1

    Precision is that of one curve of one observer by itself, so with several conditions it errs a
    little on the safe side. The `repeats` for a target are right to within about 10%. Other
    scalings are chosen to serve even if the critical scaling is off by a factor of 1.4. In a yes-no
    or same-different task it assumes 20% false alarms. For other stimuli, the JSON's `scalings` are
    levels, and none above the protocol's highest is recommended.

    Each condition that differs from the protocol's first is tested against it, at p < 0.05. Within
    the first condition, models with different values are tested against the first model. The power
    "in general" needs --observers, and takes about five times as long. If both parameters change,
    both must reach --power.

    Studies of every size are drawn from the same simulated observers, so a power can be off by
    several points. More --simulations lessen that. Where a gain ratio is open on one side for some
    observers, the mean ratio has no interval, and more observers can lower the power in general.
    Add trials or scalings instead.
    """
    given = common.keywords(context)
    for key in ("critical_scaling", "gain", "threshold", "slope"):
        option = f"--{key.replace('_', '-')}"
        given[key] = parameters.parse(option, given[key]) if given[key] else None
    with common.progress_bar("Simulating") as progress:
        found = ml.plan(**given, progress=progress)
    common.show(json, asdict(found), repr(found))
