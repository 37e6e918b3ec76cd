"""Draw the pictures of the concept pages and of the README, in about six minutes.

Usage: python docs/tools/pictures.py [NAME]...
"""

import io
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import metamerlab as ml
from metamerlab.experiment.description import steps_of
from metamerlab.formats.photographs import locate
from metamerlab.formats.protocol import read_protocol
from metamerlab.stimuli.framing import frame, into_range
from metamerlab.stimuli.image_files import as_png, read_image, to_gray
from metamerlab.workflows.init import SHIPPED

OUT = Path(__file__).parents[1] / "images" / "concepts"
SIZE_PX = 320
PPD = 16
STUDY = """\
name = "example"

[stimuli]
photographs = ["skimage:astronaut"]
width_deg = 7.1
height_deg = 7.1
luminance_range = [0.05, 0.95]
seeds = 2

[[stimuli.models]]
model = "energy"
window = "cosine"
scalings = [0.25, 0.35, 0.5, 0.8, 1.3]

[blocks]
repeats = 100
"""
ASTRONAUT = to_gray(read_image(locate("skimage:astronaut", OUT)).image)
PHOTOGRAPH = into_range(frame(ASTRONAUT, (SIZE_PX, SIZE_PX), "fit", "astronaut"), (0.05, 0.95))


@cache
def metamer(model, scaling, seed):
    """All have cosine windows, so that only the statistics differ between the models."""
    made = ml.metamer(PHOTOGRAPH, model=model, scaling=scaling, ppd=PPD, window="cosine", seed=seed)
    assert made.converged, (model, scaling)
    return made.image


def show(ax, image, title=""):
    ax.imshow(Image.open(io.BytesIO(as_png(image))), cmap="gray", vmin=0, vmax=255)
    ax.plot(*[(SIZE_PX - 1) / 2] * 2, "o", color="red", markersize=4)
    ax.set(title=title, xticks=[], yticks=[])


def panels(rows, columns):
    return plt.subplots(rows, columns, figsize=(3 * columns, 3 * rows + 0.3), layout="constrained")


def save(figure, name):
    options = {"pil_kwargs": {"quality": 80}} if name.endswith(".jpg") else {}
    figure.savefig(OUT / name, dpi=110, **options)


def draw_metamer():
    figure, axes = panels(1, 3)
    show(axes[0], PHOTOGRAPH, "The photograph")
    show(axes[1], metamer("texture", 1.0, 1), "A metamer")
    show(axes[2], metamer("texture", 1.0, 2), "Another, from another seed")
    save(figure, "metamer.jpg")


def draw_coffee():
    coffee = into_range(read_image(locate("skimage:coffee", OUT)).image, (0.02, 0.98))
    made = ml.metamer(coffee, model="texture", scaling=0.7, ppd=20)
    assert made.converged
    pair = np.hstack([coffee, np.ones((len(coffee), 8, 3), np.float32), made.image])
    Image.open(io.BytesIO(as_png(pair))).convert("RGB").save(OUT.parent / "metamer.jpg", quality=88)


def draw_windows():
    figure, axes = panels(1, 3)
    geometry = ml.Geometry(SIZE_PX, SIZE_PX, PPD)
    for ax, scaling in zip(axes, (0.25, 0.5, 1.0), strict=True):
        ml.FoveatedWindows(geometry, scaling, "cosine").plot(PHOTOGRAPH, ax=ax)
        ax.set_title(f"Scaling {scaling:g}")
    save(figure, "windows.jpg")


def draw_models():
    figure, axes = panels(3, 3)
    for row, model in zip(axes, ("luminance", "energy", "texture"), strict=True):
        for ax, scaling in zip(row, (0.25, 0.5, 1.0), strict=True):
            show(ax, metamer(model, scaling, 1), f"{model.title()}, scaling {scaling:g}")
    save(figure, "models.jpg")


def draw_trial():
    protocol = read_protocol(SHIPPED / "freeman-2011-energy.toml")
    figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
    start_ms = protocol.fixation.hold_ms
    ax.barh(0, start_ms, color="0.75", edgecolor="white")
    ax.text(start_ms / 2, 0, "Hold\nfixation", ha="center", va="center")
    seeds = iter({"A": 1, "B": 2, "X (here A)": 1}.items())
    for step in steps_of(protocol, protocol.conditions[0]):
        middle_ms = start_ms + step.least_ms / 2
        label, color = "Blank", "0.9"
        if step.phase == "stimulus":
            (name, seed), label, color = next(seeds), "Image", "orange"
            inset = ax.inset_axes((middle_ms - 250, 0.5, 500, 2.2), transform=ax.transData)
            show(inset, metamer("energy", 0.5, seed), name)
        ax.barh(0, step.least_ms, left=start_ms, color=color, edgecolor="white")
        ax.text(middle_ms, 0, f"{label}\n{step.least_ms:g} ms", ha="center", va="center", size=9)
        start_ms += step.least_ms
    ax.text(start_ms + 40, 0, "Was X the first\nor the second?", va="center")
    ax.set(xlim=(0, start_ms + 550), ylim=(-0.45, 3.1), yticks=[], xlabel="Time (ms)")
    ax.spines[["left", "top", "right"]].set_visible(False)
    save(figure, "trial.jpg")


@cache
def simulated_sessions():
    folder = Path(SCRATCH.name)
    shutil.copy(SHIPPED / "rig.toml", folder)
    (folder / "protocol.toml").write_text(STUDY, encoding="utf-8")
    ml.build(folder / "protocol.toml", workers=1)
    ml.simulate(folder / "protocol.toml", critical_scaling=0.3, gain=4, out=folder / "sessions")
    return folder / "sessions"


def draw_curve():
    fits = ml.fit(simulated_sessions())
    critical = fits.table()["critical_scaling"].iloc[0]
    figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    fits.plot(ax=ax)
    arrow = {"arrowstyle": "->"}
    ax.annotate(f"Critical scaling: {critical:.2f}", (critical, 0.5), (0.5, 0.58), arrowprops=arrow)
    save(figure, "curve.png")


def draw_report():
    from playwright.sync_api import sync_playwright

    file = Path(SCRATCH.name, "report.html")
    ml.report(simulated_sessions(), out=file)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 815})
        page.goto(file.as_uri())
        page.screenshot(path=OUT / "report.jpg", quality=75)


PICTURES = {
    "metamer": draw_metamer,
    "coffee": draw_coffee,
    "windows": draw_windows,
    "models": draw_models,
    "trial": draw_trial,
    "curve": draw_curve,
    "report": draw_report,
}

if __name__ == "__main__":
    with (SCRATCH := tempfile.TemporaryDirectory()):
        for name in sys.argv[1:] or PICTURES:
            PICTURES[name]()
