"""The wheel, outside the checkout, with only the packages that one extra brings."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from metamerlab import __version__

CHECKOUT = Path(__file__).parents[1]
RELEASED = CHECKOUT / "tests" / "formats" / "released" / __version__
STAGES = ("analysis", "calibration", "protocols", "rig", "stimuli")
HIDING = """
import sys
from importlib.machinery import PathFinder

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {hidden!r} else super().find_spec(name, path, target)

sys.meta_path[:] = [f for f in sys.meta_path if "__editable__" not in repr(f)]
sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
"""
COMMANDS = """
import sys, metamerlab
from metamerlab.cli.app import main
assert metamerlab.__file__.startswith({site!r})
for line in {lines!r}:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel of a copy without links, as Windows would check it out."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in (*STAGES, "src"):
        skipped = shutil.ignore_patterns("__pycache__", "*.egg-info", *STAGES * (name == "src"))
        shutil.copytree(CHECKOUT / name, source / name, ignore=skipped)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(CHECKOUT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def brought_by(distribution, extras, seen):
    """Add to `seen` whatever pip would install with this distribution."""
    for needed in map(Requirement, distribution.requires or ()):
        key = canonicalize_name(needed.name), frozenset(needed.extras)
        wanted = not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras)
        if wanted and key not in seen:
            seen.add(key)
            brought_by(metadata.distribution(needed.name), {"", *needed.extras}, seen)
    return seen


@pytest.fixture(scope="module")
def providers():
    return metadata.packages_distributions()


@pytest.fixture
def installed(site, providers, tmp_path):
    """Run commands in a copy of a small experiment, as if one extra alone were installed."""

    def run(extra, *lines, status=0):
        (ours,) = metadata.distributions(path=[str(site)])
        present = {name for name, _ in brought_by(ours, {extra}, set())} | {"metamerlab"}
        hidden = [
            module
            for module, names in providers.items()
            if not present.intersection(map(canonicalize_name, names))
            and module not in sys.stdlib_module_names
        ]
        assert ("torch" in hidden, "psychopy" in hidden) == (extra != "synthesis", extra != "rig")
        folder = shutil.copytree(RELEASED, tmp_path / "study", dirs_exist_ok=True)
        (tmp_path / "sitecustomize.py").write_text(HIDING.format(hidden=hidden))
        done = subprocess.run(
            [sys.executable, "-c", COMMANDS.format(site=str(site), lines=lines)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(tmp_path)])},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout.splitlines()[-1]) if "--json" in lines[-1] else done

    return run


def test_the_wheel_has_every_file_and_one_top_level_name(site):
    for name in (*STAGES, "src/metamerlab"):
        below = site / "metamerlab" / name.removeprefix("src/metamerlab")
        for folder, _, files in os.walk(CHECKOUT / name):
            for file in files * ("__pycache__" not in folder):
                assert (below / Path(folder, file).relative_to(CHECKOUT / name)).is_file()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"metamerlab"}


def test_analysis_alone(installed, tmp_path):
    planned = installed(
        "analysis",
        "fit sessions/sub-sim_pairs_ses-01.jsonl",
        "report sessions/sub-sim_metamers_ses-01.jsonl",
        "browse stimuli.h5",
        "gaze sessions/sub-sim_metamers_ses-01.jsonl",
        "export sessions --format bids",
        "init new --from demo",
        "plan new/protocol.toml --simulations 20 --json",
    )
    assert planned["n_trials"] == 3 * 6 * 2 * 64
    assert "data:image/" in (tmp_path / "study/sessions/report.html").read_text(encoding="utf-8")


def test_the_rig_alone(installed):
    checked = installed(
        "rig",
        "calibrate fit readings.csv --rig rig.toml",
        "calibrate verify --photometer simulated",
        "simulate protocol.toml --critical-scaling 0.5 --gain 4 --out new",
        "init new --from demo",
        "check new/protocol.toml",
        "check protocol.toml --rig rig.toml --json",
    )
    assert checked["built"] and checked["trials"] == 4


def test_synthesis_alone_finds_the_released_set_complete_and_adds_to_it(installed, tmp_path):
    more = (RELEASED / "protocol.toml").read_text().replace("seeds = 2", "seeds = 3")
    (tmp_path / "more.toml").write_text(more)
    (tmp_path / "noise.npy").write_bytes((RELEASED / "noise.npy").read_bytes())
    line = "build ../more.toml --rig rig.toml --stimuli stimuli.h5 --workers 1 --json"
    built = installed("synthesis", line)
    assert (built["images"], built["made"], built["unconverged"]) == (7, 2, [])


def test_a_missing_extra_is_one_line_with_the_command(installed):
    done = installed("", "build protocol.toml", status=2)
    assert done.stderr.endswith('-m pip install "metamerlab[synthesis]"\n')
    assert done.stderr.count("\n") == 1
