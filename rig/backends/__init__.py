"""Displays, trackers and responders, real and simulated. Only these import PsychoPy or pylink."""
