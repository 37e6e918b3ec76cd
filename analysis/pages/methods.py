"""A methods section, filled in from the logs' headers and the fits."""

from collections.abc import Iterable, Sequence

from metamerlab import __version__
from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.hierarchical import HierarchicalFit
from metamerlab.analysis.observer import MAX_LAPSE
from metamerlab.analysis.summary import sampling
from metamerlab.analysis.trials import Trials
from metamerlab.formats.protocol_session import gaps_ms
from metamerlab.formats.session import Header

TASKS = {
    "abx": "an ABX task",
    "oddity": "a three-interval oddity task",
    "split-screen": "a split-screen task",
    "2afc": "a two-alternative forced-choice task",
}
LINKS = {
    "abx": "the independent-observations ABX link",
    "abx-differencing": "the differencing ABX link",
    "2afc": "the two-alternative link",
    "oddity": "the oddity link of Wallis et al. (2019)",
}
COMPARISONS = {
    "synth_vs_synth": "two metamers of one photograph",
    "original_vs_synth": "a photograph with its metamer",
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
    return f"{number:,} {noun}{'s' * (number != 1)}"


def methods(trials: Trials, fits: Sequence[Fit], sampled: Sequence[HierarchicalFit]) -> list[str]:
    """One paragraph for each way in which sessions ran, and one for the analysis."""
    sessions: dict[str, list[Header]] = {}
    for log in trials.logs:
        kind = f"{log.header.simulated} {log.header.pilot} {_procedure(log.header, '')}"
        sessions.setdefault(kind, []).append(log.header)
    paragraphs = []
    for headers in sessions.values():
        rows = trials.rows[trials.rows["session_id"].isin([h.session_id for h in headers])]
        if rows.empty:
            continue
        noun = "simulated observer" if headers[0].simulated else "observer"
        rates = sorted(round(header.refresh_hz, 1) for header in headers)
        paragraphs.append(
            f"{counted(rows['observer'].nunique(), noun)} contributed {counted(len(rows), 'trial')} "
            f"on {counted(rows['image'].nunique(), 'photograph')} in "
            f"{counted(rows['session_id'].nunique(), 'pilot session' if headers[0].pilot else 'session')}. "
            + _procedure(headers[0], listed([rates[0], rates[-1]], "to"))
        )
    return [*paragraphs, _analysis(trials, fits, sampled)]


def _procedure(header: Header, refresh_hz: str) -> str:
    protocol, profile = header.protocol, header.profile
    screen, task, fixation = profile.screen, protocol.task, protocol.fixation
    light = "The display was not calibrated, and was taken to be sRGB"
    if table := profile.luminance:
        low, high = table.luminance_cd_m2[0], table.luminance_cd_m2[-1]
        source = "a simulated calibration" if table.simulated else "measurements"
        light = f"Luminance was linearized from {source} ({low:.3g} to {high:.4g} cd/m²)"
    models = [
        f"the {model.model} model ({model.window} windows"
        + f", {model.scales} scales" * (model.model != "luminance")
        + f") at scalings {listed(sorted(model.scalings))}"
        for model in protocol.stimuli.models
    ]
    cues = {
        "uncued": "",
        "cued": " after a valid attention cue",
        "invalid": " after an invalid cue",
    }
    durations = listed((f"{c.stimulus_ms:g} ms{cues[c.cue]}" for c in protocol.conditions), "or")
    pairs = (k for c in protocol.conditions for k in c.comparisons or task.comparisons)
    tracker = {"eyelink": "an EyeLink", "mouse": "the mouse, standing in for a tracker"}
    gaze = "Gaze was not tracked."
    if fixation.tracked and (header.simulated or profile.tracker.kind != "none"):
        device = None if header.simulated else tracker.get(profile.tracker.kind)
        gaze = (
            f"Gaze was monitored with {device or 'a simulated tracker'}. A trial was aborted, and "
            f"repeated later, if gaze was lost or strayed over {fixation.window_deg:g}° from fixation."
        )
    schedule = {"constant": "by constant stimuli", "adaptive": "adaptively"}
    return (
        f"Stimuli subtended {header.true_size_deg[0]:.1f}° × {header.true_size_deg[1]:.1f}°"
        f"{', behind a circular aperture,' * (task.aperture == 'circle')} on a "
        f"{screen.width_px} × {screen.height_px} display at {refresh_hz} Hz, viewed from "
        f"{screen.distance_cm:g} cm ({screen.pixels_per_degree:.1f} pixels per degree). {light}. "
        f"Metamers were synthesized for {listed(models)}, with "
        f"{counted(protocol.stimuli.seeds, 'seed')} each. In {TASKS[task.kind]}, observers "
        f"compared {listed((COMPARISONS[pair] for pair in pairs), 'or')}. Each image was shown for "
        f"{durations}, with gaps of {listed(gaps_ms(task, protocol.timing))} ms, "
        f"{'and feedback followed' if task.feedback else 'and no feedback was given'}. Scalings were "
        f"chosen {schedule[protocol.blocks.schedule]}"
        f"{f', and conditions were {protocol.blocks.conditions}' * (len(protocol.conditions) > 1)}. {gaze}"
    )


def _analysis(trials: Trials, fits: Sequence[Fit], sampled: Sequence[HierarchicalFit]) -> str:
    removed = [f"{rule.removed:,} ({rule.rule})" for rule in trials.exclusions]
    lapses = (
        f"estimated between 0 and {MAX_LAPSE}" if fit.lapse_interval else f"fixed at {fit.lapse:g}"
        for fit in fits
    )
    text = (
        f"Of {counted(int(trials.attempts['n_trials'].sum()), 'attempt')}, "
        f"{listed(removed) or 'none'} were excluded. Sensitivity was modeled as "
        "d′ = gain · (1 − s₀²/s²) at scalings s above the critical scaling s₀, and as 0 below it "
        "(Freeman & Simoncelli, 2011), and was turned into proportion correct by "
        f"{listed(LINKS[fit.link] for fit in fits)}. The lapse rate was {listed(lapses, 'or')}. "
        "Parameters were fitted by maximum likelihood, with 95% profile-likelihood intervals. "
    )
    if ran := [fit for fit in sampled if not fit.reason]:
        text += (
            "A hierarchical model with effects of observer, image and condition on ln s₀ and ln gain "
            f"(after Broderick et al., eLife 90554) was sampled with NUTS in {ran[0].chains} chains "
            f"of {ran[0].draws:,} draws ({'; '.join(map(sampling, ran))})"
            f"{'' if all(fit.converged for fit in ran) else ', and did not converge'}. "
        )
    return f"{text}The analysis used metamerlab {__version__}."
