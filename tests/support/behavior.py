"""Simulated responses with known parameters, as tables and as session logs."""

import datetime
import itertools
import json

import numpy as np
import pandas as pd

from metamerlab.analysis.likelihood import Counts
from metamerlab.experiment.design import curves
from metamerlab.experiment.selection import Family, select
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import profile_path, read_protocol, set_path
from metamerlab.formats.session import GazeSummary, Header, as_line, new_attempt
from metamerlab.formats.stimulus_set import StimulusSet, digest
from metamerlab.psychometric import proportion_correct, sensitivity
from support.sets import noise_set

SCALINGS = np.array([0.2, 0.26, 0.35, 0.46, 0.6, 0.8, 1.05, 1.4])
BRODERICK_SCALINGS = {
    "luminance": [0.01, 0.013, 0.017, 0.021, 0.027, 0.035, 0.045, 0.058],
    "energy": [0.063, 0.078, 0.095, 0.12, 0.14, 0.18, 0.22, 0.27],
}

PROTOCOL = """
name = "durations"
[stimuli]
photographs = ["skimage:camera", "skimage:brick", "skimage:grass"]
width_deg = 2
height_deg = 1.5
seeds = 2
[[stimuli.models]]
model = "energy"
scalings = [0.2, 0.3, 0.42, 0.6, 0.9, 1.4]
[[conditions]]
name = "200 ms"
[[conditions]]
name = "400 ms"
stimulus_ms = 400
[blocks]
repeats = 30
"""
PROFILE = """
[screen]
width_px = 1280
height_px = 1024
width_cm = 40
height_cm = 32
distance_cm = 57
refresh_hz = 60
"""


def observers(rng, critical, gain, lapse, link, trials):
    """One data set for each element of the three parameters."""
    critical, gain, lapse = (a[:, None] for a in np.broadcast_arrays(critical, gain, lapse))
    p = proportion_correct(sensitivity(SCALINGS, critical, gain), link, lapse)
    levels = np.tile(SCALINGS, (len(p), 1))
    return Counts(levels, rng.binomial(trials, p).astype(float), np.full(p.shape, float(trials)))


def counts_table(rng, critical=0.35, gain=4.0, lapse=0.02, link="abx", trials=200, **labels):
    drawn = observers(rng, [critical], gain, lapse, link, trials)
    counts = {"scaling": SCALINGS, "n_correct": drawn.n_correct[0].astype(int), "n_trials": trials}
    return pd.DataFrame(labels | counts)


def broderick_counts(parameters_file, model, rng, trials=36):
    """Eight observers on twenty images, from the published estimates, and the group's values."""
    published = pd.read_csv(parameters_file).query("model == @model")
    published = published.pivot(index=["level", "name"], columns="parameter", values="estimate")
    logs = np.log(published[["critical_scaling", "max_dprime"]])
    group = logs.loc["overall", "all"].to_numpy()
    people, images = (logs.loc[level] - logs.loc[level].mean() for level in ("subject", "image"))
    scalings, rows = np.array(BRODERICK_SCALINGS[model]), []
    for person in people.index:
        lapse = rng.beta(2, 50)
        for image in images.index:
            critical, gain = np.exp(group + people.loc[person] + images.loc[image])
            p = proportion_correct(sensitivity(scalings, critical, gain), "abx", lapse)
            drawn = zip(scalings, rng.binomial(trials, p), strict=True)
            rows += [(model, person, image, s, k, trials) for s, k in drawn]
    columns = ["model", "observer", "image", "scaling", "n_correct", "n_trials"]
    return pd.DataFrame(rows, columns=columns), np.exp(group)


def experiment(folder, protocol=PROTOCOL):
    """Write a protocol, a profile and a set of noise images, and return the protocol's path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "protocol.toml").write_text(protocol, encoding="utf-8")
    (folder / "rig.toml").write_text(PROFILE)
    noise_set(folder / "protocol.toml")
    return folder / "protocol.toml"


def write_log(protocol_file, name, rng, critical=0.35, gain=4.0, change=None, **header):
    """Log one simulated session in sessions/. `change(fields)` may edit each attempt."""
    protocol = read_protocol(protocol_file)
    with StimulusSet(set_path(protocol_file)) as stored:
        shown = select(protocol.stimuli, stored)
    defaults = {
        "session_id": name,
        "observer": name,
        "session": 1,
        "started": datetime.datetime(2026, 1, 5, tzinfo=datetime.UTC),
        "seed": 0,
        "simulated": True,
        "pilot": False,
        "protocol": protocol,
        "profile": read_profile(profile_path(protocol_file)),
        "stimulus_set": "../stimuli.h5",
        "stimulus_hash": digest(shown.stimuli),
        "true_size_deg": (2, 1.5),
        "fixation_px": (640, 512),
        "refresh_hz": 60,
        "software": {"metamerlab": "0.1.0"},
    }
    lines = [Header(**defaults | header).model_dump_json()]
    cells = [(curve, scaling) for curve in curves(protocol) for scaling in curve.levels]
    trials = list(itertools.product(cells, shown.originals)) * protocol.blocks.repeats
    for number, index in enumerate(rng.permutation(len(trials))):
        (curve, scaling), image = trials[index]
        p = proportion_correct(sensitivity(scaling, critical, gain), "abx", 0.02)
        answer, correct = number % 2, bool(rng.random() < p)
        fields = {
            "trial": number + 1,
            "attempt": 1,
            "block": number // 100 + 1,
            "practice": False,
            "condition": curve.condition.name,
            "stimulus_ms": curve.condition.stimulus_ms,
            "cue": curve.condition.cue,
            "model": curve.model,
            "comparison": curve.comparison,
            "image": image,
            "scaling": scaling,
            "stimuli": [s.id for _, s in shown.pairs[Family(image, curve.model, scaling)]],
            "answer": answer,
            "outcome": "completed",
            "response": answer if correct else 1 - answer,
            "correct": correct,
            "response_time_ms": 500,
            "flips_s": (),
            "shown_ms": (curve.condition.stimulus_ms,) * 3,
            "gaze": GazeSummary(
                samples=1000,
                lost_samples=0,
                max_deviation_deg=0.3 + number % 10 / 10,
                mean_deviation_deg=0.2,
            ),
        }
        if change:
            change(fields)
        lines.append(as_line(new_attempt(**fields)).decode().rstrip())
    lines.append(json.dumps({"record": "event", "kind": "end", "data": {"complete": True}}))
    path = protocol_file.parent / "sessions" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
