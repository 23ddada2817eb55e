"""Robust dynamic programming on one MDP against one adversary."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from robust_gym.tabular import backup
from robust_gym.tabular.mdp import TabularMDP
from robust_gym.tabular.outcomes import Outcomes, collect
from robust_gym.tabular.support import worst_added
from robust_gym.uncertainty.sets import Rule, Uncertainty

PRECISION = 1e-11  # of an infinite-horizon value, as a share of the largest
OUTCOMES_PER_THREAD = 50_000

Problem = tuple[Outcomes, np.ndarray, np.ndarray, Rule, np.ndarray]


class Bellman:
    """Backward induction, or value iteration for an infinite horizon."""

    def __init__(self, mdp: TabularMDP, uncertainty: Uncertainty | None, threads: int = 1) -> None:
        uncertainty = Uncertainty(radius=0) if uncertainty is None else uncertainty
        if not isinstance(mdp, TabularMDP):
            raise ValueError(f"mdp must be a TabularMDP, such as TabularMDP.from_env(env): {mdp!r}")
        if not isinstance(uncertainty, Uncertainty):
            raise ValueError(f"uncertainty must be an Uncertainty or None, got {uncertainty!r}")
        self.mdp, self.rule = mdp, uncertainty._rule
        self.levels = uncertainty._levels(mdp.allowed.shape)
        self.longest = max(int(step.sizes.max()) for step in mdp._kernels)
        self._warm = np.zeros(mdp.allowed.size)
        threads = max(1, min(threads, len(mdp._at(0).probability) // OUTCOMES_PER_THREAD))
        cuts = np.linspace(0, mdp.n_states, threads + 1).astype(int).tolist()
        # The padding keeps threads off one another's cache lines.
        self._shares = [
            (np.empty((3, self.longest + 32)), *ends) for ends in itertools.pairwise(cuts)
        ]

    def run(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`v`, `q` and the greedy policy; or the `v` and `q` of the action probabilities `weights`.

        All have the step in front, and `v` one row more. An infinite horizon counts as one step.
        """
        mdp = self.mdp
        v, q = np.zeros((mdp._rows + 1, mdp.n_states)), np.empty((mdp._rows, *mdp.allowed.shape))
        policy = np.empty((mdp._rows, mdp.n_states), np.int64)

        def back_up(h: int) -> None:
            tables = self._warm, mdp.allowed, q[h], v[h], policy[h]
            run: Any = partial(backup.back_up, *self._problem(h, v[h + 1]), *tables)
            others = [pool.submit(run, *share) for share in self._shares[1:]]
            run(*self._shares[0])
            for other in others:
                other.result()
            if weights is not None:
                v[h] = (weights[h] * np.where(weights[h] > 0, q[h], 0)).sum(axis=1)

        with ThreadPoolExecutor(len(self._shares)) as pool:
            for h in reversed(range(mdp._rows)):
                back_up(h)
            while mdp.horizon == math.inf and not self._settled(v):
                v[1] = v[0]
                back_up(0)
        if not np.isfinite(v[0]).all():
            raise ValueError("The values overflow. Scale the rewards down.")
        return v, q, policy

    def _settled(self, v: np.ndarray) -> bool:
        share = max(PRECISION * (1 - self.mdp.gamma), 1e-14)
        return not abs(v[0] - v[1]).max() > share * abs(v[0]).max()

    def _problem(self, h: int, v_next: np.ndarray) -> Problem:
        future = self.mdp.gamma * v_next
        floor = worst_added(self.mdp, h, future).value if self.rule.full else np.empty(0)
        return self.mdp._at(h), future, floor, self.rule, self.levels

    def worst_step(self, h: int, v_next: np.ndarray) -> Outcomes:
        """The dynamics that the adversary picks at step `h`, given the values that follow."""
        problem = self._problem(h, v_next)
        step, future = problem[:2]
        listed, added = np.empty(len(step.probability)), np.zeros(len(step.sizes))
        backup.worst_probabilities(*problem, listed, added, self._shares[0][0])
        tables = [step._replace(probability=listed).columns()]
        if self.rule.full:
            tables.append(
                np.column_stack(
                    [np.arange(len(added)), added, *worst_added(self.mdp, h, future)[1:]]
                )
            )
        return collect(np.concatenate(tables), len(added))
