"""A static page for looking through a stimulus set."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from metamerlab.analysis.pages.rendering import (
    flaws,
    model_names,
    picture,
    refuse_other_page,
    render,
    targets,
)
from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.pairs import pair_lists
from metamerlab.formats.protocol import set_path
from metamerlab.formats.stimulus_set import Stimulus, StimulusSet
from metamerlab.geometry import Geometry, WindowShape, window_spacing
from metamerlab.progress import Progress

THUMBNAIL_PX = 128
_WIDTHS: dict[WindowShape, float] = {"gaussian": float(np.sqrt(8 * np.log(2))), "cosine": 1.0}
"""A window's full width at half maximum, in spacings."""
_OUR_PICTURE = re.compile(r"[0-9a-f]{24}\.(png|jpg)|\..*|Thumbs\.db|desktop\.ini")
"""With what a file manager leaves among them."""


def write_browser(
    stimuli: Path | str,
    out: Path | str | None = None,
    progress: Progress | None = None,
) -> Path:
    """Write ``index.html`` and every stimulus as an sRGB PNG into the folder `out`.

    `stimuli` is a set, or the protocol beside it, and `out` defaults to ``SET-browse`` beside the
    set. Pictures that the folder already holds are kept, so a second run writes only what is new.
    Returns the page's path.
    """
    stimuli = Path(stimuli)
    if stimuli.suffix.lower() == ".toml":
        stimuli = set_path(stimuli)
    page = Path(out or stimuli.parent / f"{stimuli.stem}-browse") / "index.html"
    _check_folder(page)
    with StimulusSet(stimuli) as stored:
        everything = list(stored.stimuli.values())
        if not everything:
            raise InputError(f"{stimuli}: this set is empty. Run `metamerlab build`.")
        distinct = {_stem(stimulus): stimulus for stimulus in everything}

        def write(stem: str) -> None:
            full, small = (page.parent / "pictures" / f"{stem}.{kind}" for kind in ("png", "jpg"))
            if not (full.is_file() and small.is_file()):
                image = stored.image(distinct[stem].id)
                with replacing(full) as temporary:
                    # Run-length coding packs noisy pictures as well as the default, far sooner.
                    picture(image).save(temporary, compress_level=1, compress_type=3)
                with replacing(small) as temporary:
                    picture(image, THUMBNAIL_PX).save(temporary)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for done, _ in enumerate(pool.map(write, distinct), 1):
                if progress:
                    progress(done, len(distinct))
        geometry, originals = stored.header.geometry, targets(stored)
        levels = {listed.level for listed in pair_lists(stored).values()}
    numbers = {stimulus.id: number for number, stimulus in enumerate(everything)}
    pairs = {key: numbers[original.id] for key, original in originals.items()}
    names = model_names(everything)
    rows = [
        _row(s) | {"model": names.get((s.model or "", s.recipe), ""), "target": pairs.get(s.id)}
        for s in everything
    ]
    data = {
        "width": geometry.width_px,
        "height": geometry.height_px,
        "pixelsPerDegree": geometry.pixels_per_degree,
        "fixation": [geometry.fixation[1] + 0.5, geometry.fixation[0] + 0.5],
        "field": _field(geometry),
        "level": levels.pop() if len(levels) == 1 else "level" if levels else None,
        "stimuli": rows,
    }
    render("browse.html", page, heading=stimuli.name, data=data)
    return page


def _check_folder(page: Path) -> None:
    """Refuse to write over a page, or among pictures, that are not an earlier browser's."""
    pictures, cure = page.parent / "pictures", "Give --out a folder of its own."
    if page.parent.is_file() or page.parent.suffix.lower() == ".html":
        raise InputError(
            f"{page.parent}: the page comes with its pictures. Name a folder for them."
        )
    refuse_other_page("browse.html", page, cure)
    held = pictures.iterdir() if pictures.is_dir() else ()
    if pictures.is_file() or not all(_OUR_PICTURE.fullmatch(path.name) for path in held):
        raise InputError(f"{pictures}: this holds other files than the browser's. {cure}")


def _stem(stimulus: Stimulus) -> str:
    """A file name that no text in the set can steer."""
    return "".join(filter("0123456789abcdef".__contains__, stimulus.pixel_sha256))[:24] or "0"


def _row(stimulus: Stimulus) -> dict[str, object]:
    quality, settings = stimulus.quality, stimulus.settings
    row: dict[str, object] = {
        "id": stimulus.id,
        "file": f"pictures/{_stem(stimulus)}",
        "source": stimulus.source,
        "scaling": stimulus.scaling,
        "level": stimulus.level,
        "seed": stimulus.seed,
        "mean": stimulus.mean_luminance,
        "flaws": flaws(stimulus),
        "quality": quality and quality.model_dump(),
        "settings": settings,
    }
    shape, fovea_deg = settings.get("window"), settings.get("fovea_deg", 0.5)
    for known, width in _WIDTHS.items():
        if stimulus.scaling and shape == known and not settings.get("eccentricity_deg"):
            ring, wedges = window_spacing(known, stimulus.scaling)
            row["windows"] = {"ring": ring, "wedges": wedges, "width": width, "fovea": fovea_deg}
    return row


def _field(geometry: Geometry) -> dict[str, object]:
    """The visual field along rays from the fixation point, from which the page places windows."""
    rows, columns = np.array([[-1], [geometry.height_px]]), np.array([-1, geometry.width_px])
    reach_px = np.hypot(rows - geometry.fixation[0], columns - geometry.fixation[1]).max()
    radii, directions = np.linspace(0, reach_px, 41), np.linspace(-np.pi, np.pi, 73)[:, None]
    eccentricity, angle = geometry.polar(
        geometry.fixation[0] + radii * np.sin(directions),
        geometry.fixation[1] + radii * np.cos(directions),
    )
    # A straight ray from the fixation point keeps one angle in the eye, under either projection.
    turn = (angle[:, -1] - directions[:, 0] + np.pi) % (2 * np.pi) - np.pi
    return {
        "reach": float(reach_px),
        "angles": (directions[:, 0] + turn).round(5).tolist(),
        "eccentricities": eccentricity.round(4).tolist(),
    }
