"""What a repair asks of the simulator that it trains in."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from robust_agents.finetuning.worlds import Start
from robust_gym.evaluation.simulator import Row


class Stepped(NamedTuple):
    """Each array has a row for each lane.

    Attributes:
        secrets: What only the critic may know, beside the world's parameters.
        rows: Of the episodes that have just ended, by lane. Their observations are their last.
    """

    observations: np.ndarray
    secrets: np.ndarray
    rewards: np.ndarray
    rows: dict[int, Row]


class Tuning(NamedTuple):
    """The settings of PPO that depend on the kind of simulator.

    Attributes:
        noise: The standard deviation on each action at first. It is empty for discrete actions.
        last_noise: The share of that which is left at the end.
        discount: For each step.
        trace_decay: The lambda of the generalised advantages.
    """

    noise: np.ndarray
    last_noise: float
    discount: float
    trace_decay: float


class Lanes(Protocol):
    """`count` episodes side by side. A lane whose episode ends waits to be started again."""

    count: int
    tuning: Tuning

    def start(self, starts: Mapping[int, Start]) -> Stepped: ...

    def step(self, actions: np.ndarray) -> Stepped: ...

    def close(self) -> None: ...
