"""Each classic stimulus at a small and a large size, and a whole set of gratings.

Times are processor seconds on one thread, file writing included. One forward and inverse FFT of
the same size is the yardstick. Usage: python benchmarks/classic.py
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import fft

from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.files import write_stimuli

SCENE = {"photographs": ["skimage:brick"], "framing": "enlarge"}
SIZES = (256, 2048)
CASES = {
    "julesz": ({}, SIZES),
    "logpolar": ({}, SIZES),
    "anstis": ({"levels": [0.25]}, SIZES),
    "foveated-blur": (SCENE, SIZES),
    "crowding": ({"options": {"eccentricities_deg": [6]}}, SIZES),
    "reading": ({"levels": [0.7]}, SIZES),
    "camouflage": (SCENE, SIZES),
    "texture-noise": (SCENE | {"levels": [0.5]}, (128, 512)),
}


def seconds(call, *arguments, **keys):
    start = time.process_time()
    call(*arguments, **keys)
    return time.process_time() - start


def field(size):
    return Geometry(size, size, size / 22, projection="exact")


def main():
    with tempfile.TemporaryDirectory() as folder:
        one = Path(folder, "one.npy")
        for maker, (keys, sizes) in CASES.items():
            write_stimuli(maker, one, field(sizes[0]), **keys)  # Imports and compiles.
            times = [
                f"{n:>5}² {seconds(write_stimuli, maker, one, field(n), **keys):7.3f} s"
                for n in sizes
            ]
            print(f"{maker:22}", *times, flush=True)
        noise = [np.random.default_rng(0).random((n, n), np.float32) for n in SIZES]
        times = [
            f"{len(x):>5}² {seconds(lambda x: fft.irfft2(fft.rfft2(x)), x):7.3f} s" for x in noise
        ]
        print(f"{'FFT and back':22}", *times)
        times = [
            f"{n:>5}² {seconds(write_stimuli, 'logpolar', path, field(n)):7.3f} s"
            for n, path in ((n, Path(folder, f"{n}.h5")) for n in (128, 512))
        ]
        print(f"{'384 gratings as a set':22}", *times)


if __name__ == "__main__":
    main()
