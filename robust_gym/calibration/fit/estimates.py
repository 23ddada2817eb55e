"""From the two stories of a log, to each parameter's value and range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robust_gym.calibration.fit.intervals import NIL
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.solver import solve
from robust_gym.calibration.fit.stories import Stories, Story
from robust_gym.calibration.fit.unknowns import Unknown
from robust_gym.calibration.logs.windows import Windows
from robust_gym.parameters.spans import Ends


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
