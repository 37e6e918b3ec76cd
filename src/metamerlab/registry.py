"""Every model that has a name, and all that is known of it before it is made.

The rig, the analysis and the synthesis core all read this, so it needs neither torch nor pydantic.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from metamerlab.errors import InputError
from metamerlab.geometry import WindowShape

Border = Literal["wrap", "mirror"]
TextureGroup = Literal[
    "means", "pixel_variance", "skew", "kurtosis", "band_variance", "lowpass_variance",
    "lowpass_autocovariance", "magnitude_autocovariance", "cross_orientation", "cross_scale",
    "phase", "cross_color",
]  # fmt: skip


class Limits(NamedTuple):
    """The largest errors that a metamer may have."""

    max_band_error: float = 0.01
    max_log_error: float = 0.1
    max_group_error: float = math.inf


TEXTURE_LIMITS = Limits(0.05, math.inf, 0.1)
C1_LIMITS = Limits(0.05)
"""Shifting a photograph by one pixel moves its C1 by about 11%."""
NETWORK_LIMITS = Limits(0.1)
"""Rounding a photograph to 8 bits alone moves a ResNet's layers by several percent."""
SIGNATURE_LIMITS = Limits(0.05)
"""Rounding to 8 bits moves a signature by 1–3%, and another head's lies at over 100%."""
MARGIN = 0.85
"""The share of its limits that every synthesis aims at, since a display's levels add errors."""
MAX_EVALUATIONS = 3000


@dataclass(frozen=True)
class ModelKind:
    """A model's entry in `POOLED` or `UNPOOLED`."""

    constructor: str
    """``MODULE:NAME``, imported only when it is used. See `stimuli.catalog.load_model`."""
    limits: Limits | None = None
    """If None, they follow from the model: see `limits_by_groups` and `NETWORK_LIMITS`."""
    options: tuple[str, ...] = ()
    """The keys of a protocol's model that the constructor takes."""
    window: WindowShape = "gaussian"
    border: Border = "wrap"
    only_regions: str = ""
    """If it allows no other window or border, what a methods section calls its regions."""
    is_plain: bool = False
    """Whether only its pyramid can fail to fit an image, so that `check` need not make it."""
    start_label: str = "the model's own noise"
    has_earlier_kind: bool = False
    """Whether its metamers up to 0.2.0 kept more of the photograph than today's do."""
    observer_noise: float | None = None
    """As a band error, if a model observer's usual noise does not suit it."""
    labeler: str = ""
    """``MODULE:FUNCTION``, from the name and folder of a trained model to its label."""
    bytes_per_pixel: int = 1400
    core_seconds_per_megapixel: float = 700
    """The costs are those of one gray image, from the runs in benchmarks/synthesis.py."""


OWN = ModelKind("")
"""A user's code, whose name is its import path."""
POOLED = {
    "luminance": ModelKind(
        "metamerlab.stimuli.models.luminance:LuminanceModel", Limits(), is_plain=True,
        start_label="uniform noise", bytes_per_pixel=330, core_seconds_per_megapixel=3,
    ),
    "energy": ModelKind(
        "metamerlab.stimuli.models.energy:EnergyModel", Limits(),
        options=("scales", "border", "highpass"), is_plain=True,
        start_label="uniform noise", bytes_per_pixel=520, core_seconds_per_megapixel=30,
    ),
    "texture": ModelKind(
        "metamerlab.stimuli.models.texture:TextureModel", TEXTURE_LIMITS,
        options=("scales", "border", "groups_off"), window="cosine", border="mirror", is_plain=True,
        start_label="gaussian noise", bytes_per_pixel=1400, core_seconds_per_megapixel=120,
        has_earlier_kind=True,
    ),
    "c1": ModelKind(
        "metamerlab.stimuli.invariance.c1:C1Model", C1_LIMITS, options=("scales",),
        window="cosine", border="mirror", only_regions="maxima under half-overlapping windows",
        observer_noise=0.1,  # The usual noise would blind it: its metamers differ by at most 0.4.
        start_label="gaussian noise", bytes_per_pixel=1500, core_seconds_per_megapixel=400,
    ),
}  # fmt: skip
"""The models that take a scaling, and that a protocol's ``[[stimuli.models]]`` can name."""

SIGNATURES = ("views", "pca", "oja")
_SIGNATURE = ModelKind(
    "metamerlab.stimuli.invariance.signature:load",
    SIGNATURE_LIMITS,
    observer_noise=0.4,
    labeler="metamerlab.stimuli.invariance.signature:label",
)
UNPOOLED = {
    "c1": POOLED["c1"],
    **dict.fromkeys(SIGNATURES, _SIGNATURE),
    "pixels": ModelKind("torch.nn:Identity"),
    "ln": ModelKind("metamerlab.stimuli.models.front_ends:ln"),
    "lg": ModelKind("metamerlab.stimuli.models.front_ends:lg"),
    "lgg": ModelKind("metamerlab.stimuli.models.front_ends:lgg"),
    "on-off": ModelKind("metamerlab.stimuli.models.front_ends:on_off"),
    "resnet": ModelKind("metamerlab.stimuli.models.networks:resnet"),
}
"""The models that take no scaling. Their names may go on, as in ``pca:FILE.h5``."""


def find_kind(name: str, pooled: bool) -> ModelKind:
    """What a name stands for, with a scaling or without. One that is not listed is `OWN`."""
    short = name.partition(":")[0]
    key = name if short in POOLED else short  # "texture:model" is in a user's texture.py.
    if pooled and key in UNPOOLED.keys() - POOLED.keys():
        raise InputError(f"The {name} model has no windows. Leave out --scaling.")
    if not pooled and key in POOLED.keys() - UNPOOLED.keys():
        raise InputError(f"The {name} model pools under windows. Give --scaling.")
    return (POOLED if pooled else UNPOOLED).get(key, OWN)


def is_built_on_texture(groups: Iterable[str]) -> bool:
    """Whether an own model with these groups of errors is."""
    texture = set(get_args(TextureGroup))
    return len(texture.intersection(groups)) > len(texture) / 2


def limits_by_groups(groups: Iterable[str]) -> Limits:
    """An own model's limits, from its groups of errors."""
    return TEXTURE_LIMITS if is_built_on_texture(groups) else Limits()
