"""What a signature is good for: telling unseen identities apart, and its tuning to the view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metamerlab.stimuli.invariance.orbits import Rows, principal_components, signatures

Array = NDArray[np.float64]
PAIRS = 3000
"""Of each kind, same and different, for each split and range."""
SPLITS = 8
MAX_UNSEEN = 12
FEWER_COMPONENTS = (4, 15)
TUNED_COMPONENTS = 4


def area_under_roc(same: Array, different: Array) -> float:
    """The chance that a same pair scores above a different one. A tie counts half."""
    ordered = np.sort(different)
    below = np.searchsorted(ordered, same, "left") + np.searchsorted(ordered, same, "right")
    return float(below.mean() / (2 * len(ordered)))


def shuffled(orbits: Sequence[Rows], rng: np.random.Generator) -> list[Rows]:
    """Orbits of the same sizes, dealt at random from everybody's views."""
    ends = np.cumsum([len(orbit) for orbit in orbits])
    return np.split(rng.permutation(np.concatenate(orbits)), ends[:-1])


def shuffled_by_angle(orbits: Sequence[Rows], rng: np.random.Generator) -> list[Rows]:
    """Orbits whose n-th views are dealt anew: each spans the angles, but is no one identity."""
    dealt = [orbit.copy() for orbit in orbits]
    for view in range(max(map(len, orbits))):
        having = [k for k, orbit in enumerate(orbits) if len(orbit) > view]
        for to, source in zip(having, rng.permutation(having), strict=True):
            dealt[to][view] = orbits[source][view]
    return dealt


def _pairs(identity: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """Of shape (same or different, 2, `PAIRS`), from sorted labels. No image meets itself.

    The stranger has the mate's place among its views, so that the angles give nothing away.
    """
    start, stop = (np.searchsorted(identity, identity, side) for side in ("left", "right"))
    count = stop - start
    first = rng.integers(len(identity), size=PAIRS)
    mate = start[first] + (first - start[first] + rng.integers(1, count[first])) % count[first]
    stranger = (stop[first] + rng.integers(len(identity) - count[first])) % len(identity)
    stranger = start[stranger] + (mate - start[mate]) * count[stranger] // count[mate]
    return np.array([[first, mate], [first, stranger]])


def same_or_different(
    templates: Mapping[str, Sequence[Rows]],
    angles_deg: Sequence[Array],
    ranges_deg: Sequence[float],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Each code's AUC by cosine similarity, of shape (splits, ranges).

    Each split tests a third of the identities, at most 12, with the templates of the others.
    Every identity must have two views within each range.
    """
    orbits = templates["views"]
    areas = dict[str, Array]()
    for split in range(SPLITS):
        order = rng.permutation(len(orbits))
        unseen, known = np.split(order, [min(max(len(order) // 3, 2), MAX_UNSEEN)])
        books = {name: [each[k] for k in known] for name, each in templates.items()}
        books |= {f"pca:{r}": [rows[:r] for rows in books["pca"]] for r in FEWER_COMPONENTS}
        books["shuffled"] = shuffled(books["views"], rng)
        books["shuffled_by_angle"] = shuffled_by_angle(books["views"], rng)
        c1 = np.concatenate([orbits[k] for k in unseen])
        identity = np.repeat(np.arange(len(unseen)), [len(orbits[k]) for k in unseen])
        turned = abs(np.concatenate([angles_deg[k] for k in unseen]))
        within = [np.flatnonzero(~(turned > limit)) for limit in ranges_deg]
        drawn = [_pairs(identity[shown], rng) for shown in within]
        for name, code in ({"c1": c1} | {k: signatures(c1, x) for k, x in books.items()}).items():
            # Signatures are nearly parallel, so their cosines need double precision.
            unit = code.astype(float)
            unit /= np.linalg.norm(unit, axis=1, keepdims=True)
            cosines = unit @ unit.T
            area = areas.setdefault(name, np.empty((SPLITS, len(ranges_deg))))
            for k, (shown, pairs) in enumerate(zip(within, drawn, strict=True)):
                area[split, k] = area_under_roc(*(cosines[*shown[kind]] for kind in pairs))
    return areas


@dataclass(frozen=True)
class Tuning:
    """How the leading pixel components of one identity's views respond to another's."""

    angles_deg: Array
    components: Rows
    """Of shape (components, size, size)."""
    responses: Rows
    """Squared, of shape (components, angles)."""
    symmetry: float
    """The correlation between responses at θ and at −θ, averaged over components."""


def mirror_tuning(
    known: Rows, known_deg: Array, unseen: Rows, unseen_deg: Array, *, one_side: bool = False
) -> Tuning | None:
    """Learn from `known` images, or only those at 0° and above, and respond to `unseen` ones.

    None unless the unseen identity has three angles or more on both sides.
    """
    angles, first = np.unique(unseen_deg, return_index=True)
    paired = np.isin(-angles, angles)
    angles, unseen = angles[paired], unseen[first[paired]]
    known = known[known_deg >= 0] if one_side else known
    if (half := len(angles) // 2) < 3 or len(known) < 3:
        return None
    mean = known.mean(0)
    components = principal_components((known - mean).reshape(len(known), -1), TUNED_COMPONENTS)
    responses = np.square(components @ (unseen - mean).reshape(len(unseen), -1).T)
    sides = [(curve[:half], curve[: -half - 1 : -1]) for curve in responses]
    if not (found := [np.corrcoef(a, b)[0, 1] for a, b in sides if np.ptp(a) and np.ptp(b)]):
        return None
    return Tuning(angles, components.reshape(-1, *mean.shape), responses, float(np.mean(found)))
