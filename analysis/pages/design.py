"""A session's display, stimuli and trial in words, in enough detail to repeat them."""

from collections.abc import Iterable

from metamerlab.analysis.trials.columns import synthesis_kinds
from metamerlab.experiment.description import in_words
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.session import TaskSettings, gaps_ms
from metamerlab.formats.session import Header
from metamerlab.geometry import ASPECT

COMPARISONS = {
    "synth_vs_synth": "two metamers of one photograph",
    "original_vs_synth": "a photograph with its metamer",
    "test_vs_reference": "a test image with its reference",
}
SCHEDULES = {
    "constant": "by constant stimuli",
    "adaptive": "adaptively",
    "staircase": "by a {}-down, 1-up staircase",
}
CUES = {"uncued": "absent", "cued": "valid", "invalid": "invalid"}
WINDOWS = {
    "gaussian": "Gaussian windows",
    "cosine": "cosine windows",
}
TRACKERS = {
    "eyelink": "an EyeLink",
    "mouse": "the mouse, standing in for a tracker",
    "simulated": "a simulated tracker",
}
PROJECTIONS = {
    "exact": "the true visual angle on the flat screen",
    "linear": "the distance in pixels over the pixels per degree",
}
SYNTHESES = {
    "sampled": "were drawn at random from the images that match",
    "apart": "were made as unlike the photograph as the tolerance allows",
    "earlier": "were found by descent from noise (metamerlab 0.2.0 or earlier), which keeps more "
    "of the photograph's coarse structure than the model requires",
    "imported": "were made by another program, and imported",
}
DESCRIBED = {
    "questions": "The questions were {}.",
    "places": "Stimuli were centered at these places, rightward and upward of fixation: {}.",
    "mark": "The fixation mark was {}.",
    "catch trials": "Catch trials at the highest level were added ({}), and not fitted.",
    "blocked by": "Trials were blocked by {}.",
}
"""How the phrases of `in_words` enter, besides those that other sentences cover."""


def listed(items: Iterable[object], last: str = "and") -> str:
    """Distinct items as an English list.

    >>> listed([200.0, 400.0, 200.0])
    '200 and 400'
    """
    words = list(dict.fromkeys(f"{x:g}" if isinstance(x, float) else str(x) for x in items))
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "trial"), counted(2000, "trial")
    ('1 trial', '2,000 trials')
    """
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def display(header: Header, refresh_hz: str) -> str:
    """The screen and its calibration."""
    screen, (width, height) = header.profile.screen, header.true_size_deg
    light = "The display was not calibrated, and was taken to be sRGB"
    if table := header.profile.luminance:
        low, high = table.luminance_cd_m2[0], table.luminance_cd_m2[-1]
        source = "a simulated calibration" if table.simulated else "measurements"
        light = f"Luminance was linearized from {source} ({low:.3g} to {high:.4g} cd/m²)"
    return (
        f"Stimuli subtended {width:.1f}° × {height:.1f}° on a {screen.width_px} × "
        f"{screen.height_px} display at {refresh_hz} Hz, viewed from {screen.distance_cm:g} cm "
        f"({screen.pixels_per_degree:.1f} pixels per degree). {light}."
    )


def task(header: Header) -> str:
    """All that the protocol settles."""
    protocol = header.protocol
    described = in_words(protocol)
    sentences = [
        _stimuli(header),
        _aperture(protocol.task),
        _trial(header, described.get("sequence")),
    ]
    if protocol.cued:
        sentences.append(_cue(protocol, timed="sequence" not in described))
    sentences += [
        text.format(described[key]) for key, text in DESCRIBED.items() if key in described
    ]
    return " ".join(filter(None, [*sentences, _schedule(header), _gaze(header)]))


def _model(model: ModelSettings, kind: str) -> str:
    scalings = f"at scalings {listed(sorted(model.scalings))} {SYNTHESES.get(kind, kind)}."
    if model.imported:
        return f"Metamers of the {model.name} model {scalings}"
    details = [model.kind.only_regions or WINDOWS[model.window]]
    if model.eccentricity_deg:
        details[0] += f" of the size at {model.eccentricity_deg:g}° throughout"
    if model.aspect != ASPECT:
        details.append(f"aspect ratio {model.aspect:g}")
    if model.overlap is not None:
        details.append(f"overlap {model.overlap:g}")
    if model.acuity:
        details.append("after a blur that follows acuity")
    if "scales" in model.kind.options:
        details.append(f"{model.scales} scales")
    if not model.highpass:
        details.append("high-pass residual unmatched")
    if model.groups_off:
        details.append(f"without {listed(model.groups_off)}".replace("_", " "))
    details.append(f"started from {model.start}")
    if model.name != model.model:
        details.append(f"here called “{model.name}”")
    return f"Metamers of the {model.source or model.model} model ({', '.join(details)}) {scalings}"


def _stimuli(header: Header) -> str:
    stimuli = header.protocol.stimuli
    sentences = []
    if stimuli.models:
        kinds = synthesis_kinds(header)
        sentences += [_model(model, kinds[model.name]) for model in stimuli.models]
    else:
        options = listed(f"{key} = {value}" for key, value in stimuli.options.items())
        source = f"the {stimuli.maker} maker" if stimuli.maker else f"the set {stimuli.set}"
        if options:
            source += f" ({options})"
        sentences.append(f"Stimuli came from {source}, and varied in {header.level}.")
    if not all(model.imported for model in stimuli.models):
        low, high = stimuli.luminance_range
        sentences.append(
            f"Each photograph had {counted(stimuli.seeds, 'seed')} at each scaling, in "
            f"{'color' if stimuli.color else 'gray'}, within {low:.0%} to {high:.0%} of the "
            f"display's range. The central {stimuli.fovea_deg:g}° of eccentricity was the "
            f"photograph's own, and eccentricity was {PROJECTIONS[stimuli.projection]} "
            f"({stimuli.projection} projection)."
        )
    if any(stimuli.fixation_deg):
        sentences.append(
            "The fixation point lay ({:g}°, {:g}°) rightward and upward of the image's "
            "center.".format(*stimuli.fixation_deg)
        )
    return " ".join(sentences)


def _aperture(settings: TaskSettings) -> str:
    if settings.aperture == "none":
        return ""
    radius = settings.aperture_radius_deg
    size = f"of radius {radius:g}°" if radius else "as large as the image allows"
    hole = settings.aperture_hole_deg
    return (
        f"Images were seen through a circular aperture {size}, with "
        f"{f'a central hole of radius {hole:g}°' if hole else 'no hole'} and a "
        f"{settings.aperture_edge_deg:g}° raised-cosine edge."
    )


def _trial(header: Header, sequence: str | None) -> str:
    protocol = header.protocol
    settings, timing, conditions = protocol.task, protocol.timing, protocol.conditions
    form = settings.form
    pairs = (
        COMPARISONS[kind] for c in conditions for kind in c.comparisons or settings.comparisons
    )
    aim = f"compared {listed(pairs, 'or')}"
    if form.about == "image":
        aim = f"named the image, one of {len(header.own_question.alternatives)}"
    elif len(form.orders[0]) == 1:
        aim = "saw either a test image or its reference"
    if sequence is None:
        sequence = f"each image for {listed((f'{c.stimulus_ms:g} ms' for c in conditions), 'or')}"
        if gaps := gaps_ms(settings, timing):
            sequence += f", with blanks of {listed(gaps)} ms between them"
    divider = f", with a {settings.divider_deg:g}° bar between its halves" if form.split else ""
    limit_ms = timing.response_limit_ms
    return (
        f"In {form.phrase}{divider}, observers {aim}. A trial showed {sequence}. "
        f"{f'Responses were due within {limit_ms:g} ms. ' if limit_ms else ''}"
        f"{'Feedback' if settings.feedback else 'No feedback'} was given, and trials were "
        f"{timing.intertrial_ms:g} ms apart."
    )


def _cue(protocol: Protocol, timed: bool) -> str:
    cue = protocol.cue
    if cue.shape == "ring":
        text = "The attention cue was a ring around one of the places."
    elif protocol.places:
        text = f"The attention cue was a line {cue.length_deg:g}° long toward one of the places."
    else:
        outer = f"{cue.outer_deg:g}°" if cue.outer_deg else "the edge"
        inner = f"{cue.inner_deg:g}°" if cue.inner_deg else "a third of that"
        text = (
            f"The attention cue was a line {cue.length_deg:g}° long. When valid, it pointed to the "
            f"one of {cue.sectors} sectors in which the images differed most, between an "
            f"eccentricity of {outer} and {inner}."
        )
    if timed:
        before = f" after a blank of {cue.before_ms:g} ms" if cue.before_ms else ""
        text += (
            f" It was shown for {cue.duration_ms:g} ms{before}, and ended {cue.gap_ms:g} ms before "
            "the first image."
        )
    kinds = (f"{CUES[condition.cue]} in “{condition.name}”" for condition in protocol.conditions)
    return f"{text} It was {listed(kinds)}."


def _schedule(header: Header) -> str:
    protocol = header.protocol
    blocks = protocol.blocks
    order = SCHEDULES[blocks.schedule].format(blocks.staircase_down)
    text = f"{'Levels' if header.level else 'Scalings'} were chosen {order}"
    if len(protocol.conditions) > 1 and not blocks.by:
        text += f", and conditions were {blocks.conditions}"
    text += f". A block had at most {counted(blocks.trials_per_block, 'trial')}."
    if blocks.practice_trials:
        text += f" Each session began with {counted(blocks.practice_trials, 'practice trial')}."
    return text


def _gaze(header: Header) -> str:
    fixation, tracker = header.protocol.fixation, header.profile.tracker
    if not fixation.tracked or (tracker.kind == "none" and not header.simulated):
        return "Gaze was not tracked."
    device = TRACKERS.get("simulated" if header.simulated else tracker.kind, tracker.name)
    return (
        f"Gaze was monitored with {device}. A trial began after {fixation.hold_ms:g} ms of "
        "fixation. It was aborted, and repeated later, if gaze was lost or strayed over "
        f"{fixation.window_deg:g}° from the fixation point."
    )
