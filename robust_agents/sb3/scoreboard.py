"""SB3's `Monitor`, as robust_gym's `Scoreboard`."""

import math
from dataclasses import dataclass

from stable_baselines3.common.monitor import Monitor


@dataclass(frozen=True)
class MonitorScoreboard:
    monitor: Monitor

    @property
    def score(self) -> float:
        return math.fsum(self.monitor.rewards)

    @property
    def steps(self) -> int:
        return len(self.monitor.rewards)

    @property
    def is_over(self) -> bool:
        return self.monitor.needs_reset

    @property
    def allows_early_resets(self) -> bool:
        return self.monitor.allow_early_resets
