"""The float Boxes within a space, which analog faults act on, and the ranges that size those."""

import copy
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

WIDE = 100  # legged_gym's and Isaac Lab's bound, for actions of about 1
HUGE = 1e6


class Leaf(NamedTuple):
    """A float Box, and the keys that lead to it."""

    path: tuple[str, ...]
    box: spaces.Box

    def within(self, item: Any) -> Any:
        """Its part of an action, an observation or a space."""
        return reduce(getitem, self.path, item)


def float_leaves(space: spaces.Space, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            yield from float_leaves(inner, (*path, key))
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        yield Leaf(path, space)


class _Placeholder(NamedTuple):
    """A Box with bounds that stand for "no limit", and its working copy."""

    declared: spaces.Box
    working: Leaf
    open_low: np.ndarray  # flags, in the Box's shape
    open_high: np.ndarray
    size: np.ndarray  # how far the open bounds reach now

    def reach(self, size: np.ndarray | float) -> None:
        """Move the open bounds to `size` either side of 0, staying within the declared Box."""
        self.size[...] = size
        low, high, box = self.declared.low, self.declared.high, self.working.box
        box.low[...] = np.where(self.open_low, np.clip(-size, low, high - 1), low)
        box.high[...] = np.where(self.open_high, np.clip(size, low + 1, high), high)


def _open_bounds(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Measured limits differ by joint or by side. One wide number for them all is a formality."""
    low, high = box.low.astype(float), box.high.astype(float)
    widest = high.max(initial=0)
    formality = widest >= WIDE and bool(np.all((high == widest) & (low == -widest)))
    return (low <= -HUGE) | formality, (high >= HUGE) | formality


class WorkingRange:
    """An action space whose placeholder bounds are 1, or the episode's largest command so far.

    They follow the commands because a wide Box may be real, and its faults must not then vanish.

    Attributes:
        space: The declared space, or if that has a placeholder, a copy that changes in place.
    """

    def __init__(self, declared: spaces.Space) -> None:
        bounds = [(leaf, *_open_bounds(leaf.box)) for leaf in float_leaves(declared)]
        bounds = [(leaf, low, high) for leaf, low, high in bounds if low.any() or high.any()]
        self.space = copy.deepcopy(declared) if bounds else declared
        self._placeholders: list[_Placeholder] = []
        for leaf, low, high in bounds:
            working = Leaf(leaf.path, leaf.within(self.space))
            working.box.bounded_below = working.box.bounded_above = np.ones(leaf.box.shape, bool)
            size = np.ones(leaf.box.shape)
            self._placeholders.append(_Placeholder(leaf.box, working, low, high, size))
        self.start()

    def start(self) -> None:
        """Begin an episode."""
        for placeholder in self._placeholders:
            placeholder.reach(1.0)

    def include(self, action: Any) -> None:
        """Widen to the size of a command."""
        for placeholder in self._placeholders:
            size, command = placeholder.size, np.abs(placeholder.working.within(action))
            if (command > size).any():
                command = np.where(np.isfinite(command), command, 0)
                placeholder.reach(np.maximum(size, command.reshape(size.shape)))
