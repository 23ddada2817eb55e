"""What a repair asks of the simulator that it trains in."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from robust_agents.repairs.worlds import Start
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


class Lanes(Protocol):
    """Episodes side by side. A lane whose episode ends waits to be started again.

    Attributes:
        count: How many lanes there are.
        exploration: The standard deviation of the noise on each continuous action.
        discount: That suits its episodes.
    """

    count: int
    exploration: np.ndarray
    discount: float

    def start(self, starts: Mapping[int, Start]) -> Stepped: ...

    def step(self, actions: np.ndarray) -> Stepped: ...

    def close(self) -> None: ...
