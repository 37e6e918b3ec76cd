"""Memory, and the time to make the next trial ready, with 2048 × 2600 stimuli in the real window.

    xvfb-run -a -s "-screen 0 2600x2048x24" python benchmarks/rig_memory.py [TRIALS] [TASK] [SEEDS]

Each phase lasts one frame, so that 1,000 trials take minutes. The set has 6 × SEEDS + 2 images.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.rigs import bench, write_experiment

from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.devices import KeyPress

trials, task, seeds = (*sys.argv[1:], *["1000", "abx", "3"][len(sys.argv) - 1 :])
SCREEN = {
    "width_px": 2600,
    "height_px": 2048,
    "width_cm": 53.33,
    "height_cm": 42.01,
    "refresh_hz": 1.0,
    "full_screen": True,
}
ready_s, memory_mb = [], []


class Timed(WindowDisplay):
    """Times all that happens between one trial's last flip and the next one's first."""

    ended_s = None

    def gamma_ramp(self):
        return np.linspace(0, 1, 256)  # A virtual screen has none.

    def show(self, scene):
        if scene.phase == "fixation" and self.ended_s:
            ready_s.append((time.process_time() - self.ended_s[0], self.now_s() - self.ended_s[1]))
        super().show(scene)
        if scene.phase != "rest":
            self.ended_s = (time.process_time(), self.now_s()) if scene.phase == "end" else None
        self.flips = getattr(self, "flips", 0) + 1
        return self.flips  # On the beat of the profile's 1 Hz, however long the drawing took.


with tempfile.TemporaryDirectory() as temporary:
    protocol = write_experiment(
        Path(temporary),
        {"screen": SCREEN},
        {"width_deg": 50.14, "height_deg": 40.46, "seeds": int(seeds)},
        task={"kind": task, "aperture": "circle"},
        timing={"intertrial_ms": 0},
        fixation={"tracked": False},
        blocks={"repeats": 200, "trials_per_block": 2000},
    )
    with bench(protocol, Timed) as parts:
        assert parts.experiment.layout.geometry.shape == (2048, 2600)
        answer = "left" if task == "split-screen" else "1"
        parts.responder.keys = lambda _: [KeyPress("space", 0), KeyPress(answer, 1e9)]
        parts.progress = lambda _: memory_mb.append(psutil.Process().memory_info().rss / 1e6)
        parts.run(int(trials), real_time=True)
        parts.display.close()

print(f"{'trial':>6} {'memory MB':>10}")
for trial in np.linspace(0, len(memory_mb) - 1, 11).astype(int)[1:]:
    print(f"{trial:6} {memory_mb[trial]:10.0f}")
for name, column in zip(("processor", "wall"), 1000 * np.array(ready_s).T, strict=True):
    median, high, worst = np.percentile(column, [50, 99, 100])
    print(f"next trial ready, {name} ms: median {median:.0f}, 99% {high:.0f}, worst {worst:.0f}")
