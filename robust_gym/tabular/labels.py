"""The user's own names for states and actions."""

import itertools
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

OTHER = "(any other state)"
MAX_LISTED = 5_000_000  # labels in one argument
_DECIMAL = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?")


def key_of(label: Any) -> Hashable:
    """What two spellings of a label share: `3`, `3.0` and `"3.0"` are one, but `"03"` is text.

    So is `"1.10"`, which as a section or a version is not `1.1`.
    """
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str):
        label = unicodedata.normalize("NFC", label.strip())
        if not _DECIMAL.fullmatch(label):
            return label
        whole, _, fraction = label.partition(".")
        if not fraction.strip("0"):
            return int(whole)
        return label if fraction.endswith("0") else float(label)
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _number(key: Hashable) -> Hashable:
    return float(key) if isinstance(key, str) and _DECIMAL.fullmatch(key) else key


def listed(labels: Iterable[Hashable], what: str) -> list[Hashable]:
    """As a list, without reading further than the limit."""
    is_long_range = isinstance(labels, range) and labels[MAX_LISTED:]
    found = [] if is_long_range else list(itertools.islice(labels, MAX_LISTED + 1))
    if is_long_range or len(found) > MAX_LISTED:
        raise ValueError(f"{what} is past the limit of {MAX_LISTED:,} states")
    return found


class Names:
    """Labels in order, without repeats."""

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.labels: list[Hashable] = []
        self._places: dict[Hashable, int] = {}
        for label in labels:
            self.add(label)

    @classmethod
    def in_order(cls, labels: Iterable[Hashable]) -> Self:
        """Numbers, then text."""

        def rank(label: Any) -> tuple[int, Any]:
            key = _number(key_of(label))
            return (0, key) if isinstance(key, Real) else (1, str(key))

        return cls(sorted(labels, key=rank))

    def add(self, label: Hashable) -> int:
        key = key_of(label)
        if key not in self._places:
            self._places[key] = len(self.labels)
            self.labels.append(label.strip() if isinstance(label, str) else key)
        return self._places[key]

    def find(self, labels: Iterable[Hashable], as_numbers: bool = False) -> np.ndarray:
        """The place of each, or -1.

        The number 0.5 finds `"0.50"`, if nothing is spelt as it is. With `as_numbers`, `"0.50"`
        also finds 0.5, unless another of `labels` does.
        """
        keys = [key_of(label) for label in labels]
        places = np.array([self._places.get(key, -1) for key in keys], np.int64)
        kinds = (float, str) if as_numbers else (float,)
        if lost := [i for i in np.flatnonzero(places < 0) if isinstance(keys[i], kinds)]:
            taken = set(places.tolist())
            free = {_number(key): at for key, at in self._places.items() if at not in taken}
            places[lost] = [free.pop(_number(keys[i]), -1) for i in lost]
        return places

    def __len__(self) -> int:
        return len(self.labels)


class Labels(NamedTuple):
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    idle: np.ndarray | None = None  # states whose one action is ours, since the user gave none
    are_all: bool = True  # or there may be further states

    @classmethod
    def numbered(cls, n_states: int, n_actions: int) -> Self:
        return cls(range(n_states), range(n_actions))

    @property
    def are_own(self) -> bool:
        return not isinstance(self.states, range)

    def of_pair(self, pair: int) -> str:
        state, action = divmod(int(pair), len(self.actions))
        return f"state {self.states[state]!r}, action {self.actions[action]!r}"


def pick(labels: Sequence[Hashable], places: np.ndarray) -> np.ndarray:
    """Whole numbers if all of the labels are, and otherwise objects."""
    if isinstance(labels, range):
        return places
    are_small = all(type(label) is int and abs(label) < 2**63 for label in labels)
    return np.fromiter(labels, np.int64 if are_small else object, len(labels))[places]


def initial_of(start: Any, states: Names) -> np.ndarray:
    """From a state, a dict of chances by state, or a chance for each state in order."""
    if hasattr(start, "to_dict"):
        start = start.to_dict()
    if isinstance(start, list | np.ndarray):
        known = [label for label in states.labels if label != OTHER]
        if np.shape(start) != (len(known),):
            raise ValueError(f"start must have a chance for each of the {len(known)} states")
        start = dict(zip(known, start, strict=True))
    chances = start if isinstance(start, Mapping) else {start: 1.0}
    if (places := states.find(chances)).min(initial=0) < 0:
        unknown = list(chances)[places.argmin()]
        raise ValueError(f"start has {unknown!r}, and the states are {states.labels[:10]}...")
    return np.bincount(places, list(chances.values()), len(states))
