"""Every verb explains itself at once, and every command that we print is one that exists."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import typer
from support.manual import DOCS, command

from metamerlab import InputError, __version__
from metamerlab.cli.app import app

ROOT = typer.main.get_command(app)
HEAVY = {"h5py", "matplotlib", "numpy", "pandas", "psychopy", "pydantic", "rich", "scipy", "torch"}


def verbs(group=ROOT, above=""):
    for name, verb in getattr(group, "commands", {}).items():
        yield above + name
        yield from verbs(verb, f"{above}{name} ")


def parse(line):
    """Check a command's verbs, options and values, without running it."""
    verb, words = ROOT, shlex.split(line, comments=True)
    while hasattr(verb, "commands"):
        verb = verb.commands[words.pop(0)]
    verb.make_context(line, words)


@pytest.mark.parametrize("verb", list(verbs()))
def test_each_verb_shows_an_example_that_parses(verb):
    text = command(f"{verb} --help").stdout
    example = re.search(rf"Example: metamerlab\s+({verb.split()[0]}\s.*?)\n\n", text, re.DOTALL)
    assert example, text
    assert "..." not in text.partition("Commands:")[2]
    line = " ".join(re.sub(r"(?<=\w-)\n\s*", "", example[1]).split())
    assert line.startswith(verb)
    parse(line)


def test_the_commands_in_the_manual_parse():
    pages = [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ | {4})?metamerlab ([a-z].*)", text, re.MULTILINE):
        if line.split()[0] in ROOT.commands:
            parse(line)


def test_help_loads_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "metamerlab", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in loaded and not loaded & HEAVY
    assert "..." not in done.stdout.partition("Commands:")[2]


def test_output_can_be_piped_under_a_windows_code_page(cli):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "d′" in cli("simulate", "--help", env=windows).stdout


def test_init_alone_lists_the_protocols():
    assert "wallis-2019" in command("init").stdout.splitlines()
    with pytest.raises(InputError, match="Name a folder"):
        command("init --from demo")


def test_version():
    assert command("--version").stdout == f"metamerlab {__version__}\n"
