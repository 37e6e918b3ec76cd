"""Kill sessions at random moments, at least 200 times, and check that nothing is lost."""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.crashes import kill_until_complete

rng, kills = np.random.default_rng(1), []
while sum(kills) < 200:
    with tempfile.TemporaryDirectory() as folder:
        kills.append(kill_until_complete(Path(folder), rng))
print(f"{'SIGKILLs':>9} {'sessions':>9}\n{sum(kills):9} {len(kills):9}")
print("Each session kept every finished trial, ended balanced, and fetched all its recordings.")
