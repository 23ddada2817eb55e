"""Scaling the force that an actuator delivers, whatever its kind."""

import copy
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from robust_gym.parameters.knobs import Values
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.physics.ledger import Draft, Ledger

# For each type of gain or bias, the power of the scale that multiplies each of its parameters.
# A muscle has its force third, and a DC motor its resistance first. Any other type is linear.
POWERS = {"MUSCLE": (0, 0, 1, 1), "DCMOTOR": (-1,)}
LINEAR = (1, 1, 1)
WELL_KNOWN = {"NONE", "FIXED", "AFFINE", "MUSCLE"}
ON_A_JOINT = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)


class Actuators:
    """A plain motor's gear is scaled. A servo's would move its target, so its gains are.

    Attributes:
        names: An unnamed actuator answers to the name of its joint.
        joints: The joint of each, or -1.
        unscalable: The indices of those whose force we found no way to scale.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.count = len(model.actuator_trntype)
        targets = model.actuator_trnid[:, 0]
        self.joints = np.where(np.isin(model.actuator_trntype, ON_A_JOINT), targets, -1)
        on_a_tendon = model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON
        self._tendons = np.where(on_a_tendon, targets, -1)
        self.names = tuple(
            model.actuator(index).name or (model.joint(joint).name if joint >= 0 else "")
            for index, joint in enumerate(self.joints)
        )
        gains, biases = _types(model)
        exotic = not WELL_KNOWN.issuperset(gains + biases) or (model.actuator_plugin >= 0).any()
        self._types = b""
        self.unscalable = self._try_out(model) if exotic else []

    def parts(self) -> Parts:
        return Parts("actuator", self.count, self.names)

    def check(self, values: Values) -> None:
        for name, value in values.items():
            whole, _, label = name.partition(":")
            if whole != "force_scale" or value == 1:
                continue
            chosen = [self.parts().find(whole, label)] if label else range(self.count)
            if refused := [self.parts().label(i) for i in chosen if i in self.unscalable]:
                raise ValueError(
                    f"{name} cannot scale the force of {', '.join(refused)}, which a plugin, a "
                    "callback or a feedforward input sets. Use action_gain, or a Param of your own."
                )

    def scale(self, model: mujoco.MjModel, constants: Draft, whole: float, each: Any) -> None:
        """`each` is the factor on every actuator, or one for each."""
        self._classify(model)
        if self._all_geared:
            constants.scale("model.actuator_gear", each)
        else:
            if self._geared.any():
                constants.scale("model.actuator_gear", np.where(self._geared, each, 1.0))
            rest = np.where(self._geared, 1.0, each)[:, None]
            floored = np.maximum(rest, 1e-100)  # to divide by
            for name, powers in self._powers.items():
                constants.scale(name, np.where(powers < 0, 1 / floored, np.where(powers, rest, 1)))
            constants.scale("model.actuator_forcerange", rest)
        for kind, targets in ("jnt", self.joints), ("tendon", self._tendons):
            limited = getattr(model, f"{kind}_actfrclimited", None)
            if limited is not None and has_any(limited):
                strongest = _strongest(len(limited), targets, whole, each)
                constants.scale(f"model.{kind}_actfrcrange", strongest)

    def _classify(self, model: mujoco.MjModel) -> None:
        """Users turn motors into servos by hand, so this follows the model."""
        types = model.actuator_gaintype.tobytes() + model.actuator_biastype.tobytes()
        if types == self._types:
            return
        self._types, (gains, biases) = types, _types(model)
        plain = [kinds == ("FIXED", "NONE") for kinds in zip(gains, biases, strict=True)]
        self._geared = (self.joints >= 0) & plain & (len(model.actuator_gear) == self.count)
        for name in "actuator_damping", "actuator_dampingpoly", "actuator_armature":
            if hasattr(model, name):  # the gear scales these too
                self._geared[getattr(model, name).nonzero()[0]] = False
        self._all_geared = bool(self._geared.all())
        self._powers = {}
        for name, kinds in ("actuator_gainprm", gains), ("actuator_biasprm", biases):
            self._powers[f"model.{name}"] = powers = np.zeros(getattr(model, name).shape)
            for row, kind in zip(powers, kinds, strict=True):
                own = POWERS.get(kind, LINEAR)
                row[: len(own)] = own

    def _try_out(self, model: mujoco.MjModel) -> list[int]:
        """Halve the actuators of a copy, and see whose force fails to follow."""
        halved, ledger = SimpleNamespace(model=copy.copy(model)), Ledger()
        constants = Draft(ledger, halved)
        self.scale(halved.model, constants, 0.5, 0.5)
        ledger.write(halved, constants)
        owners = np.repeat(np.arange(self.count), getattr(model, "actuator_outnum", 1))
        expected = _forces(model) * np.where(self._geared, 1, 0.5)[owners]
        wrong = owners[~np.isclose(_forces(halved.model), expected, rtol=1e-9, atol=0)]
        return sorted({*wrong.tolist(), *np.flatnonzero(model.actuator_plugin >= 0).tolist()})


def has_any(array: np.ndarray) -> bool:
    """Much quicker than `any` on a small array, which counts at every step of a ramp."""
    return bool(array.tobytes().strip(b"\0"))


def _types(model: mujoco.MjModel) -> tuple[list[str], list[str]]:
    return (
        [mujoco.mjtGain(kind).name.removeprefix("mjGAIN_") for kind in model.actuator_gaintype],
        [mujoco.mjtBias(kind).name.removeprefix("mjBIAS_") for kind in model.actuator_biastype],
    )


def _strongest(count: int, targets: np.ndarray, whole: float, each: Any) -> np.ndarray:
    """The factor on each joint's or tendon's own limit: that of its strongest actuator."""
    factors = np.full(count + 1, -1.0)
    np.maximum.at(factors, targets, each)
    return np.where(factors < 0, whole, factors)[:-1]


def _forces(model: mujoco.MjModel) -> np.ndarray:
    """Each actuator's force in one arbitrary state."""
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    for array in data.ctrl, data.act, data.qvel:
        array[:] = rng.uniform(0.1, 0.5, array.shape)
    mujoco.mj_forward(model, data)
    return data.actuator_force.copy()
