"""The rig's own work in each frame with a 2000 Hz binocular tracker, and the speed of `simulate`.

The real EyeLink adapter and trial loop run on a virtual display. The link's samples are made
beforehand, so neither pylink's own time nor PsychoPy's drawing is counted. With triggers, every
phase's code is written to a pseudo-terminal through pyserial, and a hook is called. "Onsets" are
the frames in which that happens. Times are the processor's, and include the system's write.
"""

import os
import pty
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.rigs import bench, write_experiment

from metamerlab.formats.profile.devices import TriggerSettings
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.rig.backends.ports import open_port
from metamerlab.rig.devices import Devices
from metamerlab.rig.devices.triggers import Triggers
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate


def frame_work_ms(folder, refresh_hz, triggered):
    """For each frame of a stimulus or gap: the work, and whether it began its phase."""
    work_s, onsets, waiting, rng = [], [], deque(), np.random.default_rng(0)

    class Timed(VirtualDisplay):
        since_s = scene = None

        def show(self, scene):
            if self.since_s:
                work_s.append(time.thread_time() - self.since_s)
            flip_s = super().show(scene)
            while receive():
                waiting.append(fake.data)
            timed = scene.phase in ("stimulus", "gap")
            if timed:
                onsets.append(scene is not self.scene)
            self.scene = scene
            self.since_s = time.thread_time() if timed else None
            return flip_s

    def gaze(_):
        return [(159 + x, 119 + y, 900) for x, y in rng.normal(0, 1, (2, 2)).tolist()]

    protocol = write_experiment(
        folder, {"screen": {"refresh_hz": refresh_hz}}, blocks={"repeats": 10}
    )
    with (
        bench(protocol, Timed) as parts,
        pytest.MonkeyPatch.context() as patch,
        ExitStack() as stack,
    ):
        fake = parts.eyelink(patch.setattr, gaze, 2000)
        receive, send = fake.getNextData, fake.sendMessage
        fake.getNextData, fake.getFloatData = lambda: waiting and 200, waiting.popleft
        fake.sendMessage = lambda text: text.startswith("PHASE") or send(text)
        if triggered:
            _, near = pty.openpty()  # Its buffer holds all that one session sends.
            write = stack.enter_context(
                open_port(TriggerSettings(kind="serial", port=os.ttyname(near)))
            )
            codes = TriggerCodes(phases={"fixation": 1, "stimulus": 2, "gap": 3, "response": 4})
            triggers = Triggers(codes, parts.display.now_s, write, deque(maxlen=9).append, 0.005)
            patch.setattr("support.rigs.Devices", partial(Devices, triggers=triggers))
        sent = [event for event in parts.run().events if event.kind == "triggers"]
        assert bool(sent) == triggered
    return 1000 * np.array(work_s), np.array(onsets)


with tempfile.TemporaryDirectory() as temporary:
    print("refresh  triggers  frames  median ms  99% ms  worst ms  onsets' 99% ms")
    for hz, triggered in [(60.0, False), (60.0, True), (144.0, False), (144.0, True)]:
        work, onsets = frame_work_ms(Path(temporary, f"{hz}{triggered}"), hz, triggered)
        median, high, worst = np.percentile(work, [50, 99, 100])
        print(
            f"{hz:4.0f} Hz {'on' if triggered else 'off':>9} {len(work):7} {median:10.3f} "
            f"{high:7.3f} {worst:9.3f} {np.percentile(work[onsets], 99):15.3f}"
        )

    protocol = write_experiment(Path(temporary), blocks={"repeats": 340})
    began_s = time.process_time()
    simulate(protocol, Parametric(0.4, 4), temporary)
    print(f"\nsimulate, 2,040 ABX trials with gaze: {time.process_time() - began_s:.1f} s")
