"""Argument checks whose messages name the argument, what was given and what would work."""

import difflib
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any


@dataclass(frozen=True)
class Range:
    """Finite numbers from `low` to `high`. An open end leaves its bound out."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False
    integer: bool = False

    def __str__(self) -> str:
        left = "(" if self.open_low or math.isinf(self.low) else "["
        right = ")" if self.open_high or math.isinf(self.high) else "]"
        kind = "a whole number" if self.integer else "a number"
        return f"{kind} in {left}{self.low:.10g}, {self.high:.10g}{right}"

    def __contains__(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, Real):
            return False
        size: Any = abs(value)
        if not size <= sys.float_info.max:  # which NaN is not, nor an integer too long
            return False
        number = float(value)
        above = number > self.low if self.open_low else number >= self.low
        below = number < self.high if self.open_high else number <= self.high
        return above and below and (not self.integer or number.is_integer())

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as a plain `int` or `float`, or raise `ValueError`."""
        if value not in self:
            raise ValueError(f"{name} must be {self}, got {value!r}")
        return int(value) if self.integer else float(value)


FINITE = Range()
POSITIVE = Range(0, open_low=True)
NON_NEGATIVE = Range(0)
CHANCE = Range(0, 1, open_low=True, open_high=True)
PROBABILITY = Range(0, 1)
BELOW_ONE = Range(0, 1, open_high=True)
COUNT = Range(1, integer=True)
INDEX = Range(0, integer=True)


class MissingArgumentError(ValueError):
    """A refusal that an argument of `robots.load` would answer.

    Attributes:
        advice: A sentence with a field, such as `{model}`, where it says how to give that argument.
    """

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def worded(self, ways: Mapping[str, str]) -> str:
        return f"{self.cause} {self.advice.format_map(ways)}"

    def __str__(self) -> str:
        names = "model", "policy", "control_dt", "motion", "fps"
        return self.worded({name: f"as `{name}`" for name in names})


def check_choice(what: str, given: object, options: Iterable[str]) -> str:
    """Return `given` if it is among `options`; otherwise raise, naming the nearest option."""
    options = list(options)
    if isinstance(given, str) and given in options:
        return given
    lowered = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(given).lower(), lowered, n=1)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"Unknown {what} {given!r}.{hint} Valid: {', '.join(options) or 'none'}.")


def check_jobs(n_jobs: Any) -> int:
    if n_jobs not in Range(integer=True) or n_jobs == 0:
        raise ValueError(f"n_jobs must be 1 or more, or -1 for one per core, got {n_jobs!r}")
    return int(n_jobs)


def is_out_of_memory(error: BaseException) -> bool:
    """Torch says so with a `RuntimeError`."""
    text = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text
