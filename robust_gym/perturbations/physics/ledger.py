"""Shifting a simulator's constants without losing what the user wrote there."""

from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

_getter = cache(attrgetter)


class Entry(NamedTuple):
    nominal: Any
    written: Any


class Ledger:
    """What each shifted constant was, and what we made it. A constant is a dotted path.

    A number that is no longer what we wrote has been edited, and is the new nominal.
    """

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def nominal(self, env: Any, path: str) -> Any:
        """The constant as it would be with no shift. Do not change what it returns."""
        found, entry = _getter(path)(env), self._entries.get(path)
        if not isinstance(found, np.ndarray):
            return entry.nominal if entry and found == entry.written else found
        if entry is None or found.shape != entry.written.shape:
            return found.copy()
        if found.tobytes() == entry.written.tobytes():
            return entry.nominal
        return np.where(found == entry.written, entry.nominal, found)

    def write(self, env: Any, constants: Mapping[str, Entry]) -> None:
        """Write these constants, and put every other back to its nominal."""
        for path in self._entries.keys() - constants.keys():
            _store(env, path, self.nominal(env, path))
        self._entries = {
            path: Entry(entry.nominal, _store(env, path, entry.written))
            for path, entry in constants.items()
        }


def _store(env: Any, path: str, value: Any) -> Any:
    """Returns the value as it was stored."""
    found = _getter(path)(env)
    if isinstance(found, np.ndarray):
        found[...] = value
        return found.copy()
    owner, _, name = path.rpartition(".")
    setattr(_getter(owner)(env) if owner else env, name, value)
    return value


class Draft:
    """The constants of a shift, before they are written. Reading one gives its nominal."""

    def __init__(self, ledger: Ledger, env: Any) -> None:
        self._ledger, self._env = ledger, env
        self.entries: dict[str, Entry] = {}

    def __getitem__(self, path: str) -> Any:
        return self._ledger.nominal(self._env, path)

    def __setitem__(self, path: str, value: Any) -> None:
        self.entries[path] = Entry(self[path], value)

    def scale(self, path: str, factor: Any) -> Any:
        """Multiply a constant, by one factor or one for each row, and return the product."""
        nominal = self[path]
        if isinstance(factor, np.ndarray) and factor.ndim < nominal.ndim:
            factor = factor[:, None]
        self.entries[path] = Entry(nominal, nominal * factor)
        return self.entries[path].written
