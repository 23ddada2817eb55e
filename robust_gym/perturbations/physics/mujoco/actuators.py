"""Scaling the force that an actuator delivers, whatever its kind."""

import mujoco
import numpy as np

from robust_gym.parameters.knobs import Values
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.physics.ledger import Draft
from robust_gym.perturbations.physics.mujoco import features

# For each type of gain or bias, the power of the scale that multiplies each of its parameters.
# A muscle has its force third, and a DC motor its resistance first. Any other type is linear.
POWERS = {"MUSCLE": (0, 0, 1, 1), "DCMOTOR": (-1,)}
LINEAR = (1, 1, 1)
SCALABLE = {"NONE", "FIXED", "AFFINE", "MUSCLE", "SO3", "PID", "DCMOTOR"}
ON_A_JOINT = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)


class Actuators:
    """An actuator's gains and limits are scaled, since its gear also scales its length and speed.

    Args:
        model: The model.
        observed: Whether the env's code may read that length or speed. If it does not, and no
            sensor does, a plain motor's gear is scaled, which is one array in place of three.

    Attributes:
        names: An unnamed actuator answers to the name of its joint.
        joints: The joint of each, or -1.
        unscalable: Those whose force we cannot scale, by index, each with what sets that force.
    """

    def __init__(self, model: mujoco.MjModel, observed: bool) -> None:
        self.count = len(model.actuator_trntype)
        targets = model.actuator_trnid[:, 0]
        self.joints = np.where(np.isin(model.actuator_trntype, ON_A_JOINT), targets, -1)
        on_a_tendon = model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON
        self._tendons = np.where(on_a_tendon, targets, -1)
        self.names = tuple(
            model.actuator(index).name or (model.joint(joint).name if joint >= 0 else "")
            for index, joint in enumerate(self.joints)
        )
        self._types = b""
        self._observed = observed or (model.sensor_objtype == mujoco.mjtObj.mjOBJ_ACTUATOR).any()
        self.unscalable = _unscalable(model, self.joints)
        groups = model.actuator_group
        switched_off = (groups >= 0) & (model.opt.disableactuator >> groups.clip(0, 31) & 1 > 0)
        self.live = ~switched_off & (not features.disables(model, "ACTUATION"))

    def parts(self) -> Parts:
        idle = {*np.flatnonzero(~self.live).tolist(), *self.unscalable}
        return Parts("actuator", self.count, self.names, idle=frozenset(idle))

    def check(self, values: Values) -> None:
        for name, value in values.items():
            whole, _, label = name.partition(":")
            if whole != "force_scale" or value == 1:
                continue
            chosen = [self.parts().find(whole, label)] if label else range(self.count)
            if refused := [index for index in chosen if index in self.unscalable]:
                labels = ", ".join(self.parts().label(index) for index in refused)
                causes = " or ".join(sorted({self.unscalable[index] for index in refused}))
                raise ValueError(
                    f"{name} cannot scale the force of {labels}, which depends on {causes}. "
                    "Use action_gain, or a Param of your own."
                )

    def scale(
        self, model: mujoco.MjModel, constants: Draft, whole: float, each: float | np.ndarray
    ) -> None:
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
            for name in features.present(model, f"{kind}_actfrclimited"):
                if has_any(limited := getattr(model, name)):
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
        self._geared &= not self._observed
        also_geared = "actuator_damping", "actuator_dampingpoly", "actuator_armature"
        for name in features.present(model, *also_geared):
            self._geared[getattr(model, name).nonzero()[0]] = False
        self._all_geared = bool(self._geared.all())
        self._powers = {}
        for name, kinds in ("actuator_gainprm", gains), ("actuator_biasprm", biases):
            self._powers[f"model.{name}"] = powers = np.zeros(getattr(model, name).shape)
            for row, kind in zip(powers, kinds, strict=True):
                own = POWERS.get(kind, LINEAR)
                row[: len(own)] = own


def _unscalable(model: mujoco.MjModel, joints: np.ndarray) -> dict[int, str]:
    """Read from how each is built, since a limit or a delay can hide it in any state we try."""
    inputs, compensated = features.actuator_inputs(model), features.compensated_joints(model)
    causes = {}
    for index, (gain, bias) in enumerate(zip(*_types(model), strict=True)):
        has_extras = model.actuator_actnum[index] or model.actuator_biasprm[index].any()
        if model.actuator_plugin[index] >= 0 or not {gain, bias} <= SCALABLE:
            causes[index] = "a plugin or a callback"
        elif gain == "PID" and inputs[index] & features.FEEDFORWARD:
            causes[index] = "a feedforward input"
        elif gain == "DCMOTOR" and (inputs[index] != features.VOLTAGE or has_extras):
            causes[index] = "a dcmotor's controller, inductance, heat, cogging or friction"
        elif compensated[joints[index]] if joints[index] >= 0 else compensated.any():
            causes[index] = "actuatorgravcomp"
    return causes


def has_any(array: np.ndarray) -> bool:
    """Much quicker than `any` on a small array, which counts at every step of a ramp."""
    return bool(array.tobytes().strip(b"\0"))


def _types(model: mujoco.MjModel) -> tuple[list[str], list[str]]:
    return (
        [mujoco.mjtGain(kind).name.removeprefix("mjGAIN_") for kind in model.actuator_gaintype],
        [mujoco.mjtBias(kind).name.removeprefix("mjBIAS_") for kind in model.actuator_biastype],
    )


def _strongest(
    count: int, targets: np.ndarray, whole: float, each: float | np.ndarray
) -> np.ndarray:
    """The factor on each joint's or tendon's own limit: that of its strongest actuator."""
    factors = np.full(count + 1, -1.0)
    np.maximum.at(factors, targets, each)
    return np.where(factors < 0, whole, factors)[:-1]
