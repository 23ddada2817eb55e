"""ORBIT's backward induction on the empirical model. It redoes only what new data has changed."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from robust_agents.episodic.counts import ACTED, CountingLearner, Counts, gather
from robust_agents.episodic.policy import Transition, View
from robust_agents.episodic.scouting import Scout
from robust_gym.core.jit import kernel
from robust_gym.uncertainty.rows import worst_case
from robust_gym.uncertainty.sets import Rule, Uncertainty


class Terms(NamedTuple):
    """What a plan depends on beside each pair's own counts. A change redoes every pair."""

    optimistic: bool
    untried: float  # the reward that an untried pair is taken to pay
    bonus_weight: float
    bonus_constant: float
    can_terminate: bool


class Tables(NamedTuple):
    q: np.ndarray  # (H, S, A)
    v: np.ndarray  # (H + 1, S)
    floors: np.ndarray  # (H,), the lowest value that full support could reach at each step
    warm: np.ndarray  # (H, S * A) warm starts for a KL radius; (1, S * A) and unused otherwise
    moved: np.ndarray  # (2, S), whether this plan changed a value, at odd and even steps
    planned: np.ndarray  # (S,), whether a state has values yet


@kernel(inline="always")
def _follows_a_change(counts: Counts, pair: int, moved: np.ndarray) -> bool:
    outcome = counts.first[pair]
    while outcome >= 0 and not moved[counts.next_state[outcome]]:
        outcome = counts.link[outcome]
    return outcome >= 0


@kernel()
def replan(
    counts: Counts,
    tables: Tables,
    states: np.ndarray,
    since: int,
    rule: Rule,
    levels: np.ndarray,
    terms: Terms,
    gamma: float,
    pooled: bool,
    scratch: np.ndarray,
) -> int:
    """Update `tables` for `states`, given that they held for the counts at version `since`.

    Returns how many pairs it backed up.
    """
    horizon, _, n_actions = tables.q.shape
    divergence, priced, full = rule
    p, v, spare = scratch[0], scratch[1], scratch[2]
    tables.moved[:] = False
    floor, work = 0.0, 0
    for step in range(horizon - 1, -1, -1):
        q, future, moved = tables.q[step], tables.v[step + 1], tables.moved[(step + 1) % 2]
        warm = tables.warm[min(step, len(tables.warm) - 1)]
        steps_left = horizon - step
        untried = terms.untried * steps_left
        untried = untried if terms.optimistic else min(untried, terms.untried)
        new_floor = full and floor != tables.floors[step]
        tables.floors[step] = floor
        lowest = 0.0 if terms.can_terminate else math.inf

        for state in states:
            best, everything = -math.inf, new_floor or not tables.planned[state]
            for action in range(n_actions):
                pair = state * n_actions + action
                if not counts.allowed[pair]:
                    continue
                if (
                    everything
                    or counts.touched[pair] > since
                    or _follows_a_change(counts, pair, moved)
                ):
                    n, visits, reward = gather(counts, pair, step, pooled, future, gamma, p, v)
                    value = untried
                    if n > 0:
                        p[n], v[n] = 0.0, reward + gamma * floor
                        value, warm[pair] = worst_case(
                            divergence,
                            priced,
                            levels[pair],
                            p,
                            v,
                            spare,
                            n + full,
                            warm[pair],
                            False,
                        )
                        if terms.optimistic:
                            bonus = terms.bonus_weight / math.sqrt(visits) + terms.bonus_constant
                            value = min(value + bonus, untried)
                    q[state, action] = value
                    work += 1
                best = max(best, q[state, action])
            tables.moved[step % 2, state] = best != tables.v[step, state]
            tables.v[step, state] = best
            if counts.status[state] == ACTED:
                lowest = min(lowest, best)
        floor = lowest
    for state in states:
        tables.planned[state] = True
    return work


class Exploration(NamedTuple):
    """How ORBIT explores.

    Attributes:
        bonus_scale: Multiplies the bonus.
        theory: The theory bonus's weight and constant, or None for the count bonus.
        scouts: Do some episodes go to the least tried pairs?
        reward_range: The least and the most that a step can pay, if the user has said.
    """

    bonus_scale: float
    theory: tuple[float, float] | None
    scouts: bool
    reward_range: tuple[float, float] | None


class OrbitLearner(CountingLearner):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        horizon: int,
        ball: Uncertainty,
        gamma: float,
        pooled: bool,
        exploration: Exploration,
    ) -> None:
        super().__init__(observation_space, action_space, horizon, pooled)
        ball._check_sizes(self.n_states, self.n_actions)
        self.ball, self.gamma, self.exploration = ball, gamma, exploration
        self.tables: dict[View, Tables] = {}
        self.backups = 0
        self._scout = Scout()
        self._held_for: dict[View, tuple[int, Terms]] = {}
        self._scratch = np.empty((3, 2 * self.n_states + 1))

    def record(self, transition: Transition) -> None:
        declared = self.exploration.reward_range
        if declared and not declared[0] <= transition.reward <= declared[1]:
            raise ValueError(
                f"env gave the reward {transition.reward:.7g}, which is outside reward_range, "
                f"{declared[0]:.7g} to {declared[1]:.7g}. Widen it, or leave it out."
            )
        super().record(transition)

    def begin_episode(self, number: int) -> View:
        """Every second episode scouts, for as long as there is something to find."""
        if self.exploration.scouts and number % 2 and self._scout.plan(self):
            return View.SCOUTING
        return View.LEARNING

    def untried_value(self, step: int) -> float:
        lowest = self.lowest_reward if self.size else 0.0
        return min(lowest, lowest * (self.horizon - step))

    def _terms(self, optimistic: bool) -> Terms:
        can_terminate = bool(self.counts.terminated.any())
        if not optimistic:
            return Terms(False, self.lowest_reward if self.size else 0.0, 0.0, 0.0, can_terminate)
        scale, theory, _, declared = self.exploration
        low, high = declared or (0.0, 0.0)
        span = max(self.highest_reward, high, 0.0) - min(self.lowest_reward, low, 0.0) or 1.0
        weight, constant = theory or (span, 0.0)
        return Terms(True, span, scale * weight, scale * constant, can_terminate)

    def _blank_tables(self) -> Tables:
        H, S, A = self.horizon, self.n_states, self.n_actions
        has_kl_radius = self.ball.divergence == "kl" and self.ball.penalty is None
        warm = np.zeros((H if has_kl_radius else 1, S * A))
        flags = np.zeros((2, S), bool), np.zeros(S, bool)
        return Tables(np.zeros((H, S, A)), np.zeros((H + 1, S)), np.zeros(H), warm, *flags)

    def plan(self, view: View) -> None:
        if view is View.SCOUTING:
            self._scout.plan(self)
            return
        if view not in self.tables:
            self.tables[view] = self._blank_tables()
        since, before = self._held_for.get(view, (-1, None))
        if since == self.version:
            return
        terms = self._terms(view is not View.BEST_GUESS)
        self._replan(self.tables[view], since if terms == before else -1, terms)
        self._held_for[view] = self.version, terms

    @cached_property
    def _adversary(self) -> tuple[Rule, np.ndarray]:
        return self.ball._rule, self.ball._levels((self.n_states, self.n_actions))

    def _replan(self, tables: Tables, since: int, terms: Terms) -> None:
        states = np.flatnonzero(self.counts.status)
        problem = *self._adversary, terms, self.gamma, self.pooled
        self.backups += replan(self.counts, tables, states, since, *problem, self._scratch)

    def _q(self, view: View) -> np.ndarray:
        return self._scout.q if view is View.SCOUTING else self.tables[view].q

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        self.tables, self._held_for = {view: self._blank_tables() for view in self.tables}, {}
        self._scout = Scout()
