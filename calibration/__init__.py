"""Measuring a display, and driving it in linear luminance."""
