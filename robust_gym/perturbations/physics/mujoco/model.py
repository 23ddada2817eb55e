"""The parameters of a MuJoCo model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from robust_gym._checks import NON_NEGATIVE
from robust_gym.parameters.knobs import Level, Levels, Values
from robust_gym.parameters.param import FORCE_SCALE, SCALE, Knob
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.physics.base import Physics, Step
from robust_gym.perturbations.physics.ledger import Draft
from robust_gym.perturbations.physics.mujoco import contacts
from robust_gym.perturbations.physics.mujoco.actuators import Actuators, has_any
from robust_gym.perturbations.physics.mujoco.derived import Derived
from robust_gym.perturbations.physics.mujoco.push import Pusher

# Older versions of MuJoCo lack some of these.
JOINT_DAMPING = ("dof_damping", "dof_dampingpoly")
ACTUATOR_DAMPING = ("actuator_damping", "actuator_dampingpoly")
OTHER_DAMPING = ("tendon_damping", "tendon_dampingpoly", "flex_damping", "flex_edgedamping")
BREAKDOWNS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{what}"))
    for what in ("QPOS", "QVEL", "QACC", "CTRL")
]


class Mujoco(Physics):
    """Offers only the parameters that can change this model's motion."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        model = env.model
        self._actuators, self._derived = Actuators(model), Derived()
        self._pusher = Pusher.of(model)
        self._dampers = [
            name
            for name in (*JOINT_DAMPING, *ACTUATOR_DAMPING, *OTHER_DAMPING)
            if hasattr(model, name)
        ]
        gripping = contacts.gripping_geoms(model)
        weighty = (model.body_mass > 0) & (model.body_weldid > 0)
        offers = {
            "force_scale": self._actuators.names
            and replace(FORCE_SCALE, parts=self._actuators.parts()),
            "mass_scale": replace(SCALE, parts=_parts("body", model.body, weighty)),
            "damping_scale": any(getattr(model, name).any() for name in self._dampers)
            and replace(SCALE, parts=_parts("joint", model.joint, self._damped_joints(model))),
            "gravity_scale": _feels_gravity(model) and SCALE,
            "friction_scale": (gripping.any() or model.nflex)
            and replace(SCALE, parts=_parts("geom", model.geom, gripping)),
            "push": self._pusher and Knob(0.0, NON_NEGATIVE, usual=(0.0, 0.5)),
        }
        self.knobs = {name: knob for name, knob in offers.items() if isinstance(knob, Knob)}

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

    def draft(self, env: Any, constants: Draft) -> None:
        model, levels = env.model, self.levels
        if level := constants.begin("force_scale", levels):
            self._actuators.scale(
                model, constants, level.whole, _each(level, self._actuators.count)
            )
        if level := constants.begin("mass_scale", levels):
            self._derived.remember(model)
            factors = _each(level, model.nbody)
            constants.scale("model.body_mass", factors)
            constants.scale("model.body_inertia", factors)
        if level := constants.begin("damping_scale", levels):
            self._scale_damping(model, constants, level)
        if level := constants.begin("gravity_scale", levels):
            constants.scale("model.opt.gravity", level.whole)
        if level := constants.begin("friction_scale", levels):
            contacts.scale_friction(model, constants, level)
        if self._pusher and "push" in levels:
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

    def _after_writing(self, env: Any) -> None:
        if "mass_scale" in self.levels:
            self._derived.update(env.model)
        else:
            self._derived.restore(env.model)
        self.acts_on_steps = "push" in self.levels

    @contextmanager
    def _rederiving(self, env: Any) -> Iterator[None]:
        yield
        self._derived.update(env.model)

    def after_reset(self, env: Any, seed: int | None) -> None:
        super().after_reset(env, seed)
        if self._pusher:
            self._pusher.start(seed)

    def ramp(self, env: Any, levels: Levels) -> None:
        """It mostly needs only new factors on the same arrays."""
        own = {name: level for name, level in levels.items() if name in self.knobs}
        factors = {name: level.whole for name, level in own.items() if not level.parts}
        same_kind = own.keys() == factors.keys() == self.levels.keys()
        if same_kind and self._ledger.rescale(env, factors):
            self.levels = own
            self._after_writing(env)
        else:
            self.shift(env, levels)

    def step(self, env: Any, step: Callable[[Any], Step], action: Any) -> Step:
        assert self._pusher is not None
        with self._pusher.shoving(env.model, env.data, share=self.value("push")):
            return step(action)

    def diverged(self, env: Any) -> bool:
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


def _feels_gravity(model: mujoco.MjModel) -> bool:
    """False for a model that moves only in the horizontal plane."""
    data = mujoco.MjData(model)
    data.qpos += 0.1  # off any balance point
    mujoco.mj_forward(model, data)
    return bool(abs(data.qfrc_bias).max(initial=0) > 1e-9)
