"""PsychoPy's real plug-ins, talking to scripted serial ports."""

import math

import numpy as np
import pytest
import serial

from metamerlab.calibration.measure import Bench, measure
from metamerlab.calibration.photometers import NoReading, open_photometer
from metamerlab.calibration.screens import Patches, SimulatedDisplay
from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile

MINOLTA = {"MDS,04": "OK00\r\n"}
PR650 = {"b1": "000\r\n", "m0": "000\r\n", "d2": "00,0,4.000E+01,4.250E+01,3.000E+01\r\n"}
PR655 = {
    "D111": "00000,PR-655\r\n",
    "M0": "00000\r\n",
    "D2": "00000,0,4.0e+01,4.25e+01,3.0e+01\r\n",
}
COLORCAL = {
    "IDR": "OK00,1,1,1,123,877\n\r>",
    "r01": "OK00,10000,0,0\n\r>",
    "r02": "OK00,0,10000,0\n\r>",
    "r03": "OK00,0,0,10000\n\r>",
}
WORKING = {
    "ls100": MINOLTA | {"MES": "OK00,CcPM 42.5\r\n"},
    "cs100a": MINOLTA | {"MES": "OK00,42.5,.3127,.3290\r\n"},
    "pr650": PR650,
    "pr655": PR655,
    "colorcal": COLORCAL | {"MES": "OK00, 40.0, 42.5, 30.0\n\r>"},
}


class Port:
    """Answers each line from a table, and is silent otherwise."""

    def __init__(self, replies):
        self.replies, self.heard, self.waiting, self.is_open = replies, b"", b"", True
        self.timeouts = 0

    def write(self, data):
        self.heard += data + b""
        if self.heard.endswith(b"\n"):
            self.waiting += self.replies.get(self.heard.decode().strip(), "").encode()
            self.heard = b""

    def read_until(self, end):
        return self.read(self.waiting.find(end) + 1 or len(self.waiting) + 1)

    def read(self, count=1):
        self.timeouts += count > len(self.waiting)
        data, self.waiting = self.waiting[:count], self.waiting[count:]
        return data

    def readline(self):
        return self.read(self.waiting.find(b"\n") + 1 or len(self.waiting))

    def inWaiting(self):
        return len(self.waiting)

    def isOpen(self):
        return self.is_open

    def open(self):
        self.is_open = True

    def close(self):
        self.is_open = False

    def flush(self):
        pass


@pytest.fixture
def connect(rig, monkeypatch):
    monkeypatch.setenv("HOME", str(rig.parent))
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    patches = Patches(SimulatedDisplay(), read_profile(rig).screen)

    def connect(name, port):
        monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
        return open_photometer(name, "COM3", patches, np.random.default_rng(0))

    connect.patches = patches
    return connect


@pytest.mark.parametrize("name", WORKING)
def test_an_instrument_gives_its_reading_and_its_port_is_released(connect, name):
    with connect(name.upper(), port := Port(WORKING[name])) as meter:
        assert meter.read_cd_m2() == 42.5
    assert not port.is_open


@pytest.mark.parametrize("lead", ["", "\n\r", "\n\r>"])
def test_a_colorcal_is_read_without_waiting_out_a_timeout(connect, lead):
    port = Port({command: lead + reply for command, reply in WORKING["colorcal"].items()})
    with connect("colorcal", port) as meter:
        assert (meter.read_cd_m2(), port.timeouts) == (42.5, 0)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ls100", {"MES": "ER10\r\n"}),
        ("ls100", {"MES": "ER77\r\n"}),
        ("ls100", {"MES": "OK00,CcPM 4"}),
        ("cs100a", {"MES": "OK00,4"}),
        ("cs100a", {"MES": "OK12,999.0,.3127,.3290\r\n"}),
        ("cs100a", {"MES": "ER30\r\n"}),
        ("pr650", {"d2": "19,0,0,0,0\r\n"}),
        ("pr650", {"m0": ""}),
        ("pr655", {"M0": "-0001\r\n"}),
        ("pr655", {"D2": "00000,0,4.0e+01,4.2"}),
        ("pr655", {"D2": "00000,1,4.0e+01,4.25e+01,3.0e+01\r\n"}),
        ("colorcal", {"MES": "OK00, 40.0, 42.5, 3"}),
        ("colorcal", {"MES": "ER10, 0, 0, 0\n\r>"}),
    ],
)
def test_an_error_is_never_a_number(connect, name, change):
    with connect(name, Port(WORKING[name] | change)) as meter, pytest.raises(NoReading):
        meter.read_cd_m2()


@pytest.mark.parametrize(
    ("name", "change"), [("pr650", {"d2": "10,0,0,0,0\r\n"}), ("pr655", {"M0": "-0008\r\n"})]
)
def test_too_little_light_is_an_empty_reading_and_not_zero(connect, name, change):
    with connect(name, Port(WORKING[name] | change)) as meter:
        assert math.isnan(meter.read_cd_m2())


@pytest.mark.parametrize("name", WORKING)
def test_a_silent_instrument_is_named_and_nothing_is_written(connect, rig, name):
    with pytest.raises(InputError, match=f"No {name} answers on COM3"), connect(name, Port({})):
        pass
    before = rig.read_bytes()
    with connect(name, port := Port(WORKING[name])) as meter:
        port.replies = {}
        with pytest.raises(InputError, match=f"The {name} gave no reading"):
            measure(
                Bench(connect.patches, meter, 0, 0),
                rig.with_name("r.csv"),
                np.random.default_rng(0),
            )
    assert not rig.with_name("r.csv").exists()
    assert rig.read_bytes() == before


def test_the_command_names_a_port_that_is_not_there(cli, verb, rig, any_screen):
    command = ("calibrate", "measure", "--rig", rig, "--photometer", "ls100", "--json")
    assert "--port" in verb(*command, status=2).stderr
    done = cli(*command, "--port", rig.with_name("absent"), status=2, env=any_screen)
    assert "No ls100 answers" in done.stderr
    assert not done.stdout
