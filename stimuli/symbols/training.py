"""Learning the hierarchy from a stream of photographs, one in memory at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from pydantic import JsonValue
from scipy import ndimage

from metamerlab.errors import InputError
from metamerlab.formats.learned import cached
from metamerlab.formats.photographs import EMBEDDED, find
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.progress import Progress
from metamerlab.stimuli.image_files import read_image, to_gray
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.symbols import vocabulary as level1
from metamerlab.stimuli.symbols.blocks import SIDE, blocks_of, learn_level2
from metamerlab.stimuli.symbols.gabor import SCALES, STRIDES_PX, Floats32, jet_planes, lightness
from metamerlab.stimuli.symbols.links import OCTANT, Tally
from metamerlab.stimuli.symbols.model import SymbolModel, read_model
from metamerlab.stimuli.symbols.vocabulary import BLANK, MIN_GAIN, MOVES, ORBIT

HELD_OUT = "skimage:camera"
DEFAULT_PHOTOGRAPHS = tuple(p for name in EMBEDDED if (p := f"skimage:{name}") != HELD_OUT)
DEFAULT_NAME = "symbols-1"
MIN_SEEN = 200
SYMBOLS, MAX_SYMBOLS = 512, 8192
TURNS, MAX_TURNS = 4, 16
TILE_PX, MARGIN_PX = 1024, 64
SAMPLED_PHOTOGRAPHS = 64
JETS_PER_SYMBOL = 40
SAMPLED_BLOCKS = 200_000


class _Sample:
    """An even random sample of bounded size, from rows that come in batches."""

    def __init__(self, size: int, empty: NDArray[Any], rng: np.random.Generator) -> None:
        self.rows = empty
        self._draws = np.empty(0)
        self._size = size
        self._rng = rng

    def add(self, rows: NDArray[Any]) -> None:
        draws = np.append(self._draws, self._rng.random(len(rows)))
        kept = np.argpartition(draws, self._size)[: self._size] if len(draws) > self._size else ...
        self.rows, self._draws = np.concatenate([self.rows, rows])[kept], draws[kept]


def _tiles(image: Image, turn_deg: float) -> Iterator[list[Floats32]]:
    """The jets of a turned image, a tile at a time. They are zero off the image and at its edge."""
    sin, cos = np.sin(np.radians(turn_deg)), np.cos(np.radians(turn_deg))
    turn = np.array([[cos, -sin], [sin, cos]])
    shape = np.array(image.shape)
    spline = ndimage.spline_filter(lightness(to_gray(image)), output=np.float32, mode="mirror")
    canvas = np.abs(turn) @ shape[:2]
    counts = np.ceil(canvas / TILE_PX).astype(int)
    core = np.ceil(canvas / counts / MARGIN_PX).astype(int) * MARGIN_PX
    for place in itertools.product(*map(range, counts)):
        corner = turn @ (core * place - canvas / 2) + shape[:2] / 2
        sites = np.indices(core // STRIDES_PX[0]).transpose(1, 2, 0) * STRIDES_PX[0] @ turn.T
        inset = np.minimum(sites + corner, shape[:2] - 1 - sites - corner).min(2)
        if inset.max() < STRIDES_PX[0]:
            continue
        start = corner - turn.sum(1) * MARGIN_PX
        padded = tuple(core + 2 * MARGIN_PX)
        tile = ndimage.affine_transform(spline, turn, start, padded, mode="mirror", prefilter=False)
        planes = []
        for scale, (plane, stride) in enumerate(zip(jet_planes(tile), STRIDES_PX, strict=True)):
            inner = slice(MARGIN_PX // stride, -MARGIN_PX // stride)
            planes.append(plane[inner, inner] * (inset[:: 2**scale, :: 2**scale, None] >= stride))
        yield planes


def _check_memory(symbols: int, pixels: int) -> None:
    """Refuse a count that might not fit: a table holds each pair met, up to all there can be."""
    strides = STRIDES_PX[1], *2 * STRIDES_PX[1:]
    pairs = sum(min(symbols**2, len(MOVES) * pixels // stride**2) for stride in strides)
    needed, have = 16 * len(OCTANT) * pairs, psutil.virtual_memory().total
    if needed > have:
        raise InputError(
            f"Counting the links of {symbols:,} symbols in these images may take "
            f"{needed / 1e9:.0f} GB, and this machine has {have / 1e9:.0f}. Lower --symbols."
        )


def train(
    images: Sequence[Callable[[], Image]],
    rng: np.random.Generator,
    *,
    symbols: int = SYMBOLS,
    turns: int = TURNS,
    progress: Progress | None = None,
) -> SymbolModel:
    """Learn the symbols in one pass over the images, and count their links in a second.

    Parameters
    ----------
    images
        Functions that each give an image in linear light. Each is called twice.
    symbols
        For each scale, a multiple of 16. Those seen under 200 times are dropped.
    turns
        Each image is counted at this many angles, spread from 0° to 45°.
    """
    if symbols % ORBIT or not ORBIT <= symbols <= MAX_SYMBOLS:
        raise InputError(f"--symbols is a multiple of {ORBIT} up to {MAX_SYMBOLS}, not {symbols}.")
    if not 1 <= turns <= MAX_TURNS:
        raise InputError(f"--turns is from 1 to {MAX_TURNS}, not {turns}.")
    angles = np.linspace(0, 45, turns)
    steps = itertools.count()

    def stream() -> Iterator[tuple[int, Image]]:
        for index, read in enumerate(images):
            if progress:
                progress(next(steps), 2 * len(images))
            yield index, read()

    # The first pass reads every image, so that a bad file stops it before the long second one.
    most = min(JETS_PER_SYMBOL * symbols, 2**16)
    jets = [_Sample(most, np.empty((0, 16), "f"), rng) for _ in range(SCALES)]
    sampled = rng.permutation(len(images))[:SAMPLED_PHOTOGRAPHS].tolist()
    pixels = 0
    for index, image in stream():
        pixels += image.shape[0] * image.shape[1]
        for planes in _tiles(image, angles[index % turns]) if index in sampled else ():
            for sample, plane in zip(jets, planes, strict=True):
                sample.add(plane[level1.gains(plane) > MIN_GAIN])
    _check_memory(symbols, pixels * turns)
    prototypes = np.zeros((SCALES, symbols // ORBIT, 16), np.float32)
    for scale, sample in enumerate(jets):
        if len(sample.rows):
            prototypes[scale] = level1.learn_prototypes(sample.rows, symbols, rng)

    counter = _Counter(prototypes, rng)
    for _, image in stream():
        for planes in itertools.chain.from_iterable(_tiles(image, angle) for angle in angles):
            counter.add(planes)
    model = counter.model()
    if not any(links.counts.nnz for links in model.within):
        raise InputError(
            f"These images are too few, small or flat: no symbols were seen {MIN_SEEN} times and "
            "linked. Add photographs, or lower --symbols."
        )
    if progress:
        progress(2 * len(images), 2 * len(images))
    return replace(model, training={"images": len(images), "pixels": pixels, "turns": turns})


class _Counter:
    """All that the second pass keeps."""

    def __init__(self, prototypes: Floats32, rng: np.random.Generator) -> None:
        self._prototypes, self._rng = prototypes, rng
        self._vocabularies = [level1.expand(scale) for scale in prototypes]
        self._size = size = len(self._vocabularies[0])
        self._seen = np.zeros((SCALES, size), np.int64)
        # The finest scale has sites to spare, so only every other one starts a pair.
        self._within = [Tally(size, 1 if scale else 2) for scale in range(SCALES)]
        self._across = [Tally(size, 2) for _ in range(SCALES - 1)]
        self._blocks = [_Sample(2**15, np.empty((0, SIDE**2), "i2"), rng) for _ in range(SCALES)]

    def add(self, jets: list[Floats32]) -> None:
        planes = list(map(level1.quantize, jets, self._vocabularies))
        for scale, plane in enumerate(planes):
            self._seen[scale] += np.bincount(plane[plane != BLANK], minlength=self._size)
            self._blocks[scale].add(blocks_of(plane, 1 if scale > 1 else SIDE))
            self._within[scale].add(plane if scale else plane[::2, ::2], plane)
            if scale:
                self._across[scale - 1].add(plane, planes[scale - 1])

    def model(self) -> SymbolModel:
        seen = self._seen.reshape(SCALES, -1, ORBIT).sum(2).repeat(ORBIT, 1)
        kept = seen >= MIN_SEEN
        level2 = []
        for sample, vocabulary in zip(self._blocks, self._vocabularies, strict=True):
            forms = []
            for move in range(ORBIT):
                some = self._rng.permutation(sample.rows)[: SAMPLED_BLOCKS // ORBIT]
                block = level1.moved(some.T.reshape(SIDE, SIDE, -1), move, self._size)
                forms.append(block.reshape(SIDE**2, -1).T)
            level2.append(learn_level2(np.concatenate(forms), vocabulary, self._rng))
        return SymbolModel(
            self._prototypes * kept[:, ::ORBIT, None],
            seen,
            tuple(tally.links(kept[s], kept[s]) for s, tally in enumerate(self._within)),
            tuple(tally.links(kept[s + 1], kept[s]) for s, tally in enumerate(self._across)),
            tuple(level2),
        )


def train_on_photographs(
    entries: Sequence[str | Path] = DEFAULT_PHOTOGRAPHS,
    *,
    symbols: int = SYMBOLS,
    turns: int = TURNS,
    encoding: Encoding = "auto",
    seed: int = 0,
    progress: Progress | None = None,
) -> SymbolModel:
    """`train` on files, folders or ``skimage:NAME``. A file that comes twice counts once."""
    found = {p.sha256: p for entry in entries for p in find(str(entry), Path())}

    def reader(path: Path) -> Callable[[], Image]:
        return lambda: to_gray(read_image(path, encoding).image)

    images = [reader(p.path) for p in found.values()]
    rng = np.random.default_rng(seed)
    model = train(images, rng, symbols=symbols, turns=turns, progress=progress)
    listed: JsonValue = [{"name": p.name, "sha256": p.sha256} for p in found.values()]
    facts: dict[str, JsonValue] = {"seed": seed, "encoding": encoding, "photographs": listed}
    return replace(model, training={**model.training, **facts})


def load_model(path: Path | str | None = None, progress: Progress | None = None) -> SymbolModel:
    """The model in a file, or the embedded default, which is trained once and then cached."""
    if path is not None:
        return read_model(path)
    return _default(
        cached(DEFAULT_NAME, lambda to: train_on_photographs(progress=progress).save(to))
    )


_default = lru_cache(1)(read_model)
