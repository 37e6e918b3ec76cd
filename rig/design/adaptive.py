"""Choosing each trial's level from the answers: by a staircase, or so as to learn most."""

from dataclasses import replace

import numpy as np

from metamerlab.experiment.design import curves
from metamerlab.formats.pairs import Outline
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import Attempt
from metamerlab.psychometric import Link, proportion_correct, sensitivity
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.design.staircase import Staircase

LAPSE = 0.03
"""Assumed while choosing. The fit afterward makes its own estimate."""


class Belief:
    """Belief about one curve's critical scaling and gain, on a grid."""

    def __init__(self, scalings: tuple[float, ...], link: Link) -> None:
        self._scalings = scalings
        grid = np.meshgrid(
            np.linspace(np.log(scalings[0] / 3), np.log(scalings[-1]), 200),
            np.linspace(np.log(0.5), np.log(30), 40),
        )
        self._log_critical, log_gain = (axis.ravel() for axis in grid)
        d_prime = sensitivity(np.c_[list(scalings)], np.exp(self._log_critical), np.exp(log_gain))
        self._correct = proportion_correct(d_prime, link, LAPSE)
        self._log_likelihood = np.log([1 - self._correct, self._correct])
        # Flat in ln(critical scaling), and Broderick et al.'s prior on the gain.
        self._log_belief = -((log_gain - 1.6) ** 2) / 2

    def update(self, scaling: float, correct: bool) -> None:
        """Take in one answer."""
        self._log_belief += self._log_likelihood[int(correct), self._scalings.index(scaling)]

    def best_scaling(self) -> float:
        """The one whose answer is expected to shrink the variance of ln(critical scaling) most."""
        belief = np.exp((self._log_belief - self._log_belief.max()).clip(-200))
        belief /= belief.sum()
        correct = self._correct @ belief
        covariance = self._correct @ (belief * (self._log_critical - belief @ self._log_critical))
        return self._scalings[int(np.argmax(covariance**2 / (correct * (1 - correct))))]


class Adaptive:
    """A rule for each of a protocol's curves, carried on from session to session.

    With a `link` it is a `Belief`, and else a `Staircase`. A constant schedule has none.
    """

    def __init__(self, protocol: Protocol, outline: Outline, link: Link | None) -> None:
        self._rules: dict[tuple[str, str, str], Belief | Staircase] = {}
        for curve in curves(protocol, outline):
            key = curve.condition.name, curve.model, curve.comparison
            if link:
                self._rules[key] = Belief(curve.levels, link)
            elif protocol.blocks.schedule == "staircase":
                self._rules[key] = Staircase(curve.levels, protocol.blocks.staircase_down)

    def choose(self, trial: Trial) -> Trial:
        """The trial at the level that its rule asks for. Practice and catch trials keep theirs."""
        if not self._rules or trial.block == 0 or trial.catch:
            return trial
        rule = self._rules[trial.condition.name, trial.model, trial.comparison]
        return replace(trial, level=rule.best_scaling() if isinstance(rule, Belief) else rule.level)

    def learn(self, attempt: Attempt) -> None:
        """Take in an attempt from this session or an earlier one."""
        if not self._rules or attempt.practice or attempt.catch or attempt.correct is None:
            return
        rule = self._rules[attempt.condition, attempt.model, attempt.comparison]
        if isinstance(rule, Staircase):
            rule.update(attempt.correct)
        elif attempt.scaling:
            rule.update(attempt.scaling, attempt.correct)
