"""Eye-tracker recordings: reading ASC, EDF and our sessions, and judging their quality."""
