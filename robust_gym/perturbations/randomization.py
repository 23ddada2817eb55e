"""Drawing an environment's parameters afresh for each episode."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from robust_gym.core.checks import INDEX, PROBABILITY
from robust_gym.core.seeding import Stream
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ranges, read_ranges
from robust_gym.perturbations import access
from robust_gym.perturbations.physics.base import ResetResult, StepResult
from robust_gym.perturbations.ranges import EnvParameters
from robust_gym.perturbations.wrappers import with_params


class DomainRandomization(gym.Wrapper, RecordConstructorArgs):
    """Draw parameters afresh at each reset. The draws follow the reset seed.

    `info["params"]` holds an episode's draws, at its reset and at its last step.

    Args:
        env: The environment. One without parameters gains a `Perturb`.
        ranges: `(low, high)` for each parameter or pattern, or None for its usual range;
            `usual_ranges` by default, or a list of patterns for it. Draws are uniform, over the
            whole numbers from `low` to `high` where the parameter takes only those.
        chance: The chance that each parameter leaves its nominal value in an episode. Moving one
            or two at a time costs far less nominal return than moving them all.
        log: Draw scales and gains evenly in logs, so that half is as likely as double.
        after: Keep the world nominal in episodes that start within this env's first steps.
    """

    def __init__(
        self,
        env: gym.Env,
        ranges: Ranges = None,
        chance: float = 1.0,
        log: bool = False,
        after: int = 0,
    ) -> None:
        gym.Wrapper.__init__(self, with_params(env))
        self.chance = PROBABILITY.check("chance", chance)
        self.log = bool(log)
        self.after = INDEX.check("after", after)
        self._spans = {span.name: span for span in read_ranges(EnvParameters(self.env), ranges)}
        self.ranges = {name: (span.low, span.high) for name, span in self._spans.items()}
        access.check_params(self.env, {name: span.high for name, span in self._spans.items()})
        self._undrawn = {name: span.nominal for name, span in self._spans.items()}
        self._stream = Stream("randomization")
        self._draws: dict[str, float] = {}
        self._steps = 0
        RecordConstructorArgs.__init__(
            self, ranges=self.ranges, chance=self.chance, log=self.log, after=self.after
        )

    def set_params(self, values: Values | None = None, /, **params: Any) -> None:
        """Set parameters from the next reset on, and stop drawing them."""
        access.set_params(self.env, values, **params)
        self._stop_drawing(access.joined(values, params))

    def set_params_now(self, values: Values | None = None, /, **params: Any) -> None:
        """Set parameters from the next step on, and stop drawing them."""
        access.set_params_now(self.env, values, **params)
        self._stop_drawing(access.joined(values, params))

    def _stop_drawing(self, params: Values) -> None:
        knobs = access.knobs_of(self.env)
        fixed = {knobs.locate(name) for name in params}
        self.ranges = {k: v for k, v in self.ranges.items() if knobs.locate(k) not in fixed}
        self._undrawn = {k: v for k, v in self._undrawn.items() if k in self.ranges}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        self._stream.seed(seed)
        self._draws = {name: self._draw(name, *ends) for name, ends in self.ranges.items()}
        self.env.get_wrapper_attr("set_params")(**self._draws)
        observation, info = self.env.reset(seed=seed, options=options)
        if options:  # a value given for this episode has taken the place of its draw
            self._draws |= {name: options[name] for name in self._draws if name in options}
        return observation, self._reported(info)

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if terminated or truncated:
            info = self._reported(info)
        return observation, reward, terminated, truncated, info  # type: ignore[return-value]

    def _reported(self, info: dict[str, Any]) -> dict[str, Any]:
        """An env's own entry of that name stays, and joins ours if it is a dict too."""
        own = info.get("params", {})
        return {**info, "params": {**self._draws, **own}} if isinstance(own, dict) else info

    def _draw(self, name: str, low: float, high: float) -> float:
        rng, span = self._stream.rng, self._spans.get(name)  # users edit `ranges` for a curriculum
        stays = self._steps < self.after or (self.chance < 1 and rng.random() >= self.chance)
        if span and stays:
            return span.nominal
        if span.whole_numbers if span else isinstance(low, int):
            return int(rng.integers(int(low), int(high), endpoint=True))
        if self.log and span and span.in_logs and low > 0:
            return float(np.clip(low * (high / low) ** rng.random(), low, high))
        return rng.uniform(low, high)
