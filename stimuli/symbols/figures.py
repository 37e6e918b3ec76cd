"""The main figures of Smith's talk, from any model and photograph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import ndimage

from metamerlab.errors import InputError
from metamerlab.formats.figures import save_figure
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.symbols import checks, gabor
from metamerlab.stimuli.symbols.confabulation import SPOILED_STRIDES
from metamerlab.stimuli.symbols.drawing import Drawing, draw
from metamerlab.stimuli.symbols.fill import fill
from metamerlab.stimuli.symbols.gabor import ORIENTATIONS, SCALES, STRIDES_PX, Floats32
from metamerlab.stimuli.symbols.holes import Hole, hole_mask
from metamerlab.stimuli.symbols.links import MOVE_OF, OCTANT_OF, OFFSETS, RADIUS
from metamerlab.stimuli.symbols.model import SymbolModel
from metamerlab.stimuli.symbols.surfaces import Mask
from metamerlab.stimuli.symbols.vocabulary import ORBIT, quantize, renamings

DRAWN_SCALE = 2
"""Symbols of every scale are drawn at this one's size."""
REPLACEMENTS = 6
RADIUS_PX = 16
NAMES = "gabor-level", "symbols", "rebuilt", "links", "filling", "replacements", "level-2"


def _sheet(rows: Sequence[Mapping[str, Floats32]], inches: float, shape: float = 1) -> Figure:
    """Images in 0..1 by their titles. `shape` is their height over their width."""
    columns = max(map(len, rows))
    figure = Figure((inches * columns, (inches * shape + 0.25) * len(rows)), layout="constrained")
    for panels, row in zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True):
        for axes in panels:
            axes.set_axis_off()
        for axes, (title, image) in zip(panels, row.items(), strict=False):
            axes.imshow(image.squeeze(), cmap="gray", vmin=0, vmax=1)
            axes.set_title(title, fontsize=9)
    return figure


def _patches(blocks: Floats32) -> Floats32:
    """An image of (rows, columns, side, side, 16) jets, with room around each block."""
    spaced = np.pad(blocks, [(0, 0), (0, 0), (2, 1), (2, 1), (0, 0)]).swapaxes(1, 2)
    plane = spaced.reshape(len(blocks) * spaced.shape[1], -1, 16)
    stride = STRIDES_PX[DRAWN_SCALE]
    empty = gabor.analyze(np.zeros(np.multiply(plane.shape[:2], stride) + stride, np.float32))
    empty.planes[DRAWN_SCALE][: plane.shape[0], : plane.shape[1]] = plane
    image = gabor.invert(empty)
    return np.asarray(0.5 + 0.5 * image / (np.abs(image).max() + 1e-20), np.float32)


def _gabor_level(truth: Floats32) -> Figure:
    jets = gabor.analyze(truth)
    point = np.zeros((64, 64), np.float32)
    filters = np.empty((64, 64, 16), np.float32)
    stride = STRIDES_PX[DRAWN_SCALE]
    for y, x in np.ndindex(stride, stride):
        point[:] = 0
        point[32 - y, 32 - x] = 1
        filters[y::stride, x::stride] = gabor.jet_planes(point)[DRAWN_SCALE]
    tiles = filters[8:-8, 8:-8].reshape(48, 48, 2, ORIENTATIONS // 2, 2).transpose(2, 4, 0, 3, 1)
    whole, without = gabor.invert(jets), jets.residual * np.array([[[1]], [[0]]], "f")
    blurred = gabor.invert(replace(jets, residual=without))
    panels = {
        "One scale's filters, even over odd": 0.5 + 0.5 * tiles.reshape(192, 192) / tiles.max(),
        "Photograph": truth,
        f"From its jets: error {np.abs(whole - truth).max():.0e}": whole,
        f"Without the high-pass residual: {checks.decibels(blurred, truth):.0f} dB": blurred,
    }
    return _sheet([panels], 3.2)


def _symbols(model: SymbolModel) -> Figure:
    common = np.argsort(-model.seen[:, ::ORBIT], 1, kind="stable")[:, :16]
    jets = np.take_along_axis(model.prototypes, common[..., None], 1)[:, :, None, None]
    title = "The commonest symbols, one form of each. A row is a scale, with the finest at the top"
    return _sheet([{title: _patches(jets)}], 9, SCALES / 16)


def _rebuilt(model: SymbolModel, truth: Floats32, rng: np.random.Generator) -> Figure:
    jets = gabor.analyze(truth)
    top = {"Photograph": truth}
    kinds = {"learned": model.vocabularies, "random": checks.random_vocabularies(model, rng)}
    for name, vocabularies in kinds.items():
        image = checks.rebuilt(jets, vocabularies)
        top[f"From {name} symbols: {checks.decibels(image, truth):.1f} dB"] = image
    planes = {
        f"Symbols at {2 * STRIDES_PX[s]} pixels a cycle, by number": np.asarray(
            quantize(jets.planes[s], model.vocabularies[s]) / model.size, np.float32
        )
        for s in (0, 2, 4)
    }
    return _sheet([top, planes], 3.6)


def _links(model: SymbolModel) -> Figure:
    size = model.size
    table = model.within[1].strengths()
    vocabulary = model.vocabularies[1]
    renamed = renamings(size)
    firsts = np.argsort(-table.sum(1).reshape(-1, size).sum(0)[::ORBIT])[:6] * ORBIT
    blocks = np.zeros((1, len(firsts), 2 * RADIUS + 1, 2 * RADIUS + 1, 16), np.float32)
    for (y, x), move, offset in zip(OFFSETS, MOVE_OF, OCTANT_OF, strict=True):
        strengths = table[offset * size + np.argsort(renamed[move])[firsts]].toarray()
        blocks[0, :, RADIUS + y, RADIUS + x] = strengths @ vocabulary[renamed[move]]
    title = "What six symbols expect around them: their neighbors to radius 7, by link strength"
    return _sheet([{title: _patches(blocks)}], 9, 1 / len(firsts))


def _level2(model: SymbolModel) -> Figure:
    counts = model.level2[1].counts
    members = counts[0].sum(0).clip(1)
    means = np.einsum("pkz,kj->zpj", counts / members, model.vocabularies[1]).astype(np.float32)
    common = np.resize(np.argsort(-members, kind="stable"), 48)
    title = "The commonest level-2 symbols: the mean of each one's 3 × 3 block"
    return _sheet([{title: _patches(means[common].reshape(4, 12, 3, 3, 16))}], 9, 1 / 3)


def _as_jets(drawing: Drawing, truth: Floats32, hole: Mask) -> Floats32:
    """The confabulated symbols, at their gains, put straight through the inverse."""
    field = drawing.field
    jets = gabor.analyze(drawing.sketch[..., 0])
    for scale, (plane, depth) in enumerate(zip(jets.planes, field.depths, strict=True)):
        made = np.nonzero(depth > -SPOILED_STRIDES)
        symbols, gain = (
            field.plane(values, scale)[made] for values in (field.symbols, field.gains)
        )
        plane[made] = field.model.vocabularies[scale][symbols] * gain[:, None]
    return np.where(hole, gabor.invert(jets), truth)


def _filling(model: SymbolModel, truth: Floats32, rng: np.random.Generator) -> Figure:
    line, hole = checks.line_across_hole(60, 0.7)
    side = len(hole)
    shuffled = model.with_shuffled_links(rng)
    # The photograph's strongest straight contour, and its busiest place.
    down, right = np.gradient(ndimage.gaussian_filter(truth, 1))
    oriented = np.abs(ndimage.gaussian_filter((right + 1j * down) ** 2, 10))
    grain = ndimage.minimum_filter(ndimage.gaussian_filter(right**2 + down**2, 3), side // 2)
    examples = [gabor.lightness(line)]
    rows = []
    for score in (oriented, grain):
        inner = score[side // 2 : -side // 2, side // 2 : -side // 2]
        y, x = np.unravel_index(inner.argmax(), inner.shape)
        examples.append(truth[y : y + side, x : x + side])
    for image in examples:
        drawing, control = (draw(image[..., None], hole, m) for m in (model, shuffled))
        rows.append(
            {
                "Original": image,
                "Hole": image * ~hole,
                "Symbols, inverted": _as_jets(drawing, image, hole),
                "Sketch": drawing.sketch,
                "Fill": drawing.finished,
                "Links shuffled": control.finished,
            }
        )
    return _sheet(rows, 1.6)


def _replacements(model: SymbolModel, image: Image, rng: np.random.Generator) -> Figure:
    # One in each cell of a grid, at a place left to chance.
    cell = np.array(image.shape) / (2, REPLACEMENTS // 2)
    margin = 2 * RADIUS_PX
    corners = np.array(list(np.ndindex(2, REPLACEMENTS // 2))) * cell
    holes = [
        Hole(x, y, RADIUS_PX) for y, x in rng.uniform(corners + margin, corners + cell - margin)
    ]
    shown = gabor.lightness(fill(image, hole_mask(image.shape, holes), model=model))
    titles = f"Find the {REPLACEMENTS} replacements", "Where they are", "The photograph"
    figure = _sheet([dict(zip(titles, (shown, shown, gabor.lightness(image)), strict=True))], 4.4)
    for hole in holes:
        figure.axes[1].add_patch(Circle(hole[:2], hole.radius + 2, fill=False, color="orange"))
    return figure


def _is_plot(path: Path) -> bool:
    with suppress(OSError, PIL.Image.DecompressionBombError), PIL.Image.open(path) as file:
        return str(file.info.get("Software")).startswith("Matplotlib")
    return False


def figure_paths(folder: Path | str, inputs: Sequence[Path] = ()) -> list[Path]:
    """Where the figures go. They may replace plots, but no other image and none of the `inputs`."""
    paths = [Path(folder) / f"{name}.png" for name in NAMES]
    read = {p.resolve() for p in inputs}
    if Path(folder).resolve() in read:
        raise InputError(
            f"{folder}: figures here would be trained on next time. Give --figures another folder."
        )
    for path in paths:
        if path.exists() and (path.resolve() in read or not _is_plot(path)):
            raise InputError(f"{path}: a figure would replace it. Give --figures another folder.")
    return paths


def draw_figures(
    model: SymbolModel, image: Image, folder: Path | str, rng: np.random.Generator
) -> list[Path]:
    """Write seven PNG files from a gray image of at least 256 pixels a side, and list them."""
    paths = figure_paths(folder)
    truth = gabor.lightness(image)
    figures = (
        _gabor_level(truth),
        _symbols(model),
        _rebuilt(model, truth, rng),
        _links(model),
        _filling(model, truth, rng),
        _replacements(model, image, rng),
        _level2(model),
    )
    for figure, path in zip(figures, paths, strict=True):
        save_figure(figure, path)
    return paths
