"""What the page and the plot show of each joint."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from robust_gym.calibration.result import Fit

LOGGED, BEFORE, AFTER = "the log", "the model as given", "the fitted model"
CLOSE_UP = "Each joint in the stretch where it moves most, of those that the fit never saw."
THROUGHOUT = "The RMS error in each stretch of the log. The model starts each as the log does."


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


def joint_traces(fit: "Fit") -> list[JointTraces]:
    windows = sorted(fit.windows, key=lambda window: window.time[0])
    unseen = [window for window in windows if window.held_out]
    middles = np.array([window.time.mean() for window in windows])
    before = np.array([_rms(window.before - window.logged) for window in windows])
    after = np.array([_rms(window.after - window.logged) for window in windows])
    liveliest = np.argmax([np.ptp(window.logged, axis=0) for window in unseen], axis=0)
    traces = []
    for index, joint in enumerate(fit.joints):
        unit = "rad" if fit.stand.is_hinge[fit.stand.joints.index(joint)] else "m"
        shown = unseen[liveliest[index]]
        positions = {LOGGED: shown.logged, BEFORE: shown.before, AFTER: shown.after}
        errors = {BEFORE: 1000 * before[:, index], AFTER: 1000 * after[:, index]}
        if fit.problem:  # there is no fitted model
            del positions[AFTER], errors[AFTER]
        position = Panel(unit, shown.time, {k: each[:, index] for k, each in positions.items()})
        traces.append(JointTraces(joint, position, Panel(f"m{unit}", middles, errors)))
    return traces


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=0))
