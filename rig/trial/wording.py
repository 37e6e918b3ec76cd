"""What the observer reads on the screen."""

from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import Outcome
from metamerlab.rig.trial.phases import answer_keys, is_cued

REASONS: dict[Outcome, str] = {
    "no_fixation": "Please look at the mark.",
    "fixation_break": "Your eyes left the mark.",
    "blink": "You blinked. Blink after the last image.",
    "signal_lost": "The tracker lost your eye.",
    "dropped_frame": "The display missed a frame. You did nothing wrong.",
    "timeout": "Too late. Please answer sooner.",
}


def instructions(protocol: Protocol, keys: KeySettings, question: str) -> str:
    """The task, and its keys."""
    form = protocol.task.form
    own = [form.instructions, "Keep your eyes on the mark. Answer when it turns white."]
    if form.directed:
        own[0] += f" {question}"
    if is_cued(protocol):
        own.append("A line may point to where the images differ. Attend there without looking.")
    answers = zip(answer_keys(protocol, keys), form.alternatives, strict=True)
    legend = ",   ".join(f"{key.upper()} for {alternative}" for key, alternative in answers)
    return "\n\n".join([protocol.task.instructions or "\n\n".join(own), f"Press {legend}."])


def block_opening(block: int, blocks: int) -> str:
    """What is said at a break."""
    if block == 0:
        return "Practice comes first. The mark turns green if you are right, and red if not."
    return f"Block {block} of {blocks} is next. Rest for as long as you like."


def choices(keys: KeySettings, tracked: bool) -> str:
    """The last line of every prompt."""
    recalibrate = f"{keys.recalibrate.upper()} recalibrates.   " if tracked else ""
    return f"{keys.proceed.upper()} goes on.   {recalibrate}{keys.quit.upper()} quits."
