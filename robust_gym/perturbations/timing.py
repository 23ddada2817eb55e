"""When, within an episode, the shifts take hold."""

import math
from typing import Any, NamedTuple

import numpy as np

from robust_gym.core.checks import Range
from robust_gym.parameters.param import Knob

STEPS = Range(0, 1_000_000_000, integer=True)
KNOBS = {"onset": Knob(0, STEPS, live=False), "ramp": Knob(0, STEPS, live=False)}


class Timing(NamedTuple):
    """The first `onset` steps are unshifted. Then every shift grows evenly over `ramp` steps."""

    onset: int = 0
    ramp: int = 0

    def next_change(self, step: int) -> float:
        """The first step after this one at which the levels differ. A reset is step -1."""
        if step < self.onset:
            return self.onset if self.onset or self.ramp else math.inf
        return step + 1 if step + 1 < self.onset + self.ramp else math.inf

    def level(self, step: int, unshifted: Any, target: Any) -> Any:
        done = step + 1 - self.onset
        if not (self.onset or self.ramp) or done >= max(self.ramp, 1):
            return target
        return _between(unshifted, target, done, self.ramp) if done > 0 else unshifted


def _between(start: Any, end: Any, done: int, steps: int) -> Any:
    if isinstance(end, float):
        return start + (end - start) * done / steps
    if isinstance(end, int):
        return start + (end - start) * done // steps
    if isinstance(end, dict):  # noise by key
        return {key: _between(start, value, done, steps) for key, value in end.items()}
    return (start + (np.array(end) - start) * done / steps).tolist()
