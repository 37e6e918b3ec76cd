"""Running commands and a page's examples in the test's process, which imports torch once."""

import json
import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from metamerlab.cli.app import app

DOCS = Path(__file__).parents[2] / "docs"


def command(line):
    """Run ``metamerlab LINE``. Bad input raises `InputError`. With --json, gives the object."""
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in line else done


def page(name):
    """The text of the pages with this name: a how-to, and then what reproduced."""
    paths = [path for path in sorted(DOCS.glob(f"*/{name}")) if path.parent.name != "generated"]
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def run_page(name):
    """Run a page's python and console blocks in the current folder, and give each command's result.

    A block whose first line is ``# NAME.py`` or ``# NAME.toml`` is saved under that name.
    """
    text, variables, results = page(name), {}, []
    assert text, f"there is no page {name}"
    for kind, block in re.findall(r"^```(python|console|toml)\n(.*?)^```", text, re.M | re.S):
        if kind == "console":
            results += map(command, re.findall(r"^\$ metamerlab (.*)", block, re.M))
        elif file := re.match(r"# ([\w/]+\.(py|toml))\n", block):
            Path(file[1]).write_text(block, encoding="utf-8")
        elif kind == "python":
            exec(block, variables)
    for picture in re.findall(r"\]\(\.\./images/(.*?)\)", text):
        assert Path(picture).is_file(), f"no example makes {picture}"
    return results
