"""Gabor symbols, and filling-in by confabulation (Smith & Hecht-Nielsen 2009)."""
