"""Compiled forms of primitives that also exist, and are tested, in plain torch.

numba compiles them for a CPU, and Triton for a GPU. Without either, the plain forms run.
"""
