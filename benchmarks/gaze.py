"""Reading a simulated hour of 1000 Hz ASC, beside pymovements and mne.

Each reader runs in its own process. Times are processor seconds, without imports.
Usage: python benchmarks/gaze.py [MINUTES [EYES]]
"""

import multiprocessing
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil

HEAD = """\
** CONVERTED FROM simulated.edf
** DATE: Thu Jan  1 12:00:00 2026
** TYPE: EDF_FILE BINARY EVENT SAMPLE TAGGED
** VERSION: EYELINK II 1
** SOURCE: EYELINK CL
** EYELINK II CL v5.50 Jun 16 2022 (EyeLink 1000 Plus)
**

MSG\t900000 DISPLAY_COORDS 0 0 1919 1079
MSG\t999999 RECCFG CR 1000 2 1 {letters}
MSG\t999999 GAZE_COORDS 0.00 0.00 1919.00 1079.00
MSG\t999999 !MODE RECORD CR 1000 2 1 {letters}
START\t1000000 \t{eyes}\tSAMPLES\tEVENTS
PRESCALER\t1
VPRESCALER\t1
PUPIL\tAREA
EVENTS\tGAZE\t{eyes}\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2
SAMPLES\tGAZE\t{eyes}\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2
"""
EVENTS = """\
EFIX L   {start}\t{end}\t300\t  960.0\t  540.0\t   1000
SSACC L  {end}
ESACC L  {end}\t{end}\t1\t  960.0\t  540.0\t  970.0\t  550.0\t   0.40\t     60
MSG\t{end} PHASE stimulus
SFIX L   {end}
"""


def write_recording(path, minutes, eyes):
    """Three fixations a second, and a blink every four seconds."""
    rng = np.random.default_rng(0)
    head = HEAD.format(letters="LR"[:eyes], eyes="\t".join(["LEFT", "RIGHT"][:eyes]))
    with path.open("wb") as file:
        file.write(head.encode())
        for k in range(round(minutes * 200)):
            start = 1_000_000 + 300 * k
            values = rng.normal([960, 540, 1000] * eyes, 2, (300, 3 * eyes))
            if k % 13 == 12:
                values[100:200] = [np.nan, np.nan, 0] * eyes
            row = "%d" + "\t  %.1f" * (3 * eyes) + "\t  " + "." * (1 + 2 * eyes) + "\n"
            cells = np.column_stack([start + np.arange(300), values]).ravel().tolist()
            lines = (row * 300 % tuple(cells)).replace("nan", ".").encode()
            file.write(lines + EVENTS.format(start=start, end=start + 299).encode())
        file.write(f"END\t{start + 300} \tSAMPLES\tEVENTS\tRES\t  36.00\t  36.00\n".encode())


def reader(name):
    """A function from a path to the number of samples read."""
    if name == "pymovements":
        import pymovements

        return lambda path: len(pymovements.gaze.from_asc(path).samples)
    if name == "mne":
        import mne

        return lambda path: mne.io.read_raw_eyelink(path, verbose="error").n_times
    from metamerlab.analysis.gaze.quality import gaze_quality
    from metamerlab.analysis.gaze.read import read_recording

    if name == "metamerlab":
        return lambda path: len(read_recording(path).time_ms)
    return lambda path: gaze_quality(read_recording(path)).summary()["samples"]


def measure(name, path):
    warnings.simplefilter("ignore")
    read = reader(name)
    start = time.process_time()
    return read(path), time.process_time() - start


def main(minutes=60.0, eyes=1):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "simulated.asc")
        write_recording(path, minutes, int(eyes))
        print(f"{minutes:g} minutes, {eyes:g} eye(s), {path.stat().st_size / 1e6:.0f} MB")
        print(f"{'reader':26}{'samples':>11}{'seconds':>9}{'peak MB':>9}")
        for name in ("metamerlab", "metamerlab, with quality", "pymovements", "mne"):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                result, peak = pool.apply_async(measure, (name, path)), 0
                worker = psutil.Process(multiprocessing.active_children()[0].pid)
                while not result.ready():
                    peak = max(peak, worker.memory_info().rss)
                    result.wait(0.05)
                samples, seconds = result.get()
            print(f"{name:26}{samples:11,}{seconds:9.2f}{peak / 1e6:9.0f}", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
