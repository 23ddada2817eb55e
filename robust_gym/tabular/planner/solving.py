"""Exact robust plans, the value of any policy, and the world in which it does worst."""

import math
import warnings
from functools import partial

import numba
import numpy as np

from robust_gym.core.checks import COUNT
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import check_size
from robust_gym.tabular.plan import Plan
from robust_gym.tabular.planner.bellman import AnySet, Bellman
from robust_gym.tabular.planner.policies import TabularRule, action_weights
from robust_gym.tabular.planner.within_intervals import LinedUp
from robust_gym.tabular.planner.within_shared_ball import WithinSharedBall
from robust_gym.uncertainty.sets import IDLE_BALL


def solve(
    mdp: TabularMDP, uncertainty: AnySet | None = None, *, n_threads: int | None = None
) -> Plan:
    """The policy with the best worst case. The adversary acts anew at each step, state and action.

    Args:
        mdp: The nominal problem.
        uncertainty: An `Uncertainty` or `Intervals`; None for ordinary planning.
        n_threads: The most to use; by default one per core, or `NUMBA_NUM_THREADS`. Small problems
            use one. The result does not depend on it.
    """
    bellman = _bellman(mdp, uncertainty, n_threads)
    v, policy = bellman.run()
    adversary, steps = bellman.adversary, 0 if mdp.horizon == math.inf else slice(None)
    if isinstance(adversary, WithinSharedBall):
        policy = adversary.probabilities.argmax(axis=-1)
    value = float(_start(mdp, uncertainty, v) @ v[0])
    plan = Plan(value, v[steps], partial(_action_values, bellman, v, policy), policy[steps])
    plan._labels = mdp._labels
    if isinstance(adversary, WithinSharedBall):
        plan._probabilities = adversary.probabilities[steps].copy()
    if isinstance(uncertainty, LinedUp):
        plan._account, uncertainty._sure = uncertainty, v.copy()
    return plan


def _start(mdp: TabularMDP, uncertainty: AnySet | None, v: np.ndarray) -> np.ndarray:
    """The start distribution, among those that are left open, under which `v` is lowest."""
    if isinstance(uncertainty, LinedUp):
        return uncertainty._starts.worst_case(v[0])[1]
    return mdp.initial


def _action_values(bellman: Bellman, v: np.ndarray, policy: np.ndarray) -> np.ndarray:
    q = bellman.action_values(v)
    np.put_along_axis(q, policy[..., None], v[:-1, :, None], axis=-1)  # to the last bit
    return q[0] if bellman.mdp.horizon == math.inf else q


def policy_value(mdp: TabularMDP, policy: TabularRule, uncertainty: AnySet | None = None) -> float:
    """A policy's exact expected return, or its worst case under `uncertainty`.

    Args:
        mdp: The nominal problem.
        policy: Integer actions, `(S,)` or `(H, S)`; float probabilities, `(S, A)` or `(H, S, A)`;
            a function of the state; or a plan or model, which is asked for deterministic actions.
            A model's `state` may carry the step, but no other memory. Where `mdp` has labels, a
            function takes and gives those, and a plan is matched to it by them.
        uncertainty: The adversary. Penalties that it pays are part of the value.
    """
    v, _ = _bellman(mdp, uncertainty).run(action_weights(mdp, policy))
    return float(_start(mdp, uncertainty, v) @ v[0])


def worst_case_mdp(
    mdp: TabularMDP, uncertainty: AnySet, policy: TabularRule | None = None
) -> TabularMDP:
    """The dynamics that the adversary picks against `policy`, by default the robust-optimal one."""
    bellman = _bellman(mdp, uncertainty)
    stored = max(len(step.probability) for step in mdp._kernels) + mdp.allowed.size
    check_size(mdp._rows * stored, "A worst-case kernel for each step")
    weights = None if policy is None else action_weights(mdp, policy)
    v, _ = bellman.run(weights)
    steps = [bellman.worst_step(h, v[h + 1], weights) for h in range(mdp._rows)]
    initial, timed = _start(mdp, uncertainty, v), mdp.horizon != math.inf
    return TabularMDP(
        steps, initial, mdp.allowed, mdp.horizon, mdp.gamma, timed=timed, labels=mdp._labels
    )


def _bellman(mdp: TabularMDP, uncertainty: AnySet | None, threads: int | None = None) -> Bellman:
    cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    most = cores if threads is None else COUNT.check("n_threads", threads)
    bellman = Bellman(mdp, uncertainty, most)
    if bellman.adversary.is_idle:
        warnings.warn(IDLE_BALL, stacklevel=3)
    return bellman
