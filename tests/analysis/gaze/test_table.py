"""Gaze as a table, in degrees from fixation."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import metamerlab as ml
from metamerlab.analysis.gaze.quality import gaze_quality
from metamerlab.analysis.gaze.read import read_recording
from metamerlab.formats.session import read_session

LOG = Path(__file__).parents[2] / "formats/released/0.2.0/sessions/sub-sim_metamers_ses-01.jsonl"


def test_samples_have_their_phase_and_the_distances_that_the_rig_logged():
    samples, session = ml.gaze(LOG).dropna(), read_session(LOG)
    x0, y0 = session.header.fixation_px
    assert (np.sign(samples["x_deg"]) == np.sign(samples["x_px"] - x0)).all()
    assert (np.sign(samples["y_deg"]) == np.sign(y0 - samples["y_px"])).all()
    attempt = next(a for a in session.attempts if a.outcome == "completed")
    own = samples.query("trial == @attempt.trial and attempt == @attempt.attempt")
    held = own[(own["time_ms"] / 1000).between(*attempt.enforced_s)]
    furthest = np.hypot(held["x_deg"], held["y_deg"]).max()
    assert furthest == pytest.approx(attempt.gaze.max_deviation_deg, abs=0.01)
    step_ms = own["time_ms"].diff().median()
    shown_ms = own.query("phase == 'stimulus'").groupby("step").size() * step_ms
    assert shown_ms.tolist() == pytest.approx(attempt.shown_ms, abs=step_ms)


def test_quality_has_a_table_and_plots():
    quality = gaze_quality(read_recording(LOG))
    assert quality.table()["samples"].sum() == len(ml.gaze(LOG))
    assert "simulated" in quality.plot(Figure().subplots(), "precision").get_xlabel()
