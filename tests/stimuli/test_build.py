import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import tomli_w
import torch
from support.images import batch, picture
from support.manual import command
from support.rigs import SCREEN

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.stimuli.build import Cluster, build, local, metamers
from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.models import EnergyModel
from metamerlab.stimuli.windows import FoveatedWindows
from metamerlab.workflows.check import check

# These tests are of the bookkeeping, which a rough match exercises as well and much sooner.
ENERGY = {
    "model": "energy",
    "scalings": [0.8, 1.2],
    "scales": 2,
    "max_band_error": 0.08,
    "max_log_error": 0.3,
}


def write(folder, model=ENERGY, distance_cm=57.0, **stimuli):
    """A protocol for images of 40 × 48 pixels, and two photographs."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for name in ("camera", "gravel"):
        np.save(folder / "photos" / f"{name}.npy", picture(name, (40, 48)))
    settings = {"photographs": ["photos"], "width_deg": 4.8, "height_deg": 4, "seeds": 2}
    protocol = {"name": "test", "stimuli": settings | {"models": [model]} | stimuli}
    screen = SCREEN | {"distance_cm": distance_cm}
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": screen}))
    return folder / "protocol.toml"


def hashes(folder):
    with StimulusSet(folder / "stimuli.h5") as stored:
        assert all(stored.image(key).shape == (40, 48) for key in stored.stimuli)
        return {key: stimulus.pixel_sha256 for key, stimulus in stored.stimuli.items()}


def test_only_what_is_missing_is_built(tmp_path):
    steps = []
    first = build(write(tmp_path), progress=lambda *step: steps.append(step))
    assert (first.made, steps[0], steps[-1]) == (8, (0, 8), (8, 8))
    assert not first.selection.unconverged
    before = hashes(tmp_path)
    assert len(set(before.values())) == 10
    with StimulusSet(first.path) as stored:
        original = first.selection.originals["camera.npy"]
        assert np.array_equal(stored.image(original.id), picture("camera", (40, 48)))
    metamer = first.selection.stimuli[-1]
    assert (metamer.encoding, metamer.start, metamer.seed) == ("linear", "uniform noise", 1)
    assert build(tmp_path / "protocol.toml").made == 0
    assert build(write(tmp_path, ENERGY | {"scalings": [1.2, 1.5]})).made == 4
    assert before.items() <= hashes(tmp_path).items()
    np.save(tmp_path / "photos" / "camera.npy", picture("moon", (40, 48)))
    assert build(tmp_path / "protocol.toml").made == 4
    assert not list(tmp_path.glob("*.shards"))


def test_unconverged_images_are_marked_and_built_again_with_more_effort(tmp_path):
    short = ENERGY | {"scalings": [1.2], "max_evaluations": 3}
    assert len(build(write(tmp_path, short)).selection.unconverged) == 4
    assert build(tmp_path / "protocol.toml").made == 0
    again = build(write(tmp_path, ENERGY | {"scalings": [1.2]}))
    assert (again.made, again.selection.unconverged) == (4, ())


def test_images_that_are_made_anew_are_not_lost(tmp_path):
    rough = ENERGY | {"scalings": [1.2]}
    build(write(tmp_path, rough))
    build(write(tmp_path, ENERGY))
    assert not list(tmp_path.glob("*earlier*"))
    shown = (tmp_path / "stimuli.h5").read_bytes()
    said = command(f"build '{write(tmp_path, rough | {'max_band_error': 0.04})}'")
    (kept,) = tmp_path.glob("stimuli.earlier-*.h5")
    assert kept.read_bytes() == shown != (tmp_path / "stimuli.h5").read_bytes()
    assert kept.name in said.stderr
    assert build(write(tmp_path, ENERGY), stimuli=kept).made == 0


def test_a_set_for_another_geometry_is_left_alone(tmp_path):
    quick = {"model": "luminance", "scalings": [1.0]}
    build(write(tmp_path, quick))
    before = hashes(tmp_path)
    with pytest.raises(InputError, match=r"stimuli\.h5: built for another geometry"):
        build(write(tmp_path, quick, distance_cm=50.0))
    assert hashes(tmp_path) == before


def test_a_build_that_is_killed_equals_one_that_is_not(tmp_path, cli):
    options = "--workers", "2", "--checkpoint-s", "0.15"
    model = ENERGY | {"scalings": [0.8, 1.0, 1.2], "max_band_error": 0.04}
    cli("build", write(tmp_path / "whole", model), *options)
    protocol, rng = write(tmp_path / "killed", model), np.random.default_rng(0)
    shards = protocol.with_name("stimuli.h5.shards")
    for _ in range(2):
        command = [sys.executable, "-m", "metamerlab", "build", protocol, *options]
        began = time.time()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (
                shards.exists()
                and list(shards.glob("[!.]*.npz"))
                and shards.stat().st_mtime > began
            ):
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.2))
            process.kill()
        assert process.returncode != 0
    assert json.loads(cli("build", protocol, *options, "--json").stdout)["images"] == 14
    assert hashes(tmp_path / "killed") == hashes(tmp_path / "whole")


def test_a_texture_resumes_exactly_from_a_checkpoint_taken_during_feedback(tmp_path, monkeypatch):
    model = {"model": "texture", "scalings": [1.5], "scales": 1, "max_band_error": 1e-4}
    options = model | {"max_evaluations": 90}
    settings = {"photographs": ["photos/gravel.npy"], "seeds": 2}
    build(write(tmp_path / "whole", options, **settings))
    save, saved = FileCheckpoint.save, []

    def fail_late(checkpoint, state):
        saved.append(int(state["steps"]))
        if saved[-1] == 75:
            save(checkpoint, state)
            raise OSError("the node went away")

    monkeypatch.setattr(FileCheckpoint, "save", fail_late)
    protocol = write(tmp_path / "resumed", options, **settings)
    with pytest.raises(InputError, match="the node went away"):
        build(protocol, checkpoint_s=0)
    build(protocol, checkpoint_s=0)
    assert saved == list(range(1, 91))
    assert hashes(tmp_path / "resumed") == hashes(tmp_path / "whole")


def test_running_out_of_memory_halves_the_batch_and_a_failure_loses_nothing_else(
    tmp_path, monkeypatch
):
    real, sizes = metamers.synthesize_batch, []

    def cramped(targets, model, *arguments, **keywords):
        sizes.append(len(targets))
        if model.windows.scaling == 0.8:
            raise RuntimeError("a bad node")
        if len(targets) > 1:
            raise torch.OutOfMemoryError
        return real(targets, model, *arguments, **keywords)

    protocol = write(tmp_path, {"model": "luminance", "scalings": [0.8, 1.2]})
    monkeypatch.setattr(metamers, "synthesize_batch", cramped)
    with pytest.raises(InputError, match=r"(?s)a bad node.*Everything else is saved"):
        build(protocol, workers=1)
    assert sizes == [4, 4, 2, 1, 1, 2, 1, 1]
    monkeypatch.undo()
    assert build(protocol).made == 4


def test_every_gpu_is_used_with_batches_that_fit(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    memory = [(5 << 30, 8 << 30), (7 << 30, 8 << 30)]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: memory[device.index])
    plan = local.Local.plan(None, None, 100, 1 << 30)
    assert list(map(str, plan.devices)) == ["cuda:0", "cuda:1"] * 2
    assert plan.batch((512, 512), 1 << 30) == 2
    large = local.Local.plan(None, None, 100, 3 << 30)
    assert list(map(str, large.devices)) == ["cuda:0", "cuda:1"]


@pytest.mark.skipif(os.name != "posix", reason="submitit needs POSIX signals")
def test_submitit_gives_the_same_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "CPU_BATCH_PIXELS", 1)
    quick = {"model": "luminance", "scalings": [0.5, 1.0]}
    build(write(tmp_path / "here", quick))
    cluster = Cluster("local", cpus=1, poll_s=0.2)
    assert build(write(tmp_path / "there", quick), cluster=cluster).made == 8
    assert hashes(tmp_path / "there") == hashes(tmp_path / "here")


def test_check_measures_the_set_as_shown_and_keeps_the_result(tmp_path):
    model = {"model": "energy", "scalings": [0.8], "scales": 2}
    protocol = write(tmp_path, model, photographs=["photos/camera.npy"])
    built = build(protocol)
    assert check(protocol).as_shown[0].mean_band_error_off_fixation == {}
    (row,) = check(protocol, rig=tmp_path / "rig.toml").as_shown
    table = DisplayTable.from_profile(read_profile(tmp_path / "rig.toml"))
    with StimulusSet(built.path) as stored:
        energy = EnergyModel(FoveatedWindows(stored.header.geometry, 0.8), scales=2)
        images = [table.shown(stored.image(s.id)) for s in built.selection.stimuli]
    want, *others = (energy.statistics(batch(image)) for image in images)
    errors = []
    for got in others:
        bands = torch.cat([(got[k] - want[k]).norm(dim=-1) / want[k].norm(dim=-1) for k in got], 1)
        errors.append(bands.square().mean().sqrt().item())
    assert row.worst_band_error == pytest.approx(max(errors), rel=1e-3)
    assert max(errors) <= 0.01
    decay = list(row.mean_band_error_off_fixation.values())
    assert decay == sorted(decay)
    assert decay[-1] > 3 * max(errors)

    # A rig PC reads it without torch.
    code = "import sys; sys.modules['torch'] = None; from metamerlab.cli.app import main; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "check",
        protocol,
        "--rig",
        tmp_path / "rig.toml",
        "--json",
    ]
    (shown,) = json.loads(subprocess.check_output(command))["as_shown"]
    assert shown["worst_band_error"] == row.worst_band_error

    # A display with few usable levels is measured anew, and fails.
    coarse = {
        "date": "2026-01-01",
        "luminance_cd_m2": (np.arange(256) // 16 + np.arange(256) / 1e4).tolist(),
    }
    (tmp_path / "poor.toml").write_text(tomli_w.dumps({"screen": SCREEN, "luminance": coarse}))
    poor = check(protocol, rig=tmp_path / "poor.toml")
    assert poor.as_shown[0].outside_tolerance == 2
    assert any("miss their tolerance" in warning for warning in poor.overview.faults)


def test_check_foresees_near_copies(tmp_path):
    def warned(model):
        return any("near-copies" in text for text in check(write(tmp_path, model)).warnings)

    assert warned({"model": "texture", "scalings": [0.5], "scales": 2})
    assert not warned({"model": "energy", "scalings": [2.5], "scales": 2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"scalling": [1]},
            r"stimuli.models\[1\]: unknown key 'scalling'. Did you mean 'scalings'",
        ),
        ({"scalings": [0.5, 0]}, r"scalings\[2\]: must be greater than 0"),
        ({"scales": 4}, r"stimuli.models\[1\]: .* too small for 4 scales"),
        ({"start": "photos/camera.npy"}, "all its seeds would give one image"),
    ],
)
def test_a_bad_protocol_is_refused_before_any_synthesis(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        build(write(tmp_path, ENERGY | change))
    assert not (tmp_path / "stimuli.h5").exists()
