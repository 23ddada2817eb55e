"""Physics of any MuJoCo model."""

from typing import Any

import numpy as np

from robust_gym.perturbations.param import FORCE_SCALE, SCALE
from robust_gym.perturbations.physics.base import Physics, Values

# A contact takes the larger friction of its two geoms, so every geom's must scale.
_ARRAYS = {
    "force_scale": ("actuator_gear",),
    "mass_scale": ("body_mass", "body_inertia"),
    "damping_scale": ("dof_damping",),
    "gravity_scale": ("gravity",),
    "friction_scale": ("geom_friction", "pair_friction"),
}


def _array(model: Any, name: str) -> np.ndarray:
    return getattr(model.opt if name == "gravity" else model, name)


class Mujoco(Physics):
    """Offers only the parameters that can change this model's motion."""

    def __init__(self, env: Any) -> None:
        model = env.model
        matters = {
            "damping_scale": model.dof_damping.any(),
            "gravity_scale": _feels_gravity(model),
            "friction_scale": _has_friction(model),
        }
        names = [name for name in _ARRAYS if matters.get(name, True)]
        self.knobs = {name: FORCE_SCALE if name == "force_scale" else SCALE for name in names}
        self.nominal = {a: _array(model, a).copy() for name in names for a in _ARRAYS[name]}

    def before_reset(self, env: Any, values: Values) -> None:
        import mujoco

        for name in self.knobs:
            for array in _ARRAYS[name]:
                _array(env.model, array)[:] = self.nominal[array] * values[name]
        # It derives constants from the masses, and overwrites the state that it is given.
        mujoco.mj_setConst(env.model, mujoco.MjData(env.model))


def _feels_gravity(model: Any) -> bool:
    """False for a model that moves only in the horizontal plane."""
    import mujoco

    data = mujoco.MjData(model)
    data.qpos += 0.1  # off any balance point
    mujoco.mj_forward(model, data)
    return bool(abs(data.qfrc_bias).max() > 1e-9)


def _has_friction(model: Any) -> bool:
    can_touch = model.geom_contype[:, None] & model.geom_conaffinity
    return bool(model.npair or (can_touch.any() and (model.geom_condim > 1).any()))
