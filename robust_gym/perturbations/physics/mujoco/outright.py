"""`mass_kg` and `friction`, which set a model's values as published benchmarks do.

They change the one number that they name. A body's inertia stays, and so do the constants that
MuJoCo derives from the masses.
"""

import mujoco
import numpy as np

from robust_gym.core.checks import NON_NEGATIVE, POSITIVE
from robust_gym.parameters.knobs import Level
from robust_gym.parameters.param import Knob
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.physics.ledger import Draft
from robust_gym.perturbations.physics.mujoco import bodies, contacts


def weighty_bodies(model: mujoco.MjModel) -> np.ndarray:
    """For each body, whether it has a mass and can move."""
    return (model.body_mass > 0) & (bodies.trees(model) > 0)


def settable_bodies(model: mujoco.MjModel) -> np.ndarray:
    """MuJoCo moves a lone free or sliding body by a derived constant, and not by its mass."""
    is_lone = np.isin(np.arange(model.nbody), model.dof_bodyid[model.dof_simplenum > 0])
    return weighty_bodies(model) & ~is_lone


def mass_knob(model: mujoco.MjModel, parts: Parts) -> Knob:
    """The whole is the total of the bodies that can be set."""
    total = float(model.body_mass[settable_bodies(model)].sum())
    return Knob(total, POSITIVE, parts=parts, unit="kg", own=tuple(model.body_mass.tolist()))


def friction_knob(model: mujoco.MjModel, gripping: np.ndarray, parts: Parts) -> Knob:
    """The whole is nominal at the model's highest coefficient, and there leaves it as it is."""
    own = model.geom_friction[:, 0]
    highest = max([*own[gripping], *model.pair_friction[:, 0], *model.flex_friction[:, 0]])
    nominal = model.opt.o_friction[0] if contacts.is_overridden(model) else highest
    return Knob(float(nominal), NON_NEGATIVE, parts=parts, own=tuple(own.tolist()))


def set_masses(constants: Draft, level: Level, knob: Knob) -> None:
    assert knob.parts
    masses = constants["model.body_mass"].copy()
    if level.whole != knob.nominal:
        settable = [body for body in range(len(masses)) if body not in knob.parts.idle]
        masses[settable] *= level.whole / masses[settable].sum()
    masses[list(level.parts)] = list(level.parts.values())
    constants.rebase("model.body_mass", masses)


def set_friction(constants: Draft, level: Level, knob: Knob) -> None:
    geoms = constants["model.geom_friction"].copy()
    if level.whole != knob.nominal:
        geoms[:, 0] = level.whole
        for path, directions in ("pair_friction", 2), ("flex_friction", 1), ("opt.o_friction", 2):
            values = constants[f"model.{path}"].copy()
            values[..., :directions] = level.whole
            constants.rebase(f"model.{path}", values)
    geoms[list(level.parts), 0] = list(level.parts.values())
    constants.rebase("model.geom_friction", geoms)
