"""Gabor symbols: the cost of training and of filling, and how good the fills are.

    python benchmarks/symbols.py training|sizes|lines
    python benchmarks/symbols.py photographs FOLDER

Times are processor time on one thread.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.stats import sem

from metamerlab.formats.photographs import find, locate
from metamerlab.stimuli.image_files import read_image, to_gray
from metamerlab.stimuli.symbols.checks import check_model, read_held_out
from metamerlab.stimuli.symbols.fill import METHODS, fill
from metamerlab.stimuli.symbols.gabor import lightness
from metamerlab.stimuli.symbols.holes import Hole, hole_mask
from metamerlab.stimuli.symbols.training import DEFAULT_PHOTOGRAPHS, load_model, train


def alone(work, *arguments):
    """The result of `work` in a process of its own, with its seconds and peak megabytes."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(measured, work, *arguments).result()


def measured(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - began, resource.getrusage(0).ru_maxrss >> 10


def variant(entry, copy=0):
    """Each copy is turned and enlarged a little more, so that it brings new pairs."""
    image = to_gray(read_image(locate(entry, Path())).image)
    if not copy:
        return image
    sin, cos = np.sin(0.07 * copy), np.cos(0.07 * copy)
    matrix = np.array([[cos, -sin], [sin, cos]]) / (1 + 0.03 * copy)
    return ndimage.affine_transform(image, matrix, order=1, mode="mirror")


def train_copies(copies):
    images = [partial(variant, entry, k) for k in range(copies) for entry in DEFAULT_PHOTOGRAPHS]
    model = train(images, np.random.default_rng(0))
    return model.training["pixels"], sum(links.counts.nnz for links in model.within + model.across)


def training():
    print("Data  Megapixels  Links (millions)  Seconds  Peak MB")
    for copies in (1, 10):
        (pixels, links), seconds, peak = alone(train_copies, copies)
        print(f"{copies:3}×  {pixels / 1e6:10.1f}  {links / 1e6:16.1f}  {seconds:7.0f}  {peak:7}")


def fill_once(shape, radius, method):
    grass = variant("skimage:grass")
    image = np.tile(grass, (4, 6))[: shape[0], : shape[1]]
    hidden = hole_mask(shape, [Hole(shape[1] // 2, shape[0] // 2, radius)])
    fill(grass[:32, :32], hole_mask((32, 32), [Hole(16, 16, 3)]), method)
    return measured(fill, image, hidden, method)[1]


def sizes():
    print("Image        Radius  " + "".join(f"{method:>22}" for method in METHODS))
    for shape, radius in [((512, 512), 24), *(((2048, 2600), r) for r in (24, 96))]:
        runs = [alone(fill_once, shape, radius, method) for method in METHODS]
        cells = "".join(f"{seconds:11.2f} s {peak:5} MB" for seconds, _, peak in runs)
        print(f"{shape[1]:4} × {shape[0]:4}  {radius:6}  {cells}", flush=True)


def controls():
    model = load_model()
    shuffled = model.with_shuffled_links(np.random.default_rng(0))
    return {"learned": model, "shuffled": shuffled, "removed": model.without_links()}


def lines(count=12):
    """Light and dark, at random angles, and up to half a radius from the hole's center."""
    models, (y, x) = controls(), np.indices((160, 160)) - 80
    print("Contour     Radius  Correlation (least, mean) with the links " + ", ".join(models))
    for width, radius in (1, 12), (3, 12), (3, 32), (8, 32), (None, 32):
        rng, hole, found = np.random.default_rng(1), np.hypot(x, y) <= radius, []
        for index in range(count):
            angle, offset = rng.uniform(0, np.pi), rng.uniform(-0.5, 0.5) * radius
            across = x * np.cos(angle) + y * np.sin(angle) - offset
            profile = width / 2 - np.abs(across) if width else across
            image = 0.5 + 0.35 * (-1) ** index * (profile + 0.5).clip(0, 1)
            fills = [fill(image, hole, model=model) for model in models.values()]
            found.append([np.corrcoef(made[hole], image[hole])[0, 1] for made in fills])
        cells = "    ".join(f"{r.min():.2f}, {r.mean():.2f}" for r in np.transpose(found))
        print(f"{f'{width} px line' if width else 'edge':10}  {radius:6}  {cells}", flush=True)


def scores(made, truth, hole):
    """The squared error, and the RMS step between pixels inside the hole and across its rim."""
    steps = [np.diff(lightness(image), axis=1) for image in (made, truth)]
    inside, rim = hole[:, 1:] & hole[:, :-1], hole[:, 1:] ^ hole[:, :-1]
    ratios = [steps[0][where].std() / steps[1][where].std() for where in (inside, rim)]
    return np.mean((lightness(made) - lightness(truth))[hole] ** 2), *ratios


def photographs(folder, count=8, radius=20, reach=148):
    """Holes anywhere, and holes on each photograph's strongest straight contours."""
    models, rng, found = controls(), np.random.default_rng(0), {"anywhere": [], "on contours": []}
    hole = hole_mask((2 * reach,) * 2, [Hole(reach, reach, radius)])
    print("Photograph           Rebuilt dB  Random  Coverage  Predicted  Commonest  Level 2")
    for photograph in find(folder, Path()):
        encoding = "linear" if "linear" in photograph.name else "auto"
        checks = check_model(
            models["learned"], read_held_out(str(photograph.path), encoding)[1], rng
        )
        fine = checks.scales[1]
        print(
            f"{photograph.name:20} {checks.rebuilt_db:10.1f} {checks.rebuilt_random_db:7.1f} "
            f"{fine.coverage:9.1%} {fine.predicted:10.1%} {fine.commonest:10.1%} "
            f"{fine.level2_saving:8.0%}"
        )
        image = to_gray(read_image(photograph.path, encoding).image)
        down, right = np.gradient(ndimage.gaussian_filter(lightness(image), 1.5)[::2, ::2])
        straight = np.abs(ndimage.gaussian_filter((right + 1j * down) ** 2, radius / 2))
        straight = straight[reach // 2 : -reach // 2, reach // 2 : -reach // 2]
        peaks = np.argwhere(straight == ndimage.maximum_filter(straight, 2 * radius))
        places = {
            "anywhere": rng.integers(straight.shape, size=(count, 2)),
            "on contours": peaks[np.argsort(-straight[tuple(peaks.T)])[:count]],
        }
        for kind, corners in places.items():
            for y, x in 2 * corners:
                truth = image[y : y + 2 * reach, x : x + 2 * reach]
                fills = [fill(truth, hole, "smooth")]
                fills += [fill(truth, hole, model=model) for model in models.values()]
                found[kind].append([scores(made, truth, hole) for made in fills])
    print("\nHoles        Links     dB better than smooth  Detail  Rim")
    for kind, rows in found.items():
        errors, detail, rim = np.transpose(rows)
        for k, name in enumerate(models, 1):
            gain = 10 * np.log10(errors[0] / errors[k])
            print(
                f"{kind:12} {name:9} {gain.mean():14.1f} ± {sem(gain):.1f}"
                f" {np.nanmedian(detail[k]):8.2f} {np.nanmedian(rim[k]):5.2f}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, sizes, lines, photographs)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
