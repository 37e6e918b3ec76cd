"""Synthesize metamers, show them under gaze control, and fit the critical scaling."""

__version__ = "0.2.0"
