"""Why a log leaves some parameters open, and what motion would settle them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from robust_gym.calibration.fit.intervals import Finding, Story
from robust_gym.calibration.fit.stories import Stories
from robust_gym.calibration.fit.unknowns import (
    ARMATURE,
    DAMPING,
    KD,
    KP,
    LATENCY,
    MASS,
    STRENGTH,
    SWAY,
    Unknown,
)

_RIVALRY = 0.5  # the correlation from which two parameters stand in for each other
_FAST = "fast targets, such as steps or a sweep up to several hertz"
_LOAD = "wide motion that lifts the links against gravity"
_DAMPING_OR_KD = (
    "The log cannot tell the joints' damping from the servos' kd, so the damping's ranges allow "
    "for either. To settle it, check a driver's torque at a steady speed against kd, and name kd "
    "as exact. Or fit a log of torques alone."
)
_INERTIA_OR_SWAY = (
    "A stand that sways looks like less armature or lighter links, so their ranges allow for one. "
    "To settle it, clamp the base to something rigid, and name sway as exact."
)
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


@dataclass(frozen=True)
class Confusion:
    """Parameters that the log cannot settle, with a sentence on why and what would.

    Attributes:
        parameters: Those that are undetermined, or whose ranges were widened for the rivals.
        rivals: What they could not be told from. It is empty if they had little effect.
        sentence: For the user.
    """

    parameters: tuple[str, ...]
    rivals: tuple[str, ...]
    sentence: str


def unmoved(unknowns: Sequence[Unknown]) -> Confusion:
    names = tuple(one.name for one in unknowns)
    sentence = f"The log says nothing of {_listed(names)}, since it moves no such joint."
    return Confusion(names, (), sentence)


def little_explained(unknowns: Sequence[Unknown]) -> Confusion:
    sentence = (
        "The fit explains little: much of the model's error is left, so something that the model "
        "lacks moves the joints. Check that the stand does not sway, and that no cable drags."
    )
    return Confusion(tuple(one.name for one in unknowns), (), sentence)


def with_rivals(named: Sequence[Unknown], stories: Stories) -> list[Confusion]:
    """What no log of positions could tell, and the measurements that would."""
    doubted, found = stories.doubted.findings, []
    scaled = tuple(one.name for one in named if one.family != LATENCY)
    if stories.blames_motors and scaled:
        rivals = tuple(family for family in (KP, STRENGTH) if family in doubted)
        found.append(Confusion(scaled, rivals, _links_or_motors(stories)))
    damping = tuple(one.name for one in named if one.family == DAMPING)
    if KD in doubted and damping:
        found.append(Confusion(damping, (KD,), _DAMPING_OR_KD))
    inertia = tuple(one.name for one in named if one.quantity in (ARMATURE, MASS))
    if stories.recoil and inertia:
        found.append(Confusion(inertia, (SWAY,), _INERTIA_OR_SWAY))
    return found


def _links_or_motors(stories: Stories) -> str:
    both = ""
    mass = stories.stated.findings.get(MASS)
    if mass and mass.determined:
        both = (
            f" With the motors as stated, mass_scale is {mass.value:.2f} ({mass.ends[0]:.2f} to "
            f"{mass.ends[1]:.2f}). With the links as modelled, the motors give "
            f"{1 / mass.value:.2f} times the stated torque."
        )
    return (
        "Positions alone cannot tell heavier links (mass_scale) from weaker motors or lower gains "
        f"(kp).{both} The ranges hold both stories. To settle it, weigh the links, and name mass "
        "as exact. Or hang a known weight on a joint, check its torque or its sag against kp, and "
        "name kp and motor_strength as exact."
    )


def explain(named: Sequence[Unknown], story: Story) -> list[Confusion]:
    """A sentence for each family of the named parameters that has the same trouble."""
    findings = list(story.findings.values())
    rivalry = abs(story.correlation) - np.eye(len(findings))
    groups: dict[tuple[str, bool], list[int]] = {}
    for index, each in enumerate(findings):
        if each.unknown in named and not each.determined:
            has_rival = each.shows_alone and rivalry[index].max() > _RIVALRY / 2
            groups.setdefault((each.unknown.family, bool(has_rival)), []).append(index)
    confusions = []
    for (_, has_rival), group in groups.items():
        closeness = rivalry[group].max(axis=0)
        closeness[group] = 0
        is_rival = has_rival & (closeness > 0) & (closeness >= min(_RIVALRY, closeness.max()))
        rivals = list(compress(story.solution.unknowns, is_rival))
        confusions.append(_confusion([findings[index] for index in group], rivals))
    settled = [each for each in findings if each.unknown in named and each.determined]
    stuck = tuple(each.unknown.name for each in settled if each.is_stuck)
    if stuck:
        sentence = (
            f"The fit got stuck at a bound of {_listed(stuck)}. Such a value stays there, and is "
            "not determined. The usual cause is a kd that is lower than stated."
        )
        confusions.append(Confusion(stuck, (), sentence))
    return confusions


def _confusion(group: list[Finding], rivals: list[Unknown]) -> Confusion:
    names, others = tuple(each.unknown.name for each in group), tuple(one.name for one in rivals)
    family = group[0].unknown.family
    families = {family, *(one.family for one in rivals)}
    remedy = _FAST if LATENCY in families else _SHOWN_BY[family]
    if {MASS, KP} <= families:
        remedy = "the links' masses from a scale"
    elif {KD, DAMPING} <= families:
        remedy = "targets on some stretches and torques on others"
    sentence = f"The log shows too little of {_listed(names)}. Try {remedy}."
    if rivals:
        trouble = f"The log cannot tell {_listed(names)} from {_listed(others)}."
        sentence = f"{trouble} To separate them, try {remedy}."
    for each in group:
        one, high = each.unknown, each.ends[1]
        if one.nominal == 0 and one.is_guess and high > 2 * one.usual[1]:
            sentence += (
                f" For all the log shows, {one.name} could be {high:.2g}, far past its usual range."
            )
    return Confusion(names, others, sentence)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
