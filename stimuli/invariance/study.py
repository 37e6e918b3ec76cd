"""Training signatures and testing them: the function behind ``learn invariance``."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.learned import check_destination
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.progress import Progress
from metamerlab.stimuli.invariance.folders import list_views
from metamerlab.stimuli.invariance.orbits import KIND
from metamerlab.stimuli.invariance.recognition import (
    Array,
    Tuning,
    mirror_tuning,
    same_or_different,
)
from metamerlab.stimuli.invariance.samples import EXAMPLES, SampleComplexity, sample_complexity
from metamerlab.stimuli.invariance.training import BANDS, HEADS, SIZE_PX, Training, train

HEADLINE_DEG = 95.0
MAX_RANGES = 40


@dataclass(frozen=True)
class Study:
    """A trained model and its tests."""

    training: Training
    ranges_deg: tuple[float, ...]
    """Each is a test among the views within ± so many degrees. Only infinity, if none is known."""
    areas: dict[str, Array]
    """Each code's AUC on unseen identities, of shape (splits, ranges)."""
    tunings: dict[str, list[Tuning]]
    """Of pixel components that were learned from ``both_sides``, and from ``one_side``."""
    samples: SampleComplexity | None
    """Only with synthetic heads, since it takes nothing from a lab's images."""
    notes: tuple[str, ...]

    def summary(self) -> dict[str, object]:
        """Plain data. ``auc`` is at ±95°, or as near below that as the views go."""
        at = max(int(np.searchsorted(self.ranges_deg, HEADLINE_DEG, "right")) - 1, 0)
        known = math.isfinite(self.ranges_deg[0])
        curves = {name: area.mean(0).tolist() for name, area in self.areas.items()}
        symmetry = {
            k: float(np.mean([x.symmetry for x in v])) for k, v in self.tunings.items() if v
        }
        correct = self.samples.correct if self.samples else {}
        samples = {name: each.mean(0).tolist() for name, each in correct.items()}
        return {
            **self.training.model.training,
            "auc": {name: curve[at] for name, curve in curves.items()},
            "auc_sd": {name: float(area[:, at].std(ddof=1)) for name, area in self.areas.items()},
            "range_deg": self.ranges_deg[at] if known else None,
            "auc_by_range": {"range_deg": self.ranges_deg, **curves} if known else None,
            "mirror_symmetry": symmetry or None,
            "sample_complexity": {"examples": EXAMPLES, **samples} if samples else None,
            "notes": self.notes,
        }


def _ranges(angles_deg: list[Array]) -> list[float]:
    """From the narrowest range in which every identity has two views."""
    turned = [np.sort(abs(each)) for each in angles_deg]
    if np.isnan(turned[0]).any():
        return [math.inf]
    ranges = np.unique(np.concatenate(turned))
    if len(ranges) > MAX_RANGES:
        ranges = np.unique(np.ceil(ranges / 5) * 5)
    return [float(x) for x in ranges if x >= max(each[1] for each in turned)]


def learn_invariance(
    source: Path | str | None = None,
    *,
    out: Path | str | None = None,
    seed: int = 0,
    heads: int | None = None,
    size_px: int = SIZE_PX,
    scales: int = BANDS,
    encoding: Encoding = "auto",
    progress: Progress | None = None,
) -> Study:
    """Learn every identity's templates, and test signatures on identities that they leave out.

    Parameters
    ----------
    source
        A folder of identities and views, or a table that lists them. By default, synthetic heads.
    out
        Where to store the model.
    seed
        Of the heads, of Oja's rule, and of the splits and pairs.
    heads
        How many to render. 40 by default.
    size_px, scales
        Images are scaled to fit in a square of this side, and C1 has this many bands.
    progress
        Called with the identities done, and their number.
    """
    if source is not None and heads is not None:
        raise InputError("--heads is for synthetic heads. Leave out either it or the folder.")
    if out:
        check_destination(Path(out), KIND)
    listed = None if source is None else list_views(source)
    rng = np.random.default_rng(seed)
    training = train(
        listed or (HEADS if heads is None else heads),
        rng=rng,
        size_px=size_px,
        bands=scales,
        encoding=encoding,
        progress=progress,
    )
    if out:
        training.model.write(out)
    ranges = _ranges(training.angles_deg)
    areas = same_or_different(training.model.templates, training.angles_deg, ranges, rng)
    pairs = list(pairwise(zip(training.pictures, training.angles_deg, strict=False)))
    tunings = {
        name: [x for a, b in pairs if (x := mirror_tuning(*a, *b, one_side=name == "one_side"))]
        for name in ("both_sides", "one_side")
    }
    samples = None if listed else sample_complexity(rng)
    return Study(training, tuple(ranges), areas, tunings, samples, listed.notes if listed else ())
