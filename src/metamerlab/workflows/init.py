"""Starting an experiment from a shipped protocol."""

from dataclasses import dataclass
from pathlib import Path

from metamerlab import protocols
from metamerlab.errors import InputError
from metamerlab.experiment.layout import fitting_distance_cm
from metamerlab.formats.files import replacing
from metamerlab.formats.profile import read_profile, update_profile
from metamerlab.formats.protocol import read_protocol

SHIPPED = Path(protocols.__file__).parent
FAINT_MAKERS = ("eigendistortions",)
"""Their thresholds lie below one of a display's 256 levels."""


@dataclass(frozen=True)
class Started:
    """What `init` left."""

    protocol: Path
    rig: Path
    photographs: tuple[Path, ...]
    """Folders to put photographs in."""
    distance_cm: float | None
    """The viewing distance put in the new profile, if the stimuli needed a shorter one."""
    dithered: bool
    """Whether dither was turned on in the new profile, for stimuli fainter than one level."""

    def __repr__(self) -> str:
        lines = [f"Wrote {self.protocol}. Describe your own screen in {self.rig}."]
        if self.distance_cm:
            lines.append(
                f"To fit the example screen, its distance is set to {self.distance_cm:g} cm."
            )
        if self.dithered:
            lines.append(
                "Its dither is on, as these stimuli are fainter than one of the 256 levels."
            )
        return "\n".join(lines + [f"Put your photographs in {path}." for path in self.photographs])


def shipped_protocols() -> list[str]:
    """The names that `init` takes."""
    return sorted(path.stem for path in SHIPPED.glob("*.toml") if path.stem != "rig")


def copy_shipped(name: str, destination: Path) -> None:
    """Copy a shipped file, without its permissions, which may be read-only."""
    with replacing(destination) as temporary:
        temporary.write_bytes((SHIPPED / name).read_bytes())


def init(folder: Path | str | None = None, name: str | None = None) -> Started:
    """Copy a shipped protocol into `folder`, and an example rig profile unless one is there."""
    if folder is None:
        raise InputError("Name a folder for the study, as in: metamerlab init study --from demo")
    protocol, rig = Path(folder) / "protocol.toml", Path(folder) / "rig.toml"
    if name is None:
        raise InputError(f"Name a protocol with --from: {', '.join(shipped_protocols())}.")
    if name not in shipped_protocols():
        raise InputError(f"No protocol is named '{name}'. Use {', '.join(shipped_protocols())}.")
    if protocol.exists():
        raise InputError(f"{protocol}: already exists. Choose another folder.")
    copy_shipped(f"{name}.toml", protocol)
    settings = read_protocol(protocol).stimuli
    moved_cm = None
    dithered = not rig.exists() and settings.maker in FAINT_MAKERS
    if not rig.exists():
        copy_shipped("rig.toml", rig)
        screen = read_profile(rig).screen
        if (fitting_cm := fitting_distance_cm(settings, screen)) < screen.distance_cm:
            moved_cm = fitting_cm
            update_profile(rig, {"screen": {"distance_cm": moved_cm}})
    if dithered:
        update_profile(rig, {"screen": {"dither": True}})
    own = tuple(Path(folder) / entry for entry in settings.photographs if ":" not in entry)
    for path in own:
        path.mkdir(exist_ok=True)
    return Started(protocol, rig, own, moved_cm, dithered)


def prepare_profile(rig: Path, screen: dict[str, float]) -> list[str]:
    """Start a profile from the example if there is none. Return warnings about its geometry.

    `screen` holds what a PsychoPy monitor says of it.
    """
    if rig.exists():
        ours = read_profile(rig).screen.model_dump()
        return [
            f"PsychoPy has {key} = {value:g}. The profile's {ours[key]:g} was kept."
            for key, value in screen.items()
            if abs(value / ours[key] - 1) > 0.01
        ]
    with replacing(rig) as temporary:
        copy_shipped("rig.toml", temporary)
        if screen:
            update_profile(temporary, {"screen": screen})
    made_up = "refresh rate is" if screen else "size, distance and refresh rate are"
    return [f"{rig} is new, and its screen's {made_up} an example. Edit [screen] before use."]
