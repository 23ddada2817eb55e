"""The classic-control ids."""

from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv, PendulumEnv

from robust_gym.envs.base import RobustEnv


class RobustCartPoleEnv(RobustEnv, CartPoleEnv):
    """`CartPole-v1` with a variable push, pole, cart and gravity."""


class RobustAcrobotEnv(RobustEnv, AcrobotEnv):
    """`Acrobot-v1` with a variable motor and links."""


class RobustPendulumEnv(RobustEnv, PendulumEnv):
    """`Pendulum-v1` with a variable motor, rod and gravity."""


class RobustMountainCarEnv(RobustEnv, MountainCarEnv):
    """`MountainCar-v0` with a variable engine and gravity."""
