"""Write one small file of each stored format, from simulated data, in a folder named by version.

Run it once for each release, and never change the folder of an earlier one.
Usage: python tests/formats/released/write.py
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from metamerlab import __version__

PROFILE = """\
format = "metamerlab-rig"
version = 1
name = "simulated"

[screen]
width_px = 160
height_px = 120
width_cm = 32.0
height_cm = 24.0
distance_cm = 57.0
refresh_hz = 60.0
full_screen = false

[tracker]
kind = "simulated"

[photodiode]
size_px = 8
"""
METAMERS = """\
format = "metamerlab-protocol"
version = 1
name = "metamers"

[stimuli]
photographs = ["noise.npy"]
width_deg = 6.44
height_deg = 6.44
seeds = 2

[[stimuli.models]]
model = "energy"
scales = 2
scalings = [0.7, 1.4]
max_band_error = 0.03

[task]
instructions = "Which was last?"

[[task.questions]]
asks = "task"

[[task.questions]]
name = "confidence"
asks = "rating"
text = "How sure are you?"
alternatives = ["guessing", "certain"]

[timing]
gaps_ms = [50, 50]

[cue]
duration_ms = 50
gap_ms = 50

[[conditions]]
name = "cued"
stimulus_ms = 50
cue = "cued"
factors = { speed = "brief" }

[blocks]
repeats = 2
"""
PAIRS = """\
format = "metamerlab-protocol"
version = 1
name = "pairs"

[stimuli]
maker = "julesz"
set = "pairs.h5"
levels = [0.5, 1.0]
width_deg = 6.44
height_deg = 6.44
seeds = 1

[task]
kind = "2afc"

[fixation]
tracked = false

[blocks]
repeats = 2
"""
COMMANDS = """\
calibrate measure --photometer simulated --color --levels 17 --repeats 1 --seed 0
calibrate fit readings.csv --rig rig.toml
build protocol.toml --workers 1 --device cpu
check protocol.toml --rig rig.toml
simulate protocol.toml --critical-scaling 0.5 --gain 4 --name sim --out sessions
build pairs.toml
simulate pairs.toml --threshold 0.5 --slope 3 --name sim --out sessions
export sessions --format archive --out study.zip
"""


def main():
    folder = Path(__file__).with_name(__version__)
    folder.mkdir(exist_ok=True)  # It may hold trained models already.
    assert not (folder / "stimuli.h5").exists(), "this release has its files"
    for name, text in {"rig.toml": PROFILE, "protocol.toml": METAMERS, "pairs.toml": PAIRS}.items():
        (folder / name).write_text(text, encoding="utf-8")
    np.save(folder / "noise.npy", np.random.default_rng(0).uniform(0.3, 0.7, (32, 32)).astype("f4"))
    for line in COMMANDS.splitlines():
        subprocess.run([sys.executable, "-m", "metamerlab", *line.split()], cwd=folder, check=True)
    for litter in [*folder.rglob(".*.lock"), *folder.glob("*.png")]:
        litter.unlink()


if __name__ == "__main__":
    main()
