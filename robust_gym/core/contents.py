"""The state of a user's controller or env, as pickle would send it to a worker."""

import inspect
import pickle
import zlib
from contextlib import suppress
from types import FunctionType
from typing import Any

import gymnasium as gym

from robust_gym.core.seeding import Generator, global_generators, is_generator

LARGE_ARRAY = 1_000_000  # bytes


class Contents(pickle.Pickler):
    """Pickles some objects into a checksum, and notes each part that it meets.

    A function comes with the variables that it names. Classes, modules, large arrays and whatever
    pickle refuses, such as a lock, a socket or a native object, count by their identity alone.
    So do generators, unless the checksum is to change `with_draws`.

    Attributes:
        parts: All but the numbers, texts and built-in containers.
    """

    def __init__(self, *things: object, with_draws: bool = True) -> None:
        super().__init__(self, protocol=5)
        self.checksum = 0
        self.parts: list[object] = []
        self._with_draws = with_draws
        self._global = set(map(id, global_generators()))
        self._waiting = list(things)  # so that a long chain of objects needs no deep recursion
        for thing in self._waiting:
            with suppress(RecursionError, pickle.PicklingError):
                self.dump(thing)
        self.clear_memo()

    @property
    def generators(self) -> list[Generator]:
        """Without the global ones."""
        return [part for part in self.parts if is_generator(part)]

    def write(self, data: bytes) -> None:
        self.checksum = zlib.crc32(pickle.PickleBuffer(data).raw(), self.checksum)

    def reducer_override(self, part: Any) -> Any:
        if part is int:  # which stands for the others
            return NotImplemented
        by_identity = int, (id(part),)
        if id(part) in self._global:
            return by_identity
        with suppress(Exception):  # each kind of object refuses in its own way
            if isinstance(part, gym.Space):
                part.np_random  # noqa: B018  (it is made on demand)
            self.parts.append(part)
            if isinstance(part, FunctionType):
                enclosed, named, *_ = inspect.getclosurevars(part)
                variables = sorted({**named, **enclosed}.items())
                self._waiting.append((part.__defaults__, part.__kwdefaults__, variables))
            elif isinstance(part, gym.Env):  # many pickle their constructor's arguments alone
                self._waiting.append(vars(part))
            elif self._is_pickled(part) and isinstance(reduced := part.__reduce_ex__(5), tuple):
                self._waiting.append(reduced[2:3])  # its state
                return *reduced[:2], None, *reduced[3:5]
        return by_identity

    def _is_pickled(self, part: object) -> bool:
        if is_generator(part):
            return self._with_draws
        return not (isinstance(part, type) or is_large(part))


def is_large(part: Any) -> bool:
    return hasattr(type(part), "nbytes") and part.nbytes > LARGE_ARRAY


def class_members(thing: object) -> list[object]:
    """The methods and attributes that it has from its classes, other than Gymnasium's."""
    return [
        member
        for kind in type(thing).__mro__[:-1]
        if kind not in gym.Wrapper.__mro__
        for name, member in vars(kind).items()
        if name == "__call__" or not name.startswith("__")
    ]
