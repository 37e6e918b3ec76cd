import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import manual
from support.manual import command, run_page

from metamerlab.errors import InputError
from metamerlab.formats.learned import read_learned
from metamerlab.formats.profile import update_profile
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.stimuli.invariance.heads import Head


def shrink(study):
    """To patches of 36 pixels, and short gaps."""
    update_profile(study / "rig.toml", {"screen": {"width_px": 480, "height_px": 270}})
    text = (study / "protocol.toml").read_text(encoding="utf-8")
    text = re.sub(r"^photographs = .*", 'photographs = ["skimage:chelsea"]', text, flags=re.M)
    text = re.sub(r"^scalings = .*", "scalings = [0.25, 0.4, 0.9]\nscales = 1", text, flags=re.M)
    (study / "protocol.toml").write_text(text + "[timing]\ngaps_ms = [50, 50]\n", encoding="utf-8")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The folder in which the manual's page was run, and each command's JSON."""

    def as_the_reader(line):
        if line.startswith("init"):
            command(line)
            return shrink(Path("study"))
        return command(line + " --workers 1" * line.startswith("build") + " --json")

    folder = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(manual, "command", as_the_reader)
        names = "init", "build", "simulate", "fit", "own", "synth", "default", "rsa", "predict"
        return folder, dict(zip(names, run_page("invariance.md"), strict=True))


def rankings(line):
    (area,) = command(f"analyze {line} --json")["areas"]
    return {each["model"]: each["score"] for each in area["models"]}


@pytest.mark.manual
def test_the_manuals_page(page, monkeypatch):
    """One test, so that parallel workers do not each run the page."""
    folder, found = page
    monkeypatch.chdir(folder)
    auc, symmetry = found["default"]["auc"], found["default"]["mirror_symmetry"]
    assert found["default"]["range_deg"] == 95 and found["default"]["synthetic"]
    assert auc["c1"] < 0.65 and 0.8 < auc["views"] < auc["pca"] and auc["oja"] > auc["views"]
    assert auc["shuffled"] == pytest.approx(0.5, abs=0.08)
    assert symmetry["both_sides"] >= 0.95 and symmetry["one_side"] <= 0.62
    one = {name: curve[0] for name, curve in found["default"]["sample_complexity"].items()}
    assert one["translated"] < 0.6 < 0.7 < one["invariant"] < one["aligned"]
    assert found["own"]["range_deg"] == 90 and found["own"]["auc"]["pca"] > 0.85
    assert found["synth"]["converged"] and found["build"]["unconverged"] == []
    low, high = found["fit"]["fits"][0]["critical_scaling_interval"]
    assert (low or 0) < 0.3 < high
    for (area,) in (found[verb]["areas"] for verb in ("rsa", "predict")):
        assert 0.1 < area["models"][0]["score"] < area["ceiling"]["upper"]
        assert (area["n_stimuli"], area["n_subjects"], area["n_units"]) == (84, 3, 90)

    for name, options in {
        "c1": "--observer-scaling 0.25 --noise 0.02",
        "views:faces.h5": "--noise 0.01",
    }.items():
        line = f"simulate study/protocol.toml --observer model --observer-model {name} {options}"
        (log,) = command(f"{line} --out seen --json")["logs"]
        attempts = [a for a in read_session(log).attempts if a.outcome == "completed"]
        assert np.mean([a.correct for a in attempts if a.scaling == 0.9]) > 0.9
    assert read_learned("faces.h5").header.sha256[:12] in Path(log).read_text(encoding="utf-8")


@pytest.fixture
def faces(tmp_path, monkeypatch):
    """Six heads as a renderer saves them: RGBA, and taller than wide."""
    monkeypatch.chdir(tmp_path)
    rng, angles = np.random.default_rng(0), (-40, 0, 40)
    for who in range(6):
        (folder := Path("faces", f"p{who}")).mkdir(parents=True)
        for angle, view in zip(angles, Head.random(rng).views(angles, 48), strict=True):
            gray, solid = view[:, 4:-4] ** (1 / 2.2), abs(view[:, 4:-4] - view[0, 0]) > 1e-3
            pixels = (255 * np.dstack([gray, gray, gray, solid])).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{angle:+}.PNG")


def test_a_set_is_rebuilt_when_its_trained_model_changes(faces):
    command("init study --from c1-metamers")
    update_profile(Path("study/rig.toml"), {"screen": {"width_px": 640, "height_px": 360}})
    text = re.search(r"```toml\n(.*?)```", manual.page("invariance.md"), re.S)[1]
    assert tomllib.loads(text)["stimuli"]["maker"] == "model-metamers"
    text = text.replace('["faces"]', '["skimage:camera"]\nseeds = 1').replace('"c1", ', "")
    Path("study/protocol.toml").write_text('name = "x"\n' + re.sub(r"0\.05.*\]", "0.3, 1]", text))
    made = []
    for options in ("--size 32", "--size 32", "--size 24"):
        command(f"learn invariance faces --out study/faces.h5 --scales 1 {options}")
        built = command("build study/protocol.toml --json")
        made.append(built["made"])
        assert built["unconverged"] == []
    assert made == [3, 0, 2]
    with StimulusSet("study/stimuli.h5") as stored:
        labels = {s.settings.get("model") for s in stored.stimuli.values()}
    assert f"pca:faces.h5 {read_learned('study/faces.h5').header.sha256[:12]}" in labels
    line = "probe eigen faces/p0/+0.PNG --ppd 20 --out e.h5 --iterations 5 --json"
    Image.open("faces/p0/+0.PNG").convert("L").save("faces/p0/+0.PNG", "PNG")
    for name in ("c1", "oja:study/faces.h5"):
        found = command(f"{line} --model {name} --replace")
        assert found["most"]["gain"] > 10 * found["least"]["gain"]


def test_the_model_that_made_the_confusions_ranks_first(faces):
    Path("mine.py").write_text(
        "def top():\n import torch\n return torch.nn.ZeroPad2d((0, 0, 0, -30))"
    )
    paths = sorted(Path("faces").rglob("*.PNG"))
    pixels = np.array([Image.open(path) for path in paths]) / 255
    tops = (pixels[..., 3] * pixels[..., 0] ** 2.2 + (1 - pixels[..., 3]) * 0.2)[:, :18]
    apart = np.square(tops[:, None] - tops).mean((2, 3))
    shares = np.exp(-2 * apart / apart.mean())
    names, rng = [path.relative_to("faces").as_posix() for path in paths], np.random.default_rng(0)
    for who in "ab":
        counts = rng.multinomial(2000, shares / shares.sum(1, keepdims=True))
        pd.DataFrame(counts, names, names).to_csv(f"{who}.csv")
    models = "luminance@1", "energy@1", "texture@1", "c1", "c1@1", "ln", "mine.py:top"
    line = "rsa a.csv b.csv --images faces --distance euclidean --scales 2 --model "
    scores = rankings(line + " --model ".join(models) + " --ppd 8")
    assert next(iter(scores)) == "mine.py:top" and scores["mine.py:top"] > 0.95
    assert len(scores) == len(models)
    for wrong, message in {
        line + "energy": "energy@0.5",
        line + "energy@1": "--ppd",
        line + "c1 --figure faces/a.png": "among the images",
        "predict a.csv --images faces": "analyze rsa",
    }.items():
        with pytest.raises(InputError, match=message):
            rankings(wrong)


def test_bad_training_input_is_refused_and_nothing_is_lost(faces):
    Path("data.h5").write_text("precious")
    with pytest.raises(InputError, match="not a trained model"):
        command("learn invariance faces --out data.h5")
    assert Path("data.h5").read_text() == "precious"
    for options, message in {"--heads 0": "from 4 to", "faces --figures faces/x": "among"}.items():
        with pytest.raises(InputError, match=message):
            command(f"learn invariance {options}")
    Image.new("L", (40, 40)).save("faces/p1/+0.PNG", "PNG")
    with pytest.raises(InputError, match="blank"):
        command("learn invariance faces")
    shutil.copy("data.h5", "faces/p1/+0.PNG")
    with pytest.raises(InputError, match=r"\+0\.PNG: cannot be read"):
        command("learn invariance faces")
