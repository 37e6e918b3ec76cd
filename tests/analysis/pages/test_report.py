import base64
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from support.behavior import PROTOCOL, counts_table, experiment, write_log
from support.sets import GOOD, noise_set

from metamerlab.analysis.pages.exporting import check_folder, write_files
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.analysis.pages.likeness import likeness_section, likeness_shown
from metamerlab.analysis.pages.methods import methods
from metamerlab.analysis.pages.quality import gaze_and_timing
from metamerlab.analysis.pages.rendering import picture
from metamerlab.analysis.pages.report import write_report
from metamerlab.analysis.pages.shown import errors_as_shown
from metamerlab.analysis.results import analyze
from metamerlab.analysis.trials import read_trials
from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import note_name
from metamerlab.formats.profile import read_profile
from metamerlab.formats.stimulus_set import StimulusSet, pixel_hash, write_set

MARKUP = "<img src=x onerror=alert(1)> $\\bad$"
TEXTURE = '[[stimuli.models]]\nmodel = "texture"\nscalings = [0.5]\n[[conditions]]'


def srgb(linear):
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def test_the_page_from_logs(cli, verb, tmp_path, visit):
    rng, protocol = np.random.default_rng(0), experiment(tmp_path)
    write_log(protocol, "a", rng)
    write_log(protocol, "b", rng, observer=MARKUP)
    protocol.write_text(PROTOCOL.replace("[[conditions]]", TEXTURE, 1))
    noise_set(protocol, GOOD.model_copy(update={"converged": False, "near_copy": True}))
    options = "--export", tmp_path / "out", "--max-deviation-deg", 1.15, "--json"
    printed = json.loads(cli("report", tmp_path / "sessions", *options).stdout)
    fitted = json.loads(verb("fit", tmp_path / "sessions", *options[2:]).stdout)
    assert (printed["fits"], printed["summaries"]) == (fitted["fits"], fitted["summaries"])

    # Alone in a folder, it must lack nothing.
    (tmp_path / "alone").mkdir()
    page = visit((tmp_path / "report.html").rename(tmp_path / "alone" / "report.html"))
    assert "Simulated data" in page.inner_text(".banner")
    assert page.locator(".value").all_inner_texts() == [
        f"{s['critical_scaling']:.3f}" for s in printed["summaries"]
    ]
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.locator(".plot").count() == 6
    assert MARKUP in page.inner_text("#table-sessions")
    assert "gaze beyond 1.15°\t216\t216\t1,944" in page.inner_text("#table-exclusions")
    assert "400 ms over 200 ms" in page.inner_text("#table-conditions")
    stimuli = page.inner_text("#stimuli")
    for words in (
        "energy metamers",
        "texture metamers shown in no trial",
        "not converged near-copy",
    ):
        assert words in " ".join(stimuli.split())
    assert "no longer holds" not in stimuli
    methods = page.inner_text("#methods")
    for words in ("2 simulated observers", "1,944 trials", "200 ms or 400 ms", "not calibrated"):
        assert words in methods

    shown = page.get_attribute(".tiles img", "src").partition(",")[2]
    with StimulusSet(tmp_path / "stimuli.h5") as stored:
        original = stored.image(next(iter(stored.stimuli)))
    assert np.abs(Image.open(io.BytesIO(base64.b64decode(shown))) - srgb(original)).max() < 0.6

    with page.expect_download() as download:
        page.click("a[download='estimates.csv']")
    table = pd.read_csv(download.value.path())
    assert table["name"][0] == page.inner_text("#table-estimates td")
    assert table["critical_scaling"][0] == pytest.approx(printed["fits"][0]["critical_scaling"])
    assert table.equals(pd.read_csv(tmp_path / "out" / "estimates.csv"))
    assert (tmp_path / "out" / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert b"<svg" in (tmp_path / "out" / "images.svg").read_bytes()


def test_a_table_with_a_guesser_gets_a_bound_and_no_banner(tmp_path, visit):
    rng = np.random.default_rng(0)
    table = pd.concat([counts_table(rng, model="energy"), counts_table(rng, gain=0, model="other")])
    page = visit(write_report(table, tmp_path / "page.html", task="abx").path)
    assert page.locator(".value").all_inner_texts()[1] == "Not located"
    assert "not reliably above chance" in page.inner_text(".cards")
    assert page.locator(".banner, #stimuli").count() == 0


def test_a_set_that_changed_or_is_missing_is_said_to_be(tmp_path):
    protocol = experiment(tmp_path, PROTOCOL.replace('skimage:brick", "skimage:grass', "skimage:b"))
    log = write_log(protocol, "a", np.random.default_rng(0))
    with StimulusSet(tmp_path / "stimuli.h5") as stored:
        gray = np.full(stored.header.geometry.shape, 0.5, np.float32)
        rows = [
            s.model_copy(update={"pixel_sha256": pixel_hash(gray)}) for s in stored.stimuli.values()
        ]
        write_set(tmp_path / "rebuilt.h5", stored.header, rows, lambda _: gray)
    (tmp_path / "stimuli.h5").unlink()
    for stimuli, words in ((None, "was not found"), (tmp_path / "rebuilt.h5", "no longer holds")):
        report = write_report(log, tmp_path / "report.html", stimuli=stimuli)
        assert words in report.path.read_text(encoding="utf-8")


def test_errors_are_those_measured_for_the_sessions_display_or_said_to_be_unknown(tmp_path):
    protocol = experiment(tmp_path)
    trials = read_trials(write_log(protocol, "a", np.random.default_rng(0)))

    def said():
        shown = errors_as_shown(trials, None)
        return " ".join(methods(analyze(trials), shelves(trials, None)[0], shown))

    def measure(profile):
        with StimulusSet(tmp_path / "stimuli.h5") as stored:
            miss = {"band_error": 0.0411, "log_error": 0.05, "group_errors": {}}
            errors = {k: miss | {"pixel_sha256": s.pixel_sha256} for k, s in stored.stimuli.items()}
            notes = {note_name(profile): {"errors": errors}}
            rows = list(stored.stimuli.values())
            write_set(tmp_path / "new.h5", stored.header, rows, lambda s: stored.image(s.id), notes)
        (tmp_path / "new.h5").replace(tmp_path / "stimuli.h5")

    own = read_profile(tmp_path / "rig.toml")
    measure(own.model_copy(update={"screen": own.screen.model_copy(update={"dither": True})}))
    assert "were not measured" in said()
    assert "worst relative error" not in said()
    measure(own)
    assert "was 4.11%, and 36 of the metamers missed" in said()


def test_a_second_export_replaces_the_first_and_spares_the_labs_files(tmp_path):
    (tmp_path / "images.csv").write_text("the lab's own")
    write_files(tmp_path, {"estimates.csv": b"first", "observers.svg": b"first"})
    check_folder(tmp_path, ["estimates.csv"], [])
    write_files(tmp_path, {"estimates.csv": b"second"})
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == {"images.csv": "the lab's own", "estimates.csv": "second"}
    with pytest.raises(InputError, match="not known to be a report's"):
        check_folder(tmp_path, ["images.csv"], [])
    (tmp_path / "estimates.csv").write_text("annotated")
    with pytest.raises(InputError, match="was edited"):
        check_folder(tmp_path, ["curves.svg"], [])


def test_metamers_and_thresholds_share_a_page_and_leave_no_file_to_the_next_study(tmp_path):
    logs = Path(__file__).parents[2] / "formats" / "released" / "0.2.0" / "sessions"
    both = write_report(logs, tmp_path / "report.html", export=tmp_path / "out")
    assert [type(fit).__name__ for fit in both.fits] == ["Fit", "CurveFit", "CurveFit"]
    table = counts_table(np.random.default_rng(0))
    second = write_report(table, tmp_path / "report.html", export=tmp_path / "out")
    assert set((tmp_path / "out").glob("[!.]*")) == set(second.exported) < set(both.exported)


def test_data_are_never_overwritten(tmp_path):
    counts_table(np.random.default_rng(0)).to_csv(data := tmp_path / "estimates.csv", index=False)
    before = data.read_bytes()
    with pytest.raises(InputError, match=r"\.html"):
        write_report(data, data)
    with pytest.raises(InputError, match="holds the data"):
        write_report(data, tmp_path / "report.html", export=tmp_path)
    assert data.read_bytes() == before


@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_picture_is_reduced_by_averaging_light(channels):
    stripes = np.zeros((8, 12, *channels), np.float32)
    stripes[::2] = 1
    reduced = np.asarray(picture(stripes, 6))
    assert reduced.shape == (4, 6, *channels)
    assert (reduced == 188).all()


def test_too_many_groups_are_refused_before_any_is_fitted(tmp_path, monkeypatch):
    monkeypatch.setattr("metamerlab.analysis.pages.report.analyze", None)
    trials = pd.DataFrame({"observer": range(61), "scaling": 0.5, "correct": 1})
    with pytest.raises(InputError, match="61 groups are too many"):
        write_report(trials, tmp_path / "report.html", by="observer")


def test_the_methods_say_what_was_selected_given_up_and_changed(tmp_path):
    log = write_log(experiment(tmp_path), "a", np.random.default_rng(0))
    profile = read_profile(tmp_path / "rig.toml").model_dump(mode="json")
    profile["screen"]["distance_cm"] = 58
    events = {"abandoned": {"trial": 3}, "resume": {"profile": profile, "warnings": ["Too warm."]}}
    with log.open("a") as file:
        for kind, data in events.items():
            print(json.dumps({"record": "event", "kind": kind, "data": data}), file=file)
    trials = read_trials(log, where={"condition": "400 ms"})
    text = " ".join(methods(analyze(trials), [], []))
    for words in ("whose condition was 400 ms", "giving up 1 trial", "viewed from 58 cm"):
        assert words in text
    assert "In a session 1, the rig warned: Too warm." in gaze_and_timing(trials).items


def test_a_rebuilt_set_does_not_vouch_for_what_was_shown(tmp_path):
    rng, protocol = np.random.default_rng(0), experiment(tmp_path)
    trials = read_trials(write_log(protocol, "a", rng, stimulus_hash="of an earlier build"))
    (shelf,), cautions = shelves(trials, None)
    assert (shelf.shown, shelf.used, len(cautions)) == ([], True, 1)


def test_conditions_of_other_stimuli_get_a_threshold_each(tmp_path):
    rng = np.random.default_rng(0)
    parts = [counts_table(rng, s, condition=name) for name, s in (("long", 0.2), ("short", 0.5))]
    table = pd.concat(parts).rename(columns={"scaling": "level"}).assign(level_name="contrast")
    report = write_report(table, tmp_path / "report.html", lapse=0.02)
    assert report.fits[1].threshold > 2 * report.fits[0].threshold
    page = report.path.read_text(encoding="utf-8")
    assert "No task was stated" in page
    assert "lapse rate was fixed at 0.02" in page


def test_only_an_earlier_report_is_overwritten(tmp_path):
    table, page = counts_table(np.random.default_rng(0)), tmp_path / "index.html"
    for other in "<title>Our lab</title>", "<title>stimuli.h5 · metamerlab</title>":
        page.write_text(other, encoding="utf-8")
        with pytest.raises(InputError, match="another page is here"):
            write_report(table, page)
        assert page.read_text(encoding="utf-8") == other
    page.unlink()
    write_report(table, page)
    assert write_report(table, page).path == page


def test_methods_give_the_limits_that_apply_and_how_metamers_were_helped(tmp_path):
    protocol = experiment(tmp_path, PROTOCOL.replace("[[conditions]]", TEXTURE, 1))
    trials = read_trials(write_log(protocol, "a", np.random.default_rng(0)))
    results = analyze(trials)
    text = " ".join(methods(results, shelves(trials, None)[0], []))
    errors = "in the relative error of the pooled statistics (RMS over bands)"
    assert f"energy metamers was 1% {errors} and 0.1 in their log error." in text
    assert f"texture metamers was 5% {errors} and 10% in each group of statistics." in text
    assert "started again" not in text and "Rounding" not in text
    noise_set(protocol, GOOD.model_copy(update={"mended": True, "starts": 3}))
    text = " ".join(methods(results, shelves(trials, None)[0], []))
    assert "For 42 metamers, synthesis stalled and was started again, with at most 3 starts" in text
    assert "levels took 42 metamers past the tolerance" in text


def test_the_gallery_says_whose_errors_are_as_shown(tmp_path):
    protocol = experiment(tmp_path)
    trials = read_trials(write_log(protocol, "a", np.random.default_rng(0)))
    assert "as built, before rounding" in shelves(trials, None)[0][0].summary
    noise_set(protocol, GOOD.model_copy(update={"mended": True}))
    caption = shelves(trials, None)[0][0].summary
    assert "as that display shows them" in caption
    assert "before rounding" not in caption


def test_slow_responses_are_counted_and_not_piled_up():
    times = [500.0] * 197 + [9000.0] * 3
    table = pd.DataFrame(
        {"scaling": 0.5, "correct": 1, "response_time_ms": times, "simulated": True}
    )
    (plot,) = gaze_and_timing(read_trials(table)).items
    plot.panels[0].draw(ax := Figure().subplots())
    assert ax.patches[0].get_data().values.sum() == 197
    assert "not drawn: 3 of 200" in plot.caption
    assert "simulated" in ax.get_ylabel()


def test_likeness_is_that_of_the_set_or_is_said_to_be_unmeasured(tmp_path):
    header = {"synthesis": {"energy": "apart"}}
    alone = PROTOCOL.replace(
        "[[conditions]]", '[task]\ncomparisons = ["original_vs_synth"]\n[[conditions]]', 1
    )
    protocol = experiment(tmp_path, alone.replace("seeds = 2", "seeds = 1"))
    trials = read_trials(write_log(protocol, "a", np.random.default_rng(0), **header))
    assert likeness_shown(trials, None) == ([], True)
    rings = {"octave_likeness": {16: ((0.5, 0.9), (1.0, 0.3))}, "outer_likeness": {16: 0.31}}
    noise_set(protocol, GOOD.model_copy(update=rings))
    models, unmeasured = likeness_shown(trials, None)
    plot, listing = likeness_section(models, unmeasured).items
    plot.panels[1].draw(ax := Figure().subplots())
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0.5, 0.9], [1.0, 0.3]]))
    assert listing.rows[0]["With the photograph"] == "0.31"
    text = " ".join(methods(analyze(trials, lapse=0), [], [], models))
    assert "correlated with the photograph at 0.31" in text
    assert "as unlike the photograph as the tolerance allows" in text
