"""Reading a simulated trial table, beside pandas' reader, which checks nothing.

Times are processor seconds. Usage: python benchmarks/tables.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.formats.tables import read_table

COLUMNS = ["observer", "scaling", "correct"]


def ours(path):
    table = read_table(path, COLUMNS, keep=COLUMNS)
    return table.text("observer"), table.numbers("scaling"), table.booleans("correct")


def seconds(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main():
    rng = np.random.default_rng(0)
    print(f"{'file':6}{'rows':>11}{'metamerlab':>12}{'pandas':>9}")
    for suffix, rows in [("csv", 1000), ("csv", 100_000), ("csv", 1_000_000), ("xlsx", 50_000)]:
        frame = pd.DataFrame(
            {
                "observer": rng.choice([f"s{k:02}" for k in range(20)], rows),
                "image": rng.choice(["brick", "grass", "gravel"], rows),
                "scaling": rng.choice([0.1, 0.25, 0.5, 1.0], rows),
                "correct": rng.integers(0, 2, rows),
                "response_time_ms": rng.gamma(5, 100, rows).round(3),
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"trials.{suffix}")
            (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
            peer = pd.read_csv if suffix == "csv" else pd.read_excel
            print(f"{suffix:6}{rows:11,}{seconds(ours, path):12.3f}{seconds(peer, path):9.3f}")


if __name__ == "__main__":
    main()
