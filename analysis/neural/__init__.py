"""Analyses of responses to the classic stimuli: neurons, voxels and crowding thresholds."""
