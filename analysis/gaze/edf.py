"""EyeLink's binary files, through SR Research's library, which eyelinkio ships.

eyelinkio's own reader replaces the tracker's clock with a count of samples, which erases the gaps
between blocks, so its bindings are called directly. That happens in a child process, because the
library prints to standard output and can crash on a damaged file.
"""

import ctypes
import errno
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from metamerlab.analysis.gaze.recording import (
    CUT_SHORT,
    EYES,
    MAX_SAMPLES,
    Block,
    Recording,
    check_size,
    from_eyelink,
)
from metamerlab.errors import InputError

_END, _MESSAGE, _RECORDING, _SAMPLE = 0, 24, 30, 200
_HALF_MS_FLAG = 0x0002
_BATCH = 2**14
_ROW = np.dtype([("time_ms", "f8"), ("eyes", "f4", (2, 3)), ("pixels_per_degree", "f4")])


def read_edf(path: Path | str) -> Recording:
    """Read an EDF file, with the tracker's own time stamps."""
    path = Path(path)
    if importlib.util.find_spec("eyelinkio") is None:
        raise ModuleNotFoundError("No module named 'eyelinkio'", name="eyelinkio")
    with path.open("rb") as file:
        if not file.read(11).startswith(b"SR_RESEARCH"):
            raise InputError(f"{path}: not an EyeLink EDF file. Check the path.")
    limit_s = 30 + path.stat().st_size / 1e5
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", __name__, str(path.resolve()), folder]
        try:
            subprocess.run(command, capture_output=True, check=True, timeout=limit_s)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                if f"[Errno {code}]" in said:  # No room to unpack it, and no fault of the file.
                    raise OSError(code, os.strerror(code), tempfile.gettempdir()) from None
            cause = said.splitlines()[-1][:200] if said else "it crashed or hung"
            raise InputError(
                f"{path}: SR Research's library cannot read this file ({cause}). Fetch it from "
                "the tracker again, or convert it with `edf2asc -failsafe`."
            ) from None
        check_size(Path(folder, "samples").stat().st_size // _ROW.itemsize, path)
        rows = np.fromfile(Path(folder, "samples"), _ROW)
        starts, messages, is_open = json.loads(Path(folder, "events").read_text(encoding="utf-8"))
    eyes = {eye: rows["eyes"][:, k] for k, eye in enumerate(EYES)}
    blocks = [Block(row, tuple(tracked), rate) for row, tracked, rate in starts]
    resolutions = rows["pixels_per_degree"][:: 1 + len(rows) // 10_000].tolist()
    warnings = [CUT_SHORT] if is_open else []
    return from_eyelink(
        path, rows["time_ms"], eyes, blocks, [(t, s) for t, s in messages], resolutions, warnings
    )


def _unpack(path: Path, folder: Path) -> None:
    """Write the samples as rows of `_ROW`, and everything else as JSON."""
    from eyelinkio.edf import _edf2py as api

    # The library takes a path as bytes, in an encoding that on Windows is not Python's.
    if not path.name.isascii():
        path = shutil.copyfile(path, folder / "copy.edf")
    os.chdir(path.parent)
    status = ctypes.c_int(1)
    handle = api.edf_open_file(path.name.encode("ascii"), 2, 1, 1, ctypes.byref(status))
    if not handle or status.value:
        sys.exit(f"error {status.value}")
    batch = np.empty(_BATCH, np.dtype(api.FSAMPLE))
    address, size = batch.ctypes.data, batch.itemsize
    starts, messages = [], []
    count = 0
    is_open = False
    with (folder / "samples").open("wb") as file:

        def flush(filled: int) -> None:
            raw = batch[:filled]
            rows = np.empty(filled, _ROW)
            rows["time_ms"] = raw["time"] + np.where(raw["flags"] & _HALF_MS_FLAG, 0.5, 0)
            rows["eyes"] = np.stack([raw["gx"], raw["gy"], raw["pa"]], axis=-1)
            rows["pixels_per_degree"] = (raw["rx"] + raw["ry"]) / 2
            file.write(rows.tobytes())

        while (kind := api.edf_get_next_data(handle)) != _END and count <= MAX_SAMPLES:
            if kind == _SAMPLE:
                ctypes.memmove(
                    address + count % _BATCH * size, api.edf_get_float_data(handle), size
                )
                count += 1
                if count % _BATCH == 0:
                    flush(_BATCH)
            elif kind == _MESSAGE:
                event = api.edf_get_float_data(handle).contents.fe
                body = event.message.contents
                text = ctypes.string_at(ctypes.addressof(body) + 2, max(body.len, 0))
                messages.append((event.sttime, text.decode(errors="replace").strip("\0 \r\n")))
            elif kind == _RECORDING:
                info = api.edf_get_float_data(handle).contents.rec
                if is_open := bool(info.state):
                    tracked = [eye for bit, eye in enumerate(EYES) if info.eye >> bit & 1]
                    starts.append((count, tracked, info.sample_rate))
        flush(count % _BATCH)
    (folder / "events").write_text(json.dumps([starts, messages, is_open]), encoding="utf-8")


if __name__ == "__main__":
    _unpack(Path(sys.argv[1]), Path(sys.argv[2]))
