"""The adversary of an `Uncertainty`."""

from functools import partial
from typing import NamedTuple

import numpy as np

from robust_gym.core.jit import kernel, prefetch
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined
from robust_gym.tabular.planner.backup import LOOKAHEAD, BackUp, BackupPass, back_up, gather
from robust_gym.tabular.planner.support import worst_added
from robust_gym.uncertainty.rows import worst_case
from robust_gym.uncertainty.sets import Rule, Uncertainty


class Ball(NamedTuple):
    rule: Rule
    levels: np.ndarray  # each pair's radius or penalty
    warm: np.ndarray  # each pair's dual variable, which barely moves from one step to the next
    floor: np.ndarray  # each pair's lowest value under full support


class WithinBall:
    def __init__(self, mdp: TabularMDP, uncertainty: Uncertainty) -> None:
        self.mdp, self.rule = mdp, uncertainty._rule
        self.levels = uncertainty._levels(mdp.allowed.shape)
        self._ball = Ball(self.rule, self.levels, np.zeros(mdp.allowed.size), np.empty(0))
        self.width = mdp._most_outcomes + 1
        self._spare: np.ndarray | None = None
        self.is_idle = uncertainty._needs_chance and mdp._most_outcomes == 1

    def prepare(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> BackUp:
        return partial(_back_up, self.mdp._at(h), self._ball._replace(floor=self._floor(h, future)))

    def _floor(self, h: int, future: np.ndarray) -> np.ndarray:
        return worst_added(self.mdp, h, future).value if self.rule.full else np.empty(0)

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        step, pairs = self.mdp._at(h), self.mdp.allowed.size
        # Fresh memory costs as much as the solving, so a buffer that no step kept is reused.
        if self._spare is None or self._spare.shape != step.probability.shape:
            self._spare = np.empty_like(step.probability)
        listed, scratch = self._spare, np.empty((3, self.width))
        if not self.rule.full:
            _worst_probabilities(step, self._ball, future, listed, np.empty(0), scratch)
            worst = joined(step._replace(probability=listed))
            self._spare = None if worst.probability is listed else listed
            return worst
        added, chances = worst_added(self.mdp, h, future), np.zeros(pairs)
        ball = self._ball._replace(floor=added.value)
        _worst_probabilities(step, ball, future, listed, chances, scratch)
        return joined(step._replace(probability=listed), added.outcomes(chances))


@kernel(inline="always")
def _solve(
    step: Outcomes, ball: Ball, pair: int, future: np.ndarray, scratch: np.ndarray, exact_q: bool
) -> float:
    p, v, q = scratch[0], scratch[1], scratch[2]
    divergence, priced, full = ball.rule
    n = gather(step, pair, future, p, v)
    if full:
        p[n] = 0.0
        v[n] = ball.floor[pair]
    value, ball.warm[pair] = worst_case(
        divergence, priced, ball.levels[pair], p, v, q, n + full, ball.warm[pair], exact_q
    )
    return value


@kernel(inline="always")
def _worst_value(
    step: Outcomes, ball: Ball, pair: int, future: np.ndarray, scratch: np.ndarray
) -> float:
    return _solve(step, ball, pair, future, scratch, False)


@kernel()
def _back_up(step: Outcomes, ball: Ball, sweep: BackupPass) -> None:
    back_up(_worst_value, step, ball, sweep)


@kernel()
def _worst_probabilities(
    step: Outcomes,
    ball: Ball,
    future: np.ndarray,
    listed: np.ndarray,
    added: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The adversary's probability for each `listed` outcome, and for each pair's `added` one."""
    last = np.uint64(len(listed) - 1)
    for pair in range(len(ball.levels)):
        first, n = step.start[pair], step.start[pair + 1] - step.start[pair]
        if n > 0:
            _solve(step, ball, pair, future, scratch, True)
            for i in range(n):
                prefetch(future, step.next_state[min(np.uint64(first + i) + LOOKAHEAD, last)])
                listed[first + i] = scratch[2, i]
            if len(added):
                added[pair] = scratch[2, n]
