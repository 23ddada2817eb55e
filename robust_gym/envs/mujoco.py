"""The MuJoCo ids."""

from robust_gym.core.imports import needs_extra
from robust_gym.envs.base import RobustEnv

with needs_extra("mujoco", "This environment"):
    from gymnasium.envs.mujoco.ant_v5 import AntEnv
    from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
    from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv
    from gymnasium.envs.mujoco.walker2d_v5 import Walker2dEnv


class RobustInvertedPendulumEnv(RobustEnv, InvertedPendulumEnv):
    """`InvertedPendulum-v5` with variable physics."""


class RobustHopperEnv(RobustEnv, HopperEnv):
    """`Hopper-v5` with variable physics."""


class RobustWalker2dEnv(RobustEnv, Walker2dEnv):
    """`Walker2d-v5` with variable physics."""


class RobustHalfCheetahEnv(RobustEnv, HalfCheetahEnv):
    """`HalfCheetah-v5` with variable physics."""


class RobustAntEnv(RobustEnv, AntEnv):
    """`Ant-v5` with variable physics."""
