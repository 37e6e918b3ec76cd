"""What both pages share: templates, display-encoded pictures, and the names of stimuli."""

import base64
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image as Pillow

from metamerlab.calibration.luminance import SRGB, DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.pairs import pair_lists
from metamerlab.formats.stimulus_set import Image, Stimulus, StimulusSet

_TITLE_ENDINGS = {"browse.html": b"metamerlab</title>", "report.html": b"metamerlab report</title>"}
_HEAD_BYTES = 65536


def refuse_other_page(template: str, path: Path, cure: str) -> None:
    """Refuse to write over any file but an earlier page of this template."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and " · ".encode() + _TITLE_ENDINGS[template] not in head:
        raise InputError(f"{path}: another page is here, and would be overwritten. {cure}")


def render(template: str, path: Path, **values: object) -> None:
    """Write a page. Everything that is put into it is escaped."""
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    with replacing(path) as temporary:
        temporary.write_text(environment.get_template(template).render(values), encoding="utf-8")


def data_url(content: bytes, media_type: str) -> str:
    """A file, inside a link."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@cache
def _srgb() -> DisplayTable:
    return DisplayTable(SRGB)


def picture(image: Image, longest_px: int | None = None) -> Pillow.Image:
    """Linear luminance as an sRGB picture. It is reduced, if need be, by averaging light."""
    factor = -(-max(image.shape[:2]) // longest_px) if longest_px else 1
    if factor > 1:
        planes = np.moveaxis(np.atleast_3d(image), 2, 0)
        reduced = [np.asarray(Pillow.fromarray(plane).reduce(factor)) for plane in planes]
        image = np.stack(reduced, axis=-1) if image.ndim == 3 else reduced[0]
    return Pillow.fromarray(_srgb().encode(image))


def model_names(stimuli: Iterable[Stimulus]) -> dict[tuple[str, str], str]:
    """A name for each (model, recipe). Variants of a model get the settings that differ."""
    variants = {(s.model, s.recipe): s.settings for s in stimuli if s.model}
    names = {}
    for (model, recipe), settings in variants.items():
        others = [other for key, other in variants.items() if key[0] == model and key[1] != recipe]
        apart = [f"{k} {v}" for k, v in settings.items() if any(o.get(k) != v for o in others)]
        names[model, recipe] = f"{model} ({', '.join(apart) or recipe[:6]})" if others else model
    return names


def flaws(stimulus: Stimulus) -> list[str]:
    """Why a metamer should not be trusted."""
    if (quality := stimulus.quality) is None:
        return []
    found = {"not converged": not quality.converged, "near-copy": quality.near_copy}
    return [name for name, applies in found.items() if applies]


def targets(stored: StimulusSet) -> dict[str, Stimulus]:
    """The original of each metamer, and the reference of each test image, by id."""
    originals: dict[tuple[str, str], list[Stimulus]] = {}
    made = []
    for stimulus in stored.stimuli.values():
        if stimulus.model is None:
            originals.setdefault((stimulus.source, stimulus.source_sha256), []).append(stimulus)
        else:
            made.append(stimulus)
    found = {}
    for stimulus in made:
        # A set may hold a photograph under several settings. Every model keeps the mean luminance.
        if candidates := originals.get((stimulus.source, stimulus.source_sha256)):
            gaps = [abs(other.mean_luminance - stimulus.mean_luminance) for other in candidates]
            found[stimulus.id] = candidates[gaps.index(min(gaps))]
    for pair in (pair for listed in pair_lists(stored).values() for pair in listed.pairs):
        found[pair.test] = stored.stimuli[pair.reference]
    return found
