"""Maps of spatial-frequency tuning: fits to voxels, their cross-validation and their bootstrap."""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.neural.common import (
    Bounds,
    Source,
    bootstrap_means,
    interval,
    names,
    simulated,
)
from metamerlab.analysis.neural.tuning import PARAMETERS, Field, fit_tuning, unit_length
from metamerlab.analysis.trials.sources import LABELS, as_table
from metamerlab.errors import InputError
from metamerlab.formats.figures import draw_panel
from metamerlab.progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EFFECTS = {"absolute": ("p1", "p2"), "relative": ("p3", "p4"), "gain": ("A1", "A2")}
MODELS = {"constant": ("sigma", "b"), "proportional": ("sigma", "a")} | {
    " + ".join(["affine", *chosen]): sum((_EFFECTS[name] for name in chosen), PARAMETERS[:3])
    for count in range(4)
    for chosen in combinations(_EFFECTS, count)
}
"""The sub-models and their free parameters, from the fewest to all nine."""
FULL = list(MODELS)[-1]
COLUMNS = ("voxel", "eccentricity_deg", "angle_deg", "radial", "angular", "response")
MAX_GRATINGS = 1000


@dataclass(frozen=True)
class SubjectMean:
    """A mean over subjects, and its 95% interval by a bootstrap over three or more of them."""

    value: float
    interval: Bounds


@dataclass(frozen=True)
class Validated:
    """One sub-model's error on gratings that it was not fitted to."""

    loss: float
    excess: float
    """Over the lowest loss."""
    excess_margin: float
    """Half of the 95% interval of `excess`: over four or more subjects, and else over voxels."""


@dataclass(frozen=True)
class FrequencyMap:
    """What `frequency_map` found."""

    model: str
    parameters: dict[str, SubjectMean]
    by_subject: dict[str, dict[str, float]]
    preferred_period_deg: dict[float, SubjectMean]
    """a·r + b, at eccentricities that span the voxels'."""
    validation: dict[str, Validated]
    preferred: str | None
    """The sub-model with the fewest parameters among those that are not reliably worse."""
    n_voxels: int
    n_negative: int
    """Voxels left out because their mean response is not positive."""
    simulated: bool

    def table(self) -> pd.DataFrame:
        """A row for each parameter's mean over subjects."""
        rows = [
            (name, x.value, *(x.interval or (None, None))) for name, x in self.parameters.items()
        ]
        table = pd.DataFrame(rows, columns=["parameter", "value", "low", "high"])
        return table.assign(simulated=self.simulated)

    def plot(self, ax: "Axes | None" = None, what: str = "period") -> "Axes":
        """Draw the preferred ``period``, the effects of ``orientation``, or the ``validation``."""
        from metamerlab.analysis.neural.figures import frequency_panels

        return draw_panel(frequency_panels(self), what, ax, self.simulated)


@dataclass(frozen=True)
class _Subject:
    field: Field
    responses: Array
    weights: Array
    """They sum to 1."""


def frequency_map(
    data: Source,
    *,
    model: str = FULL,
    folds: int = 12,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> FrequencyMap:
    """Fit the tuning of all of a subject's voxels at once, for each subject.

    Parameters
    ----------
    data
        A row for each voxel and log-polar grating, with `COLUMNS` and perhaps ``subject`` and
        ``precision`` (one over the response's variance). Repeated rows are averaged.
    model
        The one of `MODELS` whose parameters are reported.
    folds
        Groups of gratings to hold out in turn. 0 skips the cross-validation.
    """
    rng = rng or np.random.default_rng(0)
    known = {k.replace(" ", ""): k for k in MODELS}
    if model.replace(" ", "") not in known:
        raise InputError(f"There is no model '{model}'. Use one of: {', '.join(known)}.")
    if folds < 0 or folds == 1:
        raise InputError(f"Cross-validation takes 2 or more folds, or 0 for none, not {folds}.")
    model = known[model.replace(" ", "")]
    subjects, negative, is_simulated = _read(data, len(MODELS[model]) > 3 or folds > 0)
    fitted: list[Array] = []
    errors = []
    for subject in subjects.values():
        if progress:
            progress(len(fitted), len(subjects))
        fitted.append(fit_tuning(subject.field, subject.responses, subject.weights, MODELS[model]))
        if folds:
            fold = rng.permutation(subject.responses.shape[1]) % folds
            errors.append(np.array([_held_out(subject, free, fold) for free in MODELS.values()]))
    values = np.array(fitted)
    means = bootstrap_means(values, rng)

    def estimate(mix: Array) -> SubjectMean:
        return SubjectMean(float(values.mean(0) @ mix), interval(means @ mix, len(values)))

    axes, r = np.eye(9), np.concatenate([s.field.eccentricity_deg for s in subjects.values()])
    validation = _compare(errors, [s.weights for s in subjects.values()]) if folds else {}
    adequate = [name for name, v in validation.items() if v.excess <= v.excess_margin]
    return FrequencyMap(
        model=model,
        parameters={name: estimate(axes[PARAMETERS.index(name)]) for name in MODELS[model]},
        by_subject={
            name: dict(zip(PARAMETERS, row, strict=True))
            for name, row in zip(subjects, values.tolist(), strict=True)
        },
        preferred_period_deg={
            at: estimate(at * axes[1] + axes[2]) for at in np.linspace(r.min(), r.max(), 9).tolist()
        },
        validation=validation,
        preferred=min(adequate, key=lambda k: (len(MODELS[k]), validation[k].loss), default=None),
        n_voxels=len(r),
        n_negative=negative,
        simulated=is_simulated,
    )


def _held_out(subject: _Subject, free: tuple[str, ...], fold: NDArray[np.int64]) -> Array:
    """Each voxel's squared error, with every grating predicted by a fit to the other folds."""
    field, responses, weights = subject.field, subject.responses, subject.weights
    # Starting from the fit to all gratings saves steps, and does not change where they end.
    start, predicted = fit_tuning(field, responses, weights, free), np.empty_like(responses)
    for out in np.unique(fold)[:, None] == fold:
        values = fit_tuning(field.part(~out), responses.compress(~out, 1), weights, free, start)
        predicted[:, out] = field.part(out).predict(values)
    missing = np.isnan(responses)
    difference = unit_length(np.where(missing, 0, predicted)) - unit_length(
        np.where(missing, 0, responses)
    )
    return np.asarray(np.nan_to_num((difference**2).sum(1), nan=4.0))


def _compare(errors: list[Array], weights: list[Array]) -> dict[str, Validated]:
    if len(errors) >= 4:
        cases = np.stack([error @ weight for error, weight in zip(errors, weights, strict=True)], 1)
        shares = np.full(len(errors), 1 / len(errors))
    else:
        cases, shares = np.concatenate(errors, 1), np.concatenate(weights) / len(weights)
    losses, count = cases @ shares, len(shares)
    excess = cases - cases[losses.argmin()]
    variance = (excess - (excess @ shares)[:, None]) ** 2 @ shares**2 * count / (count - 1)
    margins = stdtrit(count - 1, 0.975) * np.sqrt(variance) + 1e-9
    rows = zip(MODELS, losses.tolist(), margins.tolist(), strict=True)
    return {k: Validated(loss, loss - float(losses.min()), margin) for k, loss, margin in rows}


def _read(data: Source, oriented: bool) -> tuple[dict[str, _Subject], int, bool]:
    table = as_table(data, COLUMNS, [*COLUMNS, *LABELS["observer"], "precision", "simulated"])
    rows = pd.DataFrame({name: table.numbers(name) for name in COLUMNS[1:-1]})
    rows["response"] = table.numbers("response", missing=True)
    rows["subject"] = names(table, *LABELS["observer"], default="all")
    rows["voxel"], rows["variance"] = names(table, "voxel"), 1.0
    if table.find("precision"):
        table.refuse(
            "precision", table.numbers("precision") <= 0, "is no precision. Give 1/variance"
        )
        rows["variance"] = 1 / table.numbers("precision")
    table.refuse(COLUMNS[1], rows[COLUMNS[1]].to_numpy() <= 0, "must be above 0. Delete that voxel")
    blank = (rows["radial"].eq(0) & rows["angular"].eq(0)).to_numpy()
    table.refuse("radial", blank, "beside an angular of 0 is no grating. Delete the row")
    voxels = rows.groupby(["subject", "voxel"], observed=True)
    for name in COLUMNS[1:3]:
        moved = (rows[name] != voxels[name].transform("first")).to_numpy()
        table.refuse(name, moved, "differs from that voxel's first row. Give each voxel its own id")
    subjects, negative = {}, 0
    for subject, part in rows.groupby("subject", observed=True):
        where = f"{table.path}: subject {subject}"
        if part.groupby(["radial", "angular"]).ngroups > MAX_GRATINGS:
            raise InputError(f"{where}: over {MAX_GRATINGS} gratings. Check radial and angular.")
        wide = part.pivot_table("response", "voxel", ["radial", "angular"], observed=True)
        kept = wide[wide.mean(axis=1) > 0]
        negative += part["voxel"].nunique() - len(kept)
        at = (
            part.groupby("voxel", observed=True)[[*COLUMNS[1:3], "variance"]].mean().loc[kept.index]
        )
        if at[COLUMNS[1]].nunique() < 3 or kept.shape[1] < 6:
            raise InputError(
                f"{where}: the model needs positive responses at three or more eccentricities, to "
                "six or more gratings. Add some, or leave this subject out."
            )
        field = Field.of(at[COLUMNS[1]], at[COLUMNS[2]], *np.array(kept.columns.tolist()).T)
        if oriented:
            _check_angles(field, at[COLUMNS[2]].to_numpy(), where)
        precision = 1 / at["variance"].to_numpy()
        responses = np.ascontiguousarray(kept, float)
        subjects[str(subject)] = _Subject(field, responses, precision / precision.sum())
    return subjects, negative, simulated(table)


def _check_angles(field: Field, angle_deg: Array, where: str) -> None:
    """Refuse data from which the effects of orientation cannot be told apart."""
    centered = (field.harmonics - field.harmonics.mean(2, keepdims=True)).reshape(4, -1)
    if np.ptp(angle_deg) <= 2 * np.pi + 1e-3:
        fault = "angle_deg spans under 7°, so it may be in radians. Give degrees"
    elif np.linalg.eigvalsh(centered @ centered.T)[0] < 1e-4 * centered.shape[1]:
        fault = "the gratings have too few orientations. Give annuli, pinwheels and spirals"
    else:
        return
    raise InputError(f"{where}: {fault}, or fit --model affine with --folds 0.")
