"""What RBIG, PPA and SPCA have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError
from metamerlab.progress import Progress

Floats = NDArray[np.float64]
Arrays = Mapping[str, NDArray[Any]]
CodingGoal = Literal["infomax", "errormin"]
GAMMA: dict[CodingGoal, float] = {"infomax": 1, "errormin": 1 / 3}
"""The power of the density to which each criterion makes resolution proportional."""
MIN_ROWS = 50
MAX_ROWS = 5_000_000
MAX_VALUES = 20_000_000
MAX_MAGNITUDE = 1e60
ROWS_AT_ONCE = 4096


class Code(ABC):
    """An invertible map from stimuli to responses, and the density that it was fitted to.

    Every method takes points as rows, of shape (n, dimensions).
    """

    name: ClassVar[str]
    dimension_range: ClassVar[tuple[int, int]] = (1, 64)

    @classmethod
    @abstractmethod
    def fit(
        cls, samples: ArrayLike, rng: np.random.Generator, progress: Progress | None = None
    ) -> Self:
        """Learn from samples. Tied values are first spread over the step between them.

        Only RBIG can take long enough to call `progress`.
        """

    def transform(self, points: ArrayLike) -> Floats:
        """The responses."""
        return self._each(self._transform, points)

    def inverse(self, responses: ArrayLike) -> Floats:
        """The points that give these responses."""
        return self._each(self._inverse, responses)

    def jacobian(self, points: ArrayLike) -> Floats:
        """J, whose entry [n, i, j] is the derivative of response i by coordinate j at point n."""
        return self._each(self._jacobian, points)

    def log_density(self, points: ArrayLike) -> Floats:
        """The natural logarithm of a density that integrates to 1."""
        return self._each(self._log_density, points)

    def metric(self, points: ArrayLike, criterion: CodingGoal = "errormin") -> Floats:
        """M, such that a step s from each point has the length √(sᵀMs). √det M is density^γ."""
        sensitivity = self.sensitivity(points, criterion)
        return np.asarray(sensitivity.swapaxes(1, 2) @ sensitivity)

    def sensitivity(self, points: ArrayLike, criterion: CodingGoal = "errormin") -> Floats:
        """The Jacobian of the code that meets the criterion. The metric is its JᵀJ."""
        if criterion not in GAMMA:
            raise InputError(f"There is no criterion '{criterion}'. Use {' or '.join(GAMMA)}.")
        return self._each(lambda part: self._sensitivity(part, GAMMA[criterion]), points)

    @property
    @abstractmethod
    def dimensions(self) -> int:
        """Of a point."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that was learned."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Undo `arrays`."""

    @abstractmethod
    def _transform(self, points: Floats) -> Floats: ...

    @abstractmethod
    def _inverse(self, responses: Floats) -> Floats: ...

    @abstractmethod
    def _jacobian(self, points: Floats) -> Floats: ...

    @abstractmethod
    def _log_density(self, points: Floats) -> Floats: ...

    @abstractmethod
    def _sensitivity(self, points: Floats, gamma: float) -> Floats: ...

    def _each(self, function: Callable[[Floats], Floats], points: ArrayLike) -> Floats:
        rows = checked_rows(points)
        if rows.shape[1] != self.dimensions:
            raise InputError(f"The model takes {self.dimensions} columns, not {rows.shape[1]}.")
        starts = range(0, len(rows), ROWS_AT_ONCE)
        return np.concatenate([function(rows[k : k + ROWS_AT_ONCE]) for k in starts])

    @classmethod
    def _prepared(cls, samples: ArrayLike, rng: np.random.Generator) -> Floats:
        """Checked, shuffled, and without ties."""
        rows = checked_rows(samples)
        low, high = cls.dimension_range
        count, width = rows.shape
        if not low <= width <= high:
            raise InputError(
                f"{cls.name.upper()} takes {low} to {high} columns, and there are {width}. Give "
                "one sample in each row, and choose fewer columns or another method."
            )
        if count < (needed := max(MIN_ROWS, 5 * width)):
            raise InputError(f"{count} samples are too few. Give at least {needed}.")
        if (constant := np.ptp(rows, axis=0) < 1 / MAX_MAGNITUDE).any():
            column = constant.argmax()
            raise InputError(f"Column {column + 1} never varies, so it has no density. Remove it.")
        spread, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(_without_outliers(rows).T)))
        if spread[0] < 1e-12:
            tied = ", ".join(str(k + 1) for k in np.flatnonzero(abs(axes[:, 0]) > 1e-3))
            raise InputError(
                f"Columns {tied} follow from one another, so they have no density. Remove one."
            )
        rows = rows[rng.permutation(count)]
        for values in rows.T:
            values += rng.uniform(-0.5, 0.5, count) * _steps(values)
        return rows


@contextmanager
def about(name: object) -> Iterator[None]:
    """Put a file's name before the message of an error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def check_size(count: int, width: int) -> None:
    """Refuse samples that are over the limits."""
    if count > MAX_ROWS or count * width > MAX_VALUES:
        raise InputError(
            f"{count:,} rows of {width} are over the limit of {MAX_ROWS:,} rows or "
            f"{MAX_VALUES:,} numbers. Give a random part of them."
        )


def checked_rows(values: ArrayLike) -> Floats:
    """`values` as finite floats, with one point in each row."""
    array = np.asarray(values)
    if array.ndim != 2 or not array.size:
        raise InputError(f"Samples have the shape (rows, columns), not {array.shape}.")
    if array.dtype.kind not in "fiub":
        raise InputError(f"Samples are real numbers, not {array.dtype}.")
    check_size(*array.shape)
    rows = np.asarray(array, float)
    if not (usable := abs(rows) < MAX_MAGNITUDE).all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(
            f"Row {row + 1}, column {column + 1} is {rows[row, column]:g}. Correct it, or delete "
            "the row."
        )
    return rows


def principal_axes(samples: Floats) -> Floats:
    """As columns, the leading one first. The largest entry of each is positive."""
    axes = np.linalg.eigh(np.atleast_2d(np.cov(samples.T)))[1][:, ::-1]
    return np.asarray(axes * np.sign(axes[abs(axes).argmax(axis=0), range(len(axes))]))


def _without_outliers(rows: Floats) -> Floats:
    """Far rows drawn in toward a central one, which keeps any linear relation."""
    away = abs(rows - np.median(rows, axis=0))
    scale = np.array([np.median(column[column > 0]) for column in away.T])
    centered = rows - rows[(away / scale).sum(axis=1).argmin()]
    distance = abs(centered / scale).sum(axis=1)
    return np.asarray(centered / np.maximum(distance, np.median(distance[distance > 0]))[:, None])


def _steps(values: Floats) -> Floats:
    """For each value that occurs more than once, the distance to the nearest other one."""
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return np.where(counts > 1, np.minimum(gaps[1:], gaps[:-1]), 0)[which]
