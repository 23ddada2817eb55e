"""Looking through an environment's wrappers."""

from collections.abc import Iterator
from typing import Protocol, cast

import gymnasium as gym

_MONITOR = "stable_baselines3.common.monitor"


class Monitor(Protocol):
    """SB3's. It sees the real game, behind wrappers that clip rewards or end at each life."""

    rewards: list[float]
    needs_reset: bool
    allow_early_resets: bool


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outside in, then the bare environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: gym.Env) -> int | None:
    # By attribute: RL Zoo replaces the TimeLimit class, and an env with no spec may have one.
    limits = (vars(layer).get("_max_episode_steps") for layer in layers(env))
    return min(filter(None, limits), default=None)


def monitor_of(env: gym.Env) -> Monitor | None:
    for layer in layers(env):
        if any(kind.__module__ == _MONITOR for kind in type(layer).__mro__):
            return cast(Monitor, layer)
    return None


def allows_early_resets(env: gym.Env) -> bool:
    monitor = monitor_of(env)
    return monitor is None or monitor.allow_early_resets
