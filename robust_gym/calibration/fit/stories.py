"""Two stories that explain one log.

Scale the links' masses, the joints' friction, damping and armature, and the motors' torque all by
one factor, and every position stays the same. So one fit takes the motors as stated and lets the
links be what they must. The other takes the links as modelled, and lets the rivals be what they
must. The first gives the values, and the ranges hold both.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_gym.calibration.fit import mistakes
from robust_gym.calibration.fit.intervals import intervals
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.rivals import (
    GRAVITY,
    KD,
    KP,
    MASS,
    MOTORS,
    STRENGTH,
    SWAY,
    TILT,
    recoil,
    rivals_of,
)
from robust_gym.calibration.fit.solver import Solution, solve
from robust_gym.calibration.fit.unknowns import DAMPING, LATENCY, Unknown
from robust_gym.calibration.logs.windows import Windows
from robust_gym.parameters.spans import Ends

MASS_DOUBT = 0.15  # how far the links may be from the model's, where the motors take the blame
_FAR_BETTER = 0.7  # one story's error, as a share of the other's
_SLIGHT_SHIFT = 0.05  # of a motor's factor


class Finding(NamedTuple):
    """What one story says of one unknown. `FitIntervals` explains the last three."""

    unknown: Unknown
    value: float
    ends: Ends
    determined: bool
    is_refuted: bool
    is_stuck: bool


class Story:
    """One fit, with its `findings` by name."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.intervals = found = intervals(solution)
        self.findings = {
            one.name: Finding(
                one,
                value=float(solution.values[index]),
                ends=(float(found.ends[index, 0]), float(found.ends[index, 1])),
                determined=bool(found.determined[index]),
                is_refuted=bool(found.is_refuted[index]),
                is_stuck=bool(found.is_stuck[index]),
            )
            for index, one in enumerate(solution.unknowns)
        }

    def refuted(self, *families: str) -> list[Finding]:
        """Those of these families that cannot be as they were stated."""
        findings = self.findings.values()
        return [each for each in findings if each.unknown.family in families and each.is_refuted]


@dataclass(frozen=True)
class Stories:
    """The two fits. They are the same one if nothing is in doubt.

    Attributes:
        stated: The motors are as stated. So is gravity, unless the log clearly refutes that.
        doubted: The rivals are free.
        blames_motors: In `doubted`, the links' mass was held at the model's, and was not exact.
        recoil: How far a swaying stand could move each armature. It is empty if sway is exact.
    """

    stated: Story
    doubted: Story
    blames_motors: bool
    recoil: Mapping[str, float]

    @property
    def tilt_deg(self) -> float:
        """How far the base was turned from the model's. It is 0 unless the log shows that."""
        parts = [self.stated.solution.params.get(f"{TILT}:{axis}", 0.0) for axis in "xy"]
        return abs((math.hypot(*parts) + 180) % 360 - 180)

    def ends(self, one: Unknown) -> Ends:
        """The range that holds both stories."""
        stated = self.stated.findings[one.name]
        value, ends = one.nominal, (one.nominal, one.nominal)  # if `doubted` held it there
        if one.name in self.doubted.findings:
            doubted = self.doubted.findings[one.name]
            value, ends = doubted.value, doubted.ends
        if self.blames_motors and one.family != LATENCY:  # all the rest scale with the mass
            ends = _widened(ends, value, MASS_DOUBT * value)
        held = [*stated.ends, *ends]
        if one.family == DAMPING and KD in self.doubted.findings:
            held += one.usual  # kd does just what damping does, so it may be all of the difference
        if one.family == MASS and self.recoil:
            held.append(max(one.nominal, stated.value))  # sway may be why the links seem lighter
        low, high = _widened((min(held), max(held)), stated.value, self.recoil.get(one.name, 0))
        return max(low, one.bounds[0]), min(high, one.bounds[1])

    def motor_shifts(self) -> str:
        """The motors' factors that explain the log far better than the stated ones, if any do."""
        stated, doubted = self.stated.solution, self.doubted.solution
        if np.linalg.norm(doubted.errors) > _FAR_BETTER * np.linalg.norm(stated.errors):
            return ""
        return ", ".join(
            f"{name} = {each.value:.2g}"
            for name, each in self.doubted.findings.items()
            if each.unknown.family in MOTORS and abs(each.value - 1) > _SLIGHT_SHIFT
        )


def _widened(ends: Ends, value: float, doubt: float) -> Ends:
    """By a doubt that is independent of those that `ends` allow for."""
    return value - math.hypot(value - ends[0], doubt), value + math.hypot(ends[1] - value, doubt)


def tell(
    replayer: Replayer, windows: Windows, unknowns: Sequence[Unknown], exact: Collection[str]
) -> Stories:
    """Fit both. A rival that is among `unknowns` is free in both.

    Raises:
        ValueError: If the log seems to be in other units, or to have flipped or swapped joints.
    """
    rivals = rivals_of(replayer.machine, windows, exact)
    start = mistakes.likely_gravity(replayer, windows, rivals)
    suspects = mistakes.suspects(replayer, windows, start)

    names = {one.name for one in unknowns}
    families = {one.family for one in unknowns}
    blames_motors = MASS in families and any(one.family in (STRENGTH, KP) for one in rivals)
    free = [one for one in unknowns if not (blames_motors and one.name == MASS)]
    free += [one for one in rivals if one.name not in names]
    doubted = stated = Story(solve(replayer, windows, free, start))
    if rivals:
        free = [*unknowns, *_shifts_of_gravity(doubted)]
        stated = Story(solve(replayer, windows, free, doubted.solution.params))

    best = stated.solution
    mistakes.check_suspects(replayer, windows, best, suspects)
    suspects = mistakes.suspects(replayer, windows, best.params)
    mistakes.check_suspects(replayer, windows, best, suspects)
    sway = {} if SWAY in exact else recoil(replayer.machine, windows, unknowns)
    return Stories(stated, doubted, blames_motors, sway)


def _shifts_of_gravity(doubted: Story) -> list[Unknown]:
    """The rivals of gravity that the log refutes. The two parts of a tilt go together."""
    families = {each.unknown.family for each in doubted.refuted(*GRAVITY)}
    return [one for one in doubted.solution.unknowns if one.family in families]
