"""Gabor symbols and confabulation, after Smith's talk "Building a Visual Hierarchy" (2009)."""
