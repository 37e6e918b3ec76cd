import json

import numpy as np
import pandas as pd
import pytest

from metamerlab.analysis.physiology import consistent_areas, fit_receptive_fields
from metamerlab.errors import InputError


def test_daceys_cells(verb, shared_data):
    data = shared_data / "physiology" / "Dacey1992_RGC.csv"
    options = "--field-size", "dendritic_field_diameter_min", "--by", "cell_type", "--json"
    fits = json.loads(verb("fit", data, *options).stdout)["fits"]
    slopes = {found["cell_type"]: found["scaling"] for found in fits}
    assert slopes == pytest.approx({"midget": 0.0099, "parasol": 0.0263}, abs=1e-4)


def test_recovers_a_known_line():
    rng = np.random.default_rng(0)
    eccentricity = np.append(0, rng.uniform(0, 30, 2000))
    size = (1.5 + 0.45 * np.maximum(eccentricity - 4, 0)) * rng.normal(1, 0.15, 2001)
    cells = pd.DataFrame({"eccentricity_deg": eccentricity, "size_deg": size})
    (line,) = fit_receptive_fields(cells, "size_deg")
    assert line.scaling_interval[0] < 0.45 < line.scaling_interval[1] < 0.47
    assert (line.floor_deg, line.hinge_deg, line.noise) == pytest.approx((1.5, 4, 0.15), rel=0.05)
    with pytest.raises(InputError, match="names no unit"):
        fit_receptive_fields(cells.rename(columns={"size_deg": "size"}), "size")


def test_an_open_interval_rules_out_only_one_side():
    assert consistent_areas((0.3, None)) == ("V2", "V4")
    assert consistent_areas((0.24, 0.28)) == ("V1",)
