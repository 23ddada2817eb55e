"""Each simulator's physics, and which one belongs to an environment."""

import gymnasium as gym

from robust_gym.perturbations.physics import classic, lunar_lander, mujoco
from robust_gym.perturbations.physics.base import Physics

# Keyed by name, so that recognising a simulator never imports an optional one.
_BY_CLASS: dict[str, type[Physics]] = {
    "CartPoleEnv": classic.CartPole,
    "AcrobotEnv": classic.Acrobot,
    "PendulumEnv": classic.Pendulum,
    "MountainCarEnv": classic.MountainCar,
    "Continuous_MountainCarEnv": classic.ContinuousMountainCar,
    "LunarLander": lunar_lander.LunarLander,
    "MujocoEnv": mujoco.Mujoco,
}


def physics_of(env: gym.Env) -> Physics:
    """The physics of an unwrapped env. One that we do not know has no physical parameters."""
    for cls in type(env).__mro__:
        if cls.__module__.startswith("gymnasium.") and cls.__name__ in _BY_CLASS:
            return _BY_CLASS[cls.__name__](env)
    return Physics(env)
