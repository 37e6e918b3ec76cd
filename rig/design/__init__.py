"""Which trials there are, and in what order they come."""
