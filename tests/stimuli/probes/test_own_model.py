import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from skimage import data, transform
from support.manual import command, run_page
from torch import nn

from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.stimuli.catalog import load_model
from metamerlab.stimuli.image_files import read_image
from metamerlab.stimuli.models import LuminanceModel, TextureModel
from metamerlab.stimuli.models.extended import Extended
from metamerlab.stimuli.models.module import ModuleModel
from metamerlab.stimuli.windows import FoveatedWindows

RIG = """[screen]
width_px = 320
height_px = 240
width_cm = 32.0
height_cm = 24.0
distance_cm = 57.0
refresh_hz = 60.0
"""
OWN = """from pathlib import Path
from metamerlab.stimuli.models import LuminanceModel
from metamerlab.stimuli.models.extended import Extended

Path(__file__).with_name("ran").touch()

def model(windows):
    return Extended(LuminanceModel(windows), lambda image: {"power": image**2})
"""


@pytest.mark.manual
def test_the_guide_runs_and_its_statistic_is_matched():
    run_page("own-model.md")
    command("synth cat.npy --model energy --scales 3 --scaling 1 --ppd 8 --out plain.npy")
    pool = LuminanceModel(FoveatedWindows(Geometry(64, 64, 8.0), 1.0))

    def darks(image):
        area = uniform_filter(np.ones_like(image), 9, mode="constant")
        surround = uniform_filter(image, 9, mode="constant") / area
        return pool(torch.tensor((surround - image).clip(0) ** 2)[None, None])

    want = darks(read_image("cat.npy").image)
    added, plain = (darks(read_image(name).image) for name in ("polarity.png", "plain.npy"))
    assert (added - want).norm() < 0.02 * want.norm() < (plain - want).norm() / 2

    with StimulusSet("layers.h5") as stored:
        ids = stored.notes()["pairs"]["pairs"][0]
        a, b = (torch.tensor(stored.image(ids[key]))[None, None] for key in ("reference", "test"))
        assert stored.stimuli[ids["test"]].quality.converged
    stages = load_model("resnet", (64, 64)).module
    heard = []
    stages.layer2.register_forward_hook(lambda _, __, output: heard.append(output))
    stages(torch.cat([a, b]))
    assert (heard[0][0] - heard[0][1]).norm() < 0.1 * heard[0][0].norm()
    assert (a - b).std() > 0.005


def test_the_resnet_names_a_cat_and_an_espresso():
    network = load_model("resnet:timm/resnet18.a1_in1k", (160, 160), color=True)
    pictures = [transform.resize(x, (160, 160)) ** 2.2 for x in (data.chelsea(), data.coffee())]
    cat, coffee = network(torch.tensor(np.array(pictures)).permute(0, 3, 1, 2).float()).argmax(2)
    assert 281 <= cat <= 285
    assert coffee == 967


@pytest.mark.parametrize("name", ["blocks.py:Blocks", "blocks:made", "blocks.py:from_shape"])
def test_a_module_by_import_path(photo, name):
    Path("blocks.py").write_text(
        "import torch\n"
        "class Blocks(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return {'means': 100 + torch.nn.functional.avg_pool2d(x.mul_(2), 4) / 2}\n"
        "made = Blocks()\n"
        "def from_shape(shape):\n"
        "    return torch.nn.Sequential(torch.nn.Dropout(), torch.nn.AvgPool2d(shape[0] // 8))\n"
    )
    np.save("in.npy", photo(32))
    assert command(f"synth in.npy --model {name} --out out.npy --json")["converged"]
    difference = np.load("out.npy") - photo(32)
    # The offset of 100 must not make any image pass.
    assert np.abs(difference.reshape(8, 4, 8, 4).mean((1, 3))).max() < 0.01 < difference.std() / 4


class Faulty(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, image):
        return self.function(image)


class Stubborn(nn.Identity):
    def train(self, mode=True):
        return self


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Faulty(lambda x: x + 0.01 * torch.rand_like(x)), "not deterministic"),
        (Faulty(lambda x: x.detach()), "not differentiable"),
        (Faulty(lambda x: (255 * x).round()), "not differentiable"),
        (Faulty(lambda x: [x, x.argmax(2)]), "'output.1' is not differentiable"),
        (Faulty(lambda x: x - x.mean()), "other images in the batch"),
        (Faulty(lambda x: (x - 0.5).log()), "NaN"),
        (Faulty(lambda x: (x * 0).sqrt()), "gradient that is NaN"),
        (Faulty(lambda x: x.sum()), "batch first"),
        (Faulty(lambda x: x.numpy()), "batch first"),
        (Faulty(lambda x: x.missing), r"AttributeError.*test_own_model.py, line"),
        (nn.Conv2d(3, 4, 3), r"shape \(batch, 1, 8, 8\)"),
        (Stubborn(), "training mode"),
    ],
)
def test_a_faulty_module_is_refused(module, cause):
    with pytest.raises(InputError, match=cause):
        ModuleModel(module, (8, 8))


def test_maps_extend_the_texture_model_and_are_checked():
    base = TextureModel(FoveatedWindows(Geometry(16, 16, 4.0), 1.5, "cosine"), scales=1)
    image = torch.rand(1, 1, 16, 16)
    assert "root" in Extended(base, lambda x: {"root": x.sqrt()}).statistics(image)
    for maps, cause in [
        (lambda x: x**2, "as a dict"),
        (lambda x: {"half": x[..., ::2]}, "has shape"),
        (lambda x: {"level0": x}, "Rename"),
        (lambda x: {"sign": (x > 0.5).float()}, "not differentiable"),
    ]:
        with pytest.raises(InputError, match=cause):
            Extended(base, maps)


def test_layers_are_copied_before_work_in_place_and_must_run_once():
    relu, image = nn.ReLU(inplace=True), torch.rand(1, 1, 8, 8)
    network = nn.Sequential(nn.Conv2d(1, 8, 3), relu, nn.Conv2d(8, 2, 3), relu)
    blocks = ModuleModel(network, (8, 8), layers=["0", "2"]).statistics(image)
    assert torch.equal(blocks["0"], network[0](image).flatten(2))
    assert not network[0]._forward_hooks
    for layer, cause in [("1", "runs 2 times"), ("conv", "It has 0, 1, 2")]:
        with pytest.raises(InputError, match=cause):
            ModuleModel(network, (8, 8), layers=[layer])


def test_random_weights_are_the_same_each_time_and_leave_the_callers_seed():
    Path("net.py").write_text("import torch\nnet = lambda: torch.nn.Conv2d(1, 2, 3)")
    state = torch.get_rng_state()
    first = load_model("net.py:net", (8, 8)).module.weight
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(first, load_model("net.py:net", (8, 8)).module.weight)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("enrgy", "Use luminance, energy"),
        ("energy", "Give --scaling"),
        ("energy --scaling 0.5", "--ppd"),
        ("on-off --scaling 0.5 --ppd 8", "has no windows"),
        ("on-off --scales 3", "for models with a --scaling"),
        ("on-off --color", "gray images"),
        ("own.py:model", "Give their --scaling"),
        ("own.py:modle", "defines no 'modle'"),
        ("own.py:Path", "torch.nn.Module is needed"),
        ("gone.py:model", "no such file"),
        ("broken.py:model", "SyntaxError"),
        ("no_such_package:model", "cannot be imported"),
        ("resnet:.", "config.json"),
    ],
)
def test_bad_names_and_options(photo, options, cause):
    np.save("in.npy", photo(32))
    Path("own.py").write_text(OWN)
    Path("broken.py").write_text("def")
    with pytest.raises(InputError, match=re.escape(cause)):
        command(f"synth in.npy --out out.npy --model {options}")
    assert not Path("out.npy").exists()


def _study(stimuli):
    Path("study").mkdir()
    Path("study/own.py").write_text(OWN)
    Path("study/rig.toml").write_text(RIG)
    Path("study/p.toml").write_text(
        'name = "own"\nblocks.repeats = 2\n[stimuli]\nphotographs = ["skimage:camera"]\n'
        f"width_deg = 4\nheight_deg = 4\nluminance_range = [0.2, 0.8]\n{stimuli}"
    )


def _refused(line):
    Path("study/ran").unlink(missing_ok=True)
    with pytest.raises(InputError, match="--allow-code"):
        command(line)
    assert not Path("study/ran").exists()


def test_a_protocol_runs_code_only_when_allowed_and_rebuilds_when_it_changes():
    _study('[[stimuli.models]]\nmodel = "own"\nsource = "own.py:model"\nscalings = [1.5]')
    command("check study/p.toml")
    assert not Path("study/ran").exists()
    _refused("build study/p.toml")
    build = "build study/p.toml --allow-code --json"
    assert [command(build)["made"] for _ in range(2)] == [3, 0]
    Path("study/own.py").write_text(OWN.replace("**2", "**3"))
    built = command(build)
    assert (built["made"], built["unconverged"]) == (3, [])
    Path("study/ran").unlink()
    command("check study/p.toml --rig study/rig.toml")  # With the errors that `build` measured.
    assert not Path("study/ran").exists()
    command("check study/p.toml --rig study/rig.toml --allow-code")
    assert Path("study/ran").exists()
    simulate = "simulate study/p.toml --observer model --observer-scaling 1 --out logs"
    _refused(simulate)
    command(f"{simulate} --allow-code")


def test_a_maker_runs_code_only_when_allowed():
    _study(
        'maker = "eigendistortions"\nlevels = [0.004, 0.008]\n'
        'options = {model = "own.py:model", scaling = 1.5, iterations = 20}'
    )
    for line in ("check study/p.toml", "build study/p.toml"):
        _refused(line)
        command(f"{line} --allow-code")
