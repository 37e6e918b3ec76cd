"""``metamerlab learn density``."""

import typer

commands = typer.Typer()
