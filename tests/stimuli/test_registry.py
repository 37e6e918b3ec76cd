"""A model is defined once, and its name means the same by every way in."""

import base64
import io
import pkgutil
import re

import numpy as np
import PIL.Image
import pytest
import tomli_w
from support.images import picture, windows
from support.manual import command
from support.rigs import SCREEN

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.registry import OWN, POOLED, UNPOOLED, Limits, ModelKind, find_kind
from metamerlab.stimuli.build import build
from metamerlab.stimuli.from_settings import ModelChoice, make_tolerance
from metamerlab.stimuli.invariance.c1 import C1Model
from metamerlab.stimuli.single import metamer
from metamerlab.stimuli.synthesis import Tolerance

SHAPE = 40, 48
NEW_MODEL = """
from metamerlab.stimuli.models import LuminanceModel
from metamerlab.stimuli.models.extended import Extended

def model(windows, color):
    return Extended(LuminanceModel(windows, color=color), lambda image: {"square": image**2})
"""


@pytest.fixture(autouse=True)
def display_without_levels(monkeypatch):
    """Rounding spoils many metamers this small, and `build` would then mend them."""
    monkeypatch.setattr(DisplayTable, "shown", lambda _, image: image)


def by_every_way(folder, name, **options):
    """The index's record of a metamer, and its pixels by `build`, `synth` and `metamer`."""
    photo, out, protocol = (folder / x for x in ("photo.npy", "out.npy", "protocol.toml"))
    np.save(photo, 0.2 + 0.6 * picture("camera", SHAPE))
    stimuli = {"photographs": [photo.name], "width_deg": 4.8, "height_deg": 4, "seeds": 2}
    stimuli["models"] = [{"model": name, "scalings": [1.0], **options}]
    task = {"aperture": "none", "comparisons": ["original_vs_synth"]}
    protocol.write_text(tomli_w.dumps({"name": "same", "stimuli": stimuli, "task": task}))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    with StimulusSet(build(protocol, workers=1).path) as stored:
        (record,) = (x for x in stored.stimuli.values() if x.scaling and x.seed == 1)
        built, ppd = stored.image(record.id), stored.header.geometry.pixels_per_degree
    options |= {"model": name, "scaling": 1.0, "seed": 1, "ppd": ppd, "projection": "exact"}
    words = " ".join(f"--{key} {value}" for key, value in options.items())
    command(f"synth {photo.as_posix()} {words} --out {out.as_posix()}")
    return record, (built, np.load(out), metamer(np.load(photo), **options).image)


@pytest.mark.parametrize("name", POOLED)
def test_a_name_gives_the_same_pixels_by_every_way(tmp_path, name):
    options = {"scales": 2} if "scales" in POOLED[name].options else {}
    record, (built, written, returned) = by_every_way(tmp_path, name, **options)
    assert record.quality.converged and not record.quality.mended
    assert np.array_equal(built, written) and np.array_equal(built, returned)
    assert record.quality.band_error <= 0.85 * POOLED[name].limits.max_band_error


def test_a_new_model_is_one_file_and_one_line(tmp_path, monkeypatch):
    (tmp_path / "contrast.py").write_text(NEW_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(POOLED, "contrast", ModelKind("contrast:model", Limits(0.03)))
    record, (built, written, returned) = by_every_way(tmp_path, "contrast")
    assert record.model == "contrast" and "square" in record.quality.group_errors
    assert record.quality.converged and 0.01 < record.quality.band_error <= 0.03
    assert np.array_equal(built, written) and np.array_equal(built, returned)
    assert read_protocol(tmp_path / "protocol.toml").stimuli.models[0].limits() == Limits(0.03)
    model = ModelChoice("contrast", 1.0).make(Geometry(*SHAPE, 10.0), False)
    assert Tolerance.default(model).band_error == 0.03


@pytest.mark.parametrize("name", POOLED)
def test_a_model_has_one_tolerance(name):
    settings = ModelSettings.model_validate({"model": name.upper(), "scalings": [1]})
    model = pkgutil.resolve_name(POOLED[name].constructor)(windows((64, 64), 1.0, settings.window))
    expected = Tolerance(*POOLED[name].limits)
    assert Tolerance.default(model) == make_tolerance(settings) == expected
    assert ModelChoice(name, 1.0).tolerance(model) == expected


def test_c1_has_the_same_tolerance_without_a_scaling():
    choice = ModelChoice("c1")
    assert choice.tolerance(choice.make(Geometry(64, 64, 1.0), False)).band_error == 0.05
    assert Tolerance.default(C1Model((64, 64))).band_error == 0.05


def test_a_users_module_may_share_a_pooling_models_name():
    assert find_kind("texture:model", pooled=True) is OWN
    assert find_kind("pca:faces.h5:4", pooled=False) is UNPOOLED["pca"]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((32, 32), 200, np.uint8), {}, "The image: values run from 200"),
        (np.eye(32), {"start": np.eye(16)}, "The starting image has shape"),
        (np.eye(32), {"ppd": None}, "Give the pixels per degree"),
        (np.eye(32), {"scaling": None}, "Give --scaling"),
        (np.eye(32), {"groups_off": ["skew"]}, "only to the texture model"),
    ],
)
def test_metamer_refuses_with_the_cause(image, options, message):
    with pytest.raises(InputError, match=message):
        metamer(image, **{"model": "luminance", "scaling": 1.0, "ppd": 8.0} | options)


def test_a_metamer_shows_itself_in_a_notebook(tmp_path):
    made = metamer(
        picture(shape=SHAPE), model="luminance", scaling=1, ppd=8, out=tmp_path / "m.png"
    )
    assert re.fullmatch(r"Metamer\(48 × 40, converged, band error 0\.\d\d%\)", repr(made))
    png = base64.b64decode(re.search(r'base64,(.*?)"', made._repr_html_())[1])
    with PIL.Image.open(tmp_path / "m.png") as written:
        assert np.array_equal(PIL.Image.open(io.BytesIO(png)), written)
