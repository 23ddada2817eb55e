"""The one implementation of shifting an environment, behind the registered ids and `Perturb`."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from robust_gym._checks import check_choice
from robust_gym.perturbations.param import Knob, Param
from robust_gym.perturbations.physics.base import Physics, Values
from robust_gym.perturbations.signals import Signals

Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, float, bool, bool, dict[str, Any]]


def check_values(knobs: Mapping[str, Knob], values: Values) -> dict[str, Any]:
    """Return `values` as plain data, or raise for the first unknown name or bad value."""
    return {
        name: knobs[check_choice("parameter", name, knobs)].domain.check(name, value)
        for name, value in values.items()
    }


class World:
    """The parameters of one environment, and their effect on its `reset` and `step`."""

    def __init__(self, signals: Signals, physics: Physics, custom: Mapping[str, Param]) -> None:
        self._signals, self._physics, self.custom = signals, physics, dict(custom)
        own = {name: param._knob() for name, param in custom.items()}
        self.knobs = {**physics.knobs, **signals.knobs, **own}
        self._values = {name: knob.nominal for name, knob in self.knobs.items()}
        self._was_shifted = False

    def get(self) -> dict[str, Any]:
        return copy.deepcopy(self._values)

    def checked(self, values: Values) -> dict[str, Any]:
        """Every value, as it would be after `set(values)`."""
        merged = {**self._values, **check_values(self.knobs, values)}
        self._physics.check(merged)
        return merged

    def set(self, values: Values) -> None:
        self._values = self.checked(values)

    def reset(
        self, env: gym.Env, reset: Callable[..., Reset], seed: int | None, **kw: Any
    ) -> Reset:
        """Put the values into effect on the unwrapped `env`, around its own `reset`."""
        values = self._values
        shifted = any(values[name] != knob.nominal for name, knob in self._physics.knobs.items())
        if shifted or self._was_shifted:  # a world that was never shifted is left untouched
            self._physics.before_reset(env, values)
        self._was_shifted = shifted
        self._apply_custom(env, after_reset=False)

        self._signals.start({}, seed=None)  # some simulators take a step while they reset
        observation, info = reset(seed=seed, **kw)
        if shifted:
            self._physics.after_reset(env, values)
        self._apply_custom(env, after_reset=True)
        self._signals.start(values, seed)
        return self._signals.observation(observation), info

    def _apply_custom(self, env: gym.Env, after_reset: bool) -> None:
        for name, param in self.custom.items():
            if param.after_reset == after_reset:
                param.apply(env, self._values[name])

    def step(self, step: Callable[[Any], Any], action: Any) -> Step:
        observation, reward, terminated, truncated, info = step(self._signals.action(action))
        observation = self._signals.observation(observation)
        return observation, float(reward), bool(terminated), bool(truncated), info
