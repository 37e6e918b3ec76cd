"""The stimulus page with 1,000 stimuli of 2600 × 2048 pixels, in Chromium.

To spare the disk, the 1,000 entries share ten pictures of noise, the slowest kind to encode.
Usage: python benchmarks/browse.py
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from playwright.sync_api import sync_playwright

from metamerlab.analysis.pages.browse import write_browser
from metamerlab.formats.stimulus_set import SetHeader, Stimulus, pixel_hash, write_set
from metamerlab.geometry import Geometry

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import FLAGS
from support.sets import GOOD

GEOMETRY = Geometry(2048, 2600, 48.5)
STEPS = {
    "sort": "$('sort').value = 'band_error'; listAgain()",
    "filter": "$('scaling').value = '0.063'; listAgain()",
    "scroll the list": "$('list').scrollTop = 5000; drawRows()",
    "show another stimulus": "await show(listed[37])",
    "draw the windows": "$('windows').checked = true; draw()",
    "zoom": "zoomAbout([400, 400], 2)",
}


def pixels(seed):
    return np.random.default_rng(seed).random(GEOMETRY.shape, dtype=np.float32)


def write_page(folder):
    hashes = [pixel_hash(pixels(seed)) for seed in range(10)]
    metamer = {"model": "energy", "quality": GOOD, "settings": {"window": "gaussian"}}
    stimuli = []
    for k in range(1000):
        fields = metamer | {"scaling": (0.063, 0.12, 0.27)[k % 3]} if k >= 20 else {}
        fields |= {"id": str(k), "source": f"photo{k % 20}", "pixel_sha256": hashes[k % 10]}
        stimuli.append(Stimulus(mean_luminance=0.5, **fields))
    path, header = folder / "stimuli.h5", SetHeader(geometry=GEOMETRY, software={})
    write_set(path, header, stimuli[:10], lambda stimulus: pixels(int(stimulus.id)))
    start = time.process_time()
    write_browser(path, folder)
    print(f"{'write one picture':28}{100 * (time.process_time() - start):6.0f} ms of processor")
    with h5py.File(path, "r+") as file:
        del file["index"]
        file["index"] = np.array([s.model_dump_json() for s in stimuli], h5py.string_dtype())
    start = time.process_time()
    page = write_browser(path, folder)
    print(f"{'write the page again':28}{1000 * (time.process_time() - start):6.0f} ms of processor")
    return page


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = write_page(Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.goto(path.as_uri())
        page.wait_for_selector("#stage[data-showing]")
        print(f"{'open, to the first pair':28}{page.evaluate('performance.now()'):6.0f} ms")
        for name, step in STEPS.items():
            page.wait_for_timeout(1500)
            painted = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
            timed = f"const t = performance.now(); {step}; {painted}; return performance.now() - t"
            print(f"{name:28}{page.evaluate(f'async () => {{ {timed} }}'):6.0f} ms")


if __name__ == "__main__":
    main()
