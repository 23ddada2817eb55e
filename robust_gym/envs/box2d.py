"""The Box2D id."""

from robust_gym.core.imports import needs_extra
from robust_gym.envs.base import RobustEnv

with needs_extra("box2d", "RobustLunarLander-v0"):
    from gymnasium.envs.box2d.lunar_lander import LunarLander


class RobustLunarLanderEnv(RobustEnv, LunarLander):
    """`LunarLander-v3` with variable mass, gravity and wind."""
