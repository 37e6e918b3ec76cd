"""A set stays true to its photographs and tolerances, through damage and a full disk."""

import errno
import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import tomli_w
import torch
from support.images import picture
from support.manual import command
from support.rigs import SCREEN

from metamerlab.errors import InputError
from metamerlab.experiment.selection import select, within_tolerance
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.stimulus_set import Mismatch, StimulusSet, digest
from metamerlab.formats.stimulus_set.store import Store, earlier_sets
from metamerlab.geometry import Geometry
from metamerlab.stimuli import synthesis
from metamerlab.stimuli.build import build, jobs, local, metamers
from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.from_settings import make_model, make_tolerance
from metamerlab.stimuli.invariance import model_metamers as invariance_design
from metamerlab.stimuli.models.base import Errors
from metamerlab.workflows.check import check

SHAPE = 40, 48
LUMINANCE = {"model": "luminance", "scalings": [1.0]}
METAMERS = {"models": [LUMINANCE], "seeds": 2}
BLUR = {"maker": "foveated-blur", "seeds": 1}
either_kind = pytest.mark.parametrize("kind", [METAMERS, BLUR], ids=["metamers", "maker"])
OWN = """
from torch import nn
from metamerlab.stimuli.models import EnergyModel, TextureModel
from metamerlab.stimuli.models.extended import Extended

def texture(windows):
    return Extended(TextureModel(windows, scales=1), lambda image: {"cube": image**3})

def energy(windows):
    return Extended(EnergyModel(windows, scales=1), lambda image: {"skew": image**3})

def module(windows):
    return nn.AvgPool2d(4)
"""


def save(path, name, shape=SHAPE):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, picture(name, shape))


def write(folder, kind=METAMERS, name="protocol", **sections):
    if not (folder / "photos").exists():
        save(folder / "photos" / "a.npy", "camera")
        save(folder / "photos" / "b.npy", "gravel")
    stimuli = {"photographs": ["photos"], "width_deg": 4.8, "height_deg": 4} | kind
    task = {"aperture": "none"}
    if "models" in kind:
        task["comparisons"] = ["original_vs_synth"]
    content = {"name": name, "stimuli": stimuli, "task": task} | sections
    (folder / f"{name}.toml").write_text(tomli_w.dumps(content))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    (folder / "own.py").write_text(OWN)
    return folder / f"{name}.toml"


def shown(protocol, path):
    """One hash of what the protocol shows from a set, whose images are all read."""
    with StimulusSet(path) as stored:
        stimuli = select(read_protocol(protocol).stimuli, stored).stimuli
        for stimulus in stimuli:
            stored.image(stimulus.id)
    return digest(stimuli)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def flip_pixel(path, key):
    with StimulusSet(path) as stored:
        row = list(stored.stimuli).index(key)
    with h5py.File(path, locking=False) as file:
        offset = file["images"].id.get_chunk_info_by_coord((row, 0, 0)).byte_offset
    flip(path, offset + 100)


CHANGES = {
    "a.npy": lambda photos: save(photos / "a.npy", "moon"),
    "c.npy": lambda photos: save(photos / "c.npy", "moon"),
    "b.npy": lambda photos: (photos / "b.npy").unlink(),
}


@either_kind
@pytest.mark.parametrize("name", CHANGES, ids=["replaced", "added", "removed"])
def test_a_changed_photograph_is_named_and_the_earlier_set_is_kept(tmp_path, kind, name):
    protocol = write(tmp_path, kind)
    path = build(protocol).path
    before = shown(protocol, path)
    assert check(protocol).built
    CHANGES[name](tmp_path / "photos")
    checked = command(f"check '{protocol}' --json")
    assert not checked["built"]
    assert any(name in text and "metamerlab build" in text for text in checked["warnings"])
    build(protocol)
    (kept,) = earlier_sets(path)
    assert shown(protocol, kept) == before != shown(protocol, path)
    assert check(protocol).built


def test_one_earlier_set_never_replaces_another(tmp_path):
    protocol, seen = write(tmp_path), set()
    save(tmp_path / "photos" / "c.npy", "moon")
    for name in ("c.npy", "b.npy"):
        seen.add(shown(protocol, build(protocol).path))
        (tmp_path / "photos" / name).unlink()
    assert {shown(protocol, kept) for kept in earlier_sets(build(protocol).path)} == seen


@pytest.mark.parametrize(
    "kind",
    [
        {"models": [LUMINANCE | {"start": "other.npy"}], "seeds": 1},
        {
            "maker": "camouflage",
            "seeds": 1,
            "options": {"patterns": ["other.npy"], "eccentricities_deg": [0.5], "diameter_deg": 1},
        },
    ],
    ids=["start", "pattern"],
)
def test_other_images_are_known_by_their_content_too(tmp_path, kind):
    protocol = write(tmp_path, kind)
    save(tmp_path / "other.npy", "grass")
    before = shown(protocol, build(protocol).path)
    assert check(protocol).built
    save(tmp_path / "other.npy", "brick")
    assert not check(protocol).built
    (kept,) = earlier_sets(build(protocol).path)
    assert shown(protocol, kept) == before
    (tmp_path / "other.npy").unlink()
    assert check(protocol).built


@either_kind
def test_a_rig_needs_no_photographs(tmp_path, kind):
    protocol = write(tmp_path, kind)
    build(protocol)
    shutil.rmtree(tmp_path / "photos")
    assert check(protocol).built
    (tmp_path / "photos").mkdir()
    assert check(protocol).built


@either_kind
def test_an_identical_copy_is_named(tmp_path, kind):
    protocol = write(tmp_path, kind)
    shutil.copy(tmp_path / "photos" / "a.npy", tmp_path / "photos" / "c.npy")
    for verb in ("check", "build", "check"):
        assert "a.npy and c.npy are the same" in command(f"{verb} '{protocol}'").output


@either_kind
@pytest.mark.parametrize("row", [0, -1], ids=["original", "made"])
def test_a_flipped_bit_is_mended(tmp_path, kind, row):
    protocol = write(tmp_path, kind)
    built = build(protocol)
    before, key = shown(protocol, built.path), built.selection.stimuli[row].id
    flip_pixel(built.path, key)
    damaged = built.path.read_bytes()
    with pytest.raises(InputError, match=r"is damaged.*`metamerlab build`"):
        shown(protocol, built.path)
    assert build(protocol).made <= 1
    assert shown(protocol, built.path) == before
    (kept,) = earlier_sets(built.path)
    assert kept.read_bytes() == damaged


def test_damage_to_another_protocols_image_neither_blocks_a_build_nor_passes(tmp_path):
    first, second = write(tmp_path), write(tmp_path, BLUR, "second")
    built = build(first)
    flip_pixel(built.path, built.selection.stimuli[-1].id)
    build(second)
    with pytest.raises(InputError, match="damaged"):
        shown(first, built.path)
    assert build(first).made == 1
    assert shown(first, built.path) != shown(second, built.path)


def test_metamers_follow_an_original_that_is_mended_to_other_pixels(tmp_path):
    protocol = write(tmp_path)
    built = build(protocol)
    original = built.selection.originals["a.npy"]
    store = Store(built.path)  # As if another decoder had made it, before the damage.
    store.stimuli[original.id] = original.model_copy(update={"pixel_sha256": "0" * 64})
    store.merge(store.headers[built.path], {})
    assert build(protocol).made == 2


@either_kind
def test_damaged_shards_are_made_again(tmp_path, monkeypatch, kind):
    whole, protocol = write(tmp_path / "whole", kind), write(tmp_path, kind)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(local, "CPU_BATCH_PIXELS", 1)
        patch.setattr(Store, "merge", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build(protocol)
    store = Store(tmp_path / "stimuli.h5")
    first, *_, last = store.stimuli
    flip_pixel(store.files[last], last)
    store.files[first].write_bytes(store.files[first].read_bytes()[:500])
    assert shown(protocol, build(protocol).path) == shown(whole, build(whole).path)


def test_a_damaged_checkpoint_is_never_taken_up(tmp_path):
    checkpoint, state = FileCheckpoint(tmp_path / "state.npz", 0), {"x": torch.arange(9.0)}
    checkpoint.save(state)
    whole = checkpoint.path.read_bytes()
    assert checkpoint.exists()
    for offset in range(len(whole)):
        checkpoint.path.write_bytes(whole)
        flip(checkpoint.path, offset)
        assert not checkpoint.exists() or torch.equal(checkpoint.load()["x"], state["x"])


def own(function, **keys):
    return {"model": "own", "source": f"own.py:{function}", "scalings": [1.5]} | keys


@pytest.mark.parametrize(
    ("model", "limits"),
    [
        (own("texture"), (0.05, np.inf, 0.1)),
        (own("texture", max_group_error=0.02), (0.05, np.inf, 0.02)),
        (own("texture", max_band_error=0.01), (0.01, np.inf, 0.1)),
        (own("energy"), (0.01, 0.1, np.inf)),
        (own("module", max_group_error=0.1), (0.01, 0.1, 0.1)),
        (LUMINANCE | {"max_group_error": 0.1}, (0.01, 0.1, 0.1)),
        ({"model": "texture", "scalings": [1], "scales": 1}, (0.05, np.inf, 0.1)),
        (
            {"model": "texture", "scalings": [1], "scales": 1, "MAX_LOG_ERROR": 0.1},
            (0.05, 0.1, 0.1),
        ),
    ],
)
def test_the_solver_and_the_verdict_enforce_the_same_limits(tmp_path, model, limits):
    write(tmp_path)
    settings = ModelSettings.model_validate(model)
    made = make_model(settings, Geometry(*SHAPE, 10.0), 1.5, 0.5, False, tmp_path)
    groups = made.criterion(made.statistics(torch.rand(1, 1, *SHAPE))).groups
    sent = ModelSettings.model_validate_json(settings.model_dump_json(exclude_unset=True))
    tolerance = make_tolerance(sent, made)
    for band, log, group in np.exp(np.random.default_rng(0).uniform(-6, 0, (100, 3))):
        errors = dict.fromkeys(groups, 0.0) | {groups[-1]: group}
        mismatch = Mismatch(band_error=band, log_error=log, group_errors=errors)
        measured = Errors(torch.tensor([band]), torch.tensor([log]), torch.tensor([[group]]))
        expected = all(np.array([band, log, group]) <= limits)
        assert within_tolerance(mismatch, settings) == bool(tolerance.met(measured)) == expected


@pytest.mark.parametrize("keys", [{}, {"max_group_error": 0.02}])
@pytest.mark.parametrize("model", ["energy", "texture"])
def test_the_defaults_that_a_log_fills_in_are_not_taken_as_stated(model, keys):
    settings = ModelSettings.model_validate({"model": model, "scalings": [1]} | keys)
    logged = ModelSettings.model_validate_json(settings.model_dump_json())
    assert logged == settings
    assert logged.limits() == settings.limits()


def test_a_metamer_that_passed_under_a_laxer_rule_is_made_again(tmp_path, monkeypatch):
    protocol = write(tmp_path, {"models": [LUMINANCE | {"max_group_error": 1e-4}], "seeds": 1})
    with monkeypatch.context() as patch:
        patch.setattr(metamers, "make_tolerance", lambda *_: synthesis.Tolerance())
        assert len(build(protocol).selection.unconverged) == 2
    again = build(protocol)
    assert (again.made, again.selection.unconverged) == (2, ())


@pytest.mark.parametrize(
    ("module", "function", "kind"),
    [
        (
            invariance_design,
            "synthesize",
            {"maker": "model-metamers", "options": {"models": ["pixels"]}},
        ),
        (synthesis, "synthesize_texture", {"maker": "texture-noise", "options": {"scales": 1}}),
        (
            synthesis,
            "synthesize",
            {
                "maker": "camouflage",
                "options": {"scales": 1, "metamer_scaling": 1.5, "eccentricities_deg": [0.5]},
            },
        ),
    ],
)
def test_makers_aim_below_their_tolerance_and_are_judged_by_it(
    tmp_path, monkeypatch, module, function, kind
):
    def stop(*_, tolerance, **__):
        raise InputError(f"{tolerance.band_error} {tolerance.margin}")

    monkeypatch.setattr(module, function, stop)
    options = kind["options"] | {"max_band_error": 0.2}
    with pytest.raises(InputError, match=r"^0\.2 0\.85$"):
        build(write(tmp_path, kind | {"options": options}))


def models(*listed, **stimuli):
    return {"models": list(listed)} | stimuli


MANY = [
    {"model": "luminance", "name": c, "scalings": [k / 100 for k in range(1, 201)]} for c in "abc"
]
CUE = {"conditions": [{"name": "cued", "cue": "cued"}], "cue": {"outer_deg": 9}}


@pytest.mark.parametrize(
    ("kind", "sections", "message"),
    [
        (models(*MANY, seeds=84), {}, "100,800 metamers"),
        (METAMERS, CUE, "cue: the annulus"),
        (models(LUMINANCE | {"model": "energy"}), {}, "too small for 4 scales"),
        (
            models(LUMINANCE | {"model": "c1", "scales": 1, "max_log_error": 0.05}),
            {},
            "no log error",
        ),
        (models(own("module", max_log_error=0.05)), {}, "no log error"),
        (models(own("absent")), {}, "defines no 'absent'"),
        (models(LUMINANCE | {"start": "photos/a.npy"}), {}, "all its seeds"),
        (models(LUMINANCE | {"start": "small.npy"}, seeds=1), {}, "cannot fill"),
        (METAMERS | {"photographs": ["photos", "small.npy"]}, {}, "cannot fill"),
        (METAMERS | {"photographs": ["photos", "broken.png"]}, {}, "broken.png"),
        (BLUR | {"photographs": ["photos", "small.npy"]}, {}, "cannot fill"),
        ({"maker": "texture-noise"}, {}, "too small for 4 scales"),
        ({"maker": "eigendistortions", "options": {"model": "nothing"}}, {}, "no model has"),
        (
            {"maker": "model-metamers", "options": {"models": ["pixels", "nothing"]}},
            {},
            "no model has",
        ),
    ],
)
def test_check_and_build_refuse_alike_before_any_image_is_made(tmp_path, kind, sections, message):
    protocol = write(tmp_path, kind, **sections)
    save(tmp_path / "small.npy", "moon", (20, 20))
    (tmp_path / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    for verb in (check, build):
        with pytest.raises(InputError, match=message):
            verb(protocol, allow_code=True)
    assert not list(tmp_path.rglob("*.h5"))


def test_a_full_disk_stops_the_remaining_jobs(tmp_path, monkeypatch):
    def full(path, *_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    steps = []
    monkeypatch.setattr(local, "CPU_BATCH_PIXELS", 1)
    monkeypatch.setattr(jobs, "write_set", full)
    with pytest.raises(InputError, match=r"stimuli\.h5: the disk is full"):
        build(write(tmp_path), progress=lambda *step: steps.append(step))
    assert steps == [(0, 4)]


CRAMPED = """
import json, resource, sys
import numpy as np
from metamerlab.errors import InputError
from metamerlab.formats.learned import write_learned
from metamerlab.stimuli.build import build

said = []
for size in (0, 1_000, 9_000, 30_000, 60_000):  # From no room for a shard to none for the merge.
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        build("protocol.toml")
    except InputError as error:
        said.append(str(error))
    try:
        write_learned("model.h5", "any", {}, {}, {"x": np.ones(10_000)})
    except OSError as error:
        said.append(error.filename)
print(json.dumps(said))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_writers_of_hdf5_survive_a_full_disk_and_lose_nothing(tmp_path):
    protocol = write(tmp_path, models(LUMINANCE, seeds=1))
    path = build(protocol).path
    before = path.read_bytes()
    write(tmp_path, models(LUMINANCE, seeds=3))
    said = json.loads(subprocess.check_output([sys.executable, "-B", "-c", CRAMPED], cwd=tmp_path))
    assert [text.partition(" (")[0] for text in said] == [
        "stimuli.h5: the disk is full",
        "model.h5",
    ] * 5
    assert path.read_bytes() == before
    assert not list(tmp_path.rglob("*partial*"))
    again = build(protocol)
    assert (again.made, len(again.selection.stimuli)) == (0, 8)
