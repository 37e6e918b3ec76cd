"""The page's commands, on less data, and the findings that it reports."""

import re
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data
from support import manual
from support.manual import command

from metamerlab.errors import InputError
from metamerlab.formats.figures import save_figure
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.stimuli.symbols import checks, training
from metamerlab.stimuli.symbols.figures import figure_paths
from metamerlab.stimuli.symbols.model import read_model

TINY = Path(__file__).parents[2] / "formats" / "released" / "0.2.0" / "symbols.h5"


def edit(**values):
    text = (path := Path("study/protocol.toml")).read_text(encoding="utf-8")
    for key, value in values.items():
        text = re.sub(rf"^(# )?{key} = .*", f"{key} = {value}", text, flags=re.MULTILINE)
    path.write_text(text, encoding="utf-8")


def shrink():
    edit(photographs='["skimage:gravel"]', seeds=1, width_deg=2, height_deg=2, replacements=1)
    edit(levels=[0.12, 0.25, 0.5], eccentricity_deg=0.4, stimulus_ms=50, repeats=50)


@pytest.mark.manual
def test_the_page(tmp_path, monkeypatch):
    results = {}

    def as_the_reader(line):
        quiet = " --json" if line.startswith(("learn", "fit")) else ""
        with pytest.MonkeyPatch.context() as patch:
            if "symbols photographs" in line:  # Only the default model's checks are judged.
                line += " --symbols 32 --turns 1"
                patch.setattr(checks, "LINE_ANGLES_DEG", [25])
            results[" ".join(line.split()[:3])] = command(line + quiet)
        if line.startswith("init"):
            shrink()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(manual, "command", as_the_reader)
    Path("photographs").mkdir()
    PIL.Image.fromarray(data.coffee()[:200, :300]).save("photographs/IMG 1.JPG")
    shutil.copy("photographs/IMG 1.JPG", "photographs/IMG 1 copy.jpg")
    manual.run_page("filling-in.md")

    assert results["learn symbols photographs"]["images"] == 1
    found = results["learn symbols --figures"]
    assert found["held_out"] and len(found["figures"]) == 7 and found["inverse_error"] < 2e-6
    assert found["rebuilt_db"] > max(29, found["rebuilt_random_db"] + 3)
    assert found["line"]["learned"] > 0.95 and found["line"]["shuffled"] < 0.7
    for scale in found["scales"]:
        assert scale["predicted"] > 10 * scale["commonest"]
        assert scale["level2_saving"] > 0.1 and scale["level2_saving_shuffled"] < 0
    fits = results["fit study/simulated"]["fits"]
    for fit, truth in zip(fits, (0.4, 0.2), strict=True):
        assert fit["threshold_interval"][0] < truth < fit["threshold_interval"][1]


def test_a_set_names_its_model_and_is_rebuilt_when_that_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init study --from spot-the-replacement")
    shrink()
    edit(model='"own.h5"')
    model = read_model(TINY)
    for version, new in (model, 7), (model, 0), (model.without_links(), 3):
        version.save("study/own.h5")
        assert f"{new} new" in command("build study/protocol.toml").stdout
    with StimulusSet("study/stimuli.h5") as stored:
        stimuli = list(stored.stimuli.values())
        assert read_model("study/own.h5").sha256 in {
            s.settings.get("model_sha256") for s in stimuli
        }
        original, test = (next(s for s in stimuli if s.level == level) for level in (None, 0.5))
        changed = np.argwhere(stored.image(test.id) != stored.image(original.id))
        geometry = stored.header.geometry
    right, up, radius = np.multiply(test.settings["holes_deg"][0], geometry.pixels_per_degree)
    assert np.allclose(changed.mean(0) - geometry.center, (-up, right), atol=0.3)
    assert len(changed) == pytest.approx(np.pi * radius**2, rel=0.02)

    for change, cause in ({"replacements": 4}, "overlap"), ({"eccentricity_deg": 0.8}, "edge"):
        edit(**change)
        with pytest.raises(InputError, match=cause):
            command("build study/protocol.toml")


@pytest.mark.parametrize("direction", ["", "direction_deg = 40"])
def test_discs_are_at_their_true_eccentricity_off_the_axes(direction, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init study --from spot-the-replacement")
    np.save("study/noise.npy", np.random.default_rng(0).random((900, 900), np.float32))
    edit(photographs='["noise.npy"]', width_deg=24, height_deg=24, levels=[0.3])
    edit(methods='["smooth"]', replacements=1 if direction else 7)
    # With a direction, the disc lies across the center from a fixation point in a corner.
    eccentricity, fixation = (28, [-11, -9]) if direction else (11.6, [0, 0])
    edit(eccentricity_deg=f"{eccentricity}\n{direction}", seeds=f"1\nfixation_deg = {fixation}")
    command("build study/protocol.toml")
    with StimulusSet("study/stimuli.h5") as stored:
        changed, discs = ndimage.label(np.not_equal(*map(stored.image, stored.stimuli)))
        geometry = stored.header.geometry

    def ray(point):
        toward = np.append(
            np.subtract(point, geometry.center), np.degrees(geometry.pixels_per_degree)
        )
        return toward / np.linalg.norm(toward)

    assert discs == (1 if direction else 7)
    for center in ndimage.center_of_mass(changed > 0, changed, range(1, discs + 1)):
        angle_deg = np.degrees(np.arccos(ray(center) @ ray(geometry.fixation)))
        assert angle_deg == pytest.approx(eccentricity, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--figures own", "filling.png: a figure would replace"),
        ("--figures plots --test plots/links.png", "links.png: a figure would replace"),
        ("plots/links.png --figures plots --out m.h5", "links.png: a figure would replace"),
        ("plots --figures own/../plots --out m.h5", "trained on next time"),
    ],
)
def test_figures_replace_plots_and_no_other_image(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "own", "plots":
        Path(folder).mkdir()
    PIL.Image.fromarray(data.camera()[:9, :9]).save("own/filling.png")
    save_figure(Figure((1, 1)), "plots/links.png")
    assert Path("plots/links.png") in figure_paths("plots")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(InputError, match=cause):
        command(f"learn symbols {arguments}")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_the_test_photographs_encoding_is_not_that_of_the_embedded_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def stop(photographs, *, encoding, **_):
        raise InputError(f"{photographs[0]} as {encoding}")

    monkeypatch.setattr(training, "train_on_photographs", stop)
    PIL.Image.fromarray(data.camera() * np.uint16(200)).save("raw.png")
    for own, read in ("", "skimage:astronaut as auto"), ("raw.png", "raw.png as linear"):
        with pytest.raises(InputError, match=read):
            command(f"learn symbols {own} --symbols 16 --test raw.png --encoding linear --out m.h5")
