"""Input just past each limit of the manual. Run as a script, it tries them under a memory cap.

Usage: python tests/support/limits.py [--all]    (Linux only; --all adds the slow, full-size ones)
"""

# A case reads best on one line.
# ruff: noqa: E501

import contextlib
import io
import json
import resource
import struct
import sys
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import tomli_w

CAP_BYTES = 2**30
RIG = {"width_px": 9000, "height_px": 9000, "width_cm": 90, "height_cm": 90, "distance_cm": 57}
ENERGY = {"model": "energy", "scalings": [0.5]}
MANY = [k / 100 for k in range(1, 202)]


def protocol(stimuli=None, **sections):
    base = {"photographs": ["skimage:camera"], "width_deg": 2, "height_deg": 2, "models": [ENERGY]}
    Path("rig.toml").write_text(tomli_w.dumps({"screen": RIG | {"refresh_hz": 60}}))
    content = {"name": "limits", "stimuli": base | (stimuli or {})} | sections
    Path("protocol.toml").write_text(tomli_w.dumps(content))
    return "protocol.toml"


def hollow(name, size, start=b""):
    """A file of this size that takes no room on the disk."""
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    return name


def npy(height, width):
    np.lib.format.open_memmap("large.npy", "w+", np.float32, (height, width))
    return "large.npy"


def png(height, width):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    Path("large.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT"))
    return "large.png"


def table(rows, **columns):
    pd.DataFrame({"scaling": np.full(rows, 0.5), "correct": 1} | columns).to_csv(
        "t.csv", index=False
    )
    return "t.csv"


def repeated(name, header, line, count):
    with Path(name).open("wb") as file:
        file.write(header)
        file.writelines([line * 1000] * (count // 1000) + [line * (count % 1000)])
    return name


def workbook(row, count):
    """One whose sheet has this XML row so many times."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    start = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile("t.xlsx", "w", 8, compresslevel=1) as new:
        for name in set(old.namelist()) - {sheet := "xl/worksheets/sheet1.xml"}:
            new.writestr(name, old.read(name))
        with new.open(sheet, "w") as file:
            file.writelines([start, b"<sheetData>", *[row] * count, b"</sheetData></worksheet>"])
    return "t.xlsx"


def lights(count):
    columns = {"nm": [380, 780]} | {f"light {k}": 1 for k in range(count)}
    pd.DataFrame(columns).to_csv("lights.csv", index=False)
    protocol()
    return "--rig rig.toml --lights lights.csv"


def gratings(count):
    columns = {"voxel": 1, "eccentricity_deg": 2, "angle_deg": 0, "angular": 0, "response": 1}
    return table(count, radial=np.arange(1, count + 1), **columns)


def cells(count):
    k = np.arange(count)
    return table(count, observer=k % 500, image=k // 500)


SYNTH = "--model energy --ppd 20 --out m.npy --scaling"
ASC = b"START\t0 \tLEFT\tSAMPLES\tEVENTS\nSAMPLES\tGAZE\tLEFT\tRATE\t1000.00\n"
PAIRS = {"maker": "julesz", "models": [], "photographs": [], "seeds": 100, "levels": MANY[:100]}

# By limit: what the message must say, and a function that writes the input and gives the command.
QUICK = {
    "protocol": ("8 MiB", lambda: f"check {hollow('large.toml', 2**23 + 1)}"),
    "stimulus": ("67,108,864", lambda: f"build {protocol({'width_deg': 71.5, 'height_deg': 71.5})}"),
    "npy": ("67,108,864", lambda: f"synth {npy(8192, 8193)} {SYNTH} 0.5"),
    "photograph": ("160,000,000", lambda: f"synth {png(16_001, 10_000)} {SYNTH} 0.5"),
    "metamers": ("100,000", lambda: "build " + protocol({"seeds": 84, "models": [{**ENERGY, "name": name, "scalings": MANY[1:]} for name in "abcdef"]})),
    "pairs": ("100,000", lambda: "check " + protocol({"maker": "logpolar", "models": [], "photographs": [], "seeds": 1, "levels": MANY[:100], "options": {"classes": [[k, 1] for k in range(11)], "phases_deg": list(range(91))}})),
    "scalings": ("200", lambda: "check " + protocol({"models": [ENERGY | {"scalings": MANY}]})),
    "levels": ("200", lambda: "check " + protocol(PAIRS | {"levels": MANY})),
    "seeds": ("100", lambda: "check " + protocol({"seeds": 101})),
    "windows": ("16,777,216", lambda: f"synth skimage:camera {SYNTH} 0.0035"),
    "trials": ("200,000", lambda: "check " + protocol(blocks={"repeats": 200_001})),
    "sessions": ("99", lambda: "check " + protocol(blocks={"sessions": 100})),
    "duration": ("60000", lambda: "check " + protocol(timing={"gaps_ms": [500, 60_001]})),
    "observer": ("40", lambda: f"run {protocol()} --observer {'a' * 41}"),
    "log line": ("16 MiB", lambda: f"fit {hollow('large.jsonl', 2**32)}"),
    "text table": ("2 GiB", lambda: f"fit {hollow('large.csv', 2**31 + 1)}"),
    "long sheet": ("1,048,576", lambda: "fit " + workbook(b'<row r="1048577"><c><v>1</v></c></row>', 1)),
    "wide workbook": ("limit", lambda: "fit " + workbook(b'<row><c r="XFD1"><v>1</v></c></row>', 10**5)),
    "columns": ("2000", lambda: "fit " + repeated("t.csv", b"scaling", b",x", 2000)),
    "row": ("65,536", lambda: "fit " + hollow("large.csv", 2**30, b"scaling,correct\n")),
    "gaze line": ("65,536", lambda: "gaze " + hollow("large.asc", 2**32, ASC)),
    "groups": ("5,000", lambda: f"fit {table(5001, observer=range(5001))} --by observer"),
    "report": ("60", lambda: f"report {table(61, observer=range(61))} --by observer"),
    "cells": ("200,000", lambda: f"fit {cells(200_001)} --hierarchical"),
    "staircase cells": ("200,000", lambda: "fit --hierarchical " + table(2000, observer=np.arange(2000).clip(1000), scaling=np.linspace(0.1, 1, 2000))),
    "conditions": ("20", lambda: f"fit {table(21, condition=range(21))} --hierarchical"),
    "gratings": ("1000", lambda: f"analyze frequency {gratings(1001)}"),
}  # fmt: skip
SLOW = {
    "lights": ("1000", lambda: f"stim color-match {lights(1001)} --out c.h5"),
    "steps": ("100", lambda: "probe geodesic skimage:camera skimage:brick --model lg --steps 101 --size 32 --ppd 9 --out g.h5"),
    "workbook": ("512 MiB", lambda: "fit " + workbook(b" " * 2**20, 513)),
    "rows": ("10,000,000", lambda: "fit " + repeated("t.csv", b"scaling,correct,observer,image\n", b"0.5,1,ab,cat.png\n", 10**7 + 1)),
    "readings": ("1,048,576", lambda: "calibrate fit " + repeated("t.csv", b"level,luminance\n", b"0,1\n255,90\n", 2**19 + 1)),
    "samples": ("100,000,000", lambda: "gaze " + repeated("t.asc", ASC, b"1\t2\t3\t4\n", 11 * 10**7)),
    "other lines": ("5,000,000", lambda: "gaze " + repeated("t.asc", ASC, b"MSG 1 a\n", 5 * 10**6 + 1)),
}  # fmt: skip


def attempt(write):
    """The exit status and message of a command, and its processor time."""
    from metamerlab.cli.app import main

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.argv[1:], message, start = write().split(), io.StringIO(), time.process_time()
        try:
            with contextlib.redirect_stderr(message), contextlib.redirect_stdout(message):
                main()
        except SystemExit as end:
            status = end.code
    return status, message.getvalue().strip(), round(time.process_time() - start, 2)


if __name__ == "__main__":
    cases = QUICK | SLOW if "--all" in sys.argv else QUICK
    import torch  # noqa: F401  It reserves far more memory than it uses, so it is not counted.

    pages = int(Path("/proc/self/statm").read_text().split()[5])
    resource.setrlimit(resource.RLIMIT_DATA, (pages * resource.getpagesize() + CAP_BYTES,) * 2)
    for name, (_, write) in cases.items():
        print(json.dumps([name, *attempt(write)]), flush=True)
