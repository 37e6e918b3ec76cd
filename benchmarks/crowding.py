"""What texture metamers at scaling 0.5 keep of letters, text and a camouflaged target.

A template reader names the letter that correlates best near the target's place. The critical
spacing is where the true letter's mean correlation crosses CRITERION. It takes several minutes.
Usage: python benchmarks/crowding.py [TRIALS]
"""

import math
import sys
from functools import cache

import numpy as np
from skimage.feature import match_template

from metamerlab.formats.photographs import locate
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import blank
from metamerlab.stimuli.classic.camouflage import embed
from metamerlab.stimuli.classic.crowding import letter_row
from metamerlab.stimuli.classic.letters import SLOAN, Typeface
from metamerlab.stimuli.classic.reading import TEXT, page
from metamerlab.stimuli.image_files import read_image
from metamerlab.stimuli.models import TextureModel
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.windows import FoveatedWindows

PPD, HEIGHT_DEG, CRITERION, SHAPE = 12, 0.8, 0.8, (64, 128)
SPACINGS_DEG = (1, 2, 4)
FACE, TOLERANCE = Typeface(), Tolerance(0.05, math.inf, 0.1, max_evaluations=400)


@cache
def model_at(eccentricity_deg):
    """Of a patch centered at this eccentricity."""
    geometry = Geometry(*SHAPE, PPD, (31.5, 63.5 - PPD * eccentricity_deg))
    return geometry, TextureModel(FoveatedWindows(geometry, 0.5, "cosine"))


@cache
def template(letter):
    image = blank(Geometry(14, 12, PPD))
    FACE.draw(image, letter, (6.5, 5.5), HEIGHT_DEG * PPD)
    return image


def read(image, reach_deg):
    """Each letter's best correlation, within this far of the middle column."""
    reach = round(reach_deg * PPD) + 6
    # A trace of noise keeps blank patches from dividing by zero.
    strip = image[:, 64 - reach : 64 + reach] + np.random.default_rng(0).normal(0, 0.005, (64, 1))
    return {letter: match_template(strip, template(letter)).max() for letter in SLOAN}


def letters(eccentricity_deg, spacing_deg, trials):
    """The shares that were read right and that converged, and the true letter's correlation."""
    (geometry, model), rows = model_at(eccentricity_deg), []
    for seed in range(trials):
        inner, target, outer = np.random.default_rng(seed).choice(list(SLOAN), 3, replace=False)
        row = {eccentricity_deg: target}
        if spacing_deg:
            row |= {eccentricity_deg - spacing_deg: inner, eccentricity_deg + spacing_deg: outer}
        image = letter_row(geometry, row, HEIGHT_DEG, FACE)
        metamer = synthesize(image, model, seed=seed, tolerance=TOLERANCE)
        scores = read(metamer.image, (spacing_deg or 8) / 2)
        rows.append((max(scores, key=scores.get) == target, metamer.converged, scores[target]))
    return np.mean(rows, axis=0)


def kept(eccentricity_deg, draw):
    """The correlation of a metamer with its image, in the central 2° × 2°."""
    geometry, model = model_at(eccentricity_deg)
    image, middle = draw(geometry, eccentricity_deg), np.s_[20:44, 52:76]
    metamer = synthesize(image, model, tolerance=TOLERANCE).image
    return np.corrcoef(image[middle].ravel(), metamer[middle].ravel())[0, 1]


def main(trials):
    print("eccentricity  spacing  read right  converged  correlation")
    critical = {}
    for eccentricity in (0, 8, 16, 24):
        found = []
        for spacing in (*SPACINGS_DEG, None) if eccentricity else (1,):
            right, converged, correlation = letters(eccentricity, spacing, trials)
            found.append(correlation)
            cells = f"{right:12.0%}{converged:11.0%}{correlation:13.2f}"
            print(
                f"{eccentricity:11}°{f'{spacing}°' if spacing else 'alone':>9}{cells}", flush=True
            )
        if eccentricity:
            rising = np.maximum.accumulate(found[:-1])
            critical[eccentricity] = np.interp(CRITERION, rising, SPACINGS_DEG)
    print("Critical spacing, held to the range tried:", *(f"{s:.1f}°" for s in critical.values()))
    slope = np.polyfit(list(critical), list(critical.values()), 1)[0]
    print(f"Slope against eccentricity: {slope:.2f}. Bouma's is 0.5.")

    grass, gravel = (read_image(locate(f"skimage:{n}", None)).image for n in ("grass", "gravel"))
    scene = embed(grass[:64, :128], gravel[:64, :128], (31.5, 63.5), (12, 12))
    for name, draw in {
        "text": lambda geometry, at: page(geometry, TEXT + " ", (4, 9), at, 0.7, FACE),
        "camouflage": lambda *_: scene,
    }.items():
        print(name, "kept:", ", ".join(f"{kept(e, draw):.2f} at {e}°" for e in (0, 8, 24)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
