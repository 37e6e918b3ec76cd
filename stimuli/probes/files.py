"""From image files to a stimulus set and its protocol: the functions behind ``probe``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair
from metamerlab.progress import Progress
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.probes import eigen_pairs, eigendistortions, geodesic, mad_competition
from metamerlab.stimuli.probes.bench import Bench, Probed, ready
from metamerlab.stimuli.probes.eigen import ITERATIONS
from metamerlab.stimuli.probes.eigen_pairs import Facts
from metamerlab.stimuli.probes.mad import INDICES
from metamerlab.stimuli.synthesis import synthesize

NOISE_LEVELS = (0.01, 0.02, 0.04)
MAX_RESIDUAL = 0.1
"""A geodesic with more has not settled."""


def probe_eigen(
    bench: Bench,
    choice: ModelChoice,
    *,
    levels: Mapping[str, Sequence[float]] | None = None,
    margin_px: int = 0,
    iterations: int = ITERATIONS,
    seed: int = 0,
) -> Probed:
    """A series each for the "most" and "least" visible distortions, at `levels` of RMS amplitude.

    By default the levels span what the display can show.
    """
    (image,) = bench.images
    given = levels or {}
    display = bench.display
    if wrong := [level for listed in given.values() for level in listed if not 0 < level <= 1]:
        raise InputError(f"A level is an RMS amplitude above 0 and at most 1, not {wrong[0]}.")
    model = bench.model(choice)
    found = eigendistortions(
        image,
        model,
        margin_px=margin_px,
        seed=seed,
        iterations=iterations,
        device=bench.device,
        progress=bench.progress,
    )
    results: dict[str, Any] = {"model": choice.label}
    chosen = {}
    sheet = [("Original", image)]
    warnings = []
    for name, one in found.items():
        series = eigen_pairs.EXTREMES[name]
        chosen[name] = sorted({*given.get(name, ())}) or eigen_pairs.fitting_levels(
            image, one.pattern, display
        )
        rows = []
        for level in chosen[name]:
            test, facts = eigen_pairs.distort(image, one.pattern, level, display)
            distance = eigen_pairs.shown_distance(model, image, test, display)
            rows.append({"level": level, "distance": distance} | facts)
        results[name] = eigen_pairs.describe(one) | {"levels": rows}
        sheet.append((f"{series.capitalize()}, at {level:g}", test))
        if not one.converged:
            warnings.append(
                f"The {series} distortion has a residual of {one.residual:.1e}. Its gain is right, "
                "but more --iterations would find a more extreme one."
            )
    results["threshold_ratio"] = (
        found["most"].gain / found["least"].gain if found["least"].gain else None
    )
    pairs = eigen_pairs.eigen_pairs(
        bench.original(), lambda: model, lambda _: found, chosen, display, {"model": choice.label}
    )
    sheet += [(f"{k.capitalize()}: the pattern", found[k].pattern) for k in found]
    return bench.write(
        Design(eigen_pairs.LEVEL, eigen_pairs.QUESTION, pairs), results, warnings, [sheet]
    )


def probe_mad(
    bench: Bench,
    choices: tuple[ModelChoice, ModelChoice],
    *,
    levels: Sequence[float] = NOISE_LEVELS,
    evaluations: int = 200,
    seed: int = 0,
) -> Probed:
    """A series for each metric held, with the other's best and worst images at each noise level."""
    (image,) = bench.images
    original = bench.original()
    names = [c.label for c in choices]
    if names[0] == names[1]:
        raise InputError(f"{names[0]} cannot compete with itself. Name another with --against.")
    if wrong := [c.name for c in choices if c.name in INDICES and (c.scaling or c.layers)]:
        raise InputError(f"{wrong[0]} is an index, with no scaling or layers. Leave those out.")
    metrics = [c.name if c.name in INDICES else bench.model(c) for c in choices]
    runs = [(held, level) for held in (0, 1) for level in sorted({*levels})]
    rows, pairs, sheet, warnings = [], [], {}, []
    for number, (held, level) in enumerate(runs):
        found = mad_competition(
            image,
            metrics[held],
            metrics[1 - held],
            noise=level,
            seed=seed,
            evaluations=evaluations,
            rounding=bench.display.shown,
            device=bench.device,
            progress=_share(bench.progress, number, len(runs), evaluations),
        )
        series = f"{names[held]} held"
        ends = {"best": found.best, "worst": found.worst}
        facts: Facts = {"held": names[held], "varied": names[1 - held], "level": level}
        facts |= {"residual": found.residual, "ratio": found.ratio}
        if bench.display.span_cd_m2:
            facts["noise_cd_m2"] = level * bench.display.span_cd_m2
        rows.append(facts | {"held_values": [*found.held], "varied_values": [*found.varied]})
        best, worst = (ready(f"{held}-{level}-{k}", x, facts, original) for k, x in ends.items())
        pairs.append(Pair(series, original.name, level, best, worst))
        sheet[held] = [(f"{series}\n{names[1 - held]} {k}", x) for k, x in ends.items()]
        if not found.converged:
            raise InputError(
                f"At noise {level:g}, {names[held]} moved by {found.residual:.1%} on the display's "
                "levels, so the pair would not be a fair one. Use more noise, or a larger image."
            )
        if found.ratio < 2:
            warnings.append(
                f"With {series} at {level:g}, the images differ only {found.ratio:.2f} times in "
                f"{names[1 - held]}. The metrics nearly agree, or need more --evaluations."
            )
    design = Design("rms noise", "Which image was more distorted?", pairs)
    return bench.write(
        design, {"pairs": rows}, warnings, [[("Original", image), *sheet[0], *sheet[1]]]
    )


def probe_geodesic(
    bench: Bench, choice: ModelChoice, *, steps: int = 10, evaluations: int = 400
) -> Probed:
    """A series each for the geodesic and the cross-fade: the first image against each frame."""
    (first, last), shown = bench.images, bench.display.shown
    found = geodesic(
        first,
        last,
        bench.model(choice),
        steps=steps,
        evaluations=evaluations,
        rounding=shown,
        device=bench.device,
        progress=bench.progress,
    )
    results = {k: v for k, v in vars(found).items() if k != "frames"}
    results |= {"model": choice.label, "step_lengths": [*found.step_lengths]}
    fade = [shown(first + np.float32(k / steps) * (last - first)) for k in range(steps + 1)]
    start, pairs, sheet = ready(bench.paths[0].stem, found.frames[0], {}), [], []
    for series, frames in (("geodesic", found.frames), ("cross-fade", fade)):
        for k in range(1, steps + 1):
            test = ready(f"{series}-{k}", frames[k], {"model": choice.label, "frame": k})
            pairs.append(Pair(series, start.name, round(k / steps, 4), start, test))
        sheet.append([("" if k else series.capitalize(), x) for k, x in enumerate(frames)])
    warning = (
        f"The path has a residual of {found.residual:.2f}. More --evaluations would shorten it."
    )
    design = Design("share of the path", "Which image was changed?", pairs)
    return bench.write(design, results, [warning] if found.residual > MAX_RESIDUAL else [], sheet)


def probe_metamers(bench: Bench, choice: ModelChoice, *, seeds: int = 1) -> Probed:
    """The image against its metamers for each layer by itself. The level is the layer's number."""
    (image,) = bench.images
    original = bench.original()
    choices = [choice.of_layers(layer) for layer in choice.layers] or [choice]
    models = [bench.model(each) for each in choices]
    most = choice.settings.max_evaluations
    rows, pairs, sheet, warnings = [], [], [("Original", image)], []
    for number, (level, seed) in enumerate(np.ndindex(len(choices), seeds)):
        label = choices[level].label
        made = synthesize(
            image,
            models[level],
            seed=seed,
            tolerance=choice.tolerance(models[level]),
            rounding=bench.display.shown,
            device=bench.device,
            progress=_share(bench.progress, number, len(choices) * seeds, most),
        )
        facts: Facts = {"model": label, "seed": seed}
        test = ready(f"{original.name}-{level + 1}-{seed}", made, facts)
        pairs.append(Pair(choice.of_layers().label, original.name, level + 1, original, test))
        keys = "converged", "band_error", "near_copy", "evaluations"
        rows.append(facts | {"level": level + 1} | {key: getattr(made, key) for key in keys})
        if seed == 0:
            sheet.append((f"{label}\nerror {made.band_error:.1%}", made.image))
        if not made.converged:
            cure = "It stalled. Raise"
            if made.mended:
                cure = "The display's levels spoil it. Raise"
            elif made.evaluations >= most:
                cure = "Raise --max-evaluations or"
            warnings.append(
                f"{label}, seed {seed}, is no metamer, and `run` will refuse it. {cure} "
                "--max-band-error."
            )
    design = Design("layer", "Which image was synthesized?", pairs)
    return bench.write(design, {"metamers": rows}, warnings, [sheet], "abx")


def _share(
    progress: Progress | None, number: int, count: int, total: int
) -> Callable[[int, object], None]:
    """The progress of one of `count` parts of `total` steps each, as that of the whole."""

    def tell(done: int, _: object) -> None:
        if progress:
            progress(number * total + done, count * total)

    return tell
