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
from robust_gym.perturbations.faults import Analog, Leaf, Stage, snapshot
from robust_gym.perturbations.streams import Purpose


class Signal:
    """Passes items through those of its stages whose parameters are shifted.

    Args:
        stages: In order. Those that do not suit the space are left out.
        taken: Names to leave out too.
    """

    def __init__(self, stages: Sequence[Stage], taken: Container[str]) -> None:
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
        low, high = self._limits(given, leaf.box)
        return np.minimum(np.maximum(value, low), high).astype(leaf.box.dtype)

    def _limits(self, given: np.ndarray, box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class Commands(Signal):
    """From the agent to the simulator."""

    def __init__(self, space: spaces.Space, taken: Container[str]) -> None:
        stages = [
            faults.Drop("action_drop", space, Purpose.ACTION_DROP),
            faults.Delay("action_delay", space),
            faults.Replace("action_noise", space, Purpose.ACTION_NOISE),
            faults.Gain("action_gain", space),
            faults.ActuatorBias("action_bias", space),
            faults.Jitter("action_jitter", space, Purpose.ACTION_JITTER),
        ]
        super().__init__(stages, taken)

    def __call__(self, action: Any) -> Any:
        self._past.append(snapshot(action))
        for step in self._steps:
            action = step(action)
        return action

    def _limits(self, given: np.ndarray, box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
        return box.low, box.high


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
        super().__init__(stages, taken)

    def __call__(self, observation: Any) -> Any:
        for step in self._steps:
            observation = step(observation)
        self._past.append(snapshot(observation))
        return observation

    def _limits(self, given: np.ndarray, box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
        """Envs report values outside their own space, and a fault must not pull those in."""
        return np.minimum(box.low, given), np.maximum(box.high, given)
