"""Where the sections of a protocol contradict each other. Each check raises ValueError."""

from metamerlab.formats.protocol.session import (
    FACTORS,
    BlockSettings,
    Condition,
    CueSettings,
    TaskSettings,
    TimingSettings,
    gaps_ms,
)
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.protocol.trial import Place
from metamerlab.psychometric import CHANCE

Conditions = tuple[Condition, ...]
TAKEN_COLUMNS = (
    *FACTORS, "answer", "attempt", "block", "catch", "correct", "cue", "cue_place", "experimenter",
    "masks", "n_correct", "n_trials", "notes", "observer", "outcome", "pilot", "practice",
    "procedure", "protocol", "recipe", "response", "response_time_ms", "scaling", "session",
    "session_id", "simulated", "stimuli", "stimulus_ms", "task", "trial",
)  # fmt: skip
"""Tables of trials have these already."""


def check_task(stimuli: StimulusSettings, task: TaskSettings, timing: TimingSettings) -> None:
    """The task against its timing and its stimuli."""
    if task.orders:
        _check_orders(stimuli, task)
    form = task.form
    if task.steps and timing.gaps_ms is not None:
        raise ValueError("timing.gaps_ms: task.steps has the blanks. Remove gaps_ms")
    needed = len(form.gaps_ms)
    if len(gaps_ms(task, timing)) != needed:
        raise ValueError(f"timing.gaps_ms: the {task.kind} task has {needed} gaps. List {needed}")
    if task.aperture == "none" and (task.aperture_radius_deg or task.aperture_hole_deg):
        raise ValueError('task.aperture: its size is given, but it is "none". Set it to "circle"')
    own_text = any(question.text for question in task.questions if question.asks == "task")
    if not (form.instructions or task.instructions or own_text):
        raise ValueError("task.instructions: the observer would not know what is asked. Add them")
    if form.about == "image" and not stimuli.paired:
        raise ValueError(
            "task.kind: naming the photograph gives no critical scaling. Use another kind, and "
            'add a question with asks = "image"'
        )


def _check_orders(stimuli: StimulusSettings, task: TaskSettings) -> None:
    if task.kind not in ("abx", "oddity", "2afc"):
        raise ValueError("task.orders: only abx, oddity and 2afc take others. Remove them")
    form = task.form
    # Unless the question is about B itself, A and B change places on half of the trials.
    looks = {tuple(k if form.directed else k ^ order[0] for k in order) for order in form.orders}
    if len(looks) < len(form.orders):
        raise ValueError("task.orders: two of them look alike to the observer. Change one")
    needed = round(1 / CHANCE[form.link])
    if not stimuli.paired and len(form.orders) != needed:
        raise ValueError(
            f"task.orders: the critical scaling of {task.kind} is fitted for {needed} "
            f"alternatives. List {needed} orders"
        )


def check_conditions(stimuli: StimulusSettings, task: TaskSettings, conditions: Conditions) -> None:
    """The conditions against the task and the stimuli."""
    if not conditions or len({condition.name for condition in conditions}) < len(conditions):
        raise ValueError("conditions: list at least one, and give each its own name")
    built = {scaling for model in stimuli.models for scaling in model.scalings}
    for number, condition in enumerate(conditions, 1):
        if condition.cue != "uncued" and task.form.split:
            raise ValueError(
                f"conditions[{number}].cue: on a split screen, a cue would point to the half that "
                "changes and give away the answer. Remove the cue, or use abx or oddity"
            )
        for comparison in condition.comparisons or task.comparisons:
            if (comparison == "test_vs_reference") != stimuli.paired:
                place = f"conditions[{number}]" if condition.comparisons else "task"
                raise ValueError(
                    f"{place}.comparisons: these stimuli have no {comparison}. Remove it"
                )
        if stimuli.paired and condition.scalings:
            raise ValueError(f"conditions[{number}].scalings: use stimuli.levels for these stimuli")
        if missing := set(condition.scalings or ()) - built:
            raise ValueError(
                f"conditions[{number}].scalings: no model has {min(missing)}. "
                "Add it to stimuli.models, or remove it here"
            )
        if condition.factors.keys() != conditions[0].factors.keys():
            raise ValueError(f"conditions[{number}].factors: name the same ones in each condition")
        if taken := sorted(condition.factors.keys() & TAKEN_COLUMNS):
            raise ValueError(
                f"conditions[{number}].factors: tables already have a column '{taken[0]}'. "
                "Choose another name"
            )


def check_steps(task: TaskSettings, conditions: Conditions) -> None:
    """Each list of steps against the task and the cues."""
    needed = len(task.form.orders[0])
    cued = any(condition.cue != "uncued" for condition in conditions)
    lists = {f"conditions[{k}].steps": c.steps for k, c in enumerate(conditions, 1)}
    for key, steps in ({"task.steps": task.steps} | lists).items():
        shown = [step.show for step in steps]
        if steps and shown.count("stimulus") != needed:
            raise ValueError(
                f"{key}: the {task.kind} task shows {needed} stimuli, and these steps have "
                f'{shown.count("stimulus")}. List {needed} with show = "stimulus"'
            )
        if "cue" in shown and not cued:
            raise ValueError(f'{key}: no condition has a cue to show. Give one cue = "cued"')
    for number, condition in enumerate(conditions, 1):
        stimuli = [step for step in condition.steps or task.steps if step.show == "stimulus"]
        timed = bool(stimuli) and all(step.duration_ms for step in stimuli)
        if timed and condition.stimulus_ms != Condition.model_fields["stimulus_ms"].default:
            raise ValueError(
                f"conditions[{number}].stimulus_ms: it would have no effect, as every stimulus "
                "step has its own duration_ms. Remove one or the other"
            )


def check_places(
    task: TaskSettings, cue: CueSettings, places: tuple[Place, ...], conditions: Conditions
) -> None:
    """The places against whatever names or needs them."""
    names = [place.name for place in places]
    if len(set(names)) < len(names):
        raise ValueError("places: two share a name. Give each its own")
    if places and task.form.split:
        raise ValueError("places: a split screen lies on both sides. Use abx or oddity")
    if cue.shape == "ring" and not places:
        raise ValueError('cue.shape: a ring goes around a place. Add [[places]], or use "line"')
    asked = any(question.asks == "place" for question in task.questions)
    for number, condition in enumerate(conditions, 1):
        if unknown := [name for name in condition.places if name not in names]:
            raise ValueError(
                f"conditions[{number}].places: there is no '{unknown[0]}'. Add it to [[places]]"
            )
        if len(set(condition.places)) < len(condition.places):
            raise ValueError(f"conditions[{number}].places: one is listed twice. Remove it")
        if asked and (len(names) < 2 or 0 < len(condition.places) < len(names)):
            raise ValueError(
                "task.questions: to ask for the place, every condition must use all the places, "
                "and there must be two or more. Add [[places]], or remove the question"
            )
        if asked and condition.cue != "uncued":
            raise ValueError(
                f"conditions[{number}].cue: it would give away the place that a question asks "
                "for. Remove the cue or the question"
            )


def check_blocks(
    stimuli: StimulusSettings,
    task: TaskSettings,
    places: tuple[Place, ...],
    conditions: Conditions,
    blocks: BlockSettings,
) -> None:
    """The schedule and the blocks against the task."""
    if task.form.kind != "choice" and blocks.schedule != "constant":
        raise ValueError(
            f"blocks.schedule: it follows right answers, which in a {task.kind} task depend on the "
            'observer\'s criterion. Use "constant"'
        )
    if stimuli.paired and blocks.schedule == "adaptive":
        raise ValueError('blocks.schedule: "adaptive" seeks a critical scaling. Use "staircase"')
    if task.form.kind == "rating" and task.feedback:
        raise ValueError("task.feedback: a rating has no right answer. Remove the feedback")
    known = [*FACTORS, *conditions[0].factors]
    if not places:
        known.remove("place")
    asked = {task.form.about} | {question.asks for question in task.questions}
    for factor in blocks.by:
        if factor not in known:
            raise ValueError(f"blocks.by: there is no factor '{factor}'. Use {', '.join(known)}")
        if factor in asked & {"place", "image"}:
            raise ValueError(
                f"blocks.by: the observer is asked for the {factor}, and a block would give it "
                "away. Remove it"
            )
        if factor == "level" and blocks.schedule != "constant":
            raise ValueError(
                'blocks.by: this schedule chooses each level. Remove "level", or use "constant"'
            )
