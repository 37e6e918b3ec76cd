"""Processor time and peak memory of each verb, on a small and a large simulated input.

Each job runs on one thread in a process of its own: once as a command, imports included, and once
as its Python function, after the import of its module. `run` is timed in a window under Xvfb,
until its log appears.

Usage: python benchmarks/verbs.py [WORD...]    (the jobs whose command starts so; Linux only)
"""

# A job reads best on one line.
# ruff: noqa: E501

import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = {
    "small": {"side": 96, "probe": 32, "ppd": 9.0, "chart": 800, "chart_ppd": 36, "width": 5, "repeats": 4, "logs": 1, "n": 1},
    "large": {"side": 288, "probe": 80, "ppd": 27.0, "chart": 1400, "chart_ppd": 63, "width": 24, "repeats": 160, "logs": 100, "n": 100},
}  # fmt: skip
"""`n` multiplies 10,000 trials in a table, 256 readings, 10 s of gaze and the neural tables."""

PRELUDE = """
import datetime, os, sys, time
from pathlib import Path
import numpy as np
from metamerlab.{module} import *
rng, today = np.random.default_rng(0), datetime.date.today()
def use(path):
    module, _, name = path.rpartition(".")
    return getattr(__import__("metamerlab." + module, fromlist=[name]), name)
def profile():
    return use("formats.profile.read_profile")("color.toml")
def bench():
    patches = use("calibration.screens.Patches")(use("calibration.screens.SimulatedDisplay")(), profile().screen)
    meter = use("calibration.photometers.open_photometer")("simulated", None, patches, rng)
    return Bench(patches, meter.__enter__(), 0, 0)
print(time.process_time(), flush=True)
{call}
os._exit(0)
"""
PROBE = "--ppd {ppd} --size {probe} --out {out}.h5"
BENCH = "Bench({}, Path('{{out}}.h5'), None, {{ppd}}, {{probe}})"
ONE, TWO = BENCH.format("['a.npy']"), BENCH.format("['a.npy', 'b.npy']")
LOG = "one/sub-sim_test_ses-01.jsonl"
CLASSIC = {
    "julesz": (), "logpolar": (), "anstis": (), "crowding": (), "reading": (),
    "foveated-blur": ("a.npy",), "camouflage": ("a.npy",),
}  # fmt: skip


def classic(maker, photographs):
    options = ", {{'patterns': ['b.npy']}}" * (maker == "camouflage")
    more = " --pattern b.npy" * (maker == "camouflage")
    letters = maker in ("anstis", "crowding", "reading")
    size, ppd = ("{chart}", "{chart_ppd}") if letters else ("{side}", "{ppd}")
    return (
        f"stim {maker} {' '.join(photographs)}{more} --ppd {ppd} --size {size} --out {{out}}.h5"
        + " --seeds 1" * letters,
        "stimuli.classic.files",
        f"write_stimuli('{maker}', '{{out}}.h5', Geometry({size}, {size}, {ppd}, None, 'linear')"
        f"{options}, photographs={photographs}{', seeds=1' * letters})",
    )


# Each job is a command, the module of its function, and the call.
JOBS = [
    ("--help", None, None),
    ("init {out} --from demo", "workflows.init", "init('{out}', 'demo')"),
    ("check protocol.toml", "workflows.check", "check('protocol.toml')"),
    *(
        (
            f"synth a.npy --model {model} --scaling 0.7 --ppd {{ppd}} --out {{out}}.npy",
            "stimuli.single",
            f"metamer('a.npy', model='{model}', scaling=0.7, ppd={{ppd}}, out='{{out}}.npy')",
        )
        for model in ("luminance", "energy", "texture")
    ),
    ("build build.toml --workers 1 --stimuli {out}.h5", "stimuli.build", "build('build.toml', stimuli='{out}.h5', workers=1)"),
    ("stim texture a.npy --out {out}.npy", "stimuli.single", "synthesize_texture_file('a.npy', '{out}.npy')"),
    ("stim texture-noise a.npy --samples 1 --ppd {ppd} --size {side} --out {way}-noise.h5", "stimuli.classic.files", "write_stimuli('texture-noise', '{way}-noise.h5', Geometry({side}, {side}, {ppd}), photographs=['a.npy'], seeds=1)"),
    *(classic(*pair) for pair in CLASSIC.items()),
    ("stim color-match --rig color.toml --lights lights.csv --out {out}.h5", "calibration.color_match", "write_color_set(match_colors(profile(), read_lights('lights.csv'), rng), profile(), Path('{out}.h5'), 2)"),
    (f"probe eigen a.npy --model on-off {PROBE}", "stimuli.probes.files", f"probe_eigen({ONE}, ModelChoice('on-off'))"),
    (f"probe mad a.npy --model mse --against ssim --noise 0.05 {PROBE}", "stimuli.probes.files", f"probe_mad({ONE}, (ModelChoice('mse'), ModelChoice('ssim')), levels=[0.05])"),
    (f"probe geodesic a.npy b.npy --model lg {PROBE}", "stimuli.probes.files", f"probe_geodesic({TWO}, ModelChoice('lg'))"),
    (f"probe metamers a.npy --model lg {PROBE}", "stimuli.probes.files", f"probe_metamers({ONE}, ModelChoice('lg'))"),
    ("calibrate measure --rig color.toml --photometer simulated --levels {probe} --out {out}.csv", "calibration.measure", "measure(bench(), Path('{out}.csv'), rng, levels={probe})"),
    ("calibrate fit readings.csv", "calibration.fit", "fit_display(use('calibration.readings.read_readings')('readings.csv'))"),
    ("calibrate verify --rig color.toml --photometer simulated --levels {probe}", "calibration.measure", "verify(bench(), profile(), rng, levels={probe})"),
    ("calibrate spectra spectra.csv --rig color.toml", "calibration.readings", "read_spectra('spectra.csv', today); use('calibration.color.ColorDisplay').from_profile(profile())"),
    ("run protocol.toml --observer a --pilot --out {out}", "rig.run", "run('protocol.toml', 'a', pilot=True, out='{out}')"),
    ("simulate protocol.toml --critical-scaling 0.4 --gain 4 --out {out}", "rig.simulate", "simulate('protocol.toml', use('rig.observers.Parametric')(0.4, 4), '{out}')"),
    ("fit trials.csv", "analysis.fitting", "fit('trials.csv')"),
    ("fit many", "analysis.fitting", "fit('many')"),
    ("fit many --by observer --compare image", "analysis.comparison", "compare(t := read_trials('many'), 'image', by='observer'); use('analysis.fitting.fit')(t, by=['observer', 'image'])"),
    ("fit trials.csv --hierarchical --draws 200", "analysis.hierarchical", "fit_hierarchical('trials.csv', draws=200)"),
    ("plan protocol.toml --precision 0.1", "analysis.planning", "plan('protocol.toml', precision=0.1)"),
    ("report many --out {out}.html", "analysis.pages.report", "write_report('many', '{out}.html')"),
    ("browse stimuli.h5 --out {out}", "analysis.pages.browse", "write_browser('stimuli.h5', '{out}')"),
    ("export many --out {out}", "analysis.export.tidy", "export_csv(['many'], '{out}')"),
    ("export one --gaze --out {out}", "analysis.export.tidy", "export_csv(['one'], '{out}', gaze=True)"),
    ("export one --format bids --out {out}", "analysis.export.bids", "export_bids(['one'], '{out}')"),
    (f"gaze {LOG}", "analysis.gaze.quality", f"gaze_quality(use('analysis.gaze.read.read_recording')('{LOG}'))"),
    ("gaze eye.asc", "analysis.gaze.quality", "gaze_quality(use('analysis.gaze.read.read_recording')('eye.asc'))"),
    ("inspect stimuli.h5", "formats.inspection", "inspect('stimuli.h5')"),
    (f"inspect {LOG}", "formats.inspection", f"inspect('{LOG}')"),
    ("analyze units command-noise.h5 --out {out}.csv", "stimuli.models.units", "model_responses('command-noise.h5', rng=rng)"),
    ("analyze modulation neurons.csv", "analysis.neural.textures", "modulation('neurons.csv')"),
    ("analyze decoding neurons.csv", "analysis.neural.textures", "decoding('neurons.csv')"),
    ("analyze crowding letters.csv --chance 0.1", "analysis.neural.crowding", "critical_spacing('letters.csv', chance=0.1)"),
    ("analyze frequency voxels.csv", "analysis.neural.frequency", "frequency_map('voxels.csv')"),
]  # fmt: skip


def prepare(folder, side, width, repeats, logs, n, **_):
    """Write the inputs. It runs apart, since a process hands its peak memory on to its children."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import datetime

    import numpy as np
    import pandas as pd
    import tomli_w
    from support import asc, neural, rigs

    from metamerlab.calibration.readings import read_spectra
    from metamerlab.formats.profile import update_profile
    from metamerlab.rig.simulate import simulate

    rng, screen = np.random.default_rng(7), {"screen": {"width_px": 1280, "height_px": 960}}
    size = {"width_deg": width, "height_deg": 0.75 * width}
    rigs.write_experiment(folder, screen, size, blocks={"repeats": repeats})
    os.chdir(folder)
    (log,) = simulate("protocol.toml", rigs.Parametric(0.4, 4), "one", name="sim")
    first, rest = log.read_bytes().split(b"\n", 1)
    Path("many").mkdir()
    for k in range(logs):
        header = json.loads(first) | {"session_id": str(k), "observer": f"sim{k}"}
        Path(f"many/{k}.jsonl").write_bytes(json.dumps(header).encode() + b"\n" + rest)

    # Overlapping discs have a photograph's edges and spectrum, and no solver was tuned on them.
    y, x = (axis / (2 * side) for axis in np.ogrid[: 2 * side, : 2 * side])
    for name in "ab":
        image = np.full((2 * side, 2 * side), 0.5)
        for row, column, radius, gray in rng.random((400, 4)):
            image[(y - row) ** 2 + (x - column) ** 2 < (0.01 / (0.04 + radius)) ** 2] = (
                0.1 + 0.8 * gray
            )
        image = image.reshape(side, 2, side, 2).mean((1, 3))
        np.save(f"{name}.npy", image + rng.normal(0, 0.01, image.shape))
    models = [{"model": "energy", "scalings": [0.4, 0.9]}]
    stimuli = {"photographs": ["a.npy"], "seeds": 1, "models": models}
    stimuli |= dict.fromkeys(("width_deg", "height_deg"), side / 50)
    Path("build.toml").write_text(tomli_w.dumps({"name": "build", "stimuli": stimuli}))

    scaling, nm = rng.choice([0.2, 0.3, 0.45, 0.7, 1.0], 10_000 * n), np.arange(380, 781)
    level = np.resize(np.arange(256), 256 * n)
    bumps = {k: np.exp(-(((nm - c) / 30) ** 2)) for k, c in (("red", 615), ("green", 540), ("blue", 450))}  # fmt: skip
    tables = {
        "trials": {
            "observer": rng.integers(3 if n == 1 else 12, size=len(scaling)),
            "scaling": scaling,
            "correct": rng.random(len(scaling)) < 0.5 + 0.45 * (1 - 0.08 / scaling**2).clip(0),
        },
        "readings": {"level": level, "lum": (0.3 + 150 * (level / 255) ** 2.2) * rng.normal(1, 0.003, len(level))},
        "spectra": {"nm": nm} | bumps,
        "lights": {"nm": nm} | {f"light {k}": 2 + np.sin(nm / 50 + k) for k in range(2 * n)},
        "neurons": neural.neurons(rng, *(100, 15, 15, 10) if n > 1 else ()),
        "letters": neural.letters(rng, eccentricities=range(1, 31 if n > 1 else 5)),
        "voxels": neural.voxels(rng, 100 + 4 * n, 4 if n > 1 else 1, **neural.PUBLISHED),
    }  # fmt: skip
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(f"{name}.csv", index=False)
    today, curve = datetime.date.today(), (0.3 + 150 * np.linspace(0, 1, 256) ** 2.2).tolist()
    Path("color.toml").write_bytes(Path("rig.toml").read_bytes())
    spectra = read_spectra("spectra.csv", today).model_dump()
    luminance = {"date": today, "simulated": True, "luminance_cd_m2": curve}
    update_profile(Path("color.toml"), {"spectra": spectra, "luminance": luminance})
    gaze = {"LEFT": rng.normal([512, 384, 900], 3, (10_000, 3))}
    Path("eye.asc").write_text("".join(asc.asc_block(20_000 * k, gaze) for k in range(1, n + 1)))


def cost(arguments, folder, environment, until=None):
    """Processor seconds after any time that the process prints first, and its peak in MiB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command = [sys.executable, *arguments]
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
        ended = os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
        while until and not os.waitid(*ended):
            if any(until.glob("*.jsonl")):
                os.kill(child.pid, 9)
            time.sleep(0.02)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        # A verification that finds the display off its table ends with 1, and has done its work.
        said, started = err.read(), until and any(until.glob("*.jsonl"))
        if (child.returncode not in (0, 1) or "Traceback" in said) and not started:
            print(said[-400:], file=sys.stderr)
            return float("nan"), float("nan")
        imports = float(out.readline()) if arguments[0] == "-c" else 0
    return usage.ru_utime + usage.ru_stime - imports, usage.ru_maxrss / 1024


def row(number, job, root, environment):
    command, module, call = job
    cells = []
    for name, size in SIZES.items():
        for way in ("command", "python")[: 1 + bool(module)]:
            values = size | {"way": way, "out": f"{way}{number}"}
            arguments = ["-m", "metamerlab", *command.format(**values).split()]
            if way == "python":
                arguments = ["-c", PRELUDE.format(module=module, call=call.format(**values))]
            until = root / name / values["out"] if command.startswith("run") else None
            cells.append(cost(arguments, root / name, environment, until))
    text = "".join(f"{seconds:8.2f}{peak:6.0f}" for seconds, peak in cells)
    return f"{re.split(' --(?:out|ppd)', command)[0].strip()[:38]:40}{text}"


def main(*words):
    if words and "analyze units".startswith(words):
        words += ("stim texture-noise",)  # It makes that job's input.
    screen = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x1024x24", "-nolisten", "tcp"]
    with (
        tempfile.TemporaryDirectory() as root,
        subprocess.Popen(screen, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
            environment = os.environ | {"DISPLAY": f":{int(server.stdout.readline())}"}
            for name, size in SIZES.items():
                apart = multiprocessing.Process(
                    target=prepare, args=[Path(root, name)], kwargs=size
                )
                apart.start()
                apart.join()
            headings = (f"{size} {way}" for size in SIZES for way in ("command", "Python"))
            print(f"{'processor seconds, peak MiB':40}" + "".join(f"{h:>14}" for h in headings))
            for number, job in enumerate(JOBS):
                if job[0].startswith(words or ""):
                    print(row(number, job, Path(root), environment), flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
