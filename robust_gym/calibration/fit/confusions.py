"""Why a log leaves some parameters open, and what motion would settle them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_gym.calibration.fit.intervals import FitIntervals
from robust_gym.calibration.fit.unknowns import Unknown
from robust_gym.calibration.result import Confusion

_RIVALRY = 0.5  # the correlation from which two parameters stand in for each other
_FAST = "fast targets, such as steps or a sweep up to several hertz"
_LOAD = "wide motion that lifts the links against gravity"
_TORQUES = "a log of torques in place of targets, or the links' masses from a scale"
_SHOWN_BY = {
    "latency_ms": _FAST,
    "armature_scale": _FAST,
    "armature_kgm2": _FAST,
    "kd_scale": _FAST,
    "joint_damping": "both slow and fast motion",
    "joint_friction_nm": "slow sweeps in both directions",
    "mass_scale": _LOAD,
    "kp_scale": _LOAD,
    "torque_scale": "steps that are large enough to reach the motors' limits",
}


def unmoved(unknowns: Sequence[Unknown]) -> Confusion:
    names = tuple(one.name for one in unknowns)
    sentence = f"The log says nothing of {_listed(names)}, since it moves no such joint."
    return Confusion(names, (), sentence)


def explain(unknowns: Sequence[Unknown], found: FitIntervals) -> list[Confusion]:
    """A sentence for each family of parameters that has the same trouble."""
    groups: dict[tuple[str, bool], list[int]] = {}
    rivalry = abs(found.correlation) - np.eye(len(unknowns))
    for index in np.flatnonzero(~found.determined).tolist():
        has_rival = found.shows_alone[index] and rivalry[index].max() > _RIVALRY / 2
        groups.setdefault((unknowns[index].family, bool(has_rival)), []).append(index)
    confusions = []
    for (_, has_rival), group in groups.items():
        closeness = rivalry[group].max(axis=0)
        closeness[group] = 0
        is_rival = has_rival & (closeness > 0) & (closeness >= min(_RIVALRY, closeness.max()))
        rivals = [unknowns[index] for index in np.flatnonzero(is_rival).tolist()]
        confusion = _confusion([unknowns[index] for index in group], rivals)
        beyond = [
            f" For all the log shows, {one.name} could be {high:.2g}, far past its usual range."
            for one, high in ((unknowns[index], found.ends[index, 1]) for index in group)
            if one.nominal == 0 and one.is_guess and high > 2 * one.usual[1]
        ]
        confusions.append(replace(confusion, sentence=confusion.sentence + "".join(beyond)))
    return confusions


def _confusion(unknowns: list[Unknown], rivals: list[Unknown]) -> Confusion:
    names, others = tuple(one.name for one in unknowns), tuple(one.name for one in rivals)
    family = unknowns[0].family
    families = {family, *(one.family for one in rivals)}
    remedy = _SHOWN_BY[family]
    if not rivals:
        return Confusion(names, (), f"The log shows too little of {_listed(names)}. Try {remedy}.")
    if {"mass_scale", "kp_scale"} <= families:
        remedy = _TORQUES
    elif {"kd_scale", "joint_damping"} <= families:
        remedy = "targets on some stretches and torques on others"
    elif "latency_ms" in families:
        remedy = _FAST
    trouble = f"The log cannot tell {_listed(names)} from {_listed(others)}."
    return Confusion(names, others, f"{trouble} To separate them, try {remedy}.")


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
