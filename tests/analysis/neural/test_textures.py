import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.manual import command, run_page
from support.neural import neurons

from metamerlab.analysis.neural.textures import decoding, modulation
from metamerlab.errors import InputError


@pytest.fixture(scope="module")
def rows():
    return neurons(np.random.default_rng(0))


@pytest.mark.manual
def test_the_page_runs_and_model_units_behave_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert all("Simulated data." in done.stdout for done in run_page("neural.md")[2:])
    v1, v2 = modulation("responses.csv")
    # On sets of about nine images, the V1 index ran from −0.04 to 0.03.
    assert abs(v1.index) < 0.12 < 0.25 < v2.index
    v1, v2 = decoding("responses.csv")
    assert np.mean(v2.family.correct) > np.mean(v1.family.correct)
    assert np.mean(v1.exemplar.correct) > np.mean(v2.exemplar.correct)
    with pytest.raises(InputError, match="new name"):
        command("analyze units textures.h5 --out responses.csv")


def test_the_index_by_hand():
    table = pd.DataFrame(
        [
            *[("007", "a", "texture", 2), ("007", "a", "Texture", 4), ("007", "a", "noise", 1)],
            *[("007", "b", "texture", 1), ("007", "b", "noise", 1)],
            *[("NA", "a", "texture", 1), ("NA", "a", "noise", 4)],
            *[("NA", "b", "texture", 0), ("NA", "b", "noise", 0)],
        ],
        columns=["Neuron", "family", "kind", "response"],
    )
    (found,) = modulation(table)
    assert found.by_unit == pytest.approx({"007": 0.25, "NA": -0.6})
    assert found.by_family == pytest.approx({"a": -0.05, "b": 0})
    assert (found.index, found.silent, found.index_interval) == (pytest.approx(-0.175), 1, None)
    assert found.table()["index"].tolist() == pytest.approx([0.25, -0.6])
    assert sum(bar.get_height() for bar in found.plot(Figure().subplots()).patches) == 2


def test_the_known_indices_from_a_spreadsheets_file(rows, tmp_path, verb):
    text = rows.assign(response=rows.response / 4).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "r.csv").write_text(f"Rates\n\n{text}", encoding="utf-8-sig")
    v1, v2 = modulation(tmp_path / "r.csv")
    assert v1.index_interval[0] < 0 < v1.index_interval[1]
    assert v2.index_interval[0] < 1 / 3 < v2.index_interval[1]
    assert f"{v2.index:.3f}" in verb("analyze", "modulation", tmp_path / "r.csv").stdout


def test_decoding_finds_what_was_put_in_and_shuffled_labels_give_chance(rows):
    v1, v2 = decoding(rows.sample(frac=1, random_state=0))
    assert min(v2.family.correct[-1], v1.exemplar.correct[-1]) > 0.95
    # V1 knows every image, which must not pass for knowing its family.
    assert max(v1.family.correct[-1], v2.exemplar.correct[-1]) < 0.45
    for score in (v1.family, v1.exemplar, v2.family, v2.exemplar):
        assert score.permuted == pytest.approx(score.chance, abs=0.03)
    drawn = v1.plot(Figure().subplots(), "exemplar").lines[0].get_ydata()
    assert drawn.tolist() == v1.table()["exemplar_correct"].tolist()


def test_decoding_matches_the_ideal_observer_for_gaussian_responses():
    rng, shape = np.random.default_rng(0), (4, 2, 2, 600)
    unit, family, sample, _ = np.indices(shape).reshape(4, -1)
    # Each unit gives d′ = 1 between families, at a scale of its own.
    response = (family + rng.standard_normal(unit.size)) * 10.0**unit
    table = pd.DataFrame({"unit": unit, "family": family, "sample": sample, "response": response})
    (found,) = decoding(table, draws=10)
    assert found.family.correct == pytest.approx([0.691, 0.760, 0.841], abs=0.02)


def test_areas_are_compared_on_equal_terms(rows):
    fewer = rows[(rows.area == "V2") | ((rows.unit < 5) & (rows.index % 6 < 3))]
    assert {(area.sizes, area.repeats) for area in decoding(fewer, draws=2)} == {((1, 2, 4, 5), 3)}


@pytest.mark.parametrize(
    ("analysis", "change", "cause"),
    [
        (modulation, lambda r: r[r.kind == "texture"], "lacks responses"),
        (modulation, lambda r: r.assign(response=r.response - 20), "baseline"),
        (modulation, lambda r: r.replace("noise", "scrambled"), "neither texture nor noise"),
        (modulation, lambda r: r.assign(area=r.area.mask(r.index == 9, "v1")), "letter case"),
        (decoding, lambda r: r[r.index % 6 == 0], "under two trials"),
        (decoding, lambda r: r[(r.unit != 3) | (r.family != 2)], "unit 3 .* family 2"),
        (decoding, lambda r: r[r.family == 0], "two or more families"),
        (decoding, lambda r: r[(r.area == "V1") | (r.family > 0)], "chance levels"),
    ],
)
def test_tables_that_would_mislead(rows, analysis, change, cause):
    with pytest.raises(InputError, match=cause):
        analysis(change(rows))


def test_units_of_two_animals_are_not_merged_because_they_share_an_id():
    responses = {"monkey": [*"aabb"], "kind": ["texture", "noise"] * 2, "response": [30, 10, 1, 1]}
    (found,) = modulation(pd.DataFrame(responses).assign(unit=1, family="bark"))
    assert (found.index, found.by_unit) == (0.25, {"a/1": 0.5, "b/1": 0})
