"""A small protocol, profile and noise set for the rig's tests."""

import tomli_w

from support.sets import noise_set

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
