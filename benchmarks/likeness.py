"""How much of their photographs texture metamers keep, beside those of the 2011 MATLAB code.

    python benchmarks/likeness.py [SCALING[:apart] ...] [--photos NAME ...] [--save FOLDER]

The measure is the correlation in the octave about 16 pixels, 128 to 256 pixels from fixation, at
512² and 19.7 pixels per degree. The MATLAB metamers were made on pixel values, so those are taken
as linear. These are not held out: the coarse stages were tuned on all four photographs.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from floor import PHOTOS, photograph

import metamerlab as ml
from metamerlab.stimuli.image_files import read_image, to_gray

MATLAB = PHOTOS.parent / "reference" / "fs_matlab"
SIZE, PERIOD = 512, 16


def correlation(a, b):
    """Worked out directly, and not by the package's own measure."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE))
    gain = np.cos(np.pi / 2 * np.log2((frequency * PERIOD).clip(0.5, 2))) ** 2
    radius = np.hypot(*(np.indices((SIZE, SIZE)) - (SIZE - 1) / 2))
    ring = (radius > 128) & (radius < 256)
    return np.corrcoef([np.fft.irfft2(np.fft.rfft2(x) * gain)[ring] for x in (a, b)])[0, 1]


def likeness(target, metamers):
    """The means against the photograph, and between seeds."""
    between = [correlation(*pair) for pair in itertools.combinations(metamers, 2)]
    return np.mean([correlation(target, x) for x in metamers]), np.mean(between)


def pixel_values(path):
    return to_gray(read_image(path, "linear").image)


def measure(case, names, save):
    scaling, _, apart = case.partition(":")
    rows = []
    for name in names:
        original = MATLAB / name / "original.png"
        target = pixel_values(original) if original.exists() else photograph(name, (SIZE, SIZE))
        settings = {
            "model": "texture",
            "scaling": float(scaling),
            "ppd": 19.7,
            "apart": bool(apart),
        }
        made = [ml.metamer(target, seed=seed, **settings) for seed in (0, 1)]
        rows.append(likeness(target, [metamer.image for metamer in made]))
        line = "{:12} {:16} photograph {:.2f}, seeds {:.2f}".format(case, name, *rows[-1])
        if theirs := [pixel_values(path) for path in (MATLAB / name).glob(f"s{scaling}_*")]:
            line += "; MATLAB {:.2f}, {:.2f}".format(*likeness(target, theirs))
        print(line, *made, flush=True)
        if save:
            np.save(save / f"{name}-{case}.npy".replace(":", "_"), [x.image for x in made])
    print("{:12} mean             photograph {:.2f}, seeds {:.2f}".format(case, *np.mean(rows, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["0.5", "0.7", "0.5:apart"])
    own = ["meadow_forest", "skimage:camera"]
    parser.add_argument("--photos", nargs="+", default=["crowd", "trafalgar", *own])
    parser.add_argument("--save", type=Path, help="A folder for the metamers.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for case in options.cases:
        measure(case, options.photos, options.save)
