"""The ``[words]`` part of a protocol: every text that an observer sees, besides the task's own."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from metamerlab.formats.schema import Record

Text = Annotated[str, Field(max_length=2000)]
_BLANK = re.compile(r"\{(\w+)\}")
_BLANKS = {
    "keys": ("keys",),
    "key": ("key", "alternative"),
    "named_keys": ("first", "last"),
    "rest": ("block", "blocks"),
    "score": ("percent", "right", "trials"),
    "go_on": ("key",),
    "failures": ("count",),
    "fault": ("problem",),
}


def fill(text: str, **values: object) -> str:
    """`text` with a value for each ``{name}``. Any other brace stays as it is.

    >>> fill("{count} of {1, 2}", count=3)
    '3 of {1, 2}'
    """
    return _BLANK.sub(lambda found: str(values.get(found[1], found[0])), text)


class Words(Record):
    """Every text that an observer sees, besides the instructions and the questions.

    An empty text is left out. `check` and `run` refuse a letter that the font lacks, and a text
    that does not fit the screen. Scripts that join or run right to left need the FriBiDi library.
    """

    font: str | None = Field(default=None, min_length=1, max_length=260)
    """A TrueType or OpenType file, relative to the protocol. By default DejaVu Sans, which has
    Latin, Greek, Cyrillic, Hebrew and Arabic.
    """
    size: float = Field(default=1, ge=0.5, le=3)
    """At 1, a line is a thirty-sixth of the screen high."""

    fixate: Text = "Keep your eyes on the mark. Answer when it turns white."
    """The sentence about the mark, if there are no `task.instructions`."""
    cue: Text | None = None
    """The one about the cue. By default it suits the protocol's cue."""
    keys: Text = "Press {keys}."
    """Introduces the answer keys."""
    key: Text = "{key} for {alternative}"
    """Describes each of them."""
    named_keys: Text = "Press its key, from {first} to {last}."
    """In place of the two above, where each key is its own alternative."""
    practice: Text = "Practice comes first."
    """Shown before the practice."""
    feedback: Text = "The mark turns green if you are right, and red if not."
    """Follows it, and explains the feedback."""
    rest: Text = "Block {block} of {blocks} is next. Rest for as long as you like."
    """Shown at a break."""
    score: Text = ""
    """Added at a break. It can give the last block's ``{percent}``, ``{right}`` and ``{trials}``.
    """
    go_on: Text = "Press {key} to go on."
    """Ends each screen that waits for a key."""
    paused: Text = "Paused."
    """Shown during a pause."""
    failures: Text = "The last {count} attempts failed."
    """Shown when several attempts in a row have failed."""
    fault: Text = "{problem}"
    """When the tracker breaks off, or the disk is full. The terminal always has the problem."""
    thanks: Text = "Thank you. Saving…"
    """Shown at the end."""

    no_fixation: Text = "Please look at the mark."
    """Shown when no steady fixation came."""
    fixation_break: Text = "Your eyes left the mark."
    """Shown when gaze left the fixation window."""
    blink: Text = "You blinked. Blink after the last image."
    """Shown after a blink during the stimuli."""
    signal_lost: Text = "The tracker lost your eye."
    """Shown when the tracker gave no gaze."""
    dropped_frame: Text = "The display missed a frame. You did nothing wrong."
    """Shown when a stimulus was mistimed."""
    timeout: Text = "Too late. Please answer sooner."
    """Shown when no answer came in time."""

    @model_validator(mode="after")
    def _known_blanks(self) -> Self:
        for name, text in self.texts.items():
            known = _BLANKS.get(name, ())
            if unknown := [blank for blank in _BLANK.findall(text) if blank not in known]:
                cure = f"Use {', '.join(f'{{{k}}}' for k in known)}" if known else "Remove it"
                raise ValueError(f"`{name}` has no {{{unknown[0]}}} to fill in. {cure}")
        return self

    @property
    def texts(self) -> dict[str, str]:
        """By their keys."""
        return {name: text for name, text in self if isinstance(text, str) and name != "font"}

    def reason(self, outcome: str) -> str | None:
        """Why an attempt with this outcome failed, if the observer is to be told."""
        return self.texts.get(outcome) or None
