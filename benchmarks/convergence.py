"""Whether `build` gives a metamer that converges and holds as shown, over many photographs.

    python benchmarks/convergence.py energy|luminance|texture [--size PIXELS] [--every N]
        [--window cosine|gaussian] [--headroom yes|no] [--keep FOLDER]

Each metamer has a seed of 0, is 26° wide, and is shown on a display with a gamma of 2.2. The
solver was tuned on other photographs. ``--every N`` takes every Nth of them.
"""

import argparse
import itertools
import math
import tempfile
from importlib import resources
from pathlib import Path

import numpy as np
import tomli_w
import torch
from floor import PHOTOS, photograph

from metamerlab.stimuli.build import build

ENERGY = [0.228, 0.364, 0.457, 0.592, 0.703, 0.866, 1.09, 1.448]
"""The scalings of Freeman & Simoncelli (2011)."""
SCALINGS = {"energy": ENERGY, "luminance": [0.058, *ENERGY[::3]], "texture": [0.703, 1.448]}
RANGES = {"yes": [0.05, 0.95], "no": [0.0, 1.0]}


def photographs(size):
    """Sixteen as they are, three made darker, and three clipped to pure black and white."""
    embedded, reference = resources.files("skimage") / "data", PHOTOS.parent / "reference"
    paths = {path.stem: path for path in sorted(PHOTOS.iterdir()) if path.suffix != ".txt"}
    paths |= {x: reference / "fs_matlab" / x / "original.png" for x in ("crowd", "trafalgar")}
    paths["coco"] = reference / "ttm" / "000000011197.jpg"
    names = "chelsea.png coins.png gravel.png hubble_deep_field.jpg moon.png motorcycle_left.png"
    for name in [*names.split(), "page.png", "retina.jpg"]:
        paths[Path(name).stem] = embedded / name
    images = {name: photograph(str(path), (size, size)) for name, path in paths.items()}
    for name, share in (("stream", 0.12), ("chelsea", 0.12), ("trafalgar", 0.04)):
        images[f"{name}_dark"] = images[name] * share
    for name in ("mountain_path", "crowd", "motorcycle_left"):
        low, high = np.quantile(images[name], [0.25, 0.75])
        images[f"{name}_clipped"] = ((images[name] - low) / (high - low)).clip(0, 1)
    return images


def write_rig(folder, size):
    """A screen on which 26° are `size` pixels. Its luminance table is simulated."""
    width_cm = 2 * 57 * math.tan(math.radians(13)) * 1024 / size
    screen = {"width_px": 1024, "height_px": 1024, "width_cm": width_cm, "height_cm": width_cm}
    levels = (0.3 + 100 * np.linspace(0, 1, 256) ** 2.2).tolist()
    profile = {
        "format": "metamerlab-rig",
        "version": 1,
        "screen": screen | {"distance_cm": 57, "refresh_hz": 60},
        "luminance": {"date": "2027-01-01", "simulated": True, "luminance_cd_m2": levels},
    }
    (folder / "rig.toml").write_text(tomli_w.dumps(profile))


def sweep(folder, model, window, headroom):
    stimuli = {
        "photographs": ["photographs"],
        "set": f"{model}-{window}-{headroom}.h5",
        "width_deg": 26,
        "height_deg": 26,
        "seeds": 1,
        "luminance_range": RANGES[headroom],
        "projection": "linear",
        "models": [{"model": model, "window": window, "scalings": SCALINGS[model]}],
    }
    task = {"kind": "abx", "comparisons": ["original_vs_synth"]}
    protocol = {"format": "metamerlab-protocol", "version": 1, "name": "sweep", "task": task}
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol | {"stimuli": stimuli}))
    built = build(folder / "protocol.toml")
    made = [stimulus for stimulus in built.selection.stimuli if stimulus.quality]
    qualities = [stimulus.quality for stimulus in made]
    counts = [quality.evaluations for quality in qualities]
    print(
        f"{model}, {window}, headroom {headroom}: {len(made) - len(built.selection.unconverged)} "
        f"of {len(made)} converged. Evaluations: median {np.median(counts):.0f}, 90th percentile "
        f"{np.quantile(counts, 0.9):.0f}, most {max(counts)}. "
        f"{sum(q.starts > 1 for q in qualities)} started again, "
        f"{sum(q.mended for q in qualities)} were mended, {len(built.spoiled)} do not hold.",
        flush=True,
    )
    for stimulus in built.selection.unconverged:
        print(f"  unconverged: {stimulus.id}, band error {stimulus.quality.band_error:.2%}")
    for warning in built.warnings:
        print(f"  {warning}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SCALINGS)
    parser.add_argument("--size", type=int, default=192)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--window", choices=["cosine", "gaussian"])
    parser.add_argument("--headroom", choices=RANGES)
    parser.add_argument("--keep", type=Path, help="A folder for the sets.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        (folder / "photographs").mkdir(parents=True, exist_ok=True)
        for name, image in list(photographs(options.size).items())[:: options.every]:
            np.save(folder / "photographs" / f"{name}.npy", image)
        write_rig(folder, options.size)
        windows = [options.window] if options.window else ["cosine", "gaussian"]
        headrooms = [options.headroom] if options.headroom else list(RANGES)
        for window, headroom in itertools.product(windows, headrooms):
            sweep(folder, options.model, window, headroom)
