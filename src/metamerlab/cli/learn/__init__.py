"""``metamerlab learn``."""

import typer

from metamerlab.cli.learn import density as learn_density
from metamerlab.cli.learn import invariance as learn_invariance
from metamerlab.cli.learn import symbols as learn_symbols

command = typer.Typer(
    help="Train a model on images, and test what it predicts.\n\n"
    "Example: metamerlab learn invariance --seed 1",
    no_args_is_help=True,
)
for system in (learn_invariance, learn_density, learn_symbols):
    command.registered_commands += system.commands.registered_commands
