"""Pooling models and the synthesis of their metamers."""
