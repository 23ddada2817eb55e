"""The parameters of a MuJoCo model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from robust_gym.core.checks import NON_NEGATIVE
from robust_gym.parameters.knobs import Level, Levels, Values
from robust_gym.parameters.param import FORCE_SCALE, SCALE, Knob
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.physics.base import HoldsModel, Physics, StepResult, is_users
from robust_gym.perturbations.physics.ledger import Draft
from robust_gym.perturbations.physics.mujoco import contacts, features, outright
from robust_gym.perturbations.physics.mujoco.actuators import Actuators, has_any
from robust_gym.perturbations.physics.mujoco.derived import Derived
from robust_gym.perturbations.physics.mujoco.push import Pusher

JOINT_DAMPING = ("dof_damping", "dof_dampingpoly")
ACTUATOR_DAMPING = ("actuator_damping", "actuator_dampingpoly")
OTHER_DAMPING = ("tendon_damping", "tendon_dampingpoly", "flex_damping", "flex_edgedamping")
OTHER_CONSTANTS = (
    *("body_mass", "body_inertia", "geom_friction", "pair_friction", "flex_friction"),
    *("actuator_gear", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
    *("jnt_actfrcrange", "tendon_actfrcrange"),
)
PUSH = Knob(0.0, NON_NEGATIVE, usual=(0.0, 0.5))
BREAKDOWNS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{what}"))
    for what in ("QPOS", "QVEL", "QACC", "CTRL")
]


class Mujoco(Physics[HoldsModel]):
    """Offers only the parameters that can change this model's motion."""

    def __init__(self, env: HoldsModel) -> None:
        super().__init__(env)
        model = env.model
        self._actuators = Actuators(model, observed=is_users(env))
        self._derived, self._pusher = Derived(), Pusher(model)
        self._dampers = features.present(model, *JOINT_DAMPING, *ACTUATOR_DAMPING, *OTHER_DAMPING)
        self._one_friction = contacts.is_overridden(model)
        self._scaled_masses = model.body_mass.copy()  # as they would be with no `mass_kg`
        gripping = contacts.gripping_geoms(model)
        geoms = _parts("geom", model.geom, gripping & (not self._one_friction))
        has_friction = gripping.any() or model.nflex
        offers = {
            "force_scale": self._force_knob(),
            "mass_scale": _mass_knob(model),
            "damping_scale": self._damping_knob(model),
            "gravity_scale": SCALE if _feels_gravity(model) else None,
            "friction_scale": replace(SCALE, parts=geoms) if has_friction else None,
            "push": self._push_knob(model),
            "mass_kg": _kilograms_knob(model),
            "friction": outright.friction_knob(model, gripping, geoms) if has_friction else None,
        }
        self.knobs = {name: knob for name, knob in offers.items() if knob}

    def _force_knob(self) -> Knob | None:
        if not self._actuators.live.any():
            return None
        usual = None if self._actuators.unscalable else FORCE_SCALE.usual
        return replace(FORCE_SCALE, usual=usual, parts=self._actuators.parts())

    def _damping_knob(self, model: mujoco.MjModel) -> Knob | None:
        damped = any(getattr(model, name).any() for name in self._dampers)
        if not damped or features.disables(model, "DAMPER", "PASSIVE"):
            return None
        return replace(SCALE, parts=_parts("joint", model.joint, self._damped_joints(model)))

    def _push_knob(self, model: mujoco.MjModel) -> Knob | None:
        if not self._pusher.roots:
            return None
        movable = np.isin(np.arange(model.nbody), list(self._pusher.directions))
        usual = PUSH.usual if len(self._pusher.roots) == 1 else None
        return replace(PUSH, usual=usual, parts=_parts("body", model.body, movable))

    def _damped_joints(self, model: mujoco.MjModel) -> np.ndarray:
        damped = np.zeros(model.njnt + 1, bool)  # the last takes actuators that have no joint
        for names, joints in (
            (JOINT_DAMPING, model.dof_jntid),
            (ACTUATOR_DAMPING, self._actuators.joints),
        ):
            for name in set(names) & set(self._dampers):
                damped[joints[getattr(model, name).nonzero()[0]]] = True
        return damped[:-1]

    def check(self, values: Values) -> None:
        if self._actuators.unscalable:
            self._actuators.check(values)
        if self._one_friction and any(
            name.startswith("friction_scale:") and value != 1 for name, value in values.items()
        ):
            raise ValueError(contacts.OVERRIDDEN)
        if len(self._pusher.roots) > 1 and values.get("push"):
            raise ValueError(
                "push cannot tell which body is the robot, because no actuator singles one out. "
                "Name it, as in push:BODY."
            )

    def constants(self, env: HoldsModel) -> list[str]:
        arrays = *self._dampers, *features.present(env.model, *OTHER_CONSTANTS)
        return [f"model.{name}" for name in (*arrays, "opt.gravity", "opt.o_friction")]

    def draft(self, env: HoldsModel, constants: Draft) -> None:
        model, levels = env.model, self.levels
        if level := levels.get("force_scale"):
            self._actuators.scale(
                model, constants, level.whole, _each(level, self._actuators.count)
            )
        if level := levels.get("friction"):
            outright.set_friction(constants, level, self.knobs["friction"])
        if level := levels.get("mass_kg"):
            outright.set_masses(constants, level, self.knobs["mass_kg"])
            self._scaled_masses = constants.nominal("model.body_mass")
        if level := levels.get("mass_scale"):
            self._derived.remember(model, constants.nominal("model.body_mass"))
            factors = _each(level, model.nbody)
            self._scaled_masses = constants.nominal("model.body_mass") * factors
            constants.scale("model.body_mass", factors)
            constants.scale("model.body_inertia", factors)
        if level := levels.get("damping_scale"):
            self._scale_damping(model, constants, level)
        if level := levels.get("gravity_scale"):
            constants.scale("model.opt.gravity", level.whole)
        if level := levels.get("friction_scale"):
            contacts.scale_friction(model, constants, level)
        if "push" in levels:
            self._pusher.weigh(constants["model.body_mass"], constants["model.opt.gravity"])

    def _scale_damping(self, model: mujoco.MjModel, constants: Draft, level: Level) -> None:
        joints = _each(level, model.njnt + 1)
        for name in self._dampers:
            if not has_any(getattr(model, name)):
                continue  # as most kinds are in most models
            factors = level.whole
            if level.parts and name in JOINT_DAMPING:
                factors = joints[model.dof_jntid]
            elif level.parts and name in ACTUATOR_DAMPING:
                factors = joints[self._actuators.joints]
            constants.scale(f"model.{name}", factors)

    def _after_writing(self, env: HoldsModel) -> None:
        masses = env.model.body_mass
        written = masses.copy() if "mass_kg" in self.levels else None
        if written is not None:  # what MuJoCo derives follows `mass_scale` alone
            masses[:] = self._scaled_masses
        if "mass_scale" in self.levels:
            self._derived.update(env.model)
        else:
            self._derived.restore(env.model)
        if written is not None:
            masses[:] = written
        self.acts_on_steps = "push" in self.levels

    def _rederiving(self, env: HoldsModel) -> AbstractContextManager[None]:
        return self._derived.following(env.model)

    def after_reset(self, env: HoldsModel, seed: int | None) -> None:
        super().after_reset(env, seed)
        self._pusher.start(seed)

    def shift_now(self, env: HoldsModel, levels: Levels) -> None:
        super().shift_now(env, levels)
        features.wake(env.model, env.data)

    def step(self, env: HoldsModel, step: Callable[[Any], StepResult], action: Any) -> StepResult:
        with self._pusher.shoving(env.model, env.data, self.levels["push"]):
            return step(action)

    def diverged(self, env: HoldsModel) -> bool:
        """MuJoCo resets itself and goes on, and leaves no other sign than its count of warnings."""
        return bool(env.data.warning.number[BREAKDOWNS].any())


def _each(level: Level, count: int) -> Any:
    """The factor on each of `count` parts, or one number if none has its own."""
    if not level.parts:
        return level.whole
    factors = np.full(count, level.whole)
    factors[list(level.parts)] *= list(level.parts.values())
    return factors


def _parts(kind: str, look_up: Callable[[int], Any], matters: np.ndarray) -> Parts:
    names = tuple(look_up(index).name for index in range(len(matters)))
    return Parts(kind, len(names), names, idle=frozenset(np.flatnonzero(~matters).tolist()))


def _mass_knob(model: mujoco.MjModel) -> Knob | None:
    weighty = outright.weighty_bodies(model)
    return replace(SCALE, parts=_parts("body", model.body, weighty)) if weighty.any() else None


def _kilograms_knob(model: mujoco.MjModel) -> Knob | None:
    settable = outright.settable_bodies(model)
    parts = _parts("body", model.body, settable)
    return outright.mass_knob(model, parts) if settable.any() else None


def _feels_gravity(model: mujoco.MjModel) -> bool:
    """False for a model that moves only in the horizontal plane, or floats by `gravcomp`."""
    data = mujoco.MjData(model)
    data.qpos += 0.1  # off any balance point
    mujoco.mj_forward(model, data)
    buoyancy = data.qfrc_gravcomp * ~features.compensated_joints(model)[model.dof_jntid]
    return bool(abs(data.qfrc_bias - buoyancy).max(initial=0) > 1e-9)
