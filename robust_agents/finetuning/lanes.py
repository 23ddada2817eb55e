"""The episodes that a repair trains on, and what it asks of the simulator that plays them."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from robust_gym.analysis.space import Space
from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.knobs import Values

CALM_EPISODES, CALM_SHIFTS = 0.25, 0.2  # their share, and each parameter's chance to move in them


class Start(NamedTuple):
    """One episode to train on.

    Attributes:
        position: Each parameter's share of the way from nominal to an end, from -1 to 1.
        is_calm: Few of its parameters moved, so the policy should stay as it was.
    """

    params: Values
    seed: int
    position: np.ndarray
    is_calm: bool


def draw_start(space: Space, rng: np.random.Generator) -> Start:
    """A world from the ranges, or a calm one, so that the nominal world is not forgotten."""
    is_calm = bool(rng.random() < CALM_EPISODES)
    [world] = space.draw(rng.random((1, len(space))))
    if is_calm:
        moves = rng.random(len(space)) < CALM_SHIFTS
        pairs = zip(space.spans, moves, strict=True)
        world = {span.name: world[span.name] if moved else span.nominal for span, moved in pairs}
    position = np.array([span.position(world[span.name]) for span in space.spans])
    return Start(world, int(rng.integers(2**31)), position, is_calm)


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
