"""The files that the stages exchange."""
