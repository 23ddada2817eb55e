"""The parameters to fit, and what is known of each before any log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import compress

import numpy as np

from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.parameters.spans import Ends
from robust_gym.robots.faults.joints import LEAST_DAMPING
from robust_gym.robots.model.compiled import MOST_LATENCY_MS

ARMATURE, DAMPING, LATENCY = "armature", "joint_damping", "latency_ms"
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
    is_guess: bool
    unit: str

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


def kinds(joints: Sequence[str]) -> dict[str, list[str]]:
    """A pattern for the joints whose names differ only in their side. Any other stands alone."""
    groups: dict[str, list[str]] = {}
    for joint in joints:
        groups.setdefault(re.sub(r"\*[_\W]*\*", "*", _SIDES.sub("*", joint)), []).append(joint)
    found: dict[str, list[str]] = {}
    for pattern, group in groups.items():
        is_kind = len(group) > 1 and group == [j for j in joints if fnmatchcase(j, pattern)]
        found |= {pattern: group} if is_kind else {joint: [joint] for joint in group}
    return found


def kinds_as_masks(joints: Sequence[str]) -> dict[str, np.ndarray]:
    """Which joints are of each kind, `(joints,)`."""
    return {kind: np.isin(joints, group) for kind, group in kinds(joints).items()}


def default_names(machine: FixedBaseModel, is_logged: np.ndarray) -> list[str]:
    """Each kind of joint's friction, damping and armature; the links' mass; and the latency."""
    logged = {joint for joint, is_there in zip(machine.joints, is_logged, strict=True) if is_there}
    armature = dict(zip(machine.joints, machine.mechanics({}).armature, strict=True))
    found = {kind: group for kind, group in kinds(machine.joints).items() if logged & set(group)}
    names = [
        f"{whole}:{kind}" for whole in ("joint_friction_nm", "joint_damping") for kind in found
    ]
    for kind, group in found.items():
        whole = "armature_scale" if all(armature[joint] for joint in group) else "armature_kgm2"
        names.append(f"{whole}:{kind}")
    return [*names, "mass_scale", "latency_ms"]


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
    if parts and whole != "mass_scale":
        joints = np.isin(np.arange(len(joints)), parts)
    usual = fault.knob.usual
    if usual is None and whole == "armature_kgm2":  # a rotor can weigh as much as its links do
        usual = 0.0, float(f"{2 * machine.model.dof_M0[machine.servos.dofs[joints]].max():.3g}")
    elif usual is None:  # a damping that holds the servo's kd
        usual = nominal / 2, max(2 * nominal, LEAST_DAMPING)
    bounds = {"mass_scale": (_LIGHTEST, np.inf), "latency_ms": (0.0, MOST_LATENCY_MS)}
    is_guess = fault.own is not None or whole == "armature_scale"
    return Unknown(
        name, nominal, usual, bounds.get(whole, (0.0, np.inf)), joints, is_guess, fault.knob.unit
    )
