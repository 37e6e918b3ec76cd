"""What users type stays what they typed, and never becomes a path, a formula or markup."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.behavior import counts_table
from support.manual import command
from support.rigs import QUICK, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import read_protocol

PLAIN, ODD = ["007", "NA", "Zoë"], ["../x", "<b>", "=1+1"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(folder):
    texts = [path.read_text(encoding="utf-8") for path in Path(folder).rglob("*.csv")]
    return {cell for text in texts for row in csv.reader(text.splitlines()) for cell in row}


def test_ids_and_condition_names_from_simulate_to_export(tmp_path):
    write_experiment(
        tmp_path,
        stimuli={"width_deg": 2, "height_deg": 2},
        timing=QUICK,
        fixation={"tracked": False},
        conditions=[{"name": name} for name in ODD],
        blocks={"repeats": 1},
    )
    line = "simulate protocol.toml --critical-scaling 0.4 --gain 4 --out logs --name"
    for name in PLAIN:
        command(f"{line} {name}")
    for name in ODD:
        with pytest.raises(InputError, match="an id is"):
            command(f"{line} '{name}'")
    command("export logs --out tables")
    assert {*PLAIN, "'=1+1"} <= cells("tables") and "=1+1" not in cells("tables")
    for data in ("logs", "tables/trials.csv"):
        fits = command(f"fit {data} --by observer --by condition --json")["fits"]
        assert [(f["observer"], f["condition"]) for f in fits] == [
            (observer, condition) for observer in PLAIN for condition in ODD
        ]
    command("export logs --format bids --out bids")
    assert sorted(p.name for p in Path("bids").glob("sub-*")) == ["sub-007", "sub-NA", "sub-Zoe"]


def test_ids_from_a_table_to_a_report():
    rng, names = np.random.default_rng(0), [*PLAIN, *ODD, r"$\x$"]
    pd.concat(counts_table(rng, observer=name) for name in names).to_csv("t.csv", index=False)
    fits = command("report t.csv --by observer --out a/page.html --json")["fits"]
    assert [fit["observer"] for fit in fits] == sorted(names)
    page = Path("a/page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page and not re.search(r"observer <b>|><b><", page)
    command("fit t.csv --by observer --csv a/fits.csv")
    assert "'=1+1" in cells("a") and "=1+1" not in cells("a")
    assert {p.parent.as_posix() for p in Path().rglob("*") if p.is_file()} == {".", "a"}


@pytest.mark.parametrize("name", ["Zoë\0", "\x1b[32mZoë", "Zo\në"])
def test_an_invisible_character_does_not_make_another_observer(name):
    rng = np.random.default_rng(0)
    pd.concat(counts_table(rng, observer=n) for n in ("Zoë", name)).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"row 10, column 'observer'.*control character"):
        command("fit t.csv --by observer")


def test_keywords_in_any_letter_case(tmp_path):
    def written(folder, spell):
        folder.mkdir()
        (folder / "protocol.toml").write_text(f"""
            name = "Pilot A"
            [{spell("stimuli")}]
            photographs = ["Photos"]
            width_deg = 9
            height_deg = 9
            {spell("projection")} = "{spell("linear")}"
            models = [{{model = "{spell("texture")}", scalings = [1]}}]
            [task]
            kind = "{spell("abx")}"
            comparisons = ["{spell("original_vs_synth")}"]
            [analysis]
            link = "{spell("abx-differencing")}"
        """)
        (folder / "rig.toml").write_text(f"""
            tracker = {{kind = "{spell("mouse")}", calibration = "{spell("HV5")}"}}
            [screen]
            width_px = 100
            height_px = 100
            width_cm = 10
            height_cm = 10
            distance_cm = 57
            refresh_hz = 60
        """)
        return read_protocol(folder / "protocol.toml"), read_profile(folder / "rig.toml")

    assert written(tmp_path / "a", str.swapcase) == written(tmp_path / "b", str)
