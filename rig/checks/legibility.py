"""Whether the observer will be able to read every text of a protocol."""

from collections.abc import Iterator
from pathlib import Path

from metamerlab.experiment.description import pose
from metamerlab.experiment.layout import Layout
from metamerlab.formats.pairs import PairList, outline_of
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.rig.trial import wording
from metamerlab.rig.trial.lettering import Lettering, check_shaping


def check_words(
    protocol: Protocol,
    profile: RigProfile,
    layout: Layout,
    listed: PairList,
    folder: Path,
    *,
    shown_here: bool = True,
) -> None:
    """Refuse a text that the font cannot set, or that the screen cannot hold.

    Unless it is `shown_here`, this machine's own libraries do not matter.
    """
    lettering = Lettering(protocol.words, folder, profile.screen)
    height = profile.screen.height_px
    y = layout.fixation_px[1]
    beside_mark = max(y, height - y) - 2 * lettering.line_px
    for text, alone in _texts(protocol, profile, listed):
        lettering.check(text, height if alone else beside_mark)
        if shown_here:
            check_shaping(text)


def _texts(protocol: Protocol, profile: RigProfile, listed: PairList) -> Iterator[tuple[str, bool]]:
    """Each, and whether it has the screen to itself."""
    words = protocol.words
    questions = pose(protocol, outline_of(listed.pairs)[0].images, profile.keys)
    go_on = wording.go_on(protocol, profile.keys)
    yield f"{wording.first_screen(protocol, questions, listed.question)}\n\n\n{go_on}", True
    for block in (0, 1):
        yield f"{wording.rest(protocol, block, 10, (9, 10))}\n\n\n{go_on}", True
    for question in questions:
        yield wording.question_text(words, question), False
    for text in words.texts.values():
        yield text, False
