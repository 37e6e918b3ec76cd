"""A static page for looking through a stimulus set."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, get_args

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
from metamerlab.geometry import ASPECT, Geometry, WindowShape, window_spacing, window_width
from metamerlab.progress import Progress

THUMBNAIL_PX = 128
_OUR_PICTURE = re.compile(r"[0-9a-f]{24}(\.png|\.jpg)?|\..*|Thumbs\.db|desktop\.ini")
"""With what a file manager leaves among them."""
_LONGEST_NAME_BYTES = 120
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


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
        if not stored.stimuli:
            raise InputError(f"{stimuli}: this set is empty. Run `metamerlab build`.")
        distinct: dict[str, Stimulus] = {}
        for stimulus in stored.stimuli.values():
            distinct.setdefault(stimulus.pixel_sha256, stimulus)
        write = partial(_write_pictures, stored, page.parent)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for done, _ in enumerate(pool.map(write, distinct.values()), 1):
                if progress:
                    progress(done, len(distinct))
        data = _page_data(stored, distinct)
    render("browse.html", page, heading=stimuli.name, data=data)
    return page


def _write_pictures(stored: StimulusSet, folder: Path, stimulus: Stimulus) -> None:
    full = folder / _file(stimulus)
    small = folder / _thumbnail(stimulus)
    if full.is_file() and small.is_file():
        return
    image = stored.image(stimulus.id)
    with replacing(full) as temporary:
        # Run-length coding packs noisy pictures as well as the default, far sooner.
        picture(image).save(temporary, compress_level=1, compress_type=3)
    with replacing(small) as temporary:
        picture(image, THUMBNAIL_PX).save(temporary)


def _page_data(stored: StimulusSet, distinct: dict[str, Stimulus]) -> dict[str, object]:
    """What the page's script knows. Stimuli with the same pixels share the file of `distinct`."""
    geometry = stored.header.geometry
    numbers = {key: number for number, key in enumerate(stored.stimuli)}
    target_numbers = {key: numbers[target.id] for key, target in targets(stored).items()}
    names = model_names(stored.stimuli.values())
    rows = []
    for stimulus in stored.stimuli.values():
        row = _row(stimulus)
        row["file"] = _file(distinct[stimulus.pixel_sha256])
        row["model"] = names.get((stimulus.model or "", stimulus.recipe), "")
        row["target"] = target_numbers.get(stimulus.id)
        rows.append(row)
    levels = {listed.level for listed in pair_lists(stored).values()}
    return {
        "width": geometry.width_px,
        "height": geometry.height_px,
        "pixelsPerDegree": geometry.pixels_per_degree,
        "fixation": [geometry.fixation[1] + 0.5, geometry.fixation[0] + 0.5],
        "field": _field(geometry),
        "level": "level" if len(levels) > 1 else next(iter(levels), None),
        "stimuli": rows,
    }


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
    """A place for these pixels, which no text in the set can steer."""
    return "pictures/" + re.sub("[^0-9a-f]", "", stimulus.pixel_sha256)[:24].ljust(24, "0")


def _name(stimulus: Stimulus) -> str:
    """The id, as a file name that any system takes."""
    name = re.sub(r"[^\w.-]+", "_", stimulus.id).lstrip("._")
    name = name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    if not name or _WINDOWS_DEVICE.fullmatch(name):
        name = f"stimulus-{name}"
    return f"{name}.png"


def _file(stimulus: Stimulus) -> str:
    """A picture that is opened from disk is saved under its file's name, so that is the id."""
    return f"{_stem(stimulus)}/{_name(stimulus)}"


def _thumbnail(stimulus: Stimulus) -> str:
    return f"{_stem(stimulus)}.jpg"


def _row(stimulus: Stimulus) -> dict[str, object]:
    quality, settings = stimulus.quality, stimulus.settings
    return {
        "id": stimulus.id,
        "name": _name(stimulus),
        "thumbnail": _thumbnail(stimulus),
        "source": stimulus.source,
        "scaling": stimulus.scaling,
        "level": stimulus.level,
        "seed": stimulus.seed,
        "mean": stimulus.mean_luminance,
        "flaws": flaws(stimulus),
        "quality": quality and quality.model_dump(exclude={"octave_likeness"}),
        "settings": settings,
        "windows": _windows(stimulus.scaling, settings),
    }


def _windows(scaling: float | None, settings: dict[str, Any]) -> dict[str, object] | None:
    """The layout of foveated windows. Others are not drawn."""
    shape, overlap = settings.get("window", ""), settings.get("overlap")
    if not scaling or shape not in get_args(WindowShape) or settings.get("eccentricity_deg"):
        return None
    ring, wedges = window_spacing(shape, scaling, settings.get("aspect", ASPECT), overlap)
    return {
        "shape": shape,
        "ring": ring,
        "wedges": wedges,
        "width": window_width(shape, overlap),
        "fovea": settings.get("fovea_deg", 0.5),
    }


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
