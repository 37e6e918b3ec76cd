"""What critical scaling is fitted to a model observer whose own scaling is known?

    python benchmarks/model_observer.py [FOLDER]

It builds 192² energy metamers with Gaussian windows, and runs observers through `simulate`.
"""

import sys
import tempfile
from pathlib import Path

import tomli_w

from metamerlab.analysis.fitting import fit
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.observers import Perceiving
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.build import build
from metamerlab.stimuli.observer import ModelObserver

SCALINGS = [0.18, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4]
SCREEN = {"width_px": 320, "height_px": 240, "width_cm": 16.2, "height_cm": 12.15}
PROTOCOL = {
    "name": "model observer",
    "stimuli": {
        "photographs": ["skimage:camera", "skimage:gravel"],
        "width_deg": 9.75,
        "height_deg": 9.75,
        "luminance_range": [0.05, 0.95],
        "seeds": 2,
        "models": [{"model": "energy", "scalings": SCALINGS}],
    },
    "fixation": {"tracked": False},
    "blocks": {"repeats": 150},
}

if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    folder.mkdir(exist_ok=True)
    protocol = folder / "protocol.toml"
    protocol.write_text(tomli_w.dumps(PROTOCOL))
    screen = SCREEN | {"distance_cm": 57.0, "refresh_hz": 60.0}
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": screen}))
    with StimulusSet(build(protocol).path) as stored:
        settings, geometry = read_protocol(protocol).stimuli, stored.header.geometry
    print("observer  " + "".join(f"{s:6}" for s in SCALINGS) + "  fitted critical scaling")
    for scaling in (0.25, 0.5):
        observer = ModelObserver(settings, settings.models[0], geometry, scaling)
        out = folder / f"observer-{scaling}"
        (log,) = simulate(protocol, Perceiving(observer, {"scaling": scaling}), out, name="model")
        trials = [a for a in read_session(log).attempts if a.outcome == "completed"]
        correct = [[a.correct for a in trials if a.scaling == s] for s in SCALINGS]
        (found,) = fit(out)
        low, high = found.critical_scaling_interval
        shares = "".join(f"{sum(x) / len(x):6.2f}" for x in correct)
        print(f"{scaling:<10}{shares}  {found.critical_scaling} ({low:.3f} to {high:.3f})")
