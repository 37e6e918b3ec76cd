"""A small study of attention, with short gaps so that it is quick to simulate."""

from support.behavior import PROTOCOL

ATTENTION = (
    PROTOCOL.replace('"200 ms"', '"uncued"')
    .replace('"400 ms"\nstimulus_ms = 400', '"cued"\ncue = "cued"')
    .replace("width_deg = 2\nheight_deg = 1.5", "width_deg = 8\nheight_deg = 8")
    .replace("repeats = 30", "repeats = 8")
    + "[analysis]\nlapse = 0.02\n"
    + "[timing]\ngaps_ms = [50, 50]\n[cue]\nduration_ms = 50\ngap_ms = 50\n"
)
