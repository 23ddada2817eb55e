"""Random numbers that follow the reset seed, apart from the simulator's and from one another."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """Seeded results depend on these numbers, so a new purpose takes a new one."""

    ACTION_NOISE = 0
    OBS_NOISE = 1
    RANDOMIZATION = 2
    ACTION_DROP = 3
    ACTION_JITTER = 4
    OBS_DROP = 5
    PUSH = 6
    WIND = 7


class Stream:
    """A generator that is built on first use, since that takes as long as several steps."""

    def __init__(self, purpose: Purpose) -> None:
        self._purpose = purpose
        self._seed: int | None = None
        self._rng: np.random.Generator | None = None

    def seed(self, seed: int | None) -> None:
        """Start again from a reset's seed. With none, go on."""
        if seed is not None:
            self._seed = seed
            self._rng = None

    @property
    def is_fresh(self) -> bool:
        return self._rng is None

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            key = 0x5EED, int(self._purpose)
            self._rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))
        return self._rng
