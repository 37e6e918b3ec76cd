"""``metamerlab learn``."""

import typer

from metamerlab.cli import learn_density, learn_invariance, learn_symbols

command = typer.Typer(
    help="Train a model on images, and test what it predicts.\n\n"
    "Example: metamerlab learn invariance --seed 1",
    no_args_is_help=True,
)
for system in (learn_invariance, learn_density, learn_symbols):
    command.registered_commands += system.commands.registered_commands
