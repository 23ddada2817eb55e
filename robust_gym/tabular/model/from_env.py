"""Reading an MDP's outcomes from an environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_gym.core.layers import layers, time_limit
from robust_gym.tabular.model.outcomes import Outcomes, check_size, collect, with_action_noise

# Wrappers that only watch. By name, because two belong to packages that we do not import.
_ONLOOKERS = {
    *("TimeLimit", "PatchedTimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Monitor"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}


def read(env: Any) -> tuple[list[Outcomes], np.ndarray, np.ndarray, int | None, bool]:
    """Each step's outcomes, the start distribution, legal actions, time limit and `timed`."""
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env):
        raise ValueError(f"env must be one Gymnasium env or its id, got {env!r}")
    base: Any = env.unwrapped
    limit = time_limit(env)
    if hasattr(base, "_next_mdp"):
        mdp = base._next_mdp()
        steps, initial, allowed, timed = list(mdp._steps), mdp.initial, mdp.allowed, mdp._timed
        if timed and limit and limit > len(steps) and not base._ends_at_its_horizon:
            raise ValueError(
                f"env's time limit is {limit}, but its adversary plans for {len(steps)} steps. "
                f"Make it with horizon={limit}."
            )
        if timed:
            limit = min(limit or len(steps), len(steps))
    else:
        steps, initial, allowed = _read_toy_text(base)
        timed = False
    if noise := _action_noise(env):
        steps = [
            with_action_noise(step, noise, allowed.shape[1]).checked(allowed, "With action_noise")
            for step in steps
        ]
    return steps, initial, allowed, limit, timed


def _action_noise(env: gym.Env) -> float:
    """The env's action noise. Anything else between the agent and the table is refused."""
    unheld = {"onset", "ramp"}
    for layer in layers(env):
        name, shifter = type(layer).__name__, vars(layer).get("_shifter")
        if isinstance(layer, gym.Wrapper) and shifter is None and name not in _ONLOOKERS:
            raise ValueError(f"A table cannot hold what the wrapper {name} does. Remove it.")
        if shifter is not None:
            if shifter.custom:
                raise ValueError(f"A table cannot hold the effect of {list(shifter.custom)}")
            unheld |= set(shifter.signal_faults) - {"action_noise"}
    params = env.get_wrapper_attr("get_params")() if env.has_wrapper_attr("_shifter") else {}
    for name, value in params.items():
        if name in unheld and value:
            raise ValueError(f"A table cannot hold {name}={value}. Set it to 0.")
    return params.get("action_noise", 0.0)


def _read_toy_text(env: Any) -> tuple[list[Outcomes], np.ndarray, np.ndarray]:
    both = env.observation_space, env.action_space
    discrete = all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)
    if not (discrete and hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise ValueError(
            f"{type(env).__name__} is not tabular: it needs Discrete spaces that start at 0, a "
            "table P and initial_state_distrib, as Gymnasium's toy-text envs have"
        )
    if getattr(env, "fickle_passenger", False):
        raise ValueError("A table cannot hold Taxi's fickle_passenger. Set it to False.")
    states, actions = (int(space.n) for space in both)
    check_size(states * actions, "P")
    rows = [
        (state * actions + action, *outcome)
        for state in range(states)
        for action in range(actions)
        for outcome in env.P[state][action]
    ]
    if stray := [row for row in rows if not 0 <= row[2] < states]:
        state, action = divmod(stray[0][0], actions)
        raise ValueError(f"P, state {state}, action {action}, leads to no state: {stray[0][2]}")
    allowed = np.ones((states, actions), bool)
    if callable(getattr(env, "action_mask", None)):
        allowed = np.array([env.action_mask(state) for state in range(states)], bool)
    outcomes = collect(rows, states * actions).checked(allowed, "P")
    return [outcomes], env.initial_state_distrib, allowed
