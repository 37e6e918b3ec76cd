"""The fake EyeLink and our adapter, beside the real binding in dummy mode."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import eyelink_contract as contract
from support.fake_eyelink import (
    ADDRESS,
    INVALID_MODE,
    FakeEyeLink,
    pylink,
)
from support.rigs import QUICK, bench, write_experiment

from metamerlab.rig.backends import eyelink

CENTER, PPD = (159, 119), 9.948


@pytest.fixture
def file(tmp_path):
    return write_experiment(tmp_path, timing=QUICK)


def test_the_fake_has_the_real_modules_signatures():
    used = set(re.findall(r"link\.(\w+)\(", inspect.getsource(eyelink).replace("pylink.", "")))
    assert len(used) > 18
    for name in used:
        real = getattr(pylink.EyeLink, name)
        ours = list(inspect.signature(getattr(FakeEyeLink, name)).parameters)[1:]
        if inspect.isfunction(real):
            inspect.signature(real).bind(None, **dict.fromkeys(ours))
        else:  # Written in C, with the signature in its docstring.
            listed = re.search(rf"{name}\((.*?)\)", real.__doc__)[1].lower().split(",")
            assert ours == [word.strip() for word in listed if word and "=" not in word]


DUMMY = """
import signal, sys, pylink
from pathlib import Path
from support.rigs import bench
from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.rig.backends.eyelink import EyeLinkTracker
from metamerlab.rig.devices import Interrupted, KeyPress

dummy = pylink.EyeLink(None)
pylink.EyeLink = lambda address: dummy

def raised(call):
    try:
        call()
    except BaseException as error:
        return error

with bench(Path(sys.argv[1])) as parts:
    settings = TrackerSettings(kind="eyelink", address="127.0.0.1", rate_hz=1000)
    tracker = EyeLinkTracker(settings, parts.experiment.layout, parts.display, parts.responder)
    tracker.open_recording(name := tracker.new_recording(), "0" * 32)
    tracker.begin_trial("1.1", "0 of 1 done")
    tracker.start()
    tracker.mark("stimulus")
    assert tracker.drain() == []
    tracker.stop()
    tracker.end_trial({"scaling": 0.5, "stimuli": ("a", "b"), "correct": None})
    assert tracker.fetch_recording(name, parts.log.with_suffix(".edf"), "0" * 32, 1)["problem"]
    assert "Invalid tracker mode" in raised(tracker.check_drift).reason
    presses = [[KeyPress("escape", 0)], []]
    parts.responder.keys = lambda _: presses.pop() if presses else []
    assert tracker.calibrate() == {"message": ""}
    parts.responder.keys = lambda _: [KeyPress("p", 0)]
    assert raised(tracker.calibrate).command == "pause"
    parts.responder.keys = lambda _: 1 / 0
    assert isinstance(raised(tracker.calibrate), ZeroDivisionError)
    parts.responder.keys = lambda _: signal.raise_signal(signal.SIGINT) or []
    assert isinstance(raised(tracker.calibrate), KeyboardInterrupt)
    parts.responder.keys = lambda _: setattr(parts.display, "closed", True) or []
    assert raised(tracker.calibrate).command == raised(tracker.calibrate).command == "quit"
    tracker.close()
print("accepted")
"""


def test_the_fake_and_the_adapter_agree_with_the_real_module(file, tmp_path, pytestconfig):
    """All in one test, since dummy mode holds a port that only one process can have."""

    def real(*arguments, **more):
        tests = pytestconfig.rootpath / "tests"
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tests, env=os.environ | more, capture_output=True, text=True, timeout=30
        )
        assert done.returncode == 0, done.stderr
        # On Windows the vendor's library prints its own lines last, as the process ends.
        return [x for x in done.stdout.splitlines() if x.startswith(("accepted", "[", "{"))][-1]

    assert real("-c", DUMMY, str(file)) == "accepted"

    with bench(file) as parts:
        fake = FakeEyeLink(tmp_path / "host", parts.display, lambda _: None).connect(ADDRESS)
    fake.graphics, fake.host_operator = contract.Graphics(), False
    fake.drift_results = [INVALID_MODE] * 2  # Dummy mode never enters a drift check.
    ours = contract.whole_session(fake, fake.graphics, parts.display.wait)
    assert len(ours) > 40 and ours == json.loads(real("-m", contract.__name__))

    if sys.platform == "linux" and shutil.which("gcc"):
        shim = str(tmp_path / "shim.so")
        compile_it = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", shim]
        subprocess.run(compile_it, input=contract.SHIM, text=True, check=True)
        fake.connect(ADDRESS).drift_results = list(contract.DRIFT_CODES)
        theirs = json.loads(real("-m", contract.__name__, "shimmed", LD_PRELOAD=shim))
        assert contract.drift_codes(fake) == theirs
