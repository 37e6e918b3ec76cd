"""The parts of a rig profile that describe the tracker and the keys."""

from typing import Literal

from metamerlab.formats.schema import Record


class TrackerSettings(Record):
    """The eye tracker. There is no default address."""

    kind: Literal["eyelink", "mouse", "simulated", "none"] = "none"
    address: str | None = None


class KeySettings(Record):
    """The keys that observer and operator press."""
