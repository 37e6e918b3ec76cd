"""Write a half-finished study, and what this release shows its observers from there on.

Run it once for each release, and never change the folder of an earlier one.
Usage: python tests/formats/released/under_way.py
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from metamerlab import __version__
from metamerlab.formats.session import read_session
from metamerlab.rig.observers import Perceiving
from metamerlab.rig.session.status import Operator
from metamerlab.rig.simulate import simulate

STIMULI = """
[stimuli]
photographs = ["clouds.npy"]
width_deg = 6.44
height_deg = 6.44
seeds = 2

[[stimuli.models]]
model = "energy"
window = "cosine"
scales = 2
scalings = [0.5, 0.7, 1.0, 1.4]
max_band_error = 0.03

[fixation]
tracked = false
hold_ms = 20

[timing]
gaps_ms = [50, 50]
response_limit_ms = 100
"""
CONSTANT = """
[task]
aperture = "circle"

[[conditions]]
name = "cued"
stimulus_ms = 50
cue = "cued"

[cue]
duration_ms = 50
gap_ms = 50

[blocks]
repeats = 3
sessions = 2
practice_trials = 1
"""
ADAPTIVE = """
[[conditions]]
name = "brief"
stimulus_ms = 50

[blocks]
repeats = 8
sessions = 2
schedule = "adaptive"

[analysis]
link = "oddity"
lapse = 0.02
"""
PROTOCOLS = {"constant": CONSTANT, "adaptive": ADAPTIVE}
SEEDS = {"between": 1, "midway": 2}
"""One observer has finished session 1, and the other stopped in the middle of it."""


class Stop(Exception):
    """The observer leaves."""


def sit(folder, protocol, name, frames, progress=lambda status: None):
    """Let an observer go on, and add a hash of each trial's frames to `frames`."""

    def perceive(seen, rng):
        frames.append(hashlib.sha256(np.array(seen, "<f4").tobytes()).hexdigest()[:16])
        different = np.array([[not np.array_equal(a, b) for a in seen] for b in seen])
        return different + 3 * rng.random(different.shape)

    file, out = folder / f"{protocol}.toml", folder / "sessions"
    options = {"seed": SEEDS[name], "name": name, "operator": Operator(progress)}
    return simulate(file, Perceiving(perceive), out, **options)


def go_on(folder):
    """Finish the study. Returns the pixels that were shown, and everyone's whole schedule."""
    shown = {}
    for protocol in PROTOCOLS:
        for name in SEEDS:
            frames = []
            logs = sit(folder, protocol, name, frames)
            trials = [
                f"{a.trial} {a.answer} {a.cue_direction_deg} {' '.join(a.stimuli)}"
                for log in logs
                for a in read_session(log).attempts
            ]
            shown[f"{protocol} {name}"] = {"frames": frames, "trials": trials}
    return shown


def stop_between(status):
    if status.session == 2:
        status.log.unlink()
        raise Stop


def stop_midway(status):
    if status.done == status.total // 2:
        raise Stop


def main():
    released = Path(__file__).parent
    folder = released / "under-way" / __version__
    folder.mkdir(parents=True)
    shutil.copy(released / __version__ / "rig.toml", folder)
    clouds = gaussian_filter(np.random.default_rng(0).normal(size=(32, 32)), 1)
    np.save(folder / "clouds.npy", (0.5 + 0.08 * clouds / clouds.std()).astype("f4"))
    for protocol, sections in PROTOCOLS.items():
        text = f'name = "{protocol}"\n{STIMULI}{sections}'
        (folder / f"{protocol}.toml").write_text(text, encoding="utf-8")
        build = ["build", f"{protocol}.toml", "--workers", "1", "--device", "cpu"]
        subprocess.run([sys.executable, "-m", "metamerlab", *build], cwd=folder, check=True)
        for name, stop in (("between", stop_between), ("midway", stop_midway)):
            with suppress(Stop):
                sit(folder, protocol, name, [], stop)
    for litter in [*folder.rglob(".*.lock"), *folder.glob("*.png")]:
        litter.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        shown = go_on(shutil.copytree(folder, Path(scratch, "study")))
    (folder / "next.json").write_text(json.dumps(shown, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
