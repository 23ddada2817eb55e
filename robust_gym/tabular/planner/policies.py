"""Any description of a policy, as a table of action probabilities."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robust_gym.core.predicting import Predicts, has_predict
from robust_gym.tabular.labels import Names
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.plan import Plan
from robust_gym.uncertainty.sets import distributions

# A plan or a model, a function from a state to an action, or a table of actions or probabilities.
TabularRule = Predicts | Callable[[Any], Hashable] | ArrayLike


def action_weights(mdp: TabularMDP, policy: TabularRule) -> np.ndarray:
    """`(H, S, A)` probabilities, with one step for an infinite horizon."""
    shape = (mdp._rows, mdp.n_states, mdp.n_actions)
    table = np.asarray(_ask(mdp, policy))
    if table.dtype.kind in "iu" and table.shape in (shape[:2], shape[1:2]):
        if (wrong := (table < 0) | (table >= mdp.n_actions)).any():
            raise ValueError(f"policy must take actions 0 to {shape[2] - 1}, got {table[wrong][0]}")
        weights = table[..., None] == np.arange(mdp.n_actions)
    elif table.dtype.kind == "f" and table.shape in (shape, shape[1:]):
        weights = distributions("policy", table)
    else:
        raise ValueError(
            f"policy must be integer actions shaped {shape[1:2]} or {shape[:2]}, or float "
            f"probabilities shaped {shape[1:]} or {shape}, got {table.dtype} {table.shape}"
        )
    return _on_listed_actions(mdp, np.broadcast_to(weights, shape))


def _by_labels(mdp: TabularMDP, act: Callable[[Any], Hashable]) -> np.ndarray:
    """Where `act` gives None, or the MDP knows of no action, the first legal one stands in."""
    idle = np.zeros(mdp.n_states, bool) if mdp._labels.idle is None else mdp._labels.idle
    chosen = [None if skip else act(state) for state, skip in zip(mdp.states, idle, strict=True)]
    places = Names(mdp.actions).find(chosen)
    if unknown := [x for x, i in zip(chosen, places, strict=True) if i < 0 and x is not None]:
        raise ValueError(f"policy takes the action {unknown[0]!r}, which mdp lacks")
    return np.where(places < 0, mdp.allowed.argmax(axis=1), places)


def _chances_by_labels(mdp: TabularMDP, plan: Plan) -> np.ndarray:
    """The probabilities of a plan that acts at random, in the order of the labels of `mdp`."""
    states = Names(plan._labels.states).find(list(mdp.states))
    actions = Names(mdp.actions).find(list(plan._labels.actions))
    if (states < 0).any() or (actions < 0).any():
        raise ValueError("policy acts at random, so it needs mdp's states, and no other actions")
    chances = plan.probabilities[..., states, :] @ np.eye(mdp.n_actions)[actions]
    return chances if chances.ndim == 2 else chances[: mdp._rows]


def _ask(mdp: TabularMDP, policy: TabularRule) -> object:
    if isinstance(policy, Plan) and policy._probabilities is not None:
        return _chances_by_labels(mdp, policy)
    if isinstance(policy, Plan) and (policy._labels.are_own or mdp._labels.are_own):
        if policy.policy.ndim == 1:
            return _by_labels(mdp, policy.action)
        if mdp.horizon > len(policy.policy):
            raise ValueError(f"policy plans {len(policy.policy)} steps, and mdp has {mdp.horizon}")
        return [_by_labels(mdp, partial(policy.action, step=step)) for step in range(mdp.horizon)]
    if has_predict(policy):
        return _predictions(mdp, policy)
    if not callable(policy):
        return policy
    if mdp._labels.are_own:
        return _by_labels(mdp, policy)
    return [policy(state) for state in range(mdp.n_states)]


def _predictions(mdp: TabularMDP, policy: Predicts) -> list[np.ndarray]:
    size = getattr(getattr(policy, "observation_space", None), "n", mdp.n_states)
    if size != mdp.n_states:
        raise ValueError(f"policy knows {size} states, but mdp has {mdp.n_states}")
    states, memory, table = np.arange(mdp.n_states), None, []
    for step in range(mdp._rows):
        starts = np.full(mdp.n_states, step == 0)
        actions, memory = policy.predict(states, memory, starts, deterministic=True)
        table.append(actions)
    if mdp.horizon == math.inf and memory is not None:
        raise ValueError("policy depends on the step, so mdp needs a finite horizon")
    return table


def _on_listed_actions(mdp: TabularMDP, weights: np.ndarray) -> np.ndarray:
    """Refuse an action that has no outcomes, except in a state that is never reached."""
    if mdp.allowed.all():
        return weights
    weights = weights.astype(float)
    for step, row in enumerate(weights):
        undefined = (row > 0) & (mdp._at(step).sizes == 0).reshape(row.shape)
        if len(found := np.argwhere(undefined & mdp._acting[:, None])):
            state, action = mdp.states[found[0, 0]], mdp.actions[found[0, 1]]
            raise ValueError(f"policy takes the illegal action {action!r} in state {state!r}")
        unreached = undefined.any(axis=1)
        row[unreached] = np.eye(mdp.n_actions)[mdp.allowed[unreached].argmax(axis=1)]
    return weights
