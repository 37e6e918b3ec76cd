"""A few simulated trials in a real window, on a private X screen where there is no other."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings, read_profile
from metamerlab.formats.protocol import profile_path
from metamerlab.rig.observers import Weibull
from metamerlab.rig.run import run


def preview(protocol: Path | str, out: Path | str, trials: int = 3) -> Path:
    """Show trials with a simulated eye and observer, and return their log, a simulated pilot.

    They run in a child process, since PsychoPy binds to a screen for good when it is imported.
    """
    command = [sys.executable, "-m", __name__, str(protocol), str(out), str(trials)]
    with _screen(read_profile(profile_path(protocol)).screen) as environment:
        environment["PYTHONIOENCODING"] = "utf-8"
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise InputError(f"The trials in a window failed: {done.stderr.strip()[-2000:]}")
    return Path(done.stdout.splitlines()[-1])


@contextmanager
def _screen(screen: ScreenSettings) -> Iterator[dict[str, str]]:
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield dict(os.environ)
        return
    if not shutil.which("Xvfb"):
        raise InputError("There is no screen. Install a virtual one: apt-get install xvfb")
    size = f"{screen.width_px}x{screen.height_px}x24"
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", size, "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield os.environ | {"DISPLAY": f":{server.stdout.readline().decode().strip()}"}
        finally:
            server.terminate()


if __name__ == "__main__":
    protocol_file, folder, count = sys.argv[1:]
    try:
        status = run(
            protocol_file,
            "preview",
            out=folder,
            pilot=True,
            tracker="simulated",
            simulated_observer=Weibull(threshold=0.5, slope=3),
            max_trials=int(count),
        )
    except InputError as error:
        sys.exit(str(error))
    print(status.log)
