"""Two stories that explain one log, and the value and range that they give each parameter.

Scale the links' masses, the joints' friction, damping and armature, and the motors' torque all by
one factor, and every position stays the same. So one fit takes the motors as stated and lets the
links be what they must. The other takes the links as modelled, and lets the rivals be what they
must. The first gives the values, and the ranges hold both.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robust_gym.calibration.fit import mistakes
from robust_gym.calibration.fit.intervals import NIL, Story, story_of
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.solver import solve
from robust_gym.calibration.fit.unknowns import (
    DAMPING,
    GRAVITY,
    KD,
    KP,
    LATENCY,
    MASS,
    MOTORS,
    STRENGTH,
    SWAY,
    TILT,
    Unknown,
    recoil,
    rivals_of,
)
from robust_gym.calibration.logs.windows import Windows
from robust_gym.parameters.spans import Ends

MASS_DOUBT = 0.15  # how far the links may be from the model's, where the motors take the blame
_FAR_BETTER = 0.7  # one story's error, as a share of the other's
_SLIGHT_SHIFT = 0.05  # of a motor's factor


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
    doubted = stated = story_of(solve(replayer, windows, free, start))
    if rivals:
        free = [*unknowns, *_shifts_of_gravity(doubted)]
        stated = story_of(solve(replayer, windows, free, doubted.solution.params))

    best = stated.solution
    mistakes.check_suspects(replayer, windows, best, suspects)
    suspects = mistakes.suspects(replayer, windows, best.params)
    mistakes.check_suspects(replayer, windows, best, suspects)
    sway = {} if SWAY in exact else recoil(replayer.machine, windows, unknowns)
    return Stories(stated, doubted, blames_motors, sway)


def _shifts_of_gravity(doubted: Story) -> list[Unknown]:
    """The rivals of gravity that the log refutes. The two parts of a tilt go together."""
    refuted = {each.unknown.family for each in doubted.findings.values() if each.is_refuted}
    return [one for one in doubted.solution.unknowns if one.family in refuted & set(GRAVITY)]


@dataclass(frozen=True)
class Estimate:
    """One parameter.

    If it is not `determined`, its range holds the usual one. Its value is then the nominal one, or
    the bound at which the fit got stuck.
    """

    parameter: str
    nominal: float
    value: float
    low: float
    high: float
    determined: bool
    unit: str = ""


def left_open(one: Unknown) -> Estimate:
    """Of a parameter about which the log says nothing."""
    low, high = one.usual
    return Estimate(one.name, one.nominal, one.nominal, low, high, False, one.unit)


def settled_values(
    replayer: Replayer, windows: Windows, story: Story, unnamed: Sequence[Unknown]
) -> dict[str, float]:
    """The determined values, fitted again within their ranges with the others back at nominal.

    One that the user did not name goes back too, unless the log refutes its nominal value.
    """
    kept = [
        each
        for each in story.findings.values()
        if each.determined and (each.is_refuted or each.unknown not in unnamed)
    ]
    if len(kept) == len(story.findings):
        return story.solution.params
    if not kept:
        return {}
    unknowns, ends = [each.unknown for each in kept], np.array([each.ends for each in kept])
    return solve(replayer, windows, unknowns, story.solution.params, ends).params


def estimate(one: Unknown, stories: Stories, value: float | None) -> Estimate:
    """`value` is None if the log does not determine it."""
    low, high = stories.ends(one)
    is_determined = value is not None and not stories.stated.findings[one.name].is_stuck
    if not is_determined:
        low, high = _beyond_usual(one, stories, low, high)
    value = one.nominal if value is None else value
    value, low, high = (_short(one, each) for each in (value, min(low, value), max(high, value)))
    return Estimate(one.name, one.nominal, value, low, high, is_determined, one.unit)


def _beyond_usual(one: Unknown, stories: Stories, low: float, high: float) -> Ends:
    """The usual range. On a side where a story's best value lies past it, the log's own end."""
    both = stories.stated.findings, stories.doubted.findings
    values = [findings[one.name].value for findings in both if one.name in findings]
    usual_low, usual_high = one.usual
    return (
        low if min(values) < usual_low else usual_low,
        high if max(values) > usual_high else usual_high,
    )


def _short(one: Unknown, value: float) -> float:
    """Four digits, unless it is the nominal value."""
    if value == one.nominal:
        return value
    return 0.0 if value < NIL * one.width else float(f"{round(value, 9):.4g}")
