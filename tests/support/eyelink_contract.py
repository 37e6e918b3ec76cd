"""One script of calls, for the fake and for pylink in dummy mode. Each returns what it saw.

Run as a program, this prints what the real pylink does. It connects to nothing.
"""

import json
import sys

from support.fake_eyelink import SETTINGS, pylink

SHIM = "int do_drift_correct(int x, int y, int draw, int allow_setup) { return x; }"
"""In place of the C library's own, it lets a test choose the code that pylink is handed."""
DRIFT_CODES = (0, pylink.ESC_KEY, pylink.TERMINATE_KEY)
HOOKS = ("setup_cal_display", "exit_cal_display", "draw_cal_target", "erase_cal_target")


class Graphics(pylink.EyeLinkCustomDisplay):
    """Notes what it is asked to draw, and presses the keys in `script` or makes its calls."""

    def __init__(self):
        super().__init__()
        self.drawn, self.script = [], []
        for hook in HOOKS:
            setattr(self, hook, lambda *where, hook=hook: self.drawn.append([hook, *where]))
        self.play_beep = self.alert_printf = lambda _: None

    def get_input_key(self):
        step = self.script.pop(0) if self.script else None
        key = step() if callable(step) else step
        return [pylink.KeyInput(key)] if key else []


def outcome(call, *arguments):
    try:
        return ["returns", call(*arguments)]
    except (RuntimeError, TypeError) as error:
        return [type(error).__name__, str(error)]


def whole_session(link, graphics, wait):
    """Every call of the adapter's that dummy mode can answer, on a live link and on a dead one."""
    seen = {}

    def see(label, name, *arguments, script=()):
        graphics.drawn, graphics.script = [], list(script)
        seen[label] = [*outcome(getattr(link, name), *arguments), graphics.drawn]

    def note_the_mode():
        seen["mode in set-up"] = link.getCurrentMode()
        return pylink.ESC_KEY

    see("long name", "openDataFile", "ABCDEFGHI.EDF")
    see("odd name", "openDataFile", "A-B.EDF")
    see("open", "openDataFile", "ABCDEFGH.EDF")
    see("offline", "setOfflineMode")
    for name in sorted(SETTINGS):
        see(name, "sendCommand", f"{name} = 1")
    see("message", "sendMessage", "DISPLAY_COORDS 0 0 319 239")
    see("set-up, terminated", "doTrackerSetup", script=[None, pylink.TERMINATE_KEY])
    early = [pylink.TERMINATE_KEY, pylink.TERMINATE_KEY, None, pylink.ESC_KEY]
    see("set-up, with keys that came before it", "doTrackerSetup", script=early)
    see("set-up, cut short", "doTrackerSetup", script=[None, link.exitCalibration])
    see("exit with nothing under way", "exitCalibration")
    see("set-up, Escape", "doTrackerSetup", script=[None, note_the_mode])
    see("drift check at a fraction", "doDriftCorrect", 1.5, 2, 0, 0)
    see("drift check in the wrong mode", "doDriftCorrect", 10, 20, 0, 0)
    see("the same, drawn by pylink", "doDriftCorrect", 10, 20, 1, 0)
    link.setOfflineMode()
    link.sendMessage("TRIALID 1.1")
    see("start", "startRecording", 1, 1, 1, 1)
    see("recording", "isRecording")
    see("no data", "getNextData")
    wait(0.2)
    see("stop", "stopRecording")
    link.setOfflineMode()
    wait(0.5)
    see("close the file", "closeDataFile")
    see("close", "close")
    for name, *arguments in [
        ("isConnected",), ("getCurrentMode",), ("isRecording",), ("getNextData",),
        ("setOfflineMode",), ("stopRecording",), ("closeDataFile",), ("getCalibrationMessage",),
        ("doTrackerSetup",), ("trackerTimeUsec",), ("close",), ("sendCommand", "a = 1"),
        ("sendMessage", "A"), ("startRecording", 1, 1, 1, 1), ("doDriftCorrect", 1, 2, 0, 0),
        ("openDataFile", "A.EDF"), ("receiveDataFile", "A.EDF", "A.EDF"),
    ]:  # fmt: skip
        see(f"{name} on a dead link", name, *arguments)
    return seen


def drift_codes(link):
    """What each of the C library's codes becomes."""
    return [outcome(link.doDriftCorrect, code, 0, 0, 0) for code in DRIFT_CODES]


if __name__ == "__main__":
    dummy, graphics = pylink.EyeLink(None), Graphics()
    pylink.openGraphicsEx(graphics)
    shimmed = sys.argv[1:] == ["shimmed"]
    print(json.dumps(drift_codes(dummy) if shimmed else whole_session(dummy, graphics, float)))
