"""The Gymnasium env that is registered as `RobustQuadruped-v0`."""

from typing import Any

from robust_gym.robots.loading import load
from robust_gym.robots.sim.env import RobotEnv


class RobustQuadrupedEnv(RobotEnv):
    """The library's own quadruped."""

    def __init__(self, render_mode: str | None = None, **params: Any) -> None:
        super().__init__(load("quadruped"), render_mode, **params)
