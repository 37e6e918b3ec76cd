from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.manual import command
from support.neural import letters

from metamerlab.analysis.neural.crowding import critical_spacing
from metamerlab.errors import InputError


def test_each_observers_line_is_recovered():
    rng, slopes = np.random.default_rng(0), {"007": 0.3, "NA": 0.5}
    rows = pd.concat(letters(rng, s, trials=400).assign(observer=k) for k, s in slopes.items())
    for line in critical_spacing(rows, by=["observer"], chance=0.1):
        assert line.slope_interval[0] < slopes[line.labels["observer"]] < line.slope_interval[1]
        assert np.ptp(line.slope_interval) < 0.05
        assert line.intercept_deg == pytest.approx(0.2, abs=0.06)
    points = [one.get_ydata()[0] for one in line.plot(Figure().subplots()).lines[1:-1]]
    assert points == line.table()["spacing_deg"].tolist()


def test_an_eccentricity_at_ceiling_is_named_and_chance_is_never_guessed():
    rows = letters(np.random.default_rng(0))
    rows.loc[rows.eccentricity_deg == 2, "n_correct"] = 60
    assert critical_spacing(rows, chance=0.1)[0].unmeasured_deg == (2,)
    with pytest.raises(InputError, match="--chance"):
        critical_spacing(rows)
    with pytest.raises(InputError, match="two or more eccentricities"):
        critical_spacing(rows[rows.eccentricity_deg < 5], chance=0.1)


def test_from_the_logs_of_the_crowding_stimuli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init . --from eigendistortions")
    command("stim crowding --eccentricity-deg 2 --eccentricity-deg 4 --seeds 1 --out c.h5")
    Path("c.toml").write_text(Path("c.toml").read_text().replace("repeats = 40", "repeats = 25"))
    command("simulate c.toml --threshold 2°=0.7 --threshold 4°=1.4 --slope 3 --out logs")
    (line,) = command("analyze crowding logs --json")["lines"]
    assert line["labels"]["simulated"]
    assert [point["eccentricity_deg"] for point in line["spacings"]] == [2, 4]
    assert line["slope_interval"][0] < 0.35 < line["slope_interval"][1]
    # The Anstis chart names its series alike.
    for log in Path("logs").glob("*.jsonl"):
        log.write_bytes(log.read_bytes().replace(b"spacing in degrees", b"letter height"))
    with pytest.raises(InputError, match="letter height, not spacings"):
        command("analyze crowding logs")
