"""The one implementation of shifting an environment, behind the registered ids and `Perturb`."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.checks import Range
from robust_gym.core.layers import layers
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.param import Knob, Param
from robust_gym.perturbations.physics.base import Physics, ResetResult, StepResult, is_users
from robust_gym.perturbations.signals import ActionSignal, ObservationSignal

STEPS = Range(0, 1_000_000_000, integer=True)
TIMING_KNOBS = {"onset": Knob(0, STEPS, live=False), "ramp": Knob(0, STEPS, live=False)}


class Timing(NamedTuple):
    """The first `onset` steps are unshifted. Then every shift grows evenly over `ramp` steps."""

    onset: int = 0
    ramp: int = 0

    def next_change(self, step: int) -> float:
        """The first step after this one at which the levels differ. A reset is step -1."""
        if step < self.onset:
            return self.onset if self.onset or self.ramp else math.inf
        return step + 1 if step + 1 < self.onset + self.ramp else math.inf

    def level(self, step: int, unshifted: Any, target: Any) -> Any:
        done = step + 1 - self.onset
        if not (self.onset or self.ramp) or done >= max(self.ramp, 1):
            return target
        return _between(unshifted, target, done, self.ramp) if done > 0 else unshifted


def _between(start: Any, end: Any, done: int, steps: int) -> Any:
    if isinstance(end, float):
        return start + (end - start) * done / steps
    if isinstance(end, int):
        return start + (end - start) * done // steps
    if isinstance(end, dict):  # noise by key
        return {key: _between(start, value, done, steps) for key, value in end.items()}
    return (start + (np.array(end) - start) * done / steps).tolist()


class Shifter:
    """The parameters of one layer of an environment, and their effect on its `reset` and `step`.

    It keeps no reference to the layer, which copying may rebuild. Where layers nest, the innermost
    shifter holds the physics and the timing for them all.

    Args:
        env: The layer whose spaces the signals have.
        physics: The simulator's.
        custom: The user's own parameters. They take the place of others of the same name.
        inner: The parameters that layers further in have.
    """

    def __init__(
        self, env: gym.Env, physics: Physics, custom: Mapping[str, Param], inner: Knobs
    ) -> None:
        self.physics, self.custom = physics, dict(custom)
        self._commands = ActionSignal(env.action_space, taken={*inner, *custom})
        self._readings = ObservationSignal(env.observation_space, taken={*inner, *custom})
        built_in = {**physics.knobs, **self._commands.knobs, **self._readings.knobs}
        built_in |= {} if inner else TIMING_KNOBS
        self._built_in = Knobs(
            {name: knob for name, knob in built_in.items() if name not in custom}
        )
        self.knobs = Knobs(self._built_in | {name: param._knob() for name, param in custom.items()})
        self._values = {name: knob.nominal for name, knob in self.knobs.items()}

        self._timing, self._clock, self._next_change = Timing(), 0, math.inf
        self._targets: dict[str, Any] | None = None  # the built-in shifts of the running episode
        self._custom_targets: dict[str, Any] = {}
        self._applied: dict[str, Any] = {}  # the values that the user's functions last got
        self._at_once: set[str] = set()  # names that do not wait for the onset
        self._knows_reset = False  # whether we have seen what the user's code does in one
        self._must_look = True  # for the user's code: at the first reset, and the first shifted one
        self._has_shifted = False
        self._watches_steps = False  # whether the user's own code runs in or around them

    def __getstate__(self) -> dict[str, Any]:
        """A copy's simulator may be built afresh, or sit in other wrappers."""
        return {**vars(self), "_knows_reset": False, "_must_look": True, "_has_shifted": False}

    @property
    def signal_faults(self) -> list[str]:
        """The names of its faults of the action and of the observation."""
        return [*self._commands.knobs, *self._readings.knobs]

    def get(self) -> dict[str, Any]:
        return copy.deepcopy(self._values)

    def timing(self, changes: Values) -> Timing:
        """The timing of the next episode, as it would be after `changes`."""
        names = [name for name in Timing._fields if name in self._built_in]
        return Timing(**{name: changes.get(name, self._values[name]) for name in names})

    def check(self, values: Values, when: Timing, now: bool) -> None:
        """Raise if `values`, each of which is valid, do not go with the rest."""
        merged = self._merged(self._values, values)
        self.physics.check(merged)
        for name, value in values.items():
            whole, part = self.knobs.locate(name)
            parts = self.knobs[whole].parts
            if parts and part in parts.idle and value != self._unshifted(name):
                raise ValueError(
                    f"{name} would do nothing: that {parts.kind} has nothing for it to act on. "
                    f"'{whole}:*' stands for those that have."
                )
        if now and (fixed := [name for name in values if not self.knobs.describe(name).live]):
            raise self._not_live(fixed[0], "set_params_now")
        if any(when):
            for name, knob in self.knobs.items():
                is_timing = name in TIMING_KNOBS and name in self._built_in
                if not (knob.live or is_timing) and merged[name] != knob.nominal:
                    raise self._not_live(name, "onset" if when.onset else "ramp")

    def _not_live(self, name: str, means: str) -> ValueError:
        hint = " If it can, give its Param live=True." if name in self.custom else ""
        return ValueError(f"{name} cannot change in mid-episode, so it refuses {means}.{hint}")

    def _merged(self, before: Values, changes: Values) -> dict[str, Any]:
        """A part keeps only the name that it was last set by."""
        merged = {**before, **changes}
        if new := {self.knobs.locate(name) for name in changes if name not in before}:
            for name in before.keys() - changes.keys():
                if self.knobs.locate(name) in new:
                    del merged[name]
        return merged

    def set(self, env: gym.Env, values: Values, now: bool) -> None:
        """Take checked values, from the next reset or from `now`."""
        self._values = self._merged(self._values, values)
        self._must_look = not (self._has_shifted or self._knows_reset)
        if now and self._targets is not None:
            own = {name: value for name, value in values.items() if name in self.custom}
            self._custom_targets |= own
            built_in = {name: value for name, value in values.items() if name not in own}
            self._targets = self._merged(self._targets, built_in)
            self._at_once.update(values)
            self._advance(env)

    def reset(
        self,
        env: gym.Env,
        reset: Callable[..., ResetResult],
        seed: int | None,
        options: dict[str, Any] | None,
        own: Values,
        inner: Values,
    ) -> ResetResult:
        """Put the values into effect around the `reset` of the layer `env`.

        `own` and `inner` are checked values for this episode alone: its, and those further in.
        """
        simulator, innermost = env.unwrapped, shifters_of(env)[-1]
        reset = partial(reset, seed=seed, options=options)
        if own:
            self._must_look = not (self._has_shifted or self._knows_reset)
        if self._must_look and self.physics.knobs:
            self._meet_users_code(env, seed, options, own)
        values = self._merged(self._values, own) if own else self._values
        self._timing = innermost.timing(own if innermost is self else inner)
        if any(self._timing):
            self.check(own, self._timing, now=False)
        self._custom_targets = {name: values[name] for name in self.custom}
        self._targets = {
            name: value
            for name, value in values.items()
            if name not in self.custom and name not in TIMING_KNOBS
        }
        self._at_once, self._next_change = set(), math.inf
        levels = self._built_in.levels(self._at(-1, self._targets))
        custom = self._at(-1, self._custom_targets)
        before = {
            name: level for name, level in custom.items() if not self.custom[name].after_reset
        }

        self._apply(env, before)
        for signal in self._commands, self._readings:  # some simulators step while they reset
            signal.start(seed=None, longest_delay=0)
        if self._watches_steps and not self._knows_reset:
            observation, info = self.physics.watch_reset(simulator, reset, seed)
            self._knows_reset = True
        else:
            observation, info = self.physics.reset(simulator, levels, reset, seed)
        self._apply(env, {name: value for name, value in custom.items() if name not in before})

        self._commands.start(seed, longest_delay=self._targets.get("action_delay", 0))
        self._readings.start(seed, longest_delay=self._targets.get("obs_delay", 0))
        self._commands.tune(levels)
        self._readings.tune(levels)
        self._clock, self._next_change = 0, self._timing.next_change(-1)
        if any(self._timing):  # a ramp goes through these at every step
            self._targets = {
                name: value
                for name, value in self._targets.items()
                if name not in self.knobs or value != self._unshifted(name)
            }
        return self._readings(observation), info

    def _meet_users_code(
        self, env: gym.Env, seed: int | None, options: dict[str, Any] | None, own: Values
    ) -> None:
        """A randomiser may store the first constants that it sees, or multiply what it finds.

        So if the first reset through the user's layers is shifted, an unshifted one goes before it.
        """
        around = [layer for layer in _resetting_layers(env) if is_users(layer)]
        has_users_code = bool(around) or any(map(is_users, layers(env)))
        self._watches_steps = has_users_code and bool(self.physics.constants(env.unwrapped))
        values = self._merged(self._values, own)
        built_in = {name: value for name, value in values.items() if name not in self.custom}
        self._has_shifted = any(
            name in self.physics.knobs for name in self._built_in.levels(built_in)
        )
        self._must_look = False
        if self._watches_steps and self._has_shifted:
            given = {} if options is None else {"options": options}
            try:
                (around[-1] if around else env).reset(seed=seed, **given)
            finally:
                self._must_look = not self._knows_reset  # that reset failed, so try it again

    def _unshifted(self, name: str) -> Any:
        return (self.knobs[name] if name in self.knobs else self.knobs.describe(name)).nominal

    def _at(self, step: int, targets: Values) -> Values:
        """How far each value has come by this step."""
        if not any(self._timing):
            return targets
        return {
            name: target
            if name in self._at_once
            else self._timing.level(step, self._unshifted(name), target)
            for name, target in targets.items()
        }

    def _apply(self, env: gym.Env, values: Values) -> None:
        """Call the user's functions. What they write is the nominal that our scales multiply."""
        if values:
            with shifters_of(env)[-1].physics.editing(env.unwrapped):
                for name, value in values.items():
                    self.custom[name].apply(env.unwrapped, value)
            self._applied |= values

    def _advance(self, env: gym.Env) -> None:
        """Bring everything to its level for the coming step."""
        if self.custom:
            own = self._at(self._clock, self._custom_targets)
            self._apply(env, {name: new for name, new in own.items() if new != self._applied[name]})
        levels = self._built_in.levels(self._at(self._clock, self._targets or {}))
        self.physics.shift_now(env.unwrapped, levels)
        self._commands.tune(levels)
        self._readings.tune(levels)

    def command(self, env: gym.Env, action: Any) -> Any:
        """Begin a step, and return the action that reaches the simulator."""
        if self._clock >= self._next_change:
            self._advance(env)
            self._next_change = self._timing.next_change(self._clock)
        self._clock += 1
        return self._commands(action)

    def reading(self, observation: Any) -> Any:
        """End a step, and return the observation that reaches the agent."""
        return self._readings(observation)

    def step(self, env: gym.Env, step: Callable[[Any], Any], action: Any) -> StepResult:
        action = self.command(env, action)
        watching = self._watches_steps and self.physics.levels
        if watching:
            self.physics.follow_edits(env.unwrapped)
        if self.physics.acts_on_steps:
            result = self.physics.step(env.unwrapped, step, action)
        else:
            result = step(action)
        if watching:
            self.physics.check_step(env.unwrapped)
        observation, reward, terminated, truncated, info = result
        return self.reading(observation), float(reward), bool(terminated), bool(truncated), info


def shifter_of(layer: gym.Env) -> Shifter | None:
    shifter = vars(layer).get("_shifter")
    return shifter if isinstance(shifter, Shifter) else None


def shifters_of(env: gym.Env) -> list[Shifter]:
    """From the outside in."""
    return [shifter for layer in layers(env) if (shifter := shifter_of(layer))]


def _resetting_layers(env: gym.Env) -> list[gym.Env]:
    """`env` and the wrappers whose `reset` is calling its own, from the inside out.

    An env has no link to the wrappers around it, so only the call stack shows them.
    """
    found, frame = [env], inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
        if isinstance(caller, gym.Wrapper) and caller.env is found[-1]:
            found.append(caller)
    return found
