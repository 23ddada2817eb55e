"""Random numbers that follow the reset seed, apart from the simulator's and from one another."""

import zlib

import numpy as np

# Seeded results depend on these numbers. Any other purpose's number is a checksum of its name.
_NUMBERS = {
    "action_noise": 0,
    "obs_noise": 1,
    "randomization": 2,
    "action_drop": 3,
    "action_jitter": 4,
    "obs_drop": 5,
    "push": 6,
    "wind": 7,
}


class Stream:
    """A generator that is built on first use, since that takes as long as several steps."""

    def __init__(self, purpose: str) -> None:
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
            key = 0x5EED, _NUMBERS.get(self._purpose, zlib.crc32(self._purpose.encode()))
            self._rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))
        return self._rng
