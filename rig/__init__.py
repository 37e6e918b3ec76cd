"""Presentation: the schedule, the trial machine, and the devices that carry it out."""
