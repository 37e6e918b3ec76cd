"""What a protocol means: its design, the stimuli that it selects, its aperture and its cue."""
