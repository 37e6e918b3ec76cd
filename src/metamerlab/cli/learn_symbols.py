"""``metamerlab learn symbols``."""

import typer

commands = typer.Typer()
