"""ORBIT's exploration bonuses. Each has the form `weight / sqrt(visits) + constant`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_gym.core.checks import COUNT, Range, check_choice
from robust_gym.uncertainty.sets import Uncertainty

DELTA = Range(0, 1, open_low=True, open_high=True)
THEORY = {
    "delta": (0.05, DELTA),
    "episodes": (1000, COUNT),
    "min_prob": (0.01, Range(0, 1, open_low=True)),
}


def checked_kwargs(given: Mapping[str, Any] | None, known: Mapping[str, tuple]) -> dict[str, Any]:
    """`bonus_kwargs` with defaults filled in. `known` gives each key's default and range."""
    given = given or {}
    for name in given:
        check_choice("bonus_kwargs key", name, known)
    return {k: allowed.check(k, given.get(k, default)) for k, (default, allowed) in known.items()}


def theory_bonus(
    ball: Uncertainty, S: int, A: int, H: int, delta: float, episodes: int, min_prob: float
) -> tuple[float, float]:
    """The weight and constant of the paper's equations 4.4 to 4.14, for rewards in [0, 1]."""
    if not ball._has_kernel:
        raise ValueError(f"There is no theory bonus for {ball!r}. Leave bonus out.")
    K = episodes

    def root_log(factor: float) -> float:
        return math.sqrt(2 * math.log(factor * S * A / delta))

    match ball.divergence, ball.penalty is None:
        case "tv", True:
            return 2 * H * S * root_log(12 * H**2 * K**2), 1 / K
        case "kl", True:
            spread = 2 * H * math.sqrt(S) / max(ball.radius * min_prob, 1e-200)
            return (1 + spread) * root_log(2 * H * K), 0.0
        case "chi2", True:
            return 3 * H * S * root_log(192 * H**3 * K**3), 2 / K
        case "tv", False:
            return 2 * H * math.sqrt(S) * root_log(2 * H * K), 0.0
        case "kl", False:  # exp(H / penalty) overflows; any bonus near e^600 is capped anyway
            log_size = np.logaddexp(0, math.log(ball.penalty * math.sqrt(S)) + H / ball.penalty)
            return math.exp(min(log_size, 600)) * root_log(2 * H * K), 0.0
        case "chi2", False:
            return 5 * H**2 * S * root_log(48 * H**3 * K**2), 2 / K
    raise ValueError(f"There is no theory bonus for the divergence {ball.divergence!r}")
