"""Discrimination metrics that are learned from the statistics of stimuli, without torch."""
