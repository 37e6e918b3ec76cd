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
}


def fill(text: str, **values: object) -> str:
    """`text` with a value for each ``{name}``. Any other brace stays as it is.

    >>> fill("{count} of {1, 2}", count=3)
    '3 of {1, 2}'
    """
    return _BLANK.sub(lambda found: str(values.get(found[1], found[0])), text)


class Words(Record):
    """An empty text is left out."""

    font: str | None = Field(default=None, min_length=1, max_length=260)
    """A TrueType or OpenType file, relative to the protocol. DejaVu Sans if None."""
    size: float = Field(default=1, ge=0.5, le=3)
    """At 1, a line is a thirty-sixth of the screen high."""

    fixate: Text = "Keep your eyes on the mark. Answer when it turns white."
    cue: Text | None = None
    """If None, a sentence that suits the protocol's cue."""
    keys: Text = "Press {keys}."
    key: Text = "{key} for {alternative}"
    named_keys: Text = "Press its key, from {first} to {last}."
    """In place of the two above, where each key is its own alternative."""
    practice: Text = "Practice comes first."
    feedback: Text = "The mark turns green if you are right, and red if not."
    rest: Text = "Block {block} of {blocks} is next. Rest for as long as you like."
    score: Text = ""
    """Shown at a break, such as ``"You got {percent}% right."``."""
    go_on: Text = "Press {key} to go on."
    paused: Text = "Paused."
    failures: Text = "The last {count} attempts failed."
    thanks: Text = "Thank you. Saving…"

    no_fixation: Text = "Please look at the mark."
    fixation_break: Text = "Your eyes left the mark."
    blink: Text = "You blinked. Blink after the last image."
    signal_lost: Text = "The tracker lost your eye."
    dropped_frame: Text = "The display missed a frame. You did nothing wrong."
    timeout: Text = "Too late. Please answer sooner."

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
