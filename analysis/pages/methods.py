"""A methods section, filled in from the logs' headers and the fits."""

import math
from collections.abc import Iterable, Sequence

from metamerlab.analysis.likelihood.model import MAX_LAPSE
from metamerlab.analysis.pages.gallery import Shelf
from metamerlab.analysis.pages.shown import DisplayErrors, shown_sentence
from metamerlab.analysis.results import Results
from metamerlab.analysis.results.summary import sampling
from metamerlab.analysis.trials import Trials
from metamerlab.analysis.trials.procedures import procedure_id, procedure_names
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.session import gaps_ms
from metamerlab.formats.session import Header
from metamerlab.registry import Limits
from metamerlab.version import __version__

LINKS = {
    "abx": "the independent-observations ABX link",
    "abx-differencing": "the differencing ABX link",
    "2afc": "the two-alternative link",
    "oddity": "the oddity link of Wallis et al. (2019)",
}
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
CUES = {"uncued": "", "cued": " after a valid attention cue", "invalid": " after an invalid cue"}
WINDOWS = {
    "gaussian": "Gaussian windows",
    "cosine": "cosine windows",
}
OPERATORS = {
    "=": "",
    "!=": "not ",
    "<": "below ",
    "<=": "at most ",
    ">": "above ",
    ">=": "at least ",
}
TRACKERS = {
    "eyelink": "an EyeLink",
    "mouse": "the mouse, standing in for a tracker",
    "simulated": "a simulated tracker",
}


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


def methods(
    results: Results, gallery: Sequence[Shelf], errors: Sequence[DisplayErrors]
) -> list[str]:
    """A paragraph for each way in which sessions ran, one on the metamers, one on the analysis."""
    trials = results.trials
    differences = procedure_names(log.header for log in trials.logs)
    sessions: dict[object, list[Header]] = {}
    for header in (log.header for log in trials.logs):
        kind = header.simulated, header.pilot, _display(header, ""), _task(header)
        sessions.setdefault((kind, procedure_id(header)), []).append(header)
    paragraphs = []
    for first, *others in sessions.values():
        rows = trials.rows[trials.rows["session_id"].isin([h.session_id for h in (first, *others)])]
        if rows.empty:
            continue
        who = counted(
            rows["observer"].nunique(), "simulated observer" if first.simulated else "observer"
        )
        when = counted(rows["session_id"].nunique(), "pilot session" if first.pilot else "session")
        rates = sorted(round(header.refresh_hz, 1) for header in (first, *others))
        images = counted(rows["image"].nunique(), "image" if first.level else "photograph")
        apart = f" ({differences[procedure_id(first)]})" if differences else ""
        paragraphs.append(
            f"{who} contributed {counted(len(rows), 'trial')} on {images} in {when}{apart}. "
            f"{_display(first, listed([rates[0], rates[-1]], 'to'))} {_task(first)}"
        )
    paragraphs += _irregularities(trials)
    sentences = _synthesis(trials, gallery)
    if errors:
        sentences.append(shown_sentence(errors))
    if sentences:
        paragraphs.append(" ".join(sentences))
    return [*paragraphs, _analysis(results)]


def _synthesis(trials: Trials, gallery: Sequence[Shelf]) -> list[str]:
    """The tolerances of the metamers that were shown, and how their syntheses went."""
    # Copies of one set, as in each observer's folder, hold the same metamers.
    shown = {s.pixel_sha256 + s.id: s for shelf in gallery for s in shelf.shown if s.scaling}
    qualities = [s.quality for s in shown.values() if s.quality]
    groups = {s.recipe: s.quality.group_errors for s in shown.values() if s.quality}
    tolerances = []
    for stimuli in (log.header.protocol.stimuli for log in trials.logs):
        for model in stimuli.models:
            recipe = stimuli.recipe(model)
            if recipe in groups or model.kind.limits:  # Only its set tells an own model's base.
                tolerances.append(_tolerance(model.name, model.limits(groups.get(recipe, ()))))
    sentences = list(dict.fromkeys(tolerances))
    if qualities:
        sentences.append(
            f"Of the {counted(len(qualities), 'metamer')}, {sum(q.converged for q in qualities):,} "
            f"converged and {sum(q.near_copy for q in qualities) or 'none'} nearly copied the "
            "photograph."
        )
    if restarted := sum(q.starts > 1 for q in qualities):
        sentences.append(
            f"For {counted(restarted, 'metamer')}, synthesis stalled and was started again, with "
            f"at most {max(q.starts for q in qualities)} starts in all."
        )
    if mended := sum(q.mended for q in qualities):
        sentences.append(
            f"Rounding to the display's levels took {counted(mended, 'metamer')} past the "
            "tolerance, and synthesis was continued for those levels."
        )
    return sentences


def _tolerance(name: str, limits: Limits) -> str:
    band, log, group = limits
    parts = [f"{100 * band:g}% in the relative error of the pooled statistics (RMS over bands)"]
    if math.isfinite(log):
        parts.append(f"{log:g} in their log error")
    if math.isfinite(group):
        parts.append(f"{100 * group:g}% in each group of statistics")
    return f"The tolerance for {name} metamers was {listed(parts)}."


def _irregularities(trials: Trials) -> list[str]:
    """What the logs' events add to their headers."""
    sentences = []
    if lost := sum(event.kind == "abandoned" for log in trials.logs for event in log.events):
        sentences.append(f"Repeated failures led to giving up {counted(lost, 'trial')}.")
    for log in trials.logs:
        first, *later = (_display(header, f"{header.refresh_hz:.0f}") for header in log.setups())
        name = f"Session {log.header.session} of observer {log.header.observer}"
        changed = dict.fromkeys(text for text in later if text != first)
        sentences += [f"{name} was resumed with another set-up. {text}" for text in changed]
    return [" ".join(sentences)] if sentences else []


def _display(header: Header, refresh_hz: str) -> str:
    screen, (width, height) = header.profile.screen, header.true_size_deg
    light = "The display was not calibrated, and was taken to be sRGB"
    if table := header.profile.luminance:
        low, high = table.luminance_cd_m2[0], table.luminance_cd_m2[-1]
        source = "a simulated calibration" if table.simulated else "measurements"
        light = f"Luminance was linearized from {source} ({low:.3g} to {high:.4g} cd/m²)"
    aperture = ", behind a circular aperture," if header.protocol.task.aperture == "circle" else ""
    return (
        f"Stimuli subtended {width:.1f}° × {height:.1f}°{aperture} on a {screen.width_px} × "
        f"{screen.height_px} display at {refresh_hz} Hz, viewed from {screen.distance_cm:g} cm "
        f"({screen.pixels_per_degree:.1f} pixels per degree). {light}."
    )


def _model(model: ModelSettings) -> str:
    details = model.kind.only_regions or WINDOWS[model.window]
    if model.eccentricity_deg:
        details += f" of the size at {model.eccentricity_deg:g}° throughout"
    if "scales" in model.kind.options:
        details += f", {model.scales} scales"
    if not model.highpass:
        details += ", high-pass residual unmatched"
    if model.groups_off:
        details += f", without {listed(model.groups_off)}".replace("_", " ")
    details += f", started from {model.start}"
    name = model.source or model.model
    return f"the {name} model ({details}) at scalings {listed(sorted(model.scalings))}"


def _stimuli(header: Header) -> str:
    stimuli = header.protocol.stimuli
    if not stimuli.paired:
        models, seeds = listed(map(_model, stimuli.models)), counted(stimuli.seeds, "seed")
        return f"Metamers were synthesized for {models}, with {seeds} each."
    options = listed(f"{key} = {value}" for key, value in stimuli.options.items())
    source = f"the {stimuli.maker} maker" if stimuli.maker else f"the set {stimuli.set}"
    if options:
        source += f" ({options})"
    return f"Stimuli came from {source}, and varied in {header.level}."


def _task(header: Header) -> str:
    protocol = header.protocol
    task, fixation, conditions = protocol.task, protocol.fixation, protocol.conditions
    durations = listed((f"{c.stimulus_ms:g} ms{CUES[c.cue]}" for c in conditions), "or")
    pairs = (COMPARISONS[kind] for c in conditions for kind in c.comparisons or task.comparisons)
    order = SCHEDULES[protocol.blocks.schedule].format(protocol.blocks.staircase_down)
    if len(conditions) > 1:
        order += f", and conditions were {protocol.blocks.conditions}"
    feedback = "feedback" if task.feedback else "no feedback"
    gaze = "Gaze was not tracked."
    if fixation.tracked and (header.simulated or header.profile.tracker.kind != "none"):
        device = TRACKERS["simulated" if header.simulated else header.profile.tracker.kind]
        gaze = (
            f"Gaze was monitored with {device}. A trial was aborted, and repeated later, if gaze "
            f"was lost or strayed over {fixation.window_deg:g}° from the fixation point."
        )
    return (
        f"{_stimuli(header)} In {task.form.phrase}, observers "
        f"compared {listed(pairs, 'or')}. Each image was shown for {durations}, with gaps of "
        f"{listed(gaps_ms(task, protocol.timing))} ms, and {feedback} was given. "
        f"{'Levels' if header.level else 'Scalings'} were chosen {order}. {gaze}"
    )


def _fitting(results: Results) -> str:
    """How results of one kind were come by."""
    models = [fit.model for fit in results.fits]
    location, steepness = models[0].parameters
    if shape := results.fitters[0].shape:
        criteria = listed(f"{100 * model.settings['criterion']:.3g}%" for model in models)
        meaning = f"the level at {criteria} correct"
        if results.fitters[0].choices:
            meaning = f"the distance from the point of subjective equality (PSE) to {criteria}"
        text = f"The curve was a {shape.replace('weibull', 'Weibull')} function of the level. "
        text += f"The threshold is {meaning}. "
    else:
        text = (
            "Sensitivity was modeled as d′ = gain · (1 − s₀²/s²) at scalings s above the critical "
            "scaling s₀, and as 0 below it (Freeman & Simoncelli, 2011), and was turned into "
            f"proportion correct by {listed(LINKS[model.settings['link']] for model in models)}. "
        )
    free = f"estimated between 0 and {MAX_LAPSE}"
    rates = (free if model.lapse is None else f"fixed at {model.lapse:g}" for model in models)
    text += (
        f"The lapse rate was {listed(rates, 'or')}. Parameters were fitted by maximum likelihood, "
        "with 95% profile-likelihood intervals. "
    )
    scales = listed(f"ln {x.words}" if x.logarithmic else x.words for x in (location, steepness))
    if results.summaries and not results.sampled:
        text += (
            f"Across observers, {scales} were averaged, with Student's 95% interval, or that of "
            "the propagated measurement error where it was wider, and an allowance for bias in the "
            "single fits. "
        )
    if ran := [fit for fit in results.sampled if not fit.reason]:
        text += (
            f"A hierarchical model with effects of observer, image and condition on {scales} "
            "(after Broderick et al., eLife 90554) was sampled with NUTS in "
            f"{ran[0].chains} chains of {ran[0].draws:,} draws ({'; '.join(map(sampling, ran))})"
            f"{'' if all(fit.converged for fit in ran) else ', and did not converge'}. "
        )
    return text


def _analysis(results: Results) -> str:
    trials = results.trials
    removed = [f"{rule.removed:,} ({rule.rule})" for rule in trials.exclusions]
    chosen = [
        f"{clause.column} was {OPERATORS[clause.operator]}{listed(clause.values, 'or')}"
        for clause in trials.selected
    ]
    text = f"Only attempts whose {listed(chosen)} were analyzed. " if chosen else ""
    text += (
        f"Of {counted(int(trials.attempts['n_trials'].sum()), 'attempt')}, "
        f"{listed(removed) or 'none'} were excluded. "
    )
    text += "".join(_fitting(results.of_kind(fitter)) for fitter in results.fitters)
    labels = results.fits[0].labels
    several = [
        name
        for name in ("observer", "condition", "procedure")
        if name in trials.rows and trials.rows[name].nunique() > 1
    ]
    if apart := [name for name in several if name in labels]:
        text += f"Each {listed(apart)} was fitted separately. "
    notes = (note for fit in results.fits for note in fit.notes)
    pools = " ".join(note for note in notes if note.startswith("Pools"))
    if pooled := [f"{name}s" for name in several if f" {name}s" in pools and name not in labels]:
        text += f"Trials were pooled over {listed(pooled)}. "
    if results.comparisons:
        text += "Conditions were compared by likelihood-ratio tests, with one lapse rate a pair. "
    return f"{text}The analysis used metamerlab {__version__}."
