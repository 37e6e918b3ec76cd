"""Simulated recordings in the layout of edf2asc."""

import numpy as np


def asc_block(start_ms, eyes, rate_hz=1000):
    """One recording block. `eyes` maps LEFT or RIGHT to rows of x, y and pupil, NaN if lost."""
    names, values = "\t".join(eyes), np.hstack(list(eyes.values()))
    stamps = (start_ms + np.arange(len(values)) * 1000 / rate_hz).astype(int)
    lines = [
        f"START\t{start_ms} \t{names}\tSAMPLES\tEVENTS",
        f"SAMPLES\tGAZE\t{names}\tRATE\t{rate_hz:7.2f}\tTRACKING\tCR\tFILTER\t2",
    ]
    for stamp, row in zip(stamps, values, strict=True):
        cells = ("   ." if np.isnan(value) else f"{value:7.1f}" for value in row)
        lines.append("\t".join([str(stamp), *cells, "..."]))
    lines.append(f"END\t{stamps[-1]} \tSAMPLES\tEVENTS\tRES\t  40.00\t  40.00\n")
    return "\n".join(lines)
