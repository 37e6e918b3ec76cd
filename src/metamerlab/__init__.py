"""Synthesize metamers, show them under gaze control, and fit the critical scaling.

Each function here is a verb of the ``metamerlab`` command, and its keywords are that verb's
options. Nothing is loaded until a name is used.
"""

import importlib
from typing import TYPE_CHECKING

from metamerlab.errors import InputError, naming_extras
from metamerlab.version import __version__

if TYPE_CHECKING:  # For editors, which do not run `__getattr__`.
    from metamerlab.analysis.pages.browse import write_browser as browse
    from metamerlab.analysis.pages.report import write_report as report
    from metamerlab.analysis.results import analyze as fit
    from metamerlab.analysis.trials import trial_table as trials
    from metamerlab.formats.inspection import inspect
    from metamerlab.geometry import Geometry
    from metamerlab.rig.acceptance import acceptance
    from metamerlab.stimuli.diff import diff, statistics
    from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
    from metamerlab.stimuli.single import metamer
    from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows
    from metamerlab.workflows.build import build
    from metamerlab.workflows.calibrate import calibrate, measure_display, verify_display
    from metamerlab.workflows.check import check
    from metamerlab.workflows.demo import demo
    from metamerlab.workflows.exchange.importing import import_stimuli
    from metamerlab.workflows.export import export, gaze
    from metamerlab.workflows.init import init
    from metamerlab.workflows.plan import plan
    from metamerlab.workflows.run import run
    from metamerlab.workflows.simulate import simulate
    from metamerlab.workflows.status import status

__all__ = [
    "EnergyModel", "FoveatedWindows", "Geometry", "InputError", "LuminanceModel", "TextureModel",
    "UniformWindows", "__version__", "acceptance", "browse", "build", "calibrate", "check", "demo",
    "diff", "export", "fit", "gaze", "import_stimuli", "init", "inspect", "measure_display",
    "metamer", "plan", "report", "run", "simulate", "statistics", "status", "trials",
    "verify_display",
]  # fmt: skip
_HOMES = {
    "metamer": "stimuli.single.metamer",
    "LuminanceModel": "stimuli.models.LuminanceModel",
    "EnergyModel": "stimuli.models.EnergyModel",
    "TextureModel": "stimuli.models.TextureModel",
    "FoveatedWindows": "stimuli.windows.FoveatedWindows",
    "UniformWindows": "stimuli.windows.UniformWindows",
    "Geometry": "geometry.Geometry",
    "demo": "workflows.demo.demo",
    "init": "workflows.init.init",
    "plan": "workflows.plan.plan",
    "check": "workflows.check.check",
    "build": "workflows.build.build",
    "browse": "analysis.pages.browse.write_browser",
    "measure_display": "workflows.calibrate.measure_display",
    "calibrate": "workflows.calibrate.calibrate",
    "verify_display": "workflows.calibrate.verify_display",
    "run": "workflows.run.run",
    "simulate": "workflows.simulate.simulate",
    "trials": "analysis.trials.trial_table",
    "gaze": "workflows.export.gaze",
    "fit": "analysis.results.analyze",
    "report": "analysis.pages.report.write_report",
    "export": "workflows.export.export",
    "diff": "stimuli.diff.diff",
    "statistics": "stimuli.diff.statistics",
    "import_stimuli": "workflows.exchange.importing.import_stimuli",
    "status": "workflows.status.status",
    "acceptance": "rig.acceptance.acceptance",
    "inspect": "formats.inspection.inspect",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Else a type checker would accept any name, however misspelled.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'metamerlab' has no attribute '{name}'")
        module, _, attribute = _HOMES[name].rpartition(".")
        with naming_extras():
            found = getattr(importlib.import_module(f"metamerlab.{module}"), attribute)
        if not isinstance(found, type):
            found = naming_extras()(found)  # A function may import more as it runs.
            found.__module__ = __name__  # Where `pickle` will look for it.
            found.__name__ = found.__qualname__ = name
        globals()[name] = found
        return found
