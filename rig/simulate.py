"""A simulated observer does a whole protocol, through the real loop on a virtual clock."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment import flaws
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.rig.backends.simulated_eye import Eye, SimulatedTracker
from metamerlab.rig.checks import preflight
from metamerlab.rig.checks.visibility import refuse_identical_pairs
from metamerlab.rig.devices import Devices, Tracker
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Observer, Perceiving, SimulatedResponder, Weibull
from metamerlab.rig.observers.parametric import usual_criterion
from metamerlab.rig.session import SessionLoop
from metamerlab.rig.session.course import due, new_header
from metamerlab.rig.session.logbook import Logbook, observer_id
from metamerlab.rig.session.status import Operator


def simulate(
    protocol: Path | str,
    observer: Observer,
    out: Path | str,
    *,
    seed: int = 0,
    name: str | None = None,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    eye: Eye | None = None,
    operator: Operator | None = None,
) -> list[Path]:
    """Write one log for each session into `out`, marked simulated, and return their paths.

    Parameters
    ----------
    observer
        ``Parametric(critical_scaling, gain)``, ``Weibull(threshold, slope)``, or
        ``Perceiving(perceive)`` for a model.
    seed
        Fixes the schedule, the gaze and the answers.
    name
        The observer's id in the logs. Made from the parameters and the seed if None.
    """
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    operator = operator or Operator()
    design = read_protocol(protocol)
    form = design.task.form
    if form.has_criterion and not isinstance(observer, Perceiving) and observer.criterion is None:
        observer = replace(observer, criterion=usual_criterion(form.kind))  # So that it is logged.
    name = observer_id(name or f"sim-{_label(observer)}-{seed}")
    book = Logbook(Path(out), name, design, Path(protocol).parent, simulated=True)
    with open_experiment(protocol, rig, stimuli, book.begun) as experiment:
        refuse_identical_pairs(experiment)
        settings, profile, selection = experiment.protocol, experiment.profile, experiment.selection
        refresh_hz = profile.screen.refresh_hz
        warnings = flaws.unconverged(selection) + flaws.near_copies(selection)
        warnings += preflight.spoiled_by_display(experiment)
        warnings += preflight.duration_faults(settings, refresh_hz)
        warnings += experiment.notices
        for warning in warnings:
            operator.warn(warning)
        with book.locked():
            for _ in range(settings.blocks.sessions):
                header = new_header(
                    experiment,
                    book,
                    seed,
                    simulated=True,
                    pilot=False,
                    simulated_observer=observer.description,
                ).model_copy(update={"warnings": tuple(warnings)})
                if (course := due(experiment, book, header)) is None:
                    break
                eye_rng, answer_rng = course.generator().spawn(2)
                display = VirtualDisplay(profile.screen)
                tracker = Tracker()
                if settings.fixation.tracked:
                    tracker = SimulatedTracker(experiment.layout, display.now_s, eye_rng, eye=eye)
                responder = SimulatedResponder(observer, experiment, display, answer_rng)
                devices = Devices(display, tracker, responder)
                SessionLoop(course, devices, operator, refresh_hz=refresh_hz, real_time=False).run()
        return [book.path(n) for n in range(1, settings.blocks.sessions + 1)]


def _label(observer: Observer) -> str:
    """Observers with other parameters have other labels."""
    if isinstance(observer, Perceiving):
        return "model"
    digest = short_digest(observer.description)[:6]
    if isinstance(observer, Weibull):
        return f"weibull-{digest}"
    critical, gain = observer.critical_scaling, observer.gain
    if isinstance(critical, Mapping) or isinstance(gain, Mapping) or observer.criterion is not None:
        return digest
    return f"s{critical:.4g}-g{gain:.4g}".replace("+", "")
