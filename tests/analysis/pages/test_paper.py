"""The 2011 paper's counts give its findings and its figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.behavior import counts_table

import metamerlab as ml
from metamerlab.analysis.results.summary import describe
from metamerlab.errors import InputError


@pytest.fixture(scope="module")
def report(shared_data, tmp_path_factory):
    counts = shared_data / "behaviour" / "freeman2011_counts.csv"
    return ml.report(counts, tmp_path_factory.mktemp("2011") / "report.html", task="abx", lapse=0)


def test_the_sixteen_estimates_are_the_published_ones(report, shared_data):
    published = pd.read_csv(shared_data / "behaviour" / "freeman2011_published_fits.csv")
    both = report.table().merge(published, on=["observer", "model", "condition"])
    assert len(both) == 16
    assert (both["critical_scaling_x"] - both["critical_scaling_y"]).abs().max() < 0.011


def test_the_models_differ_and_duration_and_cue_raise_only_the_gain(report):
    energy, texture, *_ = report.results.summaries
    assert energy.critical_scaling == pytest.approx(0.26, abs=0.01)
    assert texture.critical_scaling == pytest.approx(0.48, abs=0.01)
    longer, cued, models = report.results.comparison_summaries
    assert (models.condition, models.reference) == ("texture", "energy")
    assert models.critical_scaling_interval[0] > 1
    assert models.critical_scaling_p < 0.05
    assert models.critical_scaling_ratio == pytest.approx(
        texture.critical_scaling / energy.critical_scaling, rel=1e-3
    )
    page = report.path.read_text(encoding="utf-8")
    for mean in (longer, cued):
        assert mean.gain_p_tested < 0.001 < 0.05 < mean.critical_scaling_p_tested
        assert mean.conclusion.startswith(
            "No shift in critical scaling was found; the gain is higher"
        )
        assert mean.conclusion in page
    assert "were excluded" not in page


def test_plots_go_on_the_axes_that_are_given(report):
    ax, other, *panels = Figure().subplots(6)
    assert report.plot(ax=ax, observer="S1") is ax
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["energy, 200ms", "texture, 200ms", "texture, 400ms", "texture, cued"]
    assert len({line.get_marker() for line in ax.get_legend().get_lines()}) == 4
    report.plot(other, "gain")
    drawn = [x for line in other.lines for x in np.atleast_1d(line.get_xdata())]
    assert {fit.gain for fit in (*report.fits, *report.results.summaries)} <= set(drawn)
    assert [one.get_title()[-2:] for one in report.plot(panels)] == ["S1", "S2", "S3", "S4"]
    with pytest.raises(InputError, match="critical_scaling_ratio"):
        report.plot(ax, "ratio")


def test_a_narrow_window_is_legible_and_a_print_is_whole(report, visit):
    page = visit(report.path)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    sizes = page.evaluate("""[...document.querySelectorAll('.plot img')].flatMap((image) =>
        [...atob(image.src.split(',')[1]).matchAll(/font(?:-size)?: ([\\d.]+)px/g)].map(
            (match) => match[1] * 4 / 3 * image.width / image.naturalWidth))""")
    assert len(sizes) > 100  # Text is text, and not outlines.
    assert min(sizes) > 9
    page.set_viewport_size({"width": 700, "height": 1000})  # A4 within its margins.
    page.evaluate("""const table = document.querySelector('.scroll');
        table.before(document.createElement('details'));
        table.classList.add('folded')""")
    assert not page.locator("table").first.is_visible()
    page.emulate_media(media="print")
    for table in page.locator("table").all():
        box = table.bounding_box()
        assert box["x"] + box["width"] <= 700.5


def test_a_ratio_is_that_of_the_fits_beside_it_whatever_their_lapses():
    rng = np.random.default_rng(0)
    table = pd.concat(
        counts_table(rng, gain=3, lapse=lapse, trials=2000, condition=name)
        for name, lapse in (("a", 0), ("b", 0.09))
    )
    found = ml.fit(table, by="condition", compare="condition")
    first, second = found.fits
    assert found.comparisons[0].gain.ratio == pytest.approx(second.gain / first.gain, rel=1e-3)
    assert found.comparisons[0].gain.p > 0.05


def test_an_open_interval_is_consistent_with_no_area():
    (found,) = ml.fit(pd.DataFrame({"scaling": [0.3, 0.9], "correct": [0, 1]})).fits
    assert found.consistent_with == ()
    assert "physiology" not in describe(found)
