"""How linear real displays come out from 33 readings, and how fast images are encoded.

The displays are measurements from hrl and ISETBio, in a folder that holds lum_hrl_viewpixx.csv and
display_*.mat. Usage: python benchmarks/calibration.py [FOLDER]
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from metamerlab.calibration.curve import fit_curve
from metamerlab.calibration.luminance import DRIVE, SRGB, DisplayTable, drive_for


def displays(folder):
    for path in folder.glob("lum_hrl_viewpixx.csv"):
        yield "ViewPixx", *np.loadtxt(path, skiprows=1).T[1:]
    for path in sorted(folder.glob("display_*.mat")):
        guns = np.atleast_2d(loadmat(path, simplify_cells=True)["d"]["gamma"].T)
        for name, curve in zip(
            ["red", "green", "blue"] if len(guns) > 1 else [""], guns, strict=True
        ):
            yield (
                f"{path.stem.removeprefix('display_')} {name}",
                np.linspace(0, 1, len(curve)),
                curve,
            )


def main(folder=Path(__file__).parents[2] / "shared" / "data" / "displays"):
    print(f"{'worst error, of the range':28}{'lookup':>8}{'power law':>11}")
    for name, drive, luminance in displays(Path(folder)):
        used = np.rint(np.linspace(0, len(drive) - 1, 33)).astype(int)
        fit = fit_curve(drive[used], luminance[used])
        relative = (luminance - luminance[0]) / np.ptp(luminance)
        lookups = drive_for(fit.luminance_cd_m2, DRIVE), DRIVE ** (1 / fit.gamma)
        ours, power_law = (np.abs(np.interp(x, drive, relative) - DRIVE).max() for x in lookups)
        print(f"{name:28}{ours:8.2%}{power_law:11.2%}")
    print(f"\n{'2600 × 2048, processor ms':28}{'nearest':>8}{'dithered':>11}")
    for name, shape in (("gray", (2048, 2600)), ("color", (2048, 2600, 3))):
        image, times = np.random.default_rng(0).random(shape, np.float32), []
        for table in (DisplayTable(SRGB), DisplayTable(SRGB, dither=True)):
            table.encode(image)
            start = time.process_time()
            table.encode(image)
            times.append(1000 * (time.process_time() - start))
        print(f"{name:28}{times[0]:8.0f}{times[1]:11.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
