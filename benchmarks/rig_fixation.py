"""How often steady fixation would abort an ABX trial, with the noise of real EyeLink recordings.

    python benchmarks/rig_fixation.py RECORDING.asc.gz ...

Each trial is 2.1 s of a recording's own fixations, moved by a calibration error: 0.39° is the
median at the drift checks of public recordings, and 0.77° the worst. The window is 1.5°.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fake_eyelink import steady_gaze

from metamerlab.rig.devices.fixation import FixationWindow

TRIALS, PPD, OFFSETS_DEG = 2000, 40, (0.39, 0.77)
window, rng = FixationWindow((0, 0), (0, 0), PPD, 1.5), np.random.default_rng(0)
print(f"{'recording':24} {'seconds':>8}", *(f"{f'{offset}° off':>10}" for offset in OFFSETS_DEG))
for path in map(Path, sys.argv[1:]):
    rate_hz, steady = steady_gaze(path)
    aborts = dict.fromkeys(OFFSETS_DEG, 0)
    for offset_deg in OFFSETS_DEG * TRIALS:
        rows = rng.integers(len(steady)) + np.arange(round(2.1 * rate_hz))
        turn = rng.uniform(0, 2 * np.pi)
        eyes = steady[rows % len(steady)] + offset_deg * np.array([np.cos(turn), np.sin(turn), 0])
        samples = np.c_[rows, rows, PPD * eyes[:, 0], PPD * eyes[:, -1]]
        aborts[offset_deg] += window.deviation_deg(samples).max() > window.radius_deg
    shares = (f"{count / TRIALS:10.2%}" for count in aborts.values())
    print(f"{path.name:24} {len(steady) / rate_hz:8.0f}", *shares)
