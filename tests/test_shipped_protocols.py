"""The shipped protocols, on the rig profile that `init` gives them."""

import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import tomli_w
from PIL import Image
from scipy.stats import binom, chi2, foldnorm
from support import screens
from support.images import picture
from support.manual import command
from support.sets import noise_set

import metamerlab as ml
from metamerlab.calibration.luminance import DisplayTable
from metamerlab.formats.profile import read_profile, update_profile
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import offset_px
from metamerlab.workflows.check import check
from metamerlab.workflows.init import init

COARSE = {"width_px": 1280, "height_px": 1024, "width_cm": 128.0, "height_cm": 102.4}


def test_only_a_new_profile_for_faint_stimuli_gets_dither(tmp_path):
    assert read_profile(init(tmp_path / "faint", "eigendistortions").rig).screen.dither
    started = init(tmp_path / "lab", "c1-metamers")
    started.protocol.unlink()
    assert not read_profile(init(tmp_path / "lab", "eigendistortions").rig).screen.dither


def test_the_shipped_eigendistortions_survive_the_display(tmp_path):
    protocol = init(tmp_path, "eigendistortions").protocol
    text = protocol.read_text(encoding="utf-8").replace("_deg = 3", "_deg = 1")
    protocol.write_text(text.replace("least_levels", "iterations = 20\nleast_levels"), "utf-8")
    command(f"build {protocol}")
    assert not check(protocol).overview.warnings


@pytest.mark.parametrize("name", ["c1-metamers", "eigendistortions"])
def test_the_levels_that_a_probe_chooses_survive_the_display(tmp_path, name):
    init(tmp_path, name)
    np.save(tmp_path / "in.npy", 0.2 + 0.6 * picture(shape=(32, 32)))
    command(f"probe eigen {tmp_path}/in.npy --model ln --iterations 20 --out {tmp_path}/e.h5")
    assert not check(tmp_path / "e.toml").overview.warnings


def test_a_build_gives_a_slow_search_more_iterations_than_a_probe_does(tmp_path, monkeypatch):
    monkeypatch.setattr("metamerlab.stimuli.probes.eigen_pairs.ITERATIONS", 3)
    protocol = init(tmp_path, "eigendistortions").protocol
    protocol.write_text(protocol.read_text("utf-8").replace("_deg = 3", "_deg = 1"), "utf-8")
    command(f"build {protocol}")
    with StimulusSet(tmp_path / "stimuli.h5") as stored:
        assert max(s.settings.get("iterations", 0) for s in stored.stimuli.values()) == 30


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """The three described protocols at 10 pixels a degree and 10 Hz, with noise for metamers."""
    studies = tmp_path_factory.mktemp("described")
    for name in ("letter-crowding", "masked-rating", "peripheral-patch"):
        started = init(studies / name, name)
        update_profile(started.rig, {"screen": COARSE | {"refresh_hz": 10.0}})
        sections = tomllib.loads(started.protocol.read_text(encoding="utf-8"))
        sections["fixation"] = {"tracked": False, "hold_ms": 100}
        if name == "letter-crowding":
            sections["stimuli"]["seeds"] = 1
        started.protocol.write_text(tomli_w.dumps(sections), encoding="utf-8")
        if name == "letter-crowding":
            ml.build(started.protocol, workers=1)
        else:
            noise_set(started.protocol)
    return studies


def d_prime(scalings, critical, gain):
    """0 on the trials without a signal, which have NaN for a scaling."""
    return gain * np.nan_to_num(1 - (critical / scalings) ** 2).clip(0)


TRUE_CURVES = {
    "letter-crowding": lambda x, threshold, beta: 1 - 25 / 26 * 0.5 ** ((x / threshold) ** beta),
    "masked-rating": lambda *curve: foldnorm.sf(1.6, d_prime(*curve) / 2**0.5, scale=2**0.5),
    "peripheral-patch": lambda *curve: 1 - 2 / 3 * np.exp(-((d_prime(*curve) / 2.8427) ** 1.8657)),
}


@pytest.mark.parametrize(
    ("name", "observer", "truth"),
    [
        ("letter-crowding", "--threshold 1.7 --slope 4", {"threshold": [1.7], "beta": [4]}),
        (
            "masked-rating",
            "--critical-scaling 0.3 --gain 5 --gain masked=3 --criterion 1.6",
            {"critical_scaling": [0.3, 0.3], "gain": [3, 5]},
        ),
        (
            "peripheral-patch",
            "--critical-scaling 0.33 --gain 4 --gain cued=6",
            {"critical_scaling": [0.33, 0.33], "gain": [6, 4]},
        ),
    ],
)
def test_a_described_protocol_gives_back_its_observer(
    described, monkeypatch, name, observer, truth
):
    monkeypatch.chdir(described / name)
    command(f"simulate protocol.toml {observer} --out simulated")
    fits = sorted(command("fit simulated --json")["fits"], key=lambda fit: fit["condition"])
    if "--criterion" in observer:
        assert [fit["decision"]["criterion"] for fit in fits] == pytest.approx([1.6] * 2, abs=0.3)
    for key, values in truth.items():
        tolerance = 0.35 if key == "gain" else 0.2
        assert [fit[key] for fit in fits] == pytest.approx(values, rel=tolerance)
    # The whole observer lies in the joint 95% confidence region. All curves have one lapse rate.
    found = sorted(ml.fit("simulated").fits, key=lambda fit: fit.labels["condition"])
    excess = 0
    for fit, *parameters in zip(found, *truth.values(), strict=True):
        levels, right, trials = (values[0] for values in fit.counts)
        true = TRUE_CURVES[name](levels, *parameters).clip(max=1 - 1e-12)
        ratio = binom.logpmf(right, trials, fit.curve(levels)) - binom.logpmf(right, trials, true)
        excess += 2 * ratio.sum()
    free = 1 + sum(3 if fit.decision else 2 for fit in found)
    assert 0 <= excess < chi2.ppf(0.95, free)


def test_the_real_window_shows_each_described_protocol_as_it_was_logged(
    described, tmp_path, x_screen
):
    studies = shutil.copytree(described, tmp_path / "studies")
    files = sorted(studies.glob("*/protocol.toml"))
    for file in files:  # So that the two trials are masked, or are cued and on either side.
        sections = tomllib.loads(file.read_text(encoding="utf-8"))
        sections["conditions"] = [
            c for c in sections["conditions"] if c["name"] not in ("unmasked", "uncued")
        ]
        sections["blocks"] = {"trials_per_block": 1, "by": ["place"] * ("places" in sections)}
        sections["timing"] = sections.get("timing", {}) | {"intertrial_ms": 0}
        file.write_text(tomli_w.dumps(sections), encoding="utf-8")
    subprocess.run([sys.executable, screens.__file__, "2", *files], env=x_screen, check=True)

    keys = read_session(*studies.glob("letter*/pilot/*.jsonl")).header.profile.keys
    assert (keys.pause, keys.recalibrate) == ("f1", "f2")  # P and C are answers.

    def shown(study, phase):
        paths = sorted((studies / study / "screens").glob(f"*[0-9]-{phase}-*"))
        return [np.asarray(Image.open(path))[..., 0] for path in paths]

    def logged(study):
        """Each stimulus of the two trials, as drive levels."""
        session = read_session(*(studies / study).glob("pilot/*.jsonl"))
        table = DisplayTable.from_profile(session.header.profile)
        with StimulusSet(studies / study / "stimuli.h5") as stored:
            return [(a, table.encode(stored.image(k))) for a in session.attempts for k in a.stimuli]

    def around(screen, shape, right_px=0):
        top, left = round(512 - shape[0] / 2), round(640 + right_px - shape[1] / 2)
        return screen[top : top + shape[0], left : left + shape[1]]

    def ring(shape, inner_px, outer_px):
        rows, columns = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
        return (inner_px < np.hypot(rows, columns)) & (np.hypot(rows, columns) < outer_px)

    letters = zip(shown("letter-crowding", "stimulus"), logged("letter-crowding"), strict=True)
    for screen, (attempt, levels) in letters:
        assert np.array_equal(around(screen, levels.shape), levels)
        assert attempt.stimuli[0][1] == attempt.image == chr(ord("A") + attempt.answer)

    masked = [shown("masked-rating", phase) for phase in ("stimulus", "mask")]
    for screen, mask, (_, levels) in zip(*masked, logged("masked-rating"), strict=True):
        clear, hidden = ring(levels.shape, 4, 44), ring(levels.shape, 51, 99)
        assert np.array_equal(around(screen, levels.shape)[clear], levels[clear])
        noise = around(mask, levels.shape)
        assert noise[clear].std() > 15 and (noise[hidden] == mask[0, 0]).all()
    first, second = shown("masked-rating", "response")[:2]
    assert first[520:].min() == second[520:].min() == 0 and not np.array_equal(first, second)

    patches, cues = logged("peripheral-patch"), shown("peripheral-patch", "cue")
    assert {attempt.place for attempt, _ in patches} == {"left", "right"}
    ppd = read_profile(files[-1].with_name("rig.toml")).screen.pixels_per_degree
    for k, screen in enumerate(shown("peripheral-patch", "stimulus")):
        attempt, levels = patches[k]
        side = 1 if attempt.place == "right" else -1
        clear = ring(levels.shape, 0, 24)
        patch = around(screen[:, ::side], levels.shape, offset_px(8, ppd))
        assert np.array_equal(patch[clear], levels[clear])
        assert (screen[:, ::side][:, :630] == screen[0, 0]).all()
        cue = around(cues[k // 3][:, ::side], (80, 80), offset_px(8, ppd))
        assert cue[ring(cue.shape, 30, 35)].max() == 255
