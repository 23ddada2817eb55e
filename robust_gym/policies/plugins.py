"""Where the code that knows Stable-Baselines3 plugs in.

It is named as Gymnasium names an env's class, and loads only when a user hands in an object of
SB3's. So this package needs neither SB3 nor torch, and knows none of their attributes.
"""

import pkgutil
from typing import Protocol

import gymnasium as gym

from robust_gym.core.layers import layers
from robust_gym.policies.actor import Actor

SB3_ACTOR = "robust_agents.sb3.actor:SB3Actor"
SB3_SCOREBOARD = "robust_agents.sb3.scoreboard:MonitorScoreboard"
_SB3 = ("stable_baselines3.", "sb3_contrib.", "robust_agents.")
_MONITOR = "stable_baselines3.common.monitor"


class Scoreboard(Protocol):
    """Sees the real game, behind wrappers that clip its rewards or end an episode at each life."""

    @property
    def score(self) -> float: ...

    @property
    def steps(self) -> int: ...

    @property
    def is_over(self) -> bool: ...

    @property
    def allows_early_resets(self) -> bool: ...


def is_from_sb3(thing: object) -> bool:
    return any(str(kind.__module__).startswith(_SB3) for kind in type(thing).__mro__)


def sb3_actor(policy: object, deterministic: bool) -> Actor:
    return pkgutil.resolve_name(SB3_ACTOR)(policy, deterministic)


def scoreboard_of(env: gym.Env) -> Scoreboard | None:
    """That of SB3's `Monitor`, if the env has one."""
    for layer in layers(env):
        if any(kind.__module__ == _MONITOR for kind in type(layer).__mro__):
            return pkgutil.resolve_name(SB3_SCOREBOARD)(layer)
    return None
