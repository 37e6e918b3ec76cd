"""A methods section, filled in from the logs' headers and the fits."""

import math
from collections.abc import Sequence

from metamerlab.analysis.likelihood.model import MAX_LAPSE
from metamerlab.analysis.pages.design import counted, display, listed, task
from metamerlab.analysis.pages.gallery import Shelf
from metamerlab.analysis.pages.likeness import ModelLikeness, likeness_sentence
from metamerlab.analysis.pages.shown import DisplayErrors, shown_sentence
from metamerlab.analysis.results import Results
from metamerlab.analysis.results.summary import sampling
from metamerlab.analysis.trials import Trials
from metamerlab.analysis.trials.procedures import procedure_id, procedure_names
from metamerlab.formats.session import Header
from metamerlab.registry import Limits
from metamerlab.version import __version__

LINKS = {
    "abx": "the independent-observations ABX link",
    "abx-differencing": "the differencing ABX link",
    "2afc": "the two-alternative link",
    "oddity": "the oddity link of Wallis et al. (2019)",
    "yes-no": "the equal-variance model of detection",
    "same-different": "the differencing model of same-different judgments",
}
OPERATORS = {
    "=": "",
    "!=": "not ",
    "<": "below ",
    "<=": "at most ",
    ">": "above ",
    ">=": "at least ",
}


def methods(
    results: Results,
    gallery: Sequence[Shelf],
    errors: Sequence[DisplayErrors],
    likeness: Sequence[ModelLikeness] = (),
) -> list[str]:
    """A paragraph for each way in which sessions ran, one on the metamers, one on the analysis."""
    trials = results.trials
    differences = procedure_names(log.header for log in trials.logs)
    sessions: dict[object, list[Header]] = {}
    for header in (log.header for log in trials.logs):
        kind = header.simulated, header.pilot, display(header, ""), task(header)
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
            f"{display(first, listed([rates[0], rates[-1]], 'to'))} {task(first)}"
        )
    paragraphs += _irregularities(trials)
    sentences = _synthesis(trials, gallery)
    if errors:
        sentences.append(shown_sentence(errors))
    sentences += map(likeness_sentence, likeness)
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
            # Only its set tells an own model's base.
            if not model.imported and (recipe in groups or model.kind.limits):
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
    amendments = (e for log in trials.logs for e in log.events if e.kind == "amendment")
    if reasons := [f"“{event.data.get('reason', '')}”" for event in amendments]:
        sentences.append(f"The protocol was amended while it was under way: {listed(reasons)}.")
    for log in trials.logs:
        first, *later = (display(header, f"{header.refresh_hz:.0f}") for header in log.setups())
        name = f"Session {log.header.session} of observer {log.header.observer}"
        changed = dict.fromkeys(text for text in later if text != first)
        sentences += [f"{name} was resumed with another set-up. {text}" for text in changed]
    return [" ".join(sentences)] if sentences else []


def _fitting(results: Results) -> str:
    """How results of one kind were come by."""
    models = [fit.model for fit in results.fits]
    location, steepness = models[0].parameters
    if shape := results.fitters[0].shape:
        criteria = listed(f"{100 * model.settings['criterion']:.3g}%" for model in models)
        meaning = f"the level at {criteria} correct"
        if results.fitters[0].choices:
            meaning = f"the distance from the point of subjective equality (PSE) to {criteria}"
        elif any(model.detection for model in models):
            meaning = f"the level at {criteria} correct for an observer without false alarms"
        text = f"The curve was a {shape.replace('weibull', 'Weibull')} function of the level. "
        text += f"The threshold is {meaning}. "
    else:
        names = (model.settings["link"] for model in models)
        text = (
            "Sensitivity was modeled as d′ = gain · (1 − s₀²/s²) at scalings s above the critical "
            "scaling s₀, and as 0 below it (Freeman & Simoncelli, 2011), and was turned into "
            f"responses by {listed(LINKS.get(name, f'the link {name}') for name in names)}. "
        )
    if any(model.detection for model in models):
        text += "Hits and false alarms were fitted together, with one criterion for each curve. "
    if any(fit.labels.get("task") == "rating" for fit in results.fits):
        text += "For this, ratings were divided into no and yes at each observer's median. "
    free = f"estimated between 0 and {MAX_LAPSE}"
    if any(fit.lapse_shared for fit in results.fits):
        free += ", with one rate for each observer's conditions"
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
        if priors := ran[0].priors:
            given = (f"{name} = {', '.join(f'{x:g}' for x in own)}" for name, own in priors.items())
            text += f"These priors replaced metamerlab's defaults: {'; '.join(given)}. "
    return text


def _analysis(results: Results) -> str:
    trials = results.trials
    removed = [f"{rule.removed:,} ({rule.rule})" for rule in trials.exclusions]
    chosen = [
        f"{clause.column} was {OPERATORS[clause.operator]}{listed(clause.values, 'or')}"
        for clause in trials.selected
    ]
    text = f"Only attempts whose {listed(chosen)} were analyzed. " if chosen else ""
    total = int(trials.attempts["n_trials"].sum())
    if trials.from_logs:
        text += f"Of {counted(total, 'attempt')}, {listed(removed) or 'none'} were excluded. "
    else:
        left_out = f", of which {listed(removed)} were left out here" if removed else ""
        text += f"The data held {counted(total, 'trial')}{left_out}. "
    if trials.question:
        text += f"The answers fitted are those to the question “{trials.question}”. "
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
        text += (
            f"Fits that differed in {listed(c.column for c in results.comparisons)} were compared "
            "by likelihood-ratio tests, with no correction for their number. "
        )
    if results.comparison_summaries:
        text += "Across observers, the changes were averaged like the estimates. "
    if results.comparisons and results.comparison_summaries:
        text += "For the observers tested, their own tests were combined by Stouffer's method. "
    return f"{text}The analysis used metamerlab {__version__}."
