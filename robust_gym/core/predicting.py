"""The interface of a policy that acts as SB3's models do."""

from collections.abc import Callable
from typing import Any, Protocol, TypeGuard

import numpy as np

Stacked = np.ndarray | dict[str, np.ndarray]  # observations, with a row for each lane
# `predict(observations, state, episode_start, deterministic)` gives the actions and a new state.
Predict = Callable[..., tuple[np.ndarray, Any]]


class Predicts(Protocol):
    @property
    def predict(self) -> Predict: ...


def has_predict(policy: object) -> TypeGuard[Predicts]:
    """Unlike `isinstance`, this sees through a wrapper that forwards its attributes."""
    return hasattr(policy, "predict")
