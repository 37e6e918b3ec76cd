"""Apart from the front door, so that any module can read it without importing upward."""

__version__ = "0.3.0"
