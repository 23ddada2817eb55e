"""The parameters to fit, their rivals, and what is known of each before any log.

A rival is something that the user states and may have wrong, and that can pass for a fitted
parameter: the motors, gravity compensation and the stand. The gains are parameters of a robot too.
The other rivals exist only here and in `replay`.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import compress

import mujoco
import numpy as np

from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import Windows
from robust_gym.core.checks import check_choice
from robust_gym.parameters.spans import Ends
from robust_gym.robots.faults.joints import LEAST_DAMPING
from robust_gym.robots.model.compiled import MOST_LATENCY_MS

ARMATURE, DAMPING, LATENCY = "armature", "joint_damping", "latency_ms"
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
_SIDE = r"[fhrb][lr]|[lr][fhrb]|left|right|front|rear|hind|back|fore|l|r"
_SIDES = re.compile(rf"(?<![a-z])(?:{_SIDE})(?![a-z])|^(?:left|right)", re.IGNORECASE)
_LIGHTEST = 0.05  # of mass_scale, which cannot be 0


@dataclass(frozen=True, eq=False)
class Unknown:
    """One parameter.

    Attributes:
        usual: Its usual range.
        bounds: The fit stays within these.
        joints: Those whose motion could show it, `(joints,)`.
        is_guess: Its usual range comes from the model's own value, which may be far off.
    """

    name: str
    nominal: float
    usual: Ends
    bounds: Ends
    joints: np.ndarray
    is_guess: bool = False
    unit: str = ""

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]

    @property
    def quantity(self) -> str:
        """Its family, but the two that set the armature count as one."""
        return ARMATURE if self.family.startswith(ARMATURE) else self.family

    @property
    def width(self) -> float:
        return self.usual[1] - self.usual[0]


def kinds(joints: Sequence[str]) -> dict[str, np.ndarray]:
    """A pattern for the joints whose names differ only in their side. Any other stands alone.

    Each comes with the joints that it matches, `(joints,)`.
    """
    groups: dict[str, list[str]] = {}
    for joint in joints:
        groups.setdefault(re.sub(r"\*[_\W]*\*", "*", _SIDES.sub("*", joint)), []).append(joint)
    found: dict[str, list[str]] = {}
    for pattern, group in groups.items():
        is_kind = len(group) > 1 and group == [j for j in joints if fnmatchcase(j, pattern)]
        found |= {pattern: group} if is_kind else {joint: [joint] for joint in group}
    return {kind: np.isin(joints, group) for kind, group in found.items()}


def default_names(machine: FixedBaseModel, is_logged: np.ndarray) -> list[str]:
    """Each kind of joint's friction, damping and armature; the links' mass; and the latency."""
    armature = machine.mechanics({}).armature
    found = {kind: group for kind, group in kinds(machine.joints).items() if is_logged[group].any()}
    names = [f"{whole}:{kind}" for whole in ("joint_friction_nm", DAMPING) for kind in found]
    for kind, group in found.items():
        whole = "armature_scale" if armature[group].all() else "armature_kgm2"
        names.append(f"{whole}:{kind}")
    return [*names, MASS, LATENCY]


def read_unknowns(machine: FixedBaseModel, names: Sequence[str]) -> list[Unknown]:
    names = [names] if isinstance(names, str) else list(names)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"fit must list parameters, such as ['mass_scale'], got {names!r}")
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"fit names {twice[0]!r} twice")
    unknowns = [_unknown(machine, name) for name in names]
    machine.parameters.check({one.name: one.nominal + one.width / 100 for one in unknowns})
    return unknowns


def left_out(
    machine: FixedBaseModel, defaults: Sequence[Unknown], named: Sequence[Unknown]
) -> list[Unknown]:
    """What the default fit has and `named` lacks. They are taken to be near the model's values."""
    found = []
    for one in defaults:
        is_named = np.zeros(len(machine.joints), bool)
        for other in named:
            if other.quantity == one.quantity:
                is_named |= other.joints
        if not is_named[one.joints].any():
            found.append(one)
        else:
            rest = compress(machine.joints, one.joints & ~is_named)
            found += [_unknown(machine, f"{one.family}:{joint}") for joint in rest]
    return [replace(one, is_guess=False) for one in found]


def _unknown(machine: FixedBaseModel, name: str) -> Unknown:
    table = machine.parameters
    whole, parts = table.knobs.reach(name)
    fault, nominal = table.faults[whole], table.nominal([name])[name]
    joints = np.ones(len(machine.joints), bool)
    if parts and whole != MASS:
        joints = np.isin(np.arange(len(joints)), parts)
    usual = fault.knob.usual
    if usual is None and whole == "armature_kgm2":  # a rotor can weigh as much as its links do
        usual = 0.0, float(f"{2 * machine.model.dof_M0[machine.servos.dofs[joints]].max():.3g}")
    elif usual is None:  # a damping that holds the servo's kd
        usual = nominal / 2, max(2 * nominal, LEAST_DAMPING)
    bounds = {MASS: (_LIGHTEST, np.inf), LATENCY: (0.0, MOST_LATENCY_MS)}.get(whole, (0.0, np.inf))
    is_guess = fault.own is not None or whole == "armature_scale"
    return Unknown(name, nominal, usual, bounds, joints, is_guess, fault.knob.unit)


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
    is_driven = windows.moves & (np.arange(len(machine.joints)) < len(machine.driven))
    families = _motor_families(machine, windows, is_driven, exact)
    found = [Unknown(family, 1.0, _ALL_MOTORS, _FACTOR_BOUNDS, everywhere) for family in families]
    groups = {kind: its for kind, its in kinds(machine.joints).items() if is_driven[its].any()}
    if len(groups) > 1 and {STRENGTH, KP} & set(families):
        for kind, joints in groups.items():
            found.append(Unknown(f"{families[0]}:{kind}", 1.0, _ONE_KIND, _FACTOR_BOUNDS, joints))
    if COMPENSATION not in exact:
        own = float(machine.model.body_gravcomp.max())
        bounds = -own, _MOST_COMPENSATION - own
        found.append(Unknown(COMPENSATION, 0.0, _USUAL_COMPENSATION, bounds, everywhere))
    if TILT not in exact:
        for axis in "xy":
            found.append(Unknown(f"{TILT}:{axis}", 0.0, _USUAL_TILT_DEG, (-360, 360), everywhere))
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
