"""A table that states no task is taken to have two alternatives, unless its answers deny that."""

import pandas as pd
import pytest

from metamerlab.analysis.results import analyze
from metamerlab.errors import InputError


@pytest.mark.parametrize(("level", "cure"), [(None, "oddity"), ("scaling", "--chance")])
def test_answers_at_one_in_three_need_their_task(level, cure):
    table = pd.DataFrame({"scaling": [0.2, 0.3, 0.6, 1.2], "n_trials": 120})
    oddity = table.assign(n_correct=[39, 42, 90, 112])
    with pytest.raises(InputError, match=f"81 of 240 answers.*{cure}"):
        analyze(oddity, level=level)
    for results in (
        analyze(oddity, level=level, task="oddity"),
        analyze(table.assign(n_correct=[51, 56, 90, 112]), level=level),
    ):
        assert len(results.fits) == 1
