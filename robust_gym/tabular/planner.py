"""Exact robust plans, the value of any policy, and the world in which it does worst."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from robust_gym._checks import COUNT
from robust_gym.tabular.bellman import Bellman
from robust_gym.tabular.mdp import TabularMDP
from robust_gym.tabular.outcomes import check_size
from robust_gym.tabular.policies import action_weights
from robust_gym.tabular.stepping import Clock, state_indices
from robust_gym.uncertainty.sets import Uncertainty


@dataclass(frozen=True, eq=False)
class Plan:
    """A robust-optimal policy. With an infinite horizon, the arrays have no step axis.

    Attributes:
        value: The worst-case value at the start, including any penalties that the adversary pays.
        v: `(H + 1, S)` state values; the last row is 0.
        q: `(H, S, A)` action values; minus infinity for an illegal action that has no outcomes.
        policy: `(H, S)` best legal actions. Ties go to the lowest.
    """

    value: float
    v: np.ndarray = field(repr=False)
    q: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)

    @property
    def observation_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.q.shape[-2])

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """SB3's `predict`. The step of the episode travels in `state`, so pass it back."""
        states = state_indices(observation, self.observation_space)
        if self.policy.ndim == 1:
            return np.asarray(self.policy[states]), None
        steps, state = self._clock.read(states.size, state, episode_start)
        return self.policy[steps, states.ravel()].reshape(states.shape), state

    @cached_property
    def _clock(self) -> Clock:
        return Clock(len(self.policy))


def solve(
    mdp: TabularMDP, uncertainty: Uncertainty | None = None, *, n_threads: int | None = None
) -> Plan:
    """The policy with the best worst case. The adversary acts anew at each step, state and action.

    Args:
        mdp: The nominal problem.
        uncertainty: The adversary; None for ordinary planning.
        n_threads: The most to use; by default one per core, or `NUMBA_NUM_THREADS`. Small problems
            use one. The result does not depend on it.
    """
    v, q, policy = _bellman(mdp, uncertainty, n_threads).run()
    tables = (v[0], q[0], policy[0]) if mdp.horizon == math.inf else (v, q, policy)
    return Plan(float(mdp.initial @ v[0]), *tables)


def policy_value(mdp: TabularMDP, policy: Any, uncertainty: Uncertainty | None = None) -> float:
    """A policy's exact expected return, or its worst case under `uncertainty`.

    Args:
        mdp: The nominal problem.
        policy: Integer actions, `(S,)` or `(H, S)`; float probabilities, `(S, A)` or `(H, S, A)`;
            a function of the state; or a plan or model, which is asked for deterministic actions.
            A model's `state` may carry the step, but no other memory.
        uncertainty: The adversary. Penalties that it pays are part of the value.
    """
    v, _, _ = _bellman(mdp, uncertainty).run(action_weights(mdp, policy))
    return float(mdp.initial @ v[0])


def worst_case_mdp(mdp: TabularMDP, uncertainty: Uncertainty, policy: Any = None) -> TabularMDP:
    """The dynamics that the adversary picks against `policy`, by default the robust-optimal one."""
    bellman = _bellman(mdp, uncertainty)
    stored = max(len(step.probability) for step in mdp._kernels) + mdp.allowed.size
    check_size(mdp._rows * stored, "A worst-case kernel for each step")
    v, _, _ = bellman.run(None if policy is None else action_weights(mdp, policy))
    steps = [bellman.worst_step(h, v[h + 1]) for h in range(mdp._rows)]
    timed = mdp.horizon != math.inf
    return TabularMDP(steps, mdp.initial, mdp.allowed, mdp.horizon, mdp.gamma, timed=timed)


def _bellman(
    mdp: TabularMDP, uncertainty: Uncertainty | None, threads: int | None = None
) -> Bellman:
    cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    most = cores if threads is None else COUNT.check("n_threads", threads)
    bellman = Bellman(mdp, uncertainty, most)
    if bellman.longest == 1 and not bellman.rule.full and bellman.levels.any():
        warnings.warn(
            "This uncertainty changes nothing: the dynamics are deterministic, and with nominal "
            'support probability moves only among outcomes that can happen. Use divergence="tv" '
            'with support="full".',
            stacklevel=3,
        )
    return bellman
