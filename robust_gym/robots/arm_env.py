"""The Gymnasium env that is registered as `RobustArm-v0`."""

from typing import Any

from robust_gym.robots.loading import load
from robust_gym.robots.sim.env import RobotEnv


class RobustArmEnv(RobotEnv):
    """The library's own arm."""

    def __init__(self, render_mode: str | None = None, **params: Any) -> None:
        super().__init__(load("arm"), render_mode, **params)
