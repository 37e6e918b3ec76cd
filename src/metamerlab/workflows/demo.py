"""The whole loop, on embedded photographs, with a simulated observer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.pages.report import write_report
from metamerlab.analysis.results.summary import describe, records
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.rig.observers import Parametric
from metamerlab.rig.preview import preview
from metamerlab.rig.session.status import Operator
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.build import build
from metamerlab.workflows.init import SHIPPED, copy_shipped

OBSERVER = Parametric(critical_scaling=0.26, gain=4)
"""At the critical scaling that Freeman & Simoncelli (2011) found for the energy model."""
FILES = {"protocol.toml": "demo.toml", "rig.toml": "demo/rig.toml"}

Stage = Callable[[str], AbstractContextManager[Progress]]
"""Given a stage's name, yields its ``progress(done, total)`` callback."""


@dataclass(frozen=True)
class Demo:
    """What the demo found."""

    fits: tuple[Fit, ...]
    """One for each condition. The observer is the same in both."""
    report: Path

    def summary(self) -> dict[str, object]:
        """The result as plain data, led by the first fit."""
        return {
            "simulated": True,
            "true_critical_scaling": OBSERVER.critical_scaling,
            "critical_scaling": self.fits[0].critical_scaling,
            "critical_scaling_interval": self.fits[0].critical_scaling_interval,
            "n_trials": self.fits[0].n_trials,
            "fits": records(self.fits),
            "report": self.report,
        }

    def __repr__(self) -> str:
        truth = f"The simulated observer's critical scaling is {OBSERVER.critical_scaling}."
        return "\n".join([f"{truth} The fits:", *map(describe, self.fits), f"Open {self.report}"])


def _silent(_: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


def demo(out: Path | str, stage: Stage = _silent) -> Demo:
    """Build, show a few trials in a window, simulate the whole protocol, fit, and write a report.

    A second call on the same folder reuses what the first left.
    """
    folder = Path(out)
    for name, shipped in FILES.items():
        path = folder / name
        if path.exists() and path.read_bytes() != (SHIPPED / shipped).read_bytes():
            raise InputError(f"{path}: this is not the demo's own. Choose another folder.")
    for name, shipped in FILES.items():
        copy_shipped(shipped, folder / name)
    protocol, rig, stimuli = folder / "protocol.toml", folder / "rig.toml", folder / "stimuli.h5"
    with stage("Energy metamers") as progress:
        build(protocol, progress=progress)
    with stage("Texture metamer") as progress:
        build(SHIPPED / "demo" / "texture.toml", rig=rig, stimuli=stimuli, progress=progress)
    with stage("Trials in a window") as progress:
        progress(0, 1)
        preview(protocol, folder / "pilot")
        progress(1, 1)
    with stage("Simulated trials") as progress:
        operator = Operator(progress=lambda status: progress(status.done, status.total))
        simulate(protocol, OBSERVER, folder / "sessions", seed=0, operator=operator)
    report = write_report(folder / "sessions", folder / "report.html")
    return Demo(tuple(fit for fit in report.fits if isinstance(fit, Fit)), report.path)
