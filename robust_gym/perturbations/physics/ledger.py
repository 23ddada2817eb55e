"""Shifting a simulator's constants without losing what the user wrote there."""

from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

_getter = cache(attrgetter)

# A constant's nominal value, and its shifted one. A ramp makes many, so it is a plain tuple.
Entry = tuple[Any, Any]


class ShiftLedger:
    """What each shifted constant was, and what we made it. A constant is a dotted path.

    A number that is no longer what we wrote has been edited, and is the new nominal.
    """

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}  # with a shifted array as its bytes

    def nominal(self, env: object, path: str) -> Any:
        """The constant as it would be with no shift. Do not change what it returns."""
        found = _getter(path)(env)
        nominal, written = self._entries.get(path, (None, None))
        if not isinstance(found, np.ndarray):
            return nominal if written is not None and found == written else found
        if found.tobytes() == written:
            return nominal
        if not isinstance(written, bytes) or (found.shape, found.nbytes) != (
            nominal.shape,
            len(written),
        ):
            return found.copy()
        ours = np.frombuffer(written, found.dtype).reshape(found.shape)
        return np.where(found == ours, nominal, found)

    def shifted(self) -> set[str]:
        """The constants that we have made differ from their nominal."""
        return {
            path
            for path, (nominal, written) in self._entries.items()
            if _frozen(nominal) != written
        }

    def overwritten(self, env: object) -> set[str]:
        """The shifted constants that are no longer what we wrote."""
        return {
            path
            for path, (nominal, written) in self._entries.items()
            if _frozen(found := _getter(path)(env)) != written and _undoes(found, nominal, written)
        }

    def write(self, env: object, draft: "Draft") -> None:
        """Write its constants, and put every other back to its nominal."""
        constants = draft.entries
        for path in self._entries.keys() - constants.keys():
            _store(env, path, self.nominal(env, path))
        self._entries = {
            path: (nominal, _store(env, path, shifted))
            for path, (nominal, shifted) in constants.items()
        }


def snapshot(env: object, paths: Iterable[str]) -> dict[str, Any]:
    """These constants, in a form that `==` compares."""
    return {path: _frozen(_getter(path)(env)) for path in paths}


def _frozen(value: Any) -> Any:
    return value.tobytes() if isinstance(value, np.ndarray) else value


def _undoes(found: Any, nominal: Any, written: Any) -> bool:
    """Whether an edit touched a number that we had shifted."""
    if not isinstance(written, bytes):
        return bool(nominal != written)
    if (found.shape, found.nbytes) != (nominal.shape, len(written)):
        return True
    ours = np.frombuffer(written, found.dtype).reshape(found.shape)
    return bool(((found != ours) & (ours != nominal)).any())


def _store(env: object, path: str, value: Any) -> Any:
    """Returns the value as it was stored."""
    found = _getter(path)(env)
    if isinstance(found, np.ndarray):
        found[...] = value
        return found.tobytes()
    owner, _, name = path.rpartition(".")
    setattr(_getter(owner)(env) if owner else env, name, value)
    return value


class Draft:
    """The constants of a shift, before they are written. Reading one gives its nominal."""

    def __init__(self, ledger: ShiftLedger, env: object) -> None:
        self._ledger, self._env = ledger, env
        self.entries: dict[str, Entry] = {}
        self._bases: dict[str, Any] = {}

    def __getitem__(self, path: str) -> Any:
        return self._bases[path] if path in self._bases else self.nominal(path)

    def __setitem__(self, path: str, value: Any) -> None:
        self.entries[path] = self.nominal(path), value

    def nominal(self, path: str) -> Any:
        return self._ledger.nominal(self._env, path)

    def rebase(self, path: str, value: Any) -> None:
        """Set a constant, so that it reads as this value, and a scale multiplies that."""
        self[path] = self._bases[path] = value

    def scale(self, path: str, factor: float | np.ndarray) -> Any:
        """Multiply a constant, by one factor or one for each row, and return the product."""
        nominal = self._ledger.nominal(self._env, path)
        if isinstance(factor, np.ndarray) and factor.ndim < nominal.ndim:
            factor = factor[:, None]
        product = self._bases.get(path, nominal) * factor
        self.entries[path] = nominal, product
        return product
