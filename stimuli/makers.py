"""Makers: what a protocol names to have stimuli other than pooled metamers built."""

import math
import pkgutil
from abc import abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.pair_sets import MAX_PAIRS, PictureList, listing
from metamerlab.formats.pairs import Design
from metamerlab.formats.photographs import Photograph, find_all
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.stimuli import StimulusSettings, short_digest
from metamerlab.formats.schema import Record, respell, validate
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry

MAKERS = {
    "anstis": "metamerlab.stimuli.classic.anstis:Anstis",
    "camouflage": "metamerlab.stimuli.classic.camouflage:Camouflage",
    "color-thresholds": "metamerlab.stimuli.discrimination.color_thresholds:ColorThresholds",
    "crowding": "metamerlab.stimuli.classic.crowding:CrowdedLetters",
    "eigendistortions": "metamerlab.stimuli.probes.eigen_pairs:Eigendistortions",
    "foveated-blur": "metamerlab.stimuli.classic.blur:FoveatedBlur",
    "julesz": "metamerlab.stimuli.classic.julesz:Julesz",
    "letter-identification": "metamerlab.stimuli.classic.identification:LetterIdentification",
    "logpolar": "metamerlab.stimuli.classic.logpolar:LogPolar",
    "model-metamers": "metamerlab.stimuli.invariance.model_metamers:ModelMetamers",
    "reading": "metamerlab.stimuli.classic.reading:WordReading",
    "replacement": "metamerlab.stimuli.symbols.replacement:Replacement",
    "texture-noise": "metamerlab.stimuli.classic.naturalistic:TextureNoise",
}
"""Each is imported only when it is used. A protocol can name no other code."""


@dataclass(frozen=True)
class Request:
    """What a maker is asked for, besides its own options. It is plain data, which a job carries."""

    settings: StimulusSettings
    geometry: Geometry
    folder: Path
    """The protocol's, to which paths among the options are relative."""
    profile: RigProfile | None = None
    device: str | None = None
    trusted: Path | None = None
    """The same folder if the user has allowed the protocol to run code, and else None."""
    found: dict[str, list[Photograph]] = field(default_factory=dict)
    """The photographs of each entry in the protocol's list."""
    levels: tuple[float, ...] = ()
    """Ascending. `plan` fills them in."""

    def with_photographs(self) -> Self:
        """With all of them found."""
        return replace(self, found=find_all(self.settings, self.folder))

    @cached_property
    def photographs(self) -> dict[str, Photograph]:
        """By name."""
        return {photograph.name: photograph for x in self.found.values() for photograph in x}

    @property
    def hashes(self) -> dict[str, dict[str, str]]:
        """Those of each entry's photographs, as a set's header records them."""
        return {entry: {p.name: p.sha256 for p in found} for entry, found in self.found.items()}

    @property
    def seeds(self) -> int:
        """How many exemplars to make."""
        return self.settings.seeds

    @property
    def color(self) -> bool:
        """Whether the set is RGB. A gray picture is stored in it as three equal channels."""
        return self.settings.color

    def photograph(self, name: str) -> Image:
        """Decoded, framed to the geometry, and within the luminance range."""
        from metamerlab.stimuli.framing import prepare

        return prepare(self.photographs[name].path, self.settings, self.geometry.shape).image

    def rng(self, *keys: object) -> np.random.Generator:
        """A generator that depends on these plain values alone, not on what was drawn before."""
        return np.random.default_rng(int(short_digest(keys), 16))


class Maker(Record):
    """A kind of stimulus. Its fields are the protocol's ``[stimuli.options]``."""

    default_levels: ClassVar[tuple[float, ...]]
    takes_photographs: ClassVar[bool | None] = None
    """True if it needs some, and False if it has no use for any."""

    @abstractmethod
    def design(self, request: Request) -> Design:
        """The pairs. This must be quick, so slow work belongs in each picture's `draw`."""

    def check(self, request: Request) -> None:
        """Refuse, before any picture is drawn, what a `draw` would refuse later."""
        for name in request.photographs:
            request.photograph(name)


def plan(request: Request) -> PictureList:
    """Check the options of the request's maker, and ask it for its design."""
    settings, photographs = request.settings, request.photographs
    if settings.maker not in MAKERS:
        raise InputError(f"stimuli.maker: there is no '{settings.maker}'. Use {', '.join(MAKERS)}.")
    kind = pkgutil.resolve_name(MAKERS[settings.maker])
    options = deepcopy(settings.options)
    respell(kind, options)
    maker: Maker = validate(kind, options, "stimuli.options")
    if maker.takes_photographs not in (None, bool(settings.photographs)):
        cure = "needs some. List them" if maker.takes_photographs else "uses none. Remove them"
        raise InputError(f"stimuli.photographs: {settings.maker} {cure}.")
    levels = tuple(sorted(settings.levels or maker.default_levels))
    # No maker has more pairs than this, and `listing` would refuse them only once they are made.
    lists = [len(option) or 1 for _, option in maker if isinstance(option, tuple)]
    if math.prod([len(levels), settings.seeds, len(photographs) or 1, *lists]) > 3 * MAX_PAIRS:
        raise InputError(f"stimuli: this asks for over {MAX_PAIRS:,} pairs. Shorten its lists.")
    request = replace(request, levels=levels)
    geometry = request.geometry
    common = [settings.maker, maker.model_dump(mode="json"), settings.recipe(None), vars(geometry)]
    hashes = {name: photograph.sha256 for name, photograph in photographs.items()}
    # A new photograph leaves the pictures of the others as they are.
    salt = cache(
        lambda image: short_digest([common, settings.fovea_deg, hashes.get(image, hashes)])
    )
    return listing(maker.design(request), salt)._replace(check=partial(maker.check, request))
