"""The two signals between agent and simulator, each an ordered list of faults."""

from collections import deque
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym.parameters.knobs import Levels
from robust_gym.perturbations import faults
from robust_gym.perturbations.boxes import Leaf, WorkingRange, float_leaves
from robust_gym.perturbations.faults import Analog, SignalFault, snapshot

# Each parameter's name and its fault, in the order in which they act.
ACTION_FAULTS: dict[str, type[SignalFault]] = {
    "action_drop": faults.Drop,
    "action_delay": faults.Delay,
    "action_noise": faults.Replace,
    "action_gain": faults.Gain,
    "action_bias": faults.ActuatorBias,
    "action_jitter": faults.Jitter,
}
OBSERVATION_FAULTS: dict[str, type[SignalFault]] = {
    "obs_gain": faults.Gain,
    "obs_bias": faults.Bias,
    "obs_noise": faults.Noise,
    "obs_drop": faults.Drop,
    "obs_delay": faults.Delay,
}


class Clipper:
    """Keeps a faulty value within its Box, in each dimension until it finds a sound value outside.

    That shows the bound to be a formality. Clipping to it would be a large fault of its own, and
    clipping to the sound value would cancel every fault that points outward.
    """

    def __init__(self, box: spaces.Box) -> None:
        self._low, self._high, self._dtype = box.low, box.high, box.dtype

    def clip(self, faulty: np.ndarray, sound: np.ndarray) -> np.ndarray:
        clipped = np.minimum(np.maximum(faulty, self._low), self._high)
        if clipped.tobytes() != faulty.tobytes():  # the quickest way to see that few steps clip
            sound = sound.astype(self._dtype, copy=False)
            outside = (sound < self._low) | (sound > self._high)
            if np.count_nonzero(outside):
                self._low = np.where(outside, -np.inf, self._low)
                self._high = np.where(outside, np.inf, self._high)
                clipped = np.where(outside, faulty, clipped)
        return clipped.astype(self._dtype)


class Signal:
    """Passes items through those of its faults whose parameters are shifted.

    Args:
        space: As the env declares it.
        offered: In order. Those that do not suit the space are left out.
        taken: Names to leave out too.
    """

    def __init__(
        self, space: spaces.Space, offered: Sequence[SignalFault], taken: Container[str]
    ) -> None:
        self._leaves = list(float_leaves(space))
        offers = {fault: fault.knob() for fault in offered if fault.name not in taken}
        self._faults = [fault for fault, knob in offers.items() if knob]
        self.knobs = {fault.name: knob for fault, knob in offers.items() if knob}
        self.start(seed=None, longest_delay=0)

    def start(self, seed: int | None, longest_delay: int) -> None:
        """Begin an episode, with every fault off."""
        for fault in self._faults:
            fault.stream.seed(seed)
        self._past: deque[Any] = deque(maxlen=max(faults.MEMORY, longest_delay))
        self._running: list[SignalFault] = []
        self._steps: list[Callable[[Any], Any]] = []
        self._limits = {leaf.path: Clipper(leaf.box) for leaf in self._leaves}

    def tune(self, levels: Levels) -> None:
        before = self._running
        if not before and self.knobs.keys().isdisjoint(levels):
            return
        self._running = [fault for fault in self._faults if fault.name in levels]
        for fault in self._running:
            if fault not in before:
                fault.begin(self._past)
            fault.tune(levels[fault.name])
        self._steps = []
        for _, alike in groupby(self._running, lambda fault: isinstance(fault, Analog)):
            group = list(alike)
            analog = [fault for fault in group if isinstance(fault, Analog)]
            self._steps += [partial(self._through_analog, analog)] if analog else group

    def _through_analog(self, group: list[Analog], item: Any) -> Any:
        for leaf in group[0].leaves:
            item = self._change_leaf(group, leaf, item, leaf.path)
        return item

    def _change_leaf(
        self, group: list[Analog], leaf: Leaf, item: Any, rest: tuple[str, ...]
    ) -> Any:
        if rest:
            return {**item, rest[0]: self._change_leaf(group, leaf, item[rest[0]], rest[1:])}
        value = given = np.asarray(item)
        for fault in group:
            if leaf.path in fault.amounts:
                value = fault.apply(value, fault.amounts[leaf.path], leaf.box)
        if value is given:
            return item
        return self._limits[leaf.path].clip(value, given)


class ActionSignal(Signal):
    """From the agent to the simulator."""

    def __init__(self, space: spaces.Space, taken: Container[str]) -> None:
        self._range = WorkingRange(space)
        offered = [kind(name, self._range.space) for name, kind in ACTION_FAULTS.items()]
        super().__init__(space, offered, taken)

    def start(self, seed: int | None, longest_delay: int) -> None:
        super().start(seed, longest_delay)
        self._range.start()

    def __call__(self, action: Any) -> Any:
        self._range.include(action)
        self._past.append(snapshot(action))
        for step in self._steps:
            action = step(action)
        return action


class ObservationSignal(Signal):
    """From the simulator to the agent."""

    def __init__(self, space: spaces.Space, taken: Container[str]) -> None:
        offered = [kind(name, space) for name, kind in OBSERVATION_FAULTS.items()]
        super().__init__(space, offered, taken)

    def __call__(self, observation: Any) -> Any:
        for step in self._steps:
            observation = step(observation)
        self._past.append(snapshot(observation))
        return observation
