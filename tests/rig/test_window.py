"""The real PsychoPy window, on a private X screen, with real key presses and mouse moves."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import ImageGrab
from support.rigs import QUICK, Recorder, write_experiment
from support.sets import GOOD

from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.profile.devices import key_name
from metamerlab.formats.session import read_session
from metamerlab.rig.backends.window import with_num_lock
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.preview import preview
from metamerlab.rig.session.logbook import default_seed
from metamerlab.rig.trial.painter import Painter

FULL = {
    "width_px": 1280,
    "height_px": 1024,
    "width_cm": 128.0,
    "height_cm": 102.4,
    "full_screen": True,
}
KEYPAD = {"intervals": ["num_1", "num_2", "num_3"], "proceed": "enter"}
WHOLE = slice(0, 1024), slice(0, 1280)


def until(condition, process):
    deadline = time.monotonic() + 90
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def test_a_session_with_real_keys_exact_pixels_and_a_fixation_break(tmp_path, x_screen):
    file = write_experiment(
        tmp_path,
        {"screen": FULL | {"refresh_hz": 20.0}, "photodiode": {}, "keys": KEYPAD},
        timing={"gaps_ms": [50, 50], "intertrial_ms": 0},
        conditions=[{"name": "long", "stimulus_ms": 1200}],
        fixation={"acquire_limit_ms": 60_000},
    )
    with open_experiment(file) as experiment:
        protocol, virtual = experiment.protocol, Recorder(experiment.profile.screen)
        first = session_trials(
            protocol, experiment.selection.outline, default_seed("Zoë", protocol), 1
        )[0]
        Painter(experiment, virtual).load(first)
        virtual.capture(Scene("", ("image0", "image1")), WHOLE)  # While the set is open.

    def xdotool(*words):
        subprocess.run(["xdotool", *map(str, words)], env=x_screen, check=True)

    def grab():
        return np.asarray(ImageGrab.grab(xdisplay=x_screen["DISPLAY"]))

    def shows(*sprites):
        expected = virtual.capture(Scene("", sprites), WHOLE)
        until(lambda: np.array_equal(grab(), expected), process)

    command = [sys.executable, "-m", "metamerlab", "run", file, "--observer", "Zoë", "--pilot"]
    command += ["--tracker", "mouse", "--json"]
    with subprocess.Popen(command, env=x_screen, stdout=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: list(tmp_path.glob("pilot/*.gaze")), process)
            xdotool("mousemove", 100, 100, "key", "KP_Enter")
            shows("mark", "diode_off")
            xdotool("mousemove", 639, 511)
            shows("image0", "mark", "diode_on")
            xdotool("keydown", "1")  # Too early, and held into the time to answer.
            shows("image1", "mark", "diode_on")
            shows("ask", "diode_off")
            xdotool("sleep", 0.3, "keyup", "1", "key", "--delay", 0, "KP_2")
            shows("mark", "diode_off")
            until(lambda: grab()[-1, -1, 0] == 255, process)
            xdotool("mousemove", 700, 511)
            shows("diode_off")
            shows("mark", "diode_off")
            xdotool("key", "Escape")
            status = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (status["done"], status["aborts"]) == (1, {"fixation_break": 1, "interrupted": 1})
    session = read_session(status["log"])
    answered, broken, _ = session.attempts
    assert (answered.response, answered.early_presses) == (1, 1)
    assert [
        b - a for (_, a), (_, b) in zip(answered.phases[1:6], answered.phases[2:], strict=False)
    ] == [24, 1, 24, 1, 24]
    assert not any("pixel for pixel" in warning for warning in session.header.warnings)
    assert session.header.pilot and any("vertical sync" in w for w in session.header.warnings)
    # The mouse gives one sample after each flip.
    gaze = read_gaze_samples(session.path).samples[slice(*broken.gaze_rows)]
    assert (gaze["right_x_px"][0], gaze["right_y_px"][0]) == (639, 511)
    assert broken.phases[-1] == ("aborted", np.argmax(gaze["right_x_px"] == 700) + 1)


def close_window(environment, how):
    """As a window manager does: by asking, or by destroying it. Or with Ctrl+C."""
    from Xlib import X, display, protocol

    if how == "ctrl+c":
        subprocess.run(["xdotool", "key", how], env=environment, check=True)
        return
    server = display.Display(environment["DISPLAY"])
    windows = server.screen().root.query_tree().children
    (window,) = (w for w in windows if w.get_wm_name() == "metamerlab")
    if how == "destroy":
        window.destroy()
    else:
        data = (32, [server.intern_atom("WM_DELETE_WINDOW"), X.CurrentTime, 0, 0, 0])
        kind = server.intern_atom("WM_PROTOCOLS")
        window.send_event(protocol.event.ClientMessage(window=window, client_type=kind, data=data))
    server.sync()
    server.close()


@pytest.mark.parametrize(
    ("how", "screen"),
    [
        ("close", "trial"),
        ("destroy", "instructions"),
        ("destroy", "trial"),
        ("ctrl+c", "instructions"),
    ],
)
def test_closing_the_window_saves_and_stops(tmp_path, x_screen, how, screen):
    file = write_experiment(
        tmp_path,
        {"screen": FULL | {"refresh_hz": 20.0}, "photodiode": {}},
        conditions=[{"name": "long", "stimulus_ms": 60_000}],
        fixation={"tracked": False},
    )

    def patch():
        return ImageGrab.grab(xdisplay=x_screen["DISPLAY"]).getpixel((1279, 1023))[0]

    command = [sys.executable, "-m", "metamerlab", "run", file, "--observer", "AB", "--pilot"]
    with subprocess.Popen([*command, "--json"], env=x_screen, stdout=subprocess.PIPE) as process:
        try:
            until(lambda: list(tmp_path.glob("pilot/*.jsonl")), process)
            if screen == "trial":
                subprocess.run(["xdotool", "key", "space"], env=x_screen, check=True)
                until(lambda: patch() == 255, process)
            close_window(x_screen, how)
            status = json.loads(process.communicate(timeout=30)[0])
        finally:
            process.kill()
    assert process.returncode == 0
    assert status["aborts"] == ({"interrupted": 1} if screen == "trial" else {})
    assert read_session(status["log"]).events[-1].data == {"complete": False}


READ_BACK = """
import subprocess, sys, numpy as np
from PIL import ImageGrab
from metamerlab.formats.profile import ScreenSettings
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.devices import Scene, Sprite
from metamerlab.rig.trial.marks import MARKS, bullseye

from metamerlab.rig.backends import window

rng = np.random.default_rng(0)
for width, height, full in [(1280, 1024, True), (1001, 767, True), (333, 201, False)]:
    screen = ScreenSettings(width_px=width, height_px=height, width_cm=width, height_cm=height,
                            distance_cm=57, refresh_hz=60, full_screen=full)
    real, virtual = WindowDisplay(screen), VirtualDisplay(screen)
    assert real.size_px == ((1280, 1024) if full else (width, height))
    scene, box = Scene("", ("image", "mark")), (slice(0, height), slice(0, width))
    top, left = (1024 - height) // 2, (1280 - width) // 2
    for shape in [(101, 67), (64, 128), (75, 130, 3), (height, width, 3), (1, 1)]:
        levels = rng.integers(256, size=shape, dtype=np.uint8)
        corner = (0, 0) if shape[0] == height else (37, 12)
        color = rng.integers(256, size=3, dtype=np.uint8)
        for display in real, virtual:
            display.set_background(color)
            display.load("image", lambda: Sprite(levels, *corner))
            display.load("mark", lambda: bullseye((60.5, 50), 15, *MARKS["mark"]))
        expected = virtual.capture(scene, box)
        assert (expected[corner[1], corner[0]] == levels[0, 0]).all()
        assert np.array_equal(real.capture(scene, box), expected), (width, shape)
        real.show(scene)
        if full:
            grabbed = np.asarray(ImageGrab.grab())[top : top + height, left : left + width]
            assert np.array_equal(grabbed, expected), (width, shape)
    for x, y in [(5, 5), (0, 0), (width - 1, 0), (width // 2, height // 2), (0, height - 1)] * full:
        subprocess.run(["xdotool", "mousemove", "--sync", str(left + x), str(top + y)], check=True)
        real.show(scene), real.show(scene)
        assert real.pointer_px() == (x, y), (real.pointer_px(), x, y)
    real.close()

open_window = window.open_window


def as_on_a_retina_screen(screen):
    opened = open_window(screen)
    opened.useRetina = True
    return opened


window.open_window = as_on_a_retina_screen
for level in range(256):
    real = real if level else WindowDisplay(screen)
    real.set_background(np.full(3, level, np.uint8))
    assert (real.capture(Scene(""), (slice(0, 2), slice(0, 2))) == level).all()
levels = rng.integers(256, size=(30, 50, 3), dtype=np.uint8)
real.load("image", lambda: Sprite(levels, 7, 9))
assert np.array_equal(real.capture(Scene("", ("image",)), (slice(9, 39), slice(7, 57))), levels)
"""


def test_odd_asymmetric_and_color_images_and_the_pointer_read_back_exactly(x_screen):
    done = subprocess.run(
        [sys.executable, "-c", READ_BACK], env=x_screen, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_screen_that_fails_its_preflight_is_refused_with_every_cure(tmp_path, any_screen, cli):
    luminance = {"date": "2020-01-01", "luminance_cd_m2": list(range(256))}
    profile = {"screen": {"full_screen": True}, "luminance": luminance}
    file = write_experiment(tmp_path, profile, fixation={"tracked": False})
    message = cli("run", file, "--observer", "AB", env=any_screen, status=2).stderr
    for part in ("resolution is 1280 × 1024", "gamma ramp", "--pilot"):
        assert part in message
    # On a busy machine a virtual screen's flips are so slow that they pass for a low refresh rate.
    assert "no vertical sync" in message or "The display refreshes at" in message
    assert not list(tmp_path.glob("sessions/sub-*"))


def test_a_key_that_could_never_be_pressed_is_refused(tmp_path, any_screen, cli):
    file = write_experiment(tmp_path, {"keys": {"quit": "esc"}})
    done = cli("run", file, "--observer", "AB", "--pilot", env=any_screen, status=2, timeout=60)
    assert "keys.quit" in done.stderr and "Did you mean 'escape'?" in done.stderr
    assert not list(tmp_path.glob("pilot/sub-*"))


def test_the_keypad_gives_digits_without_num_lock_and_the_arrows_stay_arrows():
    handle = with_num_lock(lambda message, key, flags: key)
    end, down, page_down, numpad_1 = 0x23, 0x28, 0x22, 0x61  # Microsoft's virtual keys.
    assert [handle(0x100, key, 0) - numpad_1 for key in (end, down, page_down)] == [0, 1, 2]
    assert handle(0x100, down, 1 << 24) == down
    on_x11 = "insert end down next left begin right home up prior"
    assert "".join(key_name(f"num_{name}") for name in on_x11.split()) == "0123456789"


def test_a_preview_makes_its_own_screen_and_says_what_is_amiss(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    luminance = {"date": "2020-01-01", "luminance_cd_m2": list(range(256))}
    built = {"quality": GOOD.model_copy(update={"near_copy": True})}
    file = write_experiment(
        tmp_path, {"luminance": luminance}, {"color": True}, built, timing=QUICK
    )
    session = read_session(preview(file, tmp_path / "pilot", trials=2))
    assert session.header.simulated and session.header.pilot
    assert sum(a.outcome == "completed" for a in session.attempts) == 2
    warnings = " ".join(session.header.warnings)
    assert "calibration is old (2020-01-01)" in warnings and "Near-copies" in warnings
