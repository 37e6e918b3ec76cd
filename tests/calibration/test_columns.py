import numpy as np
import pandas as pd
import pytest

from metamerlab.calibration.fit import fit_display
from metamerlab.calibration.readings import read_readings
from metamerlab.errors import InputError

LEVELS = np.rint(np.linspace(0, 255, 17))
WHITES = (100, 22, 70, 8)
GRAY, *COLORS = (0.3 + white * (LEVELS / 255) ** 2.2 for white in WHITES)


def fitted(folder, header, columns, *options, separator=","):
    rows = pd.DataFrame(np.column_stack(columns)).to_csv(sep=separator, header=False, index=False)
    (folder / "t.txt").write_text(header + rows, encoding="utf-8", newline="")
    fit = fit_display(read_readings(folder / "t.txt", *options))
    assert fit.gray.luminance_cd_m2[[0, -1]] == pytest.approx([0.3, 100.3], abs=0.01)
    assert fit.gray.gamma == pytest.approx(2.2, abs=0.01)
    return fit


@pytest.mark.parametrize("header", ["", "Gamma\n", "# second rig\n\n", "a{0}b\n"])
@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_columns_may_be_given_by_position(tmp_path, header, separator):
    header = header.format(separator)
    fit = fitted(tmp_path, header, [GRAY, LEVELS], "2", ["1"], separator=separator)
    assert len(fit.readings.table) == len(LEVELS)


def test_a_table_without_names_is_refused_with_the_cure(tmp_path):
    with pytest.raises(InputError, match="--level-column 1 --luminance-column 2"):
        fitted(tmp_path, "", [LEVELS, GRAY])


@pytest.mark.parametrize(
    "header",
    [
        "level,gray,red,green,blue",
        "level,luminance,R,G,B",
        "input,Grey,R,G,B",
        "drive,White (cd/m²),Red (cd/m²),Green (cd/m²),Blue (cd/m²)",
        "gray,lum,lum_r,lum_g,lum_b",
    ],
)
def test_each_channel_may_have_a_column(tmp_path, header):
    fit = fitted(tmp_path, header + "\n", [LEVELS, GRAY, *COLORS])
    assert [np.ptp(c.luminance_cd_m2) for c in fit.curves.values()] == pytest.approx(WHITES, 1e-3)
    assert not fit.warnings


@pytest.mark.parametrize("patch", [LEVELS, (LEVELS / 255).round(2), LEVELS / 127.5 - 1])
def test_a_patchs_levels_are_not_taken_for_readings(tmp_path, patch):
    fit = fitted(tmp_path, "level,R,G,B,luminance\n", [LEVELS, patch, patch, patch, GRAY])
    assert (list(fit.curves), fit.warnings) == (["gray"], ())


def test_color_readings_that_are_left_out_are_named(tmp_path):
    fit = fitted(tmp_path, "level,luminance,R,G\n", [LEVELS, GRAY, *COLORS[:2]])
    assert "R, G were not used" in fit.warnings[0]


def test_readings_of_the_dark_end_alone_are_counted_rightly(tmp_path):
    drive = np.linspace(0, 0.01, 20)
    with pytest.raises(InputError, match="at 20 levels, but none above 1% of full drive"):
        fitted(tmp_path, "level,luminance\n", [drive, 0.5 + 20 * drive])
