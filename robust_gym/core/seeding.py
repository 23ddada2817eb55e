"""Seeding the generators that other people's code draws from, and putting them back."""

import pickle
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

Generator = Any  # numpy's of either kind, Python's or torch's
States = list[tuple[Generator, Any]]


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
