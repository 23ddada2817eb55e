"""The classic-control ids."""

from gymnasium.envs.classic_control import CartPoleEnv

from robust_gym.envs.base import RobustEnv


class RobustCartPoleEnv(RobustEnv, CartPoleEnv):
    """`CartPole-v1` with a variable push, pole, cart and gravity."""
