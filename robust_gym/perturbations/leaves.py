"""The float Boxes within a space, which are what gains, biases and noise act on."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces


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
