from pathlib import Path

import numpy as np
import pytest
import torch
from plenoptic import models
from support.manual import command
from torch import nn

from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.stimuli.catalog import load_model
from metamerlab.stimuli.models import EnergyModel, TextureModel
from metamerlab.stimuli.models.module import ModuleModel
from metamerlab.stimuli.probes import eigendistortions
from metamerlab.stimuli.probes.space import response_near
from metamerlab.stimuli.windows import FoveatedWindows, WholeImage

FRONT_ENDS = {
    "ln": models.LinearNonlinear,
    "lg": models.LuminanceGainControl,
    "lgg": models.LuminanceContrastGainControl,
    "on-off": models.OnOff,
}


def dense_fisher(model, image):
    """By central differences in double precision, with no gradient from torch."""
    pixels = torch.tensor(image).double()[None, None]
    respond = response_near(model.double(), pixels)
    steps = 1e-6 * torch.eye(image.size).double().view(-1, 1, *image.shape)
    jacobian = (respond(pixels + steps) - respond(pixels - steps)) / 2e-6
    return (jacobian @ jacobian.T).numpy()


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_front_ends_give_plenoptics_responses(photo, name):
    image = torch.tensor(photo(48)[:37])[None, None]
    theirs = FRONT_ENDS[name](31, pretrained=True, cache_filt=True)(image)
    ours = load_model(name, (37, 48))
    assert torch.allclose(ours(image).flatten(), theirs.flatten(), atol=1e-5)
    flat = torch.full_like(image, 0.5, requires_grad=True)
    assert torch.autograd.grad(ours(flat).sum(), flat)[0].isfinite().all()


@pytest.mark.parametrize("name", ["on-off", "energy", "texture"])
def test_both_ends_against_a_dense_jacobian(photo, name):
    image = photo(16)
    if name == "energy":
        model = EnergyModel(FoveatedWindows(Geometry(16, 16, 4.0), 1.5), scales=2)
    else:
        whole = WholeImage((16, 16))
        model = load_model(name, (16, 16)) if name == "on-off" else TextureModel(whole, scales=1)
    found = eigendistortions(image, model, iterations=25 if name == "texture" else 300)
    free = ~model.windows.fovea().ravel()
    fisher = dense_fisher(model, image)[free][:, free]
    values = np.linalg.eigvalsh(fisher)
    assert found["most"].converged
    assert found["most"].eigenvalue == pytest.approx(values[-1], rel=1e-3)
    assert found["least"].eigenvalue < values[0] + 1e-3 * values[-1]
    for one in found.values():
        assert not one.pattern.ravel()[~free].any()
        vector = one.pattern.ravel()[free] / 16
        assert one.eigenvalue == pytest.approx(vector @ fisher @ vector, rel=0.01)
        residual = np.linalg.norm(fisher @ vector - one.eigenvalue * vector) / values[-1]
        assert one.residual == pytest.approx(residual, rel=0.05, abs=1e-6)


def test_a_blind_spot_is_found_and_too_few_iterations_are_reported(photo):
    model = ModuleModel(nn.AvgPool2d(4, 2), (32, 32))
    most, least = eigendistortions(photo(32), model).values()
    assert least.converged
    assert least.eigenvalue < 1e-7 * most.eigenvalue
    assert not eigendistortions(photo(32), model, iterations=3)["least"].converged


def test_a_set_holds_the_stated_amplitudes_and_the_gain_predicts_its_distances(photo):
    np.save("in.npy", photo(32))
    line = "probe eigen in.npy --model lgg --ppd 10 --out e.h5 --margin 2 --iterations 50"
    found = command(f"{line} --json")
    with StimulusSet("e.h5") as stored:
        pairs = stored.notes()["pairs"]["pairs"]
        images = [[stored.image(p[key]) for key in ("reference", "test")] for p in pairs]
    for pair, (reference, test) in zip(pairs, images, strict=True):
        assert np.array_equal(reference, photo(32))
        assert np.array_equal(test[:2], reference[:2])
        assert np.sqrt(np.mean((test - reference) ** 2)) == pytest.approx(pair["level"], rel=0.01)
    both = torch.tensor(np.array(images[0]))[:, None]
    distance = response_near(load_model("lgg", (32, 32)), both[:1])(both).diff(dim=0).norm()
    assert distance == pytest.approx(found["most"]["gain"] * pairs[0]["level"], rel=0.1)

    before = Path("e.h5").read_bytes()
    for options, cause in [
        ("", "already exists"),
        ("--replace --most 0.5", "loses"),
        ("--replace --least 0.00002", "lost in the display's rounding"),
        ("--replace --most nan", "RMS amplitude"),
        ("--replace --margin 16", "leaves nothing"),
        ("--replace --range 0.9 0.1", "--range"),
        ("--replace --figure e.jpg", "must end in"),
    ]:
        with pytest.raises(InputError, match=cause):
            command(f"{line} {options}")
    assert Path("e.h5").read_bytes() == before


def test_amplitudes_are_in_candelas_on_a_calibrated_rig(photo):
    np.save("in.npy", photo(32))
    line = "probe eigen in.npy --model ln --out lab/e.h5 --most 0.01 --least 0.02 --json"
    with pytest.raises(InputError, match="--rig FILE, or --ppd"):
        command(line)
    command("init lab --from eigendistortions")
    rows = [f"{level},{1 + 200 * (level / 255) ** 2}" for level in range(0, 256, 5)]
    Path("light.csv").write_text("\n".join(["level,luminance", *rows]))
    command("calibrate fit light.csv --rig lab/rig.toml")
    assert command(line)["most"]["levels"][0]["rms_cd_m2"] == pytest.approx(2, rel=0.01)
