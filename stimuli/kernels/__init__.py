"""Compiled CPU forms of primitives that also exist, and are tested, in plain torch."""
