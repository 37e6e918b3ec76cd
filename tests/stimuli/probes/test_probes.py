from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from skimage.metrics import structural_similarity
from support import manual
from support.manual import command, run_page
from torch import nn

from metamerlab.analysis.trials import read_trials
from metamerlab.calibration.luminance import SRGB
from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.stimuli.catalog import load_model
from metamerlab.stimuli.models import EnergyModel, LuminanceModel
from metamerlab.stimuli.models.module import ModuleModel
from metamerlab.stimuli.probes import geodesic, mad_competition
from metamerlab.stimuli.probes.eigen_pairs import Rendering
from metamerlab.stimuli.probes.mad import distance_from
from metamerlab.stimuli.windows import FoveatedWindows


def as_the_reader(line):
    """The study is cut to a quarter of its pixels. Its trials and levels stay."""
    done = command(line)
    if line.startswith("init"):
        protocol = Path("study/protocol.toml")
        text = protocol.read_text(encoding="utf-8")
        protocol.write_text(text.replace("_deg = 3\n", "_deg = 1.5\n"), encoding="utf-8")
    return done


@pytest.mark.manual
def test_the_page_runs_and_each_result_holds(monkeypatch):
    monkeypatch.setattr(manual, "command", as_the_reader)
    results = run_page("probes.md")
    assert "Predicted ratio of thresholds" in results[0].stdout

    fits = {fit["model"]: fit for fit in command("fit study/simulated --json")["fits"]}
    for series, truth in {"most visible": 0.0015, "least visible": 0.025}.items():
        low, high = fits[series]["threshold_interval"]
        assert truth / 2.5 < low < truth < high < truth * 2.5

    with StimulusSet("mad.h5") as stored:
        reference = Rendering.of(None).shown(
            next(stored.image(k) for k in stored.stimuli if "camera" in k)
        )
        pairs = {
            pair["series"]: [stored.image(pair[key]) for key in ("reference", "test")]
            for pair in stored.notes()["pairs"]["pairs"]
        }
    assert all(np.isin(x, SRGB.astype(np.float32)).all() for pair in pairs.values() for x in pair)
    best, worst = (np.mean((x - reference) ** 2) for x in pairs["mse held"])
    assert worst == pytest.approx(best, rel=0.01)
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}

    def dissimilarity(image):
        padded = (np.pad(x, 5, "reflect") for x in (image, reference))
        return 1 - structural_similarity(*padded, **options)

    best, worst = map(dissimilarity, pairs["mse held"])
    assert worst > 2 * best
    best, worst = map(dissimilarity, pairs["ssim held"])
    assert worst == pytest.approx(best, rel=0.01)

    with StimulusSet("path.h5") as stored:
        found = stored.notes()["probe"]
        middle, faded = (
            stored.image(pair["test"])[32]
            for pair in stored.notes()["pairs"]["pairs"]
            if pair["level"] == 0.5
        )
    assert 1 <= found["energy"] < found["cross_fade_energy"] / 2
    assert middle.argmax() == 48
    assert middle.max() > 0.73 > 0.63 > faded.max()

    for name in ("mad", "path"):
        assert Path(command(f"browse {name}.h5 --out {name}-page --json")["page"]).exists()


def test_a_model_observer_sees_a_probes_set_as_its_distances_predict(photo):
    command("init . --from eigendistortions")
    np.save("in.npy", photo(32))
    levels = "--most 0.002 --most 0.01 --least 0.01 --least 0.02"
    found = command(f"probe eigen in.npy --model on-off {levels} --out e.h5 --json")
    command("simulate e.toml --observer model --observer-model on-off --noise 0.025 --out logs")
    rows = read_trials("logs", level="level").rows
    for name in ("most", "least"):
        for level in found[name]["levels"]:
            trials = rows[(rows.model == f"{name} visible") & (rows.level == level["level"])]
            # Two intervals and the reference, each with its own noise, in the plane.
            points = np.random.default_rng(0).normal(0, 0.025, (3, 10_000, 2))
            points[0, :, 0] += level["distance"]
            test, standard = np.linalg.norm(points[:2] - points[2], axis=2)
            correct = int(trials.n_correct.sum())
            assert binomtest(correct, len(trials), np.mean(test > standard)).pvalue > 0.01
    assert found["most"]["levels"][1]["distance"] > 3 * found["least"]["levels"][0]["distance"]


def test_mad_reaches_the_known_extremes_of_a_linear_model(photo):
    class Halves(nn.Module):
        def forward(self, image):
            return image * torch.tensor([1.0, 3.0]).repeat_interleave(8)

    pair = mad_competition(photo(16), "mse", ModuleModel(Halves(), (16, 16)), noise=0.01)
    assert pair.converged
    assert pair.ratio == pytest.approx(3, rel=0.01)


def test_mad_between_two_models_after_rounding_spares_the_fovea(photo):
    energy = EnergyModel(FoveatedWindows(Geometry(32, 32, 6.0), 1.0), scales=2)
    shown = Rendering.of(None).shown
    pair = mad_competition(
        photo(32), energy, load_model("on-off", (32, 32)), evaluations=60, rounding=shown
    )
    assert pair.converged
    assert pair.ratio > 2
    fovea = energy.windows.fovea()
    assert np.array_equal(pair.worst[fovea], shown(photo(32))[fovea])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--against mse", "itself"),
        ("--against nlpd", "at least 64"),
        ("--against ssim --noise 0", "above 0"),
        ("--against ssim --against-scaling 1", "is an index"),
    ],
)
def test_mad_refuses(photo, options, cause):
    np.save("in.npy", photo(32))
    with pytest.raises(InputError, match=cause):
        command(f"probe mad in.npy --model mse --ppd 10 --out m.h5 {options}")


@pytest.mark.parametrize("name", ["pixels", "luminance"])
def test_a_linear_models_geodesic_is_the_cross_fade(photo, name):
    first, last = photo(32), photo(32).T
    windows = FoveatedWindows(Geometry(32, 32, 6.0), 1.0)
    model = load_model(name, (32, 32)) if name == "pixels" else LuminanceModel(windows)
    found = geodesic(first, last, model, steps=4)
    assert np.allclose(found.frames, np.linspace(first, last, 5), atol=1e-4)
    assert found.energy == pytest.approx(1, abs=1e-4)
    assert found.residual < 1e-3
    with pytest.raises(InputError, match="cannot tell"):
        geodesic(first, first, model)


def test_a_geodesic_is_straight_in_the_model_and_a_cross_fade_where_it_is_blind():
    class LeftSquared(nn.Module):
        def forward(self, image):
            return image[..., :4] ** 2

    first, last = np.random.default_rng(0).uniform(0.2, 0.9, (2, 8, 8))
    frames = np.array(geodesic(first, last, ModuleModel(LeftSquared(), (8, 8)), steps=4).frames)
    assert np.allclose(
        frames[..., :4], np.linspace(first**2, last**2, 5)[..., :4] ** 0.5, atol=0.02
    )
    assert np.allclose(frames[..., 4:], np.linspace(first, last, 5)[..., 4:], atol=1e-4)


def test_ssim_and_its_gradient_are_plenoptics():
    from plenoptic.metric import ssim

    pixels = torch.rand(3, 1, 23, 40, generator=torch.Generator().manual_seed(0))
    reference, images = pixels[:1], pixels[:1].lerp(pixels[1:], 0.3).requires_grad_()
    ours = distance_from(reference, "ssim")(images)
    theirs = 1 - ssim(reference, images, pad="reflect")[:, 0]
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
    slopes = (torch.autograd.grad(x.sum(), images)[0] for x in (ours, theirs))
    torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-7)
