"""What a model's statistics are called, and where their windows lie."""

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from metamerlab.stimuli.models import EnergyModel, LuminanceModel, PoolingModel, TextureModel
from metamerlab.stimuli.models.base import Statistics
from metamerlab.stimuli.models.extended import Wrapper
from metamerlab.stimuli.models.texture.level import ORIENTED
from metamerlab.stimuli.models.texture.rows import Map, Row
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import ORIENTATIONS
from metamerlab.stimuli.windows import FoveatedWindows, Windows

if TYPE_CHECKING:
    import pandas as pd

OPPONENTS = "light-dark", "red-green", "blue-yellow"
SUMS = tuple(f"{OPPONENTS[k]} + {OPPONENTS[k - 1]}" for k in range(3))
MOMENTS = {1: "mean", 2: "variance", 3: "third moment", 4: "fourth moment"}


class Label(NamedTuple):
    """One row of a block. For a covariance, the last two are those of its first factor."""

    group: str
    name: str
    scale: int | None = None
    channel: str = ""
    orientation_deg: float | None = None
    """Of the stripes that the band prefers, clockwise from vertical."""


class Block(NamedTuple):
    """Statistics that share their windows."""

    labels: list[Label]
    pooling: Pooling | None
    """None if its columns are not known to be windows."""
    used: Tensor | None = None
    """Which of them the model keeps, if not all."""


def blocks_of(model: PoolingModel, statistics: Statistics) -> dict[str, Block]:
    """Describe the blocks that the model matches."""
    if isinstance(model, Wrapper):
        own = {name: statistics[name] for name in model.added}
        rest = {name: block for name, block in statistics.items() if name not in own}
        return blocks_of(model.base, rest) | _numbered(own, [getattr(model, "pooling", None)])
    if isinstance(model, LuminanceModel):
        return {"luminance": Block(_means(model), model.pooling)}
    if isinstance(model, EnergyModel):
        return _energy_blocks(model)
    if isinstance(model, TextureModel):
        blocks = {}
        for name, level in model.levels.items():
            scale = int(name.removeprefix("level"))
            labels = [_texture_label(row, scale, model.channels == 3) for row in level.rows]
            blocks[name] = Block(labels, level.pooling, level.used)
        return blocks
    return _numbered(statistics, list(model.modules()))


def _numbered(statistics: Statistics, parts: list[object]) -> dict[str, Block]:
    """Anyone's blocks. Each has the windows of the one `Pooling` among `parts` that fits it."""
    blocks = {}
    for name, block in statistics.items():
        labels = [Label(name, f"{name} {row}") for row in range(block.shape[1])]
        fitting = [p for p in parts if isinstance(p, Pooling) and len(p.index) == block.shape[2]]
        is_certain = fitting and all(p.index.equal(fitting[0].index) for p in fitting)
        blocks[name] = Block(labels, fitting[0] if is_certain else None)
    return blocks


def _words(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _means(model: PoolingModel) -> list[Label]:
    if model.channels == 1:
        return [Label("luminance", "mean luminance")]
    return [Label("luminance", f"mean {c}", channel=c) for c in ("red", "green", "blue")]


def _energy_blocks(model: EnergyModel) -> dict[str, Block]:
    poolings = [p for p in model.poolings if isinstance(p, Pooling)]
    channels = (*OPPONENTS, *SUMS) if model.channels == 3 else ("",)
    angles = [k * 180 / ORIENTATIONS for k in range(ORIENTATIONS)]
    blocks = {"luminance": Block(_means(model), poolings[0])}
    for kind, scale in model.pyramid.outputs:
        if kind == "highpass":
            labels = [Label(kind, _words(c, "highpass energy"), scale, c) for c in channels]
            blocks[kind] = Block(labels, poolings[scale])
        else:
            group = f"scale{scale}"
            labels = [
                Label(group, _words(c, f"energy {angle:g}°, scale {scale}"), scale, c, angle)
                for c, angle in product(channels, angles)
            ]
            blocks[group] = Block(labels, poolings[scale])
    return blocks


def _texture_label(row: Row, scale: int, color: bool) -> Label:
    def facts(source: Map) -> tuple[str, float | None]:
        angle = source.orientation * 180 / ORIENTATIONS if source.kind in ORIENTED else None
        return OPPONENTS[source.channel] if color else "", angle

    def called(source: Map) -> str:
        channel, angle = facts(source)
        return _words(
            channel, source.kind.replace("_", " "), "" if angle is None else f"{angle:g}°"
        )

    if row.reach:
        name = f"autocovariance of {called(row.left)} at lag {row.lag}"
    elif row.left != row.right:
        name = f"covariance of {called(row.left)} and {called(row.right)}"
    else:
        name = f"{MOMENTS[row.degree]} of {called(row.left)}"
    return Label(row.group, f"{name}, scale {scale}", scale, *facts(row.left))


def _places(windows: Windows, pooling: Pooling) -> dict[str, NDArray[np.generic]]:
    index = pooling.index.cpu().numpy()
    first, second = (axis.astype(float) for axis in np.divmod(index, windows.counts[1]))
    rows, columns = windows.pixels(first, second)
    places = {"window": index, "x_px": columns, "y_px": rows, "area_px": pooling.area.cpu().numpy()}
    if isinstance(windows, FoveatedWindows):
        eccentricity, clockwise = windows.polar(first, second)
        places |= {"eccentricity_deg": eccentricity, "angle_deg": np.degrees(-clockwise) % 360}
    return places


def tidy(
    blocks: Mapping[str, Block], windows: Windows, columns: Mapping[str, Statistics]
) -> "pd.DataFrame":
    """One row for each statistic under each window, with its value in each of `columns`."""
    import pandas as pd

    labels = pd.DataFrame([label for block in blocks.values() for label in block.labels])
    # As a category, a word takes two bytes on each of millions of rows.
    labels = labels.astype(dict.fromkeys(("group", "name", "channel"), "category"))
    labels = labels.astype({"scale": "Int8", "orientation_deg": "float32"})
    parts, first_label = [], 0
    for name, block in blocks.items():
        values = {key: statistics[name][0].cpu().numpy() for key, statistics in columns.items()}
        shape = next(iter(values.values())).shape
        row, column = np.nonzero(np.ones(shape) if block.used is None else block.used.cpu().numpy())
        places = {"window": np.arange(shape[1])}
        part = pd.DataFrame(_places(windows, block.pooling) if block.pooling else places)
        part = part.iloc[column].assign(**{key: x[row, column] for key, x in values.items()})
        parts.append(part.set_axis(first_label + row))
        first_label += len(block.labels)
    table = pd.concat(parts)
    sides = labels.loc[table.index], table
    return pd.concat([side.reset_index(drop=True) for side in sides], axis=1)
