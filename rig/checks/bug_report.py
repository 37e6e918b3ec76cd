"""The one file that an acceptance run leaves. It holds no gaze sample, and nobody's name."""

import datetime
import json
import platform
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from metamerlab.formats.files import replacing
from metamerlab.formats.profile import RigProfile
from metamerlab.version import __version__

PACKAGES = ("numpy", "pillow", "psychopy-lib", "pyglet", "pyserial", "sr-research-pylink")
EVERY_FRAME = frozenset({"drain", "getFloatData"})
"""These return gaze, so only the type of their result is kept."""
MAX_CALLS = 2000
"""Distinct ones. A sound run has about a hundred."""


class BugReport:
    """Gathers facts as the run goes, so that it can be written whenever that ends."""

    def __init__(self, profile: RigProfile) -> None:
        versions = {"metamerlab": __version__, "python": platform.python_version()}
        for name in PACKAGES:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
        self.facts: dict[str, Any] = {
            "format": "metamerlab-acceptance",
            "version": 1,
            "date": datetime.date.today().isoformat(),
            "system": platform.platform(),
            "versions": versions,
            "rig": profile.name,
            "screen": profile.screen.model_dump(mode="json"),
            "keys": profile.keys.model_dump(mode="json"),
            # A plug-in's options may hold a license key.
            "tracker": profile.tracker.model_dump(mode="json", exclude={"options"}),
            "triggers": profile.triggers.model_dump(mode="json"),
        }
        self._calls: dict[tuple[str, str], dict[str, Any]] = {}

    def watch(self, device: object, label: str) -> Any:
        """A stand-in for `device`, which notes how each call of it comes out."""
        return _Watched(device, label, self._note)

    def crashed(self, error: BaseException) -> None:
        """Keep the places through which an error came."""
        self.facts["traceback"] = [
            f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)
        ]

    def write(self, path: Path) -> None:
        """As JSON, with the calls in the order in which each first came out that way."""
        facts = self.facts | {"calls": list(self._calls.values())}
        text = json.dumps(facts, indent=1, ensure_ascii=False)
        home = Path.home()
        if home.name:  # It is named after the user. Windows's backslashes may be escaped twice.
            for slash in ("\\" * 4, "\\" * 2, "/"):
                text = text.replace(home.as_posix().replace("/", slash), "~")
        with replacing(path) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")

    def _note(self, call: str, outcome: str, seconds: float) -> None:
        if (call, outcome) not in self._calls:
            if len(self._calls) >= MAX_CALLS:
                return
            self._calls[call, outcome] = {"call": call, "outcome": outcome, "times": 0}
        row = self._calls[call, outcome]
        row["times"] += 1
        row["slowest_ms"] = max(row.get("slowest_ms", 0), round(1000 * seconds, 3))


class _Watched:
    def __init__(self, device: object, label: str, note: Callable[[str, str, float], None]) -> None:
        self._device = device
        self._label = label
        self._note = note

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._device, name)

        def watched(*arguments: object) -> Any:
            shown = [item.name if isinstance(item, Path) else item for item in arguments]
            call = f"{self._label}.{name}({', '.join(map(repr, shown))})"
            began_s = time.perf_counter()
            try:
                result = method(*arguments)
            except BaseException as error:
                self._note(call, f"raised {error!r}", time.perf_counter() - began_s)
                raise
            outcome = type(result).__name__ if name in EVERY_FRAME else repr(result)[:1000]
            self._note(call, outcome, time.perf_counter() - began_s)
            return result

        return watched
