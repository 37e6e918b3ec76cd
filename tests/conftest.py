import contextlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings

# The suite runs one worker on each core, so threads would only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"
# Only a CPU repeats a synthesis exactly. `make cuda` runs the tests that need a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def model_cache(tmp_path_factory):
    """Default models are trained afresh for each run, and stay out of the user's cache."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    os.environ["METAMERLAB_CACHE"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """Other people's photographs, recordings and reference outputs, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        unavailable(f"the reference data are not at {folder}")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "metamerlab", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def verb(monkeypatch):
    """As `cli`, but in this process, which saves the seconds that a new one spends on imports."""
    from metamerlab.cli.app import main

    def run(*arguments, status=0, cwd="."):
        monkeypatch.setattr(sys, "argv", ["metamerlab", *map(str, arguments)])
        with (
            contextlib.chdir(cwd),
            contextlib.redirect_stdout(io.StringIO()) as stdout,
            contextlib.redirect_stderr(io.StringIO()) as stderr,
            pytest.raises(SystemExit) as end,
        ):
            main()
        assert end.value.code == status, stdout.getvalue() + stderr.getvalue()
        return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())

    return run


@pytest.fixture
def x_screen(tmp_path):
    """The environment for a process that opens windows on a private 1280 × 1024 X screen."""
    if sys.platform == "win32":
        pytest.skip("drives an X screen; tests/windows drives a window of Windows")
    if not shutil.which("Xvfb"):
        unavailable("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x1024x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        number = server.stdout.readline().decode().strip()
        yield os.environ | {"DISPLAY": f":{number}", "HOME": str(tmp_path)}
        server.terminate()


@pytest.fixture
def any_screen(request, model_cache):
    """The environment for a process that opens windows, in a test that needs no X tools."""
    if sys.platform != "win32":
        yield request.getfixturevalue("x_screen")
        return
    with FileLock(model_cache.with_name("screen.lock")):  # The workers share one desktop.
        yield dict(os.environ)


@pytest.fixture
def odd_folder(tmp_path):
    """A folder whose name has spaces, and letters that no one code page of Windows holds."""
    folder = tmp_path / "Zoë’s study 視覚 Δ"
    folder.mkdir()
    return folder
