"""Where the pooling windows lie.

A layout gives each point two coordinates, counted in window spacings, in which window (m, n) is
centered on (m, n). `pooling` turns that into weights.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError
from metamerlab.geometry import (
    ASPECT,
    GAUSSIAN_WIDTH,
    MAX_OVERLAP,
    Geometry,
    WindowShape,
    window_spacing,
    window_width,
)
from metamerlab.stimuli.images import plot_image

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Array = NDArray[np.float64]
MAX_WINDOWS = 2**24
GAUSSIAN_REACH = 4
"""Gaussians are cut at this many standard deviations, where they are 0.0003 of their peak."""


class Windows(ABC):
    """A layout of windows over images of one size."""

    profile: WindowShape
    overlap: float | None = None
    """The share of its width at half maximum that a window has in common with the next."""
    circular: ClassVar[bool] = False
    """Whether the second coordinate wraps around."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The image's (height, width)."""

    @property
    @abstractmethod
    def counts(self) -> tuple[int, int]:
        """The number of windows along each coordinate."""

    @abstractmethod
    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The coordinates of points given in pixels."""

    @abstractmethod
    def pixels(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The inverse of `coordinates`: rows and columns."""

    @abstractmethod
    def size_px(self, distance_px: float) -> tuple[float, float]:
        """A window's smaller width at half maximum, and the pixels there are to each window."""

    def distances_px(self) -> Array:
        """How far from fixation the windows are, for each value of the first coordinate."""
        return np.zeros(self.counts[0])

    def fovea(self) -> NDArray[np.bool_]:
        """The pixels that a metamer copies from its target."""
        return np.zeros(self.shape, bool)

    def smaller_than(self, area_px: float) -> NDArray[np.bool_]:
        """The pixels of a foveated layout where there is a window for every `area_px` pixels."""
        return np.zeros(self.shape, bool)

    @property
    def width(self) -> float:
        """A window's width at half maximum, in spacings."""
        return window_width(self.profile, self.overlap)

    @property
    def reach(self) -> int:
        """The spacings beyond which `weight` is nothing."""
        if self.profile == "gaussian":
            return math.ceil(GAUSSIAN_REACH * self.width / GAUSSIAN_WIDTH)
        return math.ceil(0.75 * self.width)

    def weight(self, x: NDArray[Any]) -> NDArray[Any]:
        """A window along either axis, `x` spacings from its center. Its integral is one."""
        if self.profile == "gaussian":
            variance = (self.width / GAUSSIAN_WIDTH) ** 2
            return np.asarray(np.exp(x * x * (-0.5 / variance)) / math.sqrt(2 * math.pi * variance))
        ramp = np.clip(0.75 - np.abs(x) / self.width, 0, 0.5)
        return np.asarray(np.sin(np.float32(np.pi) * ramp) ** 2 / self.width)

    def plot(self, image: ArrayLike | None = None, ax: "Axes | None" = None) -> "Axes":
        """Outline the windows at half maximum, over `image` or over gray.

        Where they overlap, only every second or third is drawn, so that no outlines cross.
        """
        from matplotlib.collections import LineCollection

        image = np.full(self.shape, 0.2) if image is None else np.asarray(image)
        if image.shape[:2] != self.shape:
            raise InputError(f"The image has shape {image.shape}, and the windows {self.shape}.")
        ax = plot_image(image, ax)
        step = math.ceil(self.width)
        visible = [k for k, at in enumerate(self.distances_px()) if self.size_px(at)[0] >= 2]
        last = self.counts[1] - (step - 1 if self.circular else 0)
        first, second = np.meshgrid(visible[::step], np.arange(0, last, step))
        side, end = np.linspace(-0.5, 0.5, 9), np.full(9, 0.5)
        rows, columns = self.pixels(
            first.reshape(-1, 1) + self.width * np.concatenate([side, end, -side, -end]),
            second.reshape(-1, 1) + self.width * np.concatenate([-end, side, end, -side]),
        )
        outlines = list(np.stack([columns, rows], -1))
        ax.add_collection(
            LineCollection(outlines, colors="orangered", linewidths=0.7), autolim=False
        )
        return ax

    def _check_layout(self) -> None:
        if not 0 <= (self.overlap or 0) <= MAX_OVERLAP:
            raise InputError(f"The overlap must be from 0 to {MAX_OVERLAP}, not {self.overlap}.")
        if math.prod(self.counts) > MAX_WINDOWS:
            raise InputError(
                f"These settings need {math.prod(self.counts):,} windows, and the limit is "
                f"{MAX_WINDOWS:,}. Use larger windows."
            )


@dataclass(frozen=True)
class FoveatedWindows(Windows):
    """Rings times wedges about the fixation point, growing in proportion to eccentricity.

    Parameters
    ----------
    geometry
        The image's place in the visual field.
    scaling
        A window's radial width at half maximum, over its eccentricity.
    profile
        Gaussian as in Broderick et al., or raised cosine as in Freeman & Simoncelli (2011).
    fovea_deg
        The eccentricity of the first ring, inside which pixels are copied.
    aspect
        A window's radial length over its width.
    overlap
        From 0 to 0.75. By default 0 for cosine windows, which then tile, and 0.58 for Gaussians.
    """

    geometry: Geometry
    scaling: float
    profile: WindowShape = "gaussian"
    fovea_deg: float = 0.5
    aspect: float = ASPECT
    overlap: float | None = None
    circular = True

    def __post_init__(self) -> None:
        if not 0 < self.scaling <= 3:
            raise InputError(f"The scaling must be above 0 and at most 3, not {self.scaling}.")
        if not 0 < self.fovea_deg < self._farthest_deg:
            raise InputError(
                f"The fovea's radius must be above 0° and below the {self._farthest_deg:.2g}° "
                f"that the image reaches, not {self.fovea_deg}°. Check the pixels per degree."
            )
        if not 0.5 <= self.aspect <= 8:
            raise InputError(f"The aspect must be from 0.5 to 8, not {self.aspect}.")
        self._check_layout()

    @property
    def _spacing(self) -> tuple[float, int]:
        return window_spacing(self.profile, self.scaling, self.aspect, self.overlap)

    @property
    def _farthest_deg(self) -> float:
        height, width = self.shape
        return float(self.geometry.polar([[0], [height - 1]], [0, width - 1])[0].max())

    @property
    def shape(self) -> tuple[int, int]:
        return self.geometry.shape

    @property
    def counts(self) -> tuple[int, int]:
        spacing, wedges = self._spacing
        return math.ceil(math.log(self._farthest_deg / self.fovea_deg) / spacing) + 1, wedges

    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        spacing, wedges = self._spacing
        eccentricity, angle = self.geometry.polar(rows, columns)
        ring = np.log(np.maximum(eccentricity / self.fovea_deg, 1e-9)) / spacing
        return ring, (angle + math.pi) * (wedges / (2 * math.pi)) + 0.25

    def polar(self, first: Array, second: Array) -> tuple[Array, Array]:
        """From coordinates to eccentricity and angle, as `Geometry.polar` gives them."""
        spacing, wedges = self._spacing
        angle = (second - 0.25) * (2 * math.pi / wedges) - math.pi
        return self.fovea_deg * np.exp(spacing * first), angle

    def pixels(self, first: Array, second: Array) -> tuple[Array, Array]:
        return self.geometry.pixels(*self.polar(first, second))

    def size_px(self, distance_px: float) -> tuple[float, float]:
        spacing, wedges = self._spacing
        arc_px = distance_px * 2 * math.pi / wedges
        return min(arc_px, distance_px * spacing) * self.width, arc_px * distance_px * spacing

    def distances_px(self) -> Array:
        spacing, _ = self._spacing
        fovea_px = self.fovea_deg * self.geometry.pixels_per_degree
        return np.asarray(fovea_px * np.exp(spacing * np.arange(self.counts[0])))

    def fovea(self) -> NDArray[np.bool_]:
        return self.eccentricity_deg < self.fovea_deg

    def smaller_than(self, area_px: float) -> NDArray[np.bool_]:
        radius_px = math.sqrt(area_px / self.size_px(1)[1])
        return self.eccentricity_deg < radius_px / self.geometry.pixels_per_degree

    @cached_property
    def eccentricity_deg(self) -> NDArray[np.float32]:
        """Of every pixel."""
        return self.geometry.polar_grid()[0].astype(np.float32)


@dataclass(frozen=True)
class UniformWindows(Windows):
    """A square grid of equal windows, `width_px` across at half maximum."""

    image_shape: tuple[int, int]
    width_px: float
    profile: WindowShape = "cosine"
    overlap: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.width_px < math.inf:
            raise InputError(f"The windows' width must be above 0 pixels, not {self.width_px}.")
        self._check_layout()

    @property
    def _spacing_px(self) -> float:
        return self.width_px / self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.image_shape

    @property
    def counts(self) -> tuple[int, int]:
        rows, columns = (math.ceil((size - 1) / self._spacing_px) + 1 for size in self.shape)
        return rows, columns

    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        first, second = (
            (at - (size - 1) / 2) / self._spacing_px + (count - 1) / 2
            for at, size, count in zip((rows, columns), self.shape, self.counts, strict=True)
        )
        return first, second

    def pixels(self, first: Array, second: Array) -> tuple[Array, Array]:
        rows, columns = (
            (at - (count - 1) / 2) * self._spacing_px + (size - 1) / 2
            for at, size, count in zip((first, second), self.shape, self.counts, strict=True)
        )
        return rows, columns

    def size_px(self, distance_px: float) -> tuple[float, float]:
        return self.width_px, self._spacing_px**2


@dataclass(frozen=True)
class WholeImage(Windows):
    """One window that weighs every pixel alike."""

    image_shape: tuple[int, int]
    profile: WindowShape = "cosine"

    @property
    def shape(self) -> tuple[int, int]:
        return self.image_shape

    @property
    def counts(self) -> tuple[int, int]:
        return 1, 1

    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        return np.zeros_like(rows), np.zeros_like(columns)

    def pixels(self, first: Array, second: Array) -> tuple[Array, Array]:
        height, width = self.shape
        return (first + 0.5) * height - 0.5, (second + 0.5) * width - 0.5

    def size_px(self, distance_px: float) -> tuple[float, float]:
        return math.inf, math.prod(self.shape)


@dataclass(frozen=True)
class HalvedWindows(Windows):
    """The same windows, over the image resampled to half its size."""

    full: Windows

    def __post_init__(self) -> None:
        object.__setattr__(self, "profile", self.full.profile)
        object.__setattr__(self, "overlap", self.full.overlap)
        object.__setattr__(self, "circular", self.full.circular)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.full.shape[0] + 1) // 2, (self.full.shape[1] + 1) // 2

    @property
    def counts(self) -> tuple[int, int]:
        return self.full.counts

    def coordinates(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        down, across = np.divide(self.full.shape, self.shape)
        return self.full.coordinates(rows * down, columns * across)

    def pixels(self, first: Array, second: Array) -> tuple[Array, Array]:
        down, across = np.divide(self.full.shape, self.shape)
        rows, columns = self.full.pixels(first, second)
        return rows / down, columns / across

    def size_px(self, distance_px: float) -> tuple[float, float]:
        width_px, area_px = self.full.size_px(2 * distance_px)
        return width_px / 2, area_px / 4

    def distances_px(self) -> Array:
        return self.full.distances_px() / 2

    def fovea(self) -> NDArray[np.bool_]:
        return self.full.fovea()[::2, ::2].copy()
