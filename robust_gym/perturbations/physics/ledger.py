"""Shifting a simulator's constants without losing what the user wrote there."""

from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from robust_gym.parameters.knobs import Level, Levels

_getter = cache(attrgetter)

# A constant's nominal value, and its shifted one. A ramp makes many, so it is a plain tuple.
Entry = tuple[Any, Any]


class Ledger:
    """What each shifted constant was, and what we made it. A constant is a dotted path.

    A number that is no longer what we wrote has been edited, and is the new nominal.
    """

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}  # with a shifted array as its bytes
        self._owners: Mapping[str, str] = {}

    def nominal(self, env: Any, path: str) -> Any:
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

    def rescale(self, env: Any, factors: Mapping[str, float]) -> bool:
        """Give new factors to arrays that one parameter each scaled, and are as we left them.

        If that is not all that there is to do, it returns False, and a new draft is needed.
        """
        if self._owners.keys() != self._entries.keys():
            return False
        for path, name in self._owners.items():
            found, (nominal, written) = _getter(path)(env), self._entries[path]
            if found.tobytes() != written:
                return False
            np.multiply(nominal, factors[name], found)
            self._entries[path] = nominal, found.tobytes()
        return True

    def write(self, env: Any, draft: "Draft") -> None:
        """Write its constants, and put every other back to its nominal."""
        constants, self._owners = draft.entries, draft.owners
        for path in self._entries.keys() - constants.keys():
            _store(env, path, self.nominal(env, path))
        self._entries = {
            path: (nominal, _store(env, path, shifted))
            for path, (nominal, shifted) in constants.items()
        }


def _store(env: Any, path: str, value: Any) -> Any:
    """Returns the value as it was stored."""
    found = _getter(path)(env)
    if isinstance(found, np.ndarray):
        found[...] = value
        return found.tobytes()
    owner, _, name = path.rpartition(".")
    setattr(_getter(owner)(env) if owner else env, name, value)
    return value


class Draft:
    """The constants of a shift, before they are written. Reading one gives its nominal.

    Attributes:
        owners: The parameter of each constant that is simply its nominal times that one's level.
    """

    def __init__(self, ledger: Ledger, env: Any) -> None:
        self._ledger, self._env = ledger, env
        self.entries: dict[str, Entry] = {}
        self.owners: dict[str, str] = {}
        self._name, self._whole = "", None

    def begin(self, name: str, levels: Levels) -> Level | None:
        """The level of a parameter whose constants come next, if it is shifted."""
        level = levels.get(name)
        self._name, self._whole = name, level.whole if level and not level.parts else None
        return level

    def __getitem__(self, path: str) -> Any:
        return self._ledger.nominal(self._env, path)

    def __setitem__(self, path: str, value: Any) -> None:
        self.entries[path] = self[path], value

    def scale(self, path: str, factor: Any) -> Any:
        """Multiply a constant, by one factor or one for each row, and return the product."""
        nominal = self._ledger.nominal(self._env, path)
        if isinstance(factor, np.ndarray) and factor.ndim < nominal.ndim:
            factor = factor[:, None]
        if factor is self._whole:
            self.owners[path] = self._name
        product = nominal * factor
        self.entries[path] = nominal, product
        return product
