"""Each simulator's physics, and which one belongs to an environment."""

import sys
from typing import TypeGuard

import gymnasium as gym

from robust_gym.perturbations.physics import classic, lunar_lander
from robust_gym.perturbations.physics.base import HoldsModel, Physics

# Keyed by name, so that recognising a simulator never imports an optional one.
_BY_CLASS: dict[str, type[Physics]] = {
    "CartPoleEnv": classic.CartPole,
    "AcrobotEnv": classic.Acrobot,
    "PendulumEnv": classic.Pendulum,
    "MountainCarEnv": classic.MountainCar,
    "Continuous_MountainCarEnv": classic.ContinuousMountainCar,
    "LunarLander": lunar_lander.LunarLander,
}


def physics_of(env: gym.Env) -> Physics:
    """The physics of an unwrapped env. One that we do not know has no physical parameters."""
    for cls in type(env).__mro__:
        if cls.__module__.startswith("gymnasium.") and cls.__name__ in _BY_CLASS:
            return _BY_CLASS[cls.__name__](env)
    if holds_a_mujoco_model(env):
        from robust_gym.perturbations.physics.mujoco.model import Mujoco

        return Mujoco(env)
    return Physics(env)


def holds_a_mujoco_model(env: object) -> TypeGuard[HoldsModel]:
    """As `model` and `data`, whether or not it extends Gymnasium's `MujocoEnv`."""
    mujoco = sys.modules.get("mujoco")
    return bool(
        mujoco
        and isinstance(getattr(env, "model", None), mujoco.MjModel)
        and isinstance(getattr(env, "data", None), mujoco.MjData)
    )
