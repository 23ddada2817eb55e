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
from robust_gym.perturbations.faults import Analog, Stage, snapshot
from robust_gym.perturbations.leaves import Leaf, float_leaves
from robust_gym.perturbations.streams import Purpose
from robust_gym.perturbations.working_range import WorkingRange


class Limits:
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
    """Passes items through those of its stages whose parameters are shifted.

    Args:
        space: As the env declares it.
        stages: In order. Those that do not suit the space are left out.
        taken: Names to leave out too.
    """

    def __init__(self, space: spaces.Space, stages: Sequence[Stage], taken: Container[str]) -> None:
        self._leaves = list(float_leaves(space))
        offers = {stage: stage.knob() for stage in stages if stage.name not in taken}
        self._stages = [stage for stage, knob in offers.items() if knob]
        self.knobs = {stage.name: knob for stage, knob in offers.items() if knob}
        self.start(seed=None, longest_delay=0)

    def start(self, seed: int | None, longest_delay: int) -> None:
        """Begin an episode, with every fault off."""
        for stage in self._stages:
            if stage.stream:
                stage.stream.seed(seed)
        self._past: deque[Any] = deque(maxlen=max(faults.MEMORY, longest_delay))
        self._running: list[Stage] = []
        self._steps: list[Callable[[Any], Any]] = []
        self._limits = {leaf.path: Limits(leaf.box) for leaf in self._leaves}

    def tune(self, levels: Levels) -> None:
        before = self._running
        if not before and self.knobs.keys().isdisjoint(levels):
            return
        self._running = [stage for stage in self._stages if stage.name in levels]
        for stage in self._running:
            if stage not in before:
                stage.begin(self._past)
            stage.tune(levels[stage.name])
        self._steps = []
        for analog, stages in groupby(self._running, lambda stage: isinstance(stage, Analog)):
            group = list(stages)
            self._steps += [partial(self._through_analog, group)] if analog else group

    def _through_analog(self, stages: Any, item: Any) -> Any:
        for leaf in stages[0].leaves:
            item = self._change_leaf(stages, leaf, item, leaf.path)
        return item

    def _change_leaf(self, stages: list[Analog], leaf: Leaf, item: Any, rest: tuple) -> Any:
        if rest:
            return {**item, rest[0]: self._change_leaf(stages, leaf, item[rest[0]], rest[1:])}
        value = given = np.asarray(item)
        for stage in stages:
            if leaf.path in stage.amounts:
                value = stage.apply(value, stage.amounts[leaf.path], leaf.box)
        if value is given:
            return item
        return self._limits[leaf.path].clip(value, given)


class Commands(Signal):
    """From the agent to the simulator."""

    def __init__(self, space: spaces.Space, taken: Container[str]) -> None:
        self._range = WorkingRange(space)
        working = self._range.space
        stages = [
            faults.Drop("action_drop", working, Purpose.ACTION_DROP),
            faults.Delay("action_delay", working),
            faults.Replace("action_noise", self._range, Purpose.ACTION_NOISE),
            faults.Gain("action_gain", working),
            faults.ActuatorBias("action_bias", working),
            faults.Jitter("action_jitter", working, Purpose.ACTION_JITTER),
        ]
        super().__init__(space, stages, taken)

    def start(self, seed: int | None, longest_delay: int) -> None:
        super().start(seed, longest_delay)
        self._range.start()

    def __call__(self, action: Any) -> Any:
        self._range.include(action)
        self._past.append(snapshot(action))
        for step in self._steps:
            action = step(action)
        return action


class Readings(Signal):
    """From the simulator to the agent."""

    def __init__(self, space: spaces.Space, taken: Container[str]) -> None:
        stages = [
            faults.Gain("obs_gain", space),
            faults.Bias("obs_bias", space),
            faults.Noise("obs_noise", space, Purpose.OBS_NOISE),
            faults.Drop("obs_drop", space, Purpose.OBS_DROP),
            faults.Delay("obs_delay", space),
        ]
        super().__init__(space, stages, taken)

    def __call__(self, observation: Any) -> Any:
        for step in self._steps:
            observation = step(observation)
        self._past.append(snapshot(observation))
        return observation
