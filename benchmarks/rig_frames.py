"""The rig's own work in each frame with a 2000 Hz binocular tracker, and the speed of `simulate`.

The real EyeLink adapter and trial loop run on a virtual display. The link's samples are made
beforehand, so neither pylink's own time nor PsychoPy's drawing is counted.
"""

import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.rigs import bench, write_experiment

from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate


def frame_work_ms(folder, refresh_hz):
    work_s, waiting, rng = [], deque(), np.random.default_rng(0)

    class Timed(VirtualDisplay):
        since_s = None

        def show(self, scene):
            if self.since_s:
                work_s.append(time.thread_time() - self.since_s)
            flip_s = super().show(scene)
            while receive():
                waiting.append(fake.data)
            self.since_s = time.thread_time() if scene.phase in ("stimulus", "gap") else None
            return flip_s

    def gaze(_):
        return [(159 + x, 119 + y, 900) for x, y in rng.normal(0, 1, (2, 2)).tolist()]

    protocol = write_experiment(
        folder, {"screen": {"refresh_hz": refresh_hz}}, blocks={"repeats": 10}
    )
    with bench(protocol, Timed) as parts, pytest.MonkeyPatch.context() as patch:
        fake = parts.eyelink(patch.setattr, gaze, 2000)
        receive, send = fake.getNextData, fake.sendMessage
        fake.getNextData, fake.getFloatData = lambda: waiting and 200, waiting.popleft
        fake.sendMessage = lambda text: text.startswith("PHASE") or send(text)
        parts.run()
    return 1000 * np.array(work_s)


with tempfile.TemporaryDirectory() as temporary:
    print(f"{'refresh':>8} {'frames':>7} {'median ms':>10} {'99% ms':>7} {'worst ms':>9}")
    for hz in (60.0, 144.0):
        work = frame_work_ms(Path(temporary, str(hz)), hz)
        median, high, worst = np.percentile(work, [50, 99, 100])
        print(f"{hz:5.0f} Hz {len(work):7} {median:10.3f} {high:7.3f} {worst:9.3f}")

    protocol = write_experiment(Path(temporary), blocks={"repeats": 340})
    began_s = time.process_time()
    simulate(protocol, Parametric(0.4, 4), temporary)
    print(f"\nsimulate, 2,040 ABX trials with gaze: {time.process_time() - began_s:.1f} s")
