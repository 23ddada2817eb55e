"""What can go wrong with an action or an observation: one small class for each fault."""

import copy
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym.core.checks import FINITE, NON_NEGATIVE, Range, check_choice
from robust_gym.core.seeding import Stream
from robust_gym.parameters.knobs import Level
from robust_gym.parameters.param import CHANCE, Knob
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.boxes import Leaf, float_leaves

MEMORY = 16  # items kept for a delay that begins in mid-episode
DELAYS = Range(0, 1_000_000, integer=True)  # steps
HALF_RANGES = "half-ranges"  # of the action's `WorkingRange`


Amount = float | np.ndarray  # a level, or one for each dimension


def snapshot(item: Any) -> Any:
    """A copy. Callers reuse their arrays, and change the ones that they are given."""
    if isinstance(item, np.ndarray):
        return item.copy()
    if isinstance(item, int | float | np.generic):
        return item
    if type(item) is dict:
        return {key: snapshot(value) for key, value in item.items()}
    return copy.deepcopy(item)


class SignalFault:
    """One fault on one signal. It runs only while its parameter is shifted.

    Attributes:
        name: Its parameter's.
        space: The signal's. The bounds of an action's can change in place, as `WorkingRange` says.
    """

    def __init__(self, name: str, space: spaces.Space) -> None:
        self.name, self.space = name, space
        self.stream = Stream(name)

    @property
    def rng(self) -> np.random.Generator:
        """It follows the reset's seed, and no other fault draws from it."""
        return self.stream.rng

    def knob(self) -> Knob | None:
        """Its parameter, or None if it does not suit the space."""
        raise NotImplementedError

    def begin(self, past: Sequence[Any]) -> None:
        """Start to run, after the episode's items so far."""

    def tune(self, level: Level) -> None:
        self.level = level

    def __call__(self, item: Any) -> Any:
        raise NotImplementedError


class Drop(SignalFault):
    """An item, or a part of it, is lost, so that the last one repeats."""

    def knob(self) -> Knob:
        parts = None
        if isinstance(self.space, spaces.Dict):
            parts = Parts("key", len(self.space), tuple(map(str, self.space)))
        elif self.space.shape:
            parts = Parts("dimension", math.prod(self.space.shape))
        return replace(CHANCE, usual=(0.0, 0.2), parts=parts)

    def begin(self, past: Sequence[Any]) -> None:
        self._last: Any = past[-1] if past else None

    def __call__(self, item: Any) -> Any:
        chance, parts = self.level
        if self._last is None:
            self._last = snapshot(item)
        elif self.rng.random() >= chance:
            # Given that the whole came through, so that a part's chance adds to the whole's.
            lost = [i for i in sorted(parts) if self.rng.random() * (1 - chance) < parts[i]]
            self._last = self._patched(item, lost) if lost else snapshot(item)
        return snapshot(self._last)

    def _patched(self, item: Any, lost: list[int]) -> Any:
        if isinstance(self.space, spaces.Dict):
            keys = list(self.space)
            return {**snapshot(item), **{keys[index]: self._last[keys[index]] for index in lost}}
        patched = np.array(item)
        patched.flat[lost] = np.ravel(self._last)[lost]
        return patched


class Delay(SignalFault):
    """Hands each item on some steps later. Until then it repeats the first."""

    def knob(self) -> Knob:
        return Knob(0, DELAYS, usual=(0, 2), unit="steps")

    def begin(self, past: Sequence[Any]) -> None:
        self._queue = deque(past)

    def __call__(self, item: Any) -> Any:
        steps = self.level.whole
        self._queue.append(snapshot(item))
        if len(self._queue) > steps + MEMORY:
            self._queue.popleft()
        return snapshot(self._queue[max(len(self._queue) - 1 - steps, 0)])


class Replace(SignalFault):
    """A uniformly random action takes the place of the agent's."""

    @cached_property
    def _sampler(self) -> spaces.Space:
        """A copy to seed and draw from, without disturbing the user's."""
        return copy.deepcopy(self.space)

    def knob(self) -> Knob:
        return replace(CHANCE, usual=(0.0, 0.2))

    def __call__(self, item: Any) -> Any:
        if self.stream.is_fresh:
            self._sampler.seed(int(self.rng.integers(2**31)))
        if self.rng.random() >= self.level.whole:
            return item
        for ours, now in zip(float_leaves(self._sampler), float_leaves(self.space), strict=True):
            ours.box.low, ours.box.high = now.box.low, now.box.high
        return self._sampler.sample()


class Analog(SignalFault):
    """A fault that does arithmetic on the float Boxes of a signal.

    Attributes:
        amounts: The level for each path that it changes: a number, or one for each dimension.
    """

    whole: Knob

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        raise NotImplementedError

    def knob(self) -> Knob | None:
        self.leaves = list(float_leaves(self.space))
        if not self.leaves:
            return None
        if not isinstance(self.space, spaces.Dict):
            return replace(self.whole, parts=Parts("dimension", self.leaves[0].box.low.size))
        self._keys = list(dict.fromkeys(leaf.path[0] for leaf in self.leaves))
        return replace(self.whole, parts=Parts("key", len(self._keys), tuple(map(str, self._keys))))

    def tune(self, level: Level) -> None:
        amounts = {leaf.path: self._amount(leaf, level) for leaf in self.leaves}
        self.amounts = {path: amount for path, amount in amounts.items() if amount is not None}

    def _amount(self, leaf: Leaf, level: Level) -> Any:
        whole = None if level.whole == self.whole.nominal else level.whole
        for key in leaf.path:  # noise may be given by key
            whole = whole.get(key) if isinstance(whole, dict) else whole
        part: Any = None
        if leaf.path:
            part = level.parts.get(self._keys.index(leaf.path[0]))
        elif level.parts:
            part = np.full(leaf.box.shape, self.whole.nominal)
            part.flat[list(level.parts)] = list(level.parts.values())
        if whole is None or part is None:
            return part if whole is None else whole
        return np.multiply(whole, part) if self.whole.is_factor else np.add(whole, part)


class Gain(Analog):
    whole = Knob(1.0, NON_NEGATIVE, usual=(0.8, 1.25), is_factor=True)

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        return value * amount


class Bias(Analog):
    whole = Knob(0.0, FINITE, usual=(-0.1, 0.1), usual_in_spreads=True)

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        return value + amount


class Noise(Analog):
    whole = Knob(0.0, NON_NEGATIVE, usual=(0.0, 0.1), usual_in_spreads=True)

    def knob(self) -> Knob | None:
        knob = super().knob()
        return knob and replace(knob, domain=NoiseLevel(self.space))

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        return value + self.rng.standard_normal(box.shape) * amount


class ActuatorBias(Analog):
    whole = Knob(0.0, FINITE, usual=(-0.1, 0.1), unit=HALF_RANGES)

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        return value + amount * (box.high / 2 - box.low / 2)


class Jitter(Analog):
    whole = Knob(0.0, NON_NEGATIVE, usual=(0.0, 0.2), unit=HALF_RANGES)

    def apply(self, value: np.ndarray, amount: Amount, box: spaces.Box) -> np.ndarray:
        return value + self.rng.standard_normal(box.shape) * amount * (box.high / 2 - box.low / 2)


@dataclass(frozen=True)
class NoiseLevel:
    """Standard deviations that fit an observation space."""

    space: spaces.Space

    def __str__(self) -> str:
        part = "key" if isinstance(self.space, spaces.Dict) else "dimension"
        return f"a number in [0, inf), or one per {part}"

    def check(self, name: str, value: Any) -> Any:
        if isinstance(self.space, spaces.Dict) and isinstance(value, Mapping):
            parts = {key: NoiseLevel(s) for key, s in self.space.items() if any(float_leaves(s))}
            return {
                key: parts[check_choice(f"{name} key", key, parts)].check(f"{name}[{key!r}]", std)
                for key, std in value.items()
            }
        if type(value) is float and 0 <= value < math.inf:
            return value
        std = np.asarray(value)
        fits = std.dtype.kind in "fiu" and std.shape in ((), self.space.shape)
        if not (fits and np.isfinite(std).all() and (std >= 0).all()):
            raise ValueError(f"{name} must be {self} of {self.space}, got {value!r}")
        return std.astype(float).tolist()
