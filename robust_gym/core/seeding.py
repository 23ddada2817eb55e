"""Seeding the global generators that other people's code draws from, and putting them back."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            # A GPU that nothing uses yet may be unusable, so it is not woken.
            in_use = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
            stack.enter_context(torch.random.fork_rng(range(in_use)))
        seed_globals(seed)
        yield


class GlobalState:
    """The state of the global generators at one moment. Two are equal if nothing was drawn."""

    def __init__(self) -> None:
        self._python, self._numpy = random.getstate(), np.random.get_state()
        torch = sys.modules.get("torch")
        self._torch = torch.default_generator.get_state() if torch else None

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        if self._torch is not None:
            sys.modules["torch"].default_generator.set_state(self._torch)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GlobalState) and self._plain() == other._plain()

    def _plain(self) -> tuple[object, ...]:
        torch = None if self._torch is None else self._torch.numpy().tobytes()
        return self._python, pickle.dumps(self._numpy), torch
