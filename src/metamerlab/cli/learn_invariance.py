"""``metamerlab learn invariance``."""

import typer

commands = typer.Typer()
