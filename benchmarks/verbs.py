"""Processor time of each verb outside synthesis, on a small and a large simulated input.

Each figure is a whole command on one thread, imports included. The small column is mostly imports.
Usage: python benchmarks/verbs.py [LOGS]    (100 logs of 1,080 trials by default; Unix only)
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.rigs import write_experiment

SIZES = {
    "small": {"width_deg": 6, "repeats": 4, "rows": 1000, "readings": 99},
    "large": {"width_deg": 24, "repeats": 180, "rows": 10**6, "readings": 25_600},
}
SCREEN = {"width_px": 1280, "height_px": 960}
COMMANDS = """\
--help
init new --from demo
check protocol.toml
calibrate fit readings.csv
simulate protocol.toml --critical-scaling 0.4 --gain 4 --name sim --out one
inspect stimuli.h5
inspect one/sub-sim_test_ses-01.jsonl
fit trials.csv
fit many
plan protocol.toml
gaze one/sub-sim_test_ses-01.jsonl
report one
browse stimuli.h5
export many --out csv
export one --format bids --out bids
"""


def prepare(folder, width_deg, repeats, rows, readings):
    size = {"width_deg": width_deg, "height_deg": 0.75 * width_deg}
    write_experiment(folder, {"screen": SCREEN}, size, blocks={"repeats": repeats})
    rng = np.random.default_rng(0)
    scaling = rng.choice([0.2, 0.3, 0.45, 0.7, 1.0], rows)
    trials = {"scaling": scaling, "correct": rng.random(rows) < 0.45 + scaling / 2}
    pd.DataFrame(trials).to_csv(folder / "trials.csv", index=False)
    level = np.resize(np.linspace(0, 255, min(256, readings // 3)).round(), readings)
    luminance = (0.3 + 150 * (level / 255) ** 2.2) * rng.normal(1, 0.003, readings)
    pd.DataFrame({"level": level, "lum": luminance}).to_csv(folder / "readings.csv", index=False)


def multiply(folder, logs):
    """The simulated session again, as that of other observers."""
    first, rest = next(folder.glob("one/*.jsonl")).read_bytes().split(b"\n", 1)
    (folder / "many").mkdir()
    for k in range(logs):
        header = json.loads(first) | {"session_id": str(k), "observer": f"sim{k}"}
        (folder / "many" / f"{k}.jsonl").write_bytes(json.dumps(header).encode() + b"\n" + rest)


def seconds(line, folder):
    one_thread = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    command, before = [sys.executable, "-m", "metamerlab", *line.split()], os.times()
    subprocess.run(command, cwd=folder, env=one_thread, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main(logs=100):
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, name) for name in SIZES]
        for folder, size in zip(folders, SIZES.values(), strict=True):
            prepare(folder, **size)
        print(f"{'processor seconds':44}{'small':>8}{'large':>8}")
        for line in COMMANDS.splitlines():
            times = "".join(f"{seconds(line, folder):8.2f}" for folder in folders)
            print(f"{line[:42]:44}{times}", flush=True)
            if line.startswith("simulate"):
                multiply(folders[0], 1)
                multiply(folders[1], int(logs))


if __name__ == "__main__":
    main(*sys.argv[1:])
