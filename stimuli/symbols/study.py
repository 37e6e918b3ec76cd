"""Training a model or opening one, and testing it on a photograph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.learned import check_destination
from metamerlab.formats.photographs import locate
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.progress import Progress
from metamerlab.stimuli.symbols import training
from metamerlab.stimuli.symbols.checks import Checks, check_model, read_held_out
from metamerlab.stimuli.symbols.figures import draw_figures, figure_paths
from metamerlab.stimuli.symbols.model import KIND, SymbolModel


@dataclass(frozen=True)
class Study:
    """A model, and how it did on the test photograph."""

    model: SymbolModel
    checks: Checks
    held_out: bool
    figures: list[Path]


def learn_symbols(
    photographs: Sequence[str | Path] | None = None,
    *,
    out: Path | str | None = None,
    figures: Path | str | None = None,
    model: Path | str | None = None,
    test: str = training.HELD_OUT,
    symbols: int = training.SYMBOLS,
    turns: int = training.TURNS,
    encoding: Encoding = "auto",
    seed: int = 0,
    progress: Progress | None = None,
) -> Study:
    """``learn symbols``. Whatever can be refused is refused before the training."""
    other_training = photographs or (symbols, turns) != (training.SYMBOLS, training.TURNS)
    if model and (out or other_training):
        raise InputError("--model trains nothing. Remove it, or the photographs and their options.")
    if out:
        check_destination(Path(out), KIND)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    if figures:
        figure_paths(figures, [locate(str(x), Path()) for x in (test, *(photographs or ()))])
        Path(figures).mkdir(parents=True, exist_ok=True)
    photograph, image = read_held_out(test, encoding)
    if not model and (other_training or seed):
        trained = training.train_on_photographs(
            photographs or training.DEFAULT_PHOTOGRAPHS,
            symbols=symbols,
            turns=turns,
            encoding=encoding if photographs else "auto",
            seed=seed,
            progress=progress,
        )
    else:
        trained = training.load_model(model, progress)
    if out:
        trained.save(out)
    checks = check_model(trained, image, np.random.default_rng(seed))
    drawn = draw_figures(trained, image, figures, np.random.default_rng(seed)) if figures else []
    return Study(trained, checks, photograph.sha256 not in str(trained.training), drawn)
