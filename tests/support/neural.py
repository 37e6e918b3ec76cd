"""Simulated voxels, neurons and letter trials, from formulas written apart from the product's."""

import numpy as np
import pandas as pd

PUBLISHED = {"sigma": 2.154, "a": 0.119, "b": 0.349, "p1": 0.061, "p2": -0.031, "p3": 0.073,
             "p4": 0.005, "A1": 0.040, "A2": -0.011}  # fmt: skip
_STEPS = np.array([6, 8, 11, 16, 23, 32, 45, 64, 91, 128])
GRATINGS = np.array(
    [
        np.round(k * np.array([np.cos(turn), np.sin(turn)]))
        for turn in np.radians([0, 45, 90, 135])
        for k in _STEPS
    ]
    + [(8, 31), (16, 28), (28, 16), (31, 8), (31, -8), (28, -16), (16, -28), (8, -31)]
)


def voxels(rng, count=300, subjects=1, noise=0.15, spread=0.0, **values):
    """Responses to 48 gratings. The local frequency is the phase's gradient, taken numerically."""
    frames = []
    for subject in range(subjects):
        v = dict.fromkeys(PUBLISHED, 0.0) | values
        v = {name: value * (1 + spread * rng.standard_normal()) for name, value in v.items()}
        r, phi = rng.uniform(1, 12, (count, 1)), rng.uniform(-np.pi, np.pi, (count, 1))
        z = r * np.exp(1j * phi)
        dx, dy = (
            (GRATINGS[:, 0] * step.real + GRATINGS[:, 1] * step.imag) / 2e-5
            for step in (np.log((z + h) / (z - h)) for h in (1e-5, 1e-5j))
        )
        cpd, theta = np.hypot(dx, dy) / (2 * np.pi), np.arctan2(dy, dx)
        period = (v["a"] * r + v["b"]) * (
            1
            + v["p1"] * np.cos(2 * theta)
            + v["p2"] * np.cos(4 * theta)
            + v["p3"] * np.cos(2 * (theta - phi))
            + v["p4"] * np.cos(4 * (theta - phi))
        )
        gain = 1 + v["A1"] * np.cos(2 * theta) + v["A2"] * np.cos(4 * theta)
        clean = gain * np.exp(-(np.log2(cpd * period) ** 2) / (2 * v["sigma"] ** 2))
        sd = noise * rng.uniform(0.5, 2, (count, 1))
        response = rng.uniform(1, 2, (count, 1)) * clean + sd * rng.standard_normal(clean.shape)
        columns = {
            "voxel": np.arange(count)[:, None],
            "eccentricity_deg": r,
            "angle_deg": np.degrees(phi),
            "radial": GRATINGS[:, 0],
            "angular": GRATINGS[:, 1],
            "response": response,
            "precision": 1 / (sd**2 + 1e-6),
        }
        flat = {name: np.broadcast_to(x, clean.shape).ravel() for name, x in columns.items()}
        frames.append(pd.DataFrame(flat).assign(subject=f"s{subject}", simulated=1))
    return pd.concat(frames, ignore_index=True)


def neurons(rng, units=20, families=5, samples=6, repeats=6):
    """Poisson counts. V1 varies mostly by sample; V2 by family, and halves its rate for noise."""
    shape = 2, units, families, samples, 2, repeats
    area, unit, family, sample, kind, _ = np.indices(shape).reshape(6, -1)
    by_family, by_sample = rng.standard_normal(shape[:3]), rng.standard_normal(shape[:4])
    log_rate = np.array([0.1, 0.5])[area] * by_family[area, unit, family]
    log_rate += np.array([0.5, 0.1])[area] * by_sample[area, unit, family, sample]
    return pd.DataFrame(
        {
            "area": np.array(["V1", "V2"])[area],
            "unit": unit,
            "family": family,
            "sample": sample,
            "kind": np.array(["texture", "noise"])[kind],
            "response": rng.poisson(10 * np.exp(log_rate) / (1 + area * kind)),
            "simulated": 1,
        }
    )


def letters(rng, slope=0.4, intercept=0.2, trials=60, eccentricities=(2, 4, 8, 12)):
    """One of ten letters, named right midway from chance to 1 at the critical spacing."""
    eccentricity = np.repeat(eccentricities, 6)
    spacing = eccentricity * np.tile(np.geomspace(0.15, 1, 6), len(eccentricities))
    seen = 1 - 0.5 ** ((spacing / (slope * eccentricity + intercept)) ** 3)
    return pd.DataFrame(
        {
            "eccentricity_deg": eccentricity,
            "spacing_deg": spacing.round(4),
            "n_correct": rng.binomial(trials, 0.1 + 0.9 * seen),
            "n_trials": trials,
            "simulated": 1,
        }
    )
