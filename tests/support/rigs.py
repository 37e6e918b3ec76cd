"""A small protocol, profile and noise set for the rig's tests, and a session to run them in."""

import json
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import h5py
import tomli_w

from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet, pixel_hash, write_set
from metamerlab.rig.backends.simulated_eye import Eye, SimulatedTracker
from metamerlab.rig.devices import Devices, Tracker
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Parametric, SimulatedResponder
from metamerlab.rig.session import SessionLoop
from metamerlab.rig.session.course import due, new_header
from metamerlab.rig.session.logbook import Logbook
from metamerlab.rig.session.status import Operator
from support.sets import noise_set

STEADY = Eye(blinks_per_s=0, breaks_per_s=0)
SCREEN = {
    "width_px": 320,
    "height_px": 240,
    "width_cm": 32.0,
    "height_cm": 24.0,
    "distance_cm": 57.0,
    "refresh_hz": 60.0,
    "full_screen": False,
}
STIMULI = {
    "photographs": ["skimage:camera", "skimage:brick"],
    "width_deg": 12.1,
    "height_deg": 9.9,
    "seeds": 3,
    "models": [{"model": "energy", "scalings": [0.25, 0.5, 1.0]}],
}
QUICK = {"gaps_ms": [50, 100], "intertrial_ms": 0}
CONFIDENCE = {"name": "sure", "asks": "rating", "text": "Sure?", "alternatives": [*"1234"]}


def write_experiment(folder, profile=None, stimuli=None, built=None, **sections):
    """Write protocol.toml, rig.toml and stimuli.h5. Sections are merged over small defaults."""
    profile = {"tracker": {"kind": "simulated"}} | (profile or {})
    profile["screen"] = SCREEN | profile.get("screen", {})
    protocol = {"name": "test", "stimuli": STIMULI | (stimuli or {}), "blocks": {"repeats": 2}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rig.toml").write_text(tomli_w.dumps(profile), encoding="utf-8")
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol | sections), encoding="utf-8")
    noise_set(folder / "protocol.toml", **(built or {}))
    return folder / "protocol.toml"


def repaint(path, paint):
    """Rewrite a set with `paint(stimulus, image)` as each image."""
    with StimulusSet(path) as stored:
        header, notes = stored.header, stored.notes()
        images = {k: paint(s, stored.image(k)).astype("f4") for k, s in stored.stimuli.items()}
        rows = [
            s.model_copy(update={"pixel_sha256": pixel_hash(images[k])})
            for k, s in stored.stimuli.items()
        ]
    write_set(path, header, rows, lambda s: images[s.id], notes)


def flip_a_bit(path, row):
    """Damage one image of a set in place, and return its id."""
    with h5py.File(path, "r+", locking=False) as file:
        image = file["images"][row]
        image.view("u4")[3, 4] ^= 1
        file["images"][row] = image
        return json.loads(file["index"][row])["id"]


class Recorder(VirtualDisplay):
    """Keeps each scene that it showed, with the time."""

    def __init__(self, screen, late=()):
        super().__init__(screen, late)
        self.shown = []

    def show(self, scene):
        self.shown.append((scene, super().show(scene)))
        return self.shown[-1][1]

    def texts(self):
        return [scene.text for scene, _ in self.shown if scene.text]


@contextmanager
def bench(protocol, display=Recorder, observer=None, folder="sessions", amendment=None, **about):
    """The parts of a session on a virtual clock. Swap any, then call `.run()`."""
    observer = observer or Parametric(0.4, 4)
    with open_experiment(protocol) as experiment:
        book = Logbook(
            protocol.with_name(folder), "AB", experiment.protocol, protocol.parent, simulated=True
        )
        with book.locked():
            header = new_header(
                experiment, book, 5, simulated=True, pilot=False, simulated_observer=None, **about
            )
            course = due(experiment, book, header, amendment)
            screen = display(experiment.profile.screen)
            rng = course.generator()
            eye = SimulatedTracker(experiment.layout, screen.now_s, rng, eye=STEADY)
            parts = SimpleNamespace(
                experiment=experiment,
                display=screen,
                tracker=eye if experiment.protocol.fixation.tracked else Tracker(),
                responder=SimulatedResponder(observer, experiment, screen, rng),
                warnings=[],
                progress=lambda status: None,
                log=course.path,
            )

            def eyelink(patch, gaze=None, rate_hz=250):
                """Put the real adapter, over the fake, in the tracker's place."""
                from metamerlab.rig.backends.eyelink import EyeLinkTracker
                from support.fake_eyelink import ADDRESS, FakeEyeLink

                gaze = gaze or (lambda _: (None, (*experiment.layout.fixation_px, 900)))
                fake = FakeEyeLink(protocol.with_name("host"), screen, gaze, rate_hz).install(patch)
                settings = TrackerSettings(kind="eyelink", address=ADDRESS)
                parts.tracker = EyeLinkTracker(settings, experiment.layout, screen, parts.responder)
                return fake

            def run(max_trials=None, real_time=False):
                devices = Devices(screen, parts.tracker, parts.responder)
                operator = Operator(parts.progress, parts.warnings.append)
                refresh_hz = experiment.profile.screen.refresh_hz
                loop = SessionLoop(
                    course, devices, operator, refresh_hz=refresh_hz, real_time=real_time
                )
                parts.status = loop.run(max_trials)
                return read_session(course.path)

            parts.eyelink, parts.run = eyelink, run
            yield parts


def design_counts(attempts):
    """Completed trials in each cell."""
    done = [a for a in attempts if a.outcome == "completed" and not (a.practice or a.catch)]
    return Counter((a.condition, a.comparison, a.image, a.scaling, a.answer) for a in done)
