"""A five-minute run with someone in the chair, which shows whether a rig's hardware works."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment.layout import Layout, lay_out
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol
from metamerlab.rig.backends.hardware import Hardware
from metamerlab.rig.backends.keyboard import Keyboard
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.checks.bug_report import BugReport
from metamerlab.rig.checks.live import ONE_LINE_EACH, AcceptanceChecks, Finding
from metamerlab.rig.devices import Devices, Tracker
from metamerlab.rig.run import open_tracker
from metamerlab.rig.trial.waits import Quit


@dataclass(frozen=True)
class Acceptance:
    """What an acceptance run found, and the file to send with a bug report."""

    findings: tuple[Finding, ...]
    file: Path

    @property
    def passed(self) -> bool:
        """Whether every check did."""
        return all(finding.passed for finding in self.findings)

    def __repr__(self) -> str:
        lines = [f"{'pass' if f.passed else 'FAIL'}  {f.name}: {f.detail}" for f in self.findings]
        return "\n".join([*lines, f"To report a fault, send {self.file}. It holds no gaze."])


def acceptance(
    protocol: Path | str,
    rig: Path | str | None = None,
    out: Path | str | None = None,
    *,
    allow_code: bool = False,
) -> Acceptance:
    """Check the display, keys, triggers and tracker. It needs no stimulus set.

    However it ends, it leaves one file in `out`, which is ``acceptance`` beside the protocol if
    None. `allow_code` runs the own tracker or the hook that the rig profile names.
    """
    settings = read_protocol(protocol)
    profile = read_profile(profile_path(protocol, rig))
    layout = lay_out(settings.stimuli, profile.screen)
    hardware = Hardware(profile, tracked=True, allow_code=allow_code)
    folder = Path(out) if out else Path(protocol).with_name("acceptance")
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{datetime.datetime.now():%Y-%m-%d-%H%M%S}.json"
    report = BugReport(profile)
    findings: list[Finding] = []
    try:
        for finding in _findings(settings, profile, layout, hardware, report, folder):
            findings.append(finding)  # One by one, to keep those before a failure.
    except (Quit, KeyboardInterrupt):
        findings.append(Finding("run", False, "It was quit before the end."))
    except InputError as error:
        findings.append(Finding("run", False, str(error)))
    except ModuleNotFoundError as error:
        findings.append(Finding("run", False, str(error)))
        raise  # The command names the extra that brings it.
    except Exception as error:
        findings.append(Finding("run", False, f"It crashed: {error!r}"))
        report.crashed(error)
    finally:
        report.facts["findings"] = [finding._asdict() for finding in findings]
        report.write(file)
    return Acceptance(tuple(findings), file)


def _findings(
    protocol: Protocol,
    profile: RigProfile,
    layout: Layout,
    hardware: Hardware,
    report: BugReport,
    folder: Path,
) -> Iterator[Finding]:
    with ExitStack() as stack:
        display = stack.enter_context(closing(WindowDisplay(profile.screen)))
        report.facts["display"] = display.describe()
        devices = Devices(display, Tracker(), Keyboard(display, profile.keys))
        checks = AcceptanceChecks(protocol, profile, layout, devices)
        report.facts["timing"] = checks.timing
        yield from checks.display_and_keys()
        if profile.triggers.kind != "none" or profile.triggers.hook:
            with hardware.open_triggers(ONE_LINE_EACH, display.now_s) as triggers:
                yield checks.triggers(triggers)
        if protocol.triggers.wait_for_scanner:
            yield checks.scanner()
        if profile.tracker.kind != "none":
            watch = partial(report.watch, label="pylink")
            rng = np.random.default_rng(0)
            own = hardware.own_tracker
            tracker = open_tracker(profile, layout, display, devices.responder, rng, own, watch)
            watched = stack.enter_context(closing(report.watch(tracker, "tracker")))
            checks = AcceptanceChecks(protocol, profile, layout, replace(devices, tracker=watched))
            report.facts["timing_while_tracking"] = checks.timing
            yield from checks.tracker(folder)
