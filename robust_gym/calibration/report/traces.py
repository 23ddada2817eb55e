"""What the page and the plot show of each joint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_gym.calibration.logs.windows import rms_by_joint

LOGGED, BEFORE, AFTER = "the log", "the model as given", "the fitted model"
CLOSE_UP = "Each joint in the stretch where it moves most, of those that the fit never saw."
THROUGHOUT = "The RMS error in each stretch of the log. The model starts each as the log does."


@dataclass(frozen=True, eq=False)
class Replayed:
    """One window of the log. Positions are in rad, `(samples, joints)`, for `Fit.joints`.

    Attributes:
        time: Seconds, `(samples,)`, with the stretches of all the logs laid end to end.
        logged: The real machine's.
        before: The model's, as the user gave it.
        after: The model's, with `Fit.params` and any tilt or gravity compensation that was found.
        held_out: The fit never saw it.
    """

    time: np.ndarray
    logged: np.ndarray
    before: np.ndarray
    after: np.ndarray
    held_out: bool


class Panel(NamedTuple):
    """Some lines over `time`, in s, by their names."""

    unit: str
    time: np.ndarray
    lines: dict[str, np.ndarray]


class JointTraces(NamedTuple):
    """`position` is a close-up, and `error` covers the whole log."""

    joint: str
    position: Panel
    error: Panel


def joint_traces(
    windows: Sequence[Replayed], units: Mapping[str, str], is_fitted: bool
) -> list[JointTraces]:
    """`units` has that of each joint's position, in the order of the windows' columns."""
    windows = sorted(windows, key=lambda window: window.time[0])
    unseen = [window for window in windows if window.held_out]
    middles = np.array([window.time.mean() for window in windows])
    before = np.array([rms_by_joint(window.before - window.logged) for window in windows])
    after = np.array([rms_by_joint(window.after - window.logged) for window in windows])
    liveliest = np.argmax([np.ptp(window.logged, axis=0) for window in unseen], axis=0)
    traces = []
    for index, (joint, unit) in enumerate(units.items()):
        shown = unseen[liveliest[index]]
        positions = {LOGGED: shown.logged, BEFORE: shown.before, AFTER: shown.after}
        errors = {BEFORE: 1000 * before[:, index], AFTER: 1000 * after[:, index]}
        if not is_fitted:
            del positions[AFTER], errors[AFTER]
        position = Panel(unit, shown.time, {k: each[:, index] for k, each in positions.items()})
        traces.append(JointTraces(joint, position, Panel(f"m{unit}", middles, errors)))
    return traces
