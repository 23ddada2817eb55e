"""What the user states and may have wrong: the motors, gravity compensation and the stand.

Each can pass for a parameter that is fitted, so each is its rival. The gains are parameters of a
robot too. The other rivals exist only here and in `replay`.
"""

from collections.abc import Collection, Sequence

import mujoco
import numpy as np

from robust_gym.calibration.fit.unknowns import ARMATURE, Unknown, kinds_as_masks
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import Windows
from robust_gym.core.checks import check_choice
from robust_gym.parameters.spans import Ends

KP, KD, MASS = "kp_scale", "kd_scale", "mass_scale"
STRENGTH = "motor_strength"  # a factor on all of a motor's torque, and on its limit
COMPENSATION = "gravity_compensation"  # the share of the links' weight, beyond the model's own
TILT = "tilt_deg"  # its parts x and y are a rotation vector, in the world's frame
SWAY = "sway"  # of the stand; it is allowed for, and not simulated
MOTORS, GRAVITY = (STRENGTH, KP, KD), (COMPENSATION, TILT)

# The family that each word of `exact` stands for.
EXACT = {
    "kp": KP,
    "kd": KD,
    "motor_strength": STRENGTH,
    "gravity_compensation": COMPENSATION,
    "tilt": TILT,
    "sway": SWAY,
    "mass": MASS,
}
_ALL_MOTORS, _ONE_KIND = (0.8, 1.2), (0.9, 1.1)  # usual ranges; a kind's multiplies that of all
_USUAL_TILT_DEG, _USUAL_COMPENSATION = (-10.0, 10.0), (0.0, 0.5)
_FACTOR_BOUNDS = (0.02, np.inf)
_RECOIL = 0.2  # of the links' inertia at a joint; about their share of a legged robot's mass
_MOST_COMPENSATION = 1.5  # a controller overdoes it if its model's links are too heavy


def read_exact(exact: Sequence[str], named: Sequence[Unknown]) -> set[str]:
    """The families that the user has measured. None of them may be among those to fit."""
    words = [exact] if isinstance(exact, str) else exact
    for word in words:
        family = EXACT[check_choice("name in exact", word, EXACT)]
        for one in named:
            if one.family == family:
                raise ValueError(f"exact has {word!r}, so fit cannot have {one.name!r}")
    return {EXACT[word] for word in words}


def rivals_of(machine: FixedBaseModel, windows: Windows, exact: Collection[str]) -> list[Unknown]:
    """Those that could act on this log, less the families that are `exact`."""
    everywhere = np.ones(len(machine.joints), bool)

    def rival(
        name: str, nominal: float, usual: Ends, bounds: Ends, joints: np.ndarray = everywhere
    ) -> Unknown:
        return Unknown(name, nominal, usual, bounds, joints, is_guess=False, unit="")

    is_driven = windows.moves & (np.arange(len(machine.joints)) < len(machine.driven))
    families = _motor_families(machine, windows, is_driven, exact)
    found = [rival(family, 1.0, _ALL_MOTORS, _FACTOR_BOUNDS) for family in families]
    masks = kinds_as_masks(machine.joints)
    groups = {kind: joints for kind, joints in masks.items() if is_driven[joints].any()}
    if len(groups) > 1 and {STRENGTH, KP} & set(families):
        for kind, joints in groups.items():
            found.append(rival(f"{families[0]}:{kind}", 1.0, _ONE_KIND, _FACTOR_BOUNDS, joints))
    if COMPENSATION not in exact:
        own = float(machine.model.body_gravcomp.max())
        bounds = -own, _MOST_COMPENSATION - own
        found.append(rival(COMPENSATION, 0.0, _USUAL_COMPENSATION, bounds))
    if TILT not in exact:
        found += [rival(f"{TILT}:{axis}", 0.0, _USUAL_TILT_DEG, (-360, 360)) for axis in "xy"]
    return found


def _motor_families(
    machine: FixedBaseModel, windows: Windows, is_driven: np.ndarray, exact: Collection[str]
) -> list[str]:
    by_torque = windows.by_torque.any(axis=0) & is_driven
    by_target = ~windows.by_torque.all(axis=0) & is_driven
    has_kd = (machine.servos.kd > 0) | machine.servos.kd_in_joint
    acts = {STRENGTH: is_driven.any(), KP: by_target.any(), KD: (by_target & has_kd).any()}
    families = [family for family in MOTORS if acts[family] and family not in exact]
    if len(families) == len(MOTORS) and not by_torque.any():
        families.remove(STRENGTH)  # it does what the two gains do together
    return families


def recoil(
    machine: FixedBaseModel, windows: Windows, unknowns: Sequence[Unknown]
) -> dict[str, float]:
    """How far a stand that sways could move each armature among `unknowns`, in its own unit.

    A base that gives way takes some of the links' inertia off the joints, and leaves little error.
    """
    everywhere = np.ones(len(machine.joints), bool)
    inertia, _ = joint_loads(machine, windows.start.mean(axis=0), everywhere)
    armature = machine.mechanics({}).armature
    shifts = {}
    for one in unknowns:
        if one.quantity == ARMATURE:
            kg_m2 = _RECOIL * (inertia - armature)[one.joints].mean()
            unit_kg_m2 = armature[one.joints].mean() if one.family == "armature_scale" else 1
            shifts[one.name] = float(kg_m2 / unit_kg_m2)
    return shifts


def joint_loads(
    machine: FixedBaseModel, pose: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inertia that each chosen joint feels in this pose, and its torque from gravity."""
    model, dofs = machine.model, machine.servos.dofs[chosen]
    data = mujoco.MjData(model)
    data.qpos[machine.servos.qpos] = pose
    mujoco.mj_fwdPosition(model, data)
    mujoco.mj_fwdVelocity(model, data)
    inertia = np.zeros((model.nv, model.nv))
    for row, unit in zip(inertia, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, row, unit)
    return inertia.diagonal()[dofs], data.qfrc_bias[dofs]
