"""``metamerlab learn``."""

import typer

from metamerlab.cli.learn import density, invariance, symbols

command = typer.Typer(
    help="Train a model on images, and test what it predicts.\n\n"
    "Example: metamerlab learn invariance --seed 1",
    no_args_is_help=True,
)
for system in (invariance, density, symbols):
    command.registered_commands += system.commands.registered_commands
