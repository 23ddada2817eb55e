"""Streams of our own, and seeding the generators that other people's code draws from."""

import pickle
import random
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

Generator = Any  # numpy's of either kind, Python's or torch's
States = list[tuple[Generator, Any]]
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
    """Random numbers that follow the reset seed, apart from the simulator's and from one another.

    Its generator is built on first use, since that takes as long as several steps.
    """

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


def global_generators() -> list[Generator]:
    found = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
    torch = sys.modules.get("torch")
    return [*found, torch.default_generator] if torch else found


def global_state() -> bytes:
    """It is the same at two moments if nothing drew from the global generators in between."""
    python, numpy, *torch = map(_state_of, global_generators())
    return pickle.dumps((python, numpy, [np.asarray(state) for state in torch]))


def is_generator(thing: object) -> bool:
    if isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
        return not isinstance(thing, random.SystemRandom)
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Generator)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    with restoring(global_generators()), ExitStack() as stack:
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():  # a GPU that nothing uses yet may be unusable
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        seed_globals(seed)
        yield


def reseed(generators: Sequence[Generator], seed: int, purpose: int) -> None:
    """Give each a stream of its own, in place."""
    if not generators:
        return
    seeds = np.random.SeedSequence([seed, purpose]).generate_state(len(generators)).tolist()
    for generator, own in zip(generators, seeds, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(own)
        else:
            generator.manual_seed(own)


@contextmanager
def restoring(generators: Iterable[Generator]) -> Iterator[None]:
    """Afterwards, put each generator back as it was."""
    states = states_of(generators)
    try:
        yield
    finally:
        restore(states)


def states_of(generators: Iterable[Generator]) -> States:
    return [(generator, _state_of(generator)) for generator in generators]


def _state_of(generator: Generator) -> object:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def restore(states: States) -> None:
    for generator, state in states:
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        elif isinstance(generator, random.Random):
            generator.setstate(state)
        else:
            generator.set_state(state)
