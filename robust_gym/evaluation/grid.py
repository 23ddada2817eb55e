"""The shifted worlds that a sweep visits."""

import importlib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym

from robust_gym._checks import check_choice
from robust_gym.perturbations.access import get_params, knobs_of, set_params
from robust_gym.perturbations.world import check_values
from robust_gym.perturbations.wrappers import with_params

EnvSource = str | Callable[[], gym.Env]
MAX_POINTS = 100_000


class Point(NamedTuple):
    """One world. `params` holds every swept parameter; a crossed point has no one `value`."""

    parameter: str
    value: float
    params: dict[str, Any]


class EnvMaker:
    """Makes the environment under test, here or in a worker process."""

    def __init__(self, env: EnvSource, max_episode_steps: int | None = None) -> None:
        self.max_episode_steps = max_episode_steps
        self._source: Any = env
        if isinstance(env, str):
            self.name = env
            module, _, env_id = env.rpartition(":")
            if module:
                importlib.import_module(module)
            try:
                self._source = gym.spec(env_id)  # a worker may not know the id
            except gym.error.Error as error:
                raise ValueError(f"env {env!r} is not registered. {error}") from error
        elif callable(env):
            self.name = getattr(env, "__qualname__", type(env).__name__)
        else:
            raise ValueError(
                f"env must be an id or a function that makes an env, got {env!r}. Episodes run "
                "side by side, so one instance is not enough: pass `lambda: gym.make(...)`."
            )

    def __call__(self, params: Mapping[str, Any] | None = None) -> gym.Env:
        steps = self.max_episode_steps
        if callable(self._source):
            env = self._source()
            if not isinstance(env, gym.Env):
                raise ValueError(f"env must return one Gymnasium env, but returned {env!r}")
            env = gym.wrappers.TimeLimit(env, steps) if steps else env
        else:
            env = gym.make(self._source, max_episode_steps=steps, disable_env_checker=True)
        env = with_params(env)
        if params:
            set_params(env, **params)
        return env

    def probe(self) -> gym.Env:
        """An env to check settings against. On a shared instance, shifts would pile up."""
        with self() as first:
            pass
        if (env := self()).unwrapped is first.unwrapped:
            raise ValueError(
                "env returned the same instance twice, and must make a new one at each call: "
                "`lambda: gym.make(...)`, not `lambda: env`."
            )
        return env


class Grid:
    """A grid of levels, checked against an environment.

    Attributes:
        levels: Each parameter's levels, without repeats.
        nominal: Each parameter's value in the environment as it was made.
        points: The worlds to visit.
    """

    def __init__(self, grid: Mapping[str, Iterable[float]], env: gym.Env, cross: bool) -> None:
        if not isinstance(grid, Mapping) or not grid:
            raise ValueError(
                "grid must map at least one parameter to its levels, such as "
                f"{{'action_noise': [0, 0.2]}}, got {grid!r}"
            )
        self.levels = {name: _levels(name, levels, env) for name, levels in grid.items()}
        self.nominal = {name: get_params(env)[name] for name in grid}
        self.cross = bool(cross) and len(grid) > 1
        size = (math.prod if self.cross else sum)(map(len, self.levels.values()))
        if size > MAX_POINTS:
            raise ValueError(f"grid has {size:,} points, and the limit is {MAX_POINTS:,}")
        self.points = self._crossed() if self.cross else self._one_at_a_time()
        for point in self.points:
            env.get_wrapper_attr("_check_params")(point.params)

    def _one_at_a_time(self) -> list[Point]:
        return [
            Point(name, float(level), {**self.nominal, name: level})
            for name, levels in self.levels.items()
            for level in levels
        ]

    def _crossed(self) -> list[Point]:
        return [
            Point(" x ".join(self.levels), math.nan, dict(zip(self.levels, values, strict=True)))
            for values in itertools.product(*self.levels.values())
        ]


def _levels(name: str, given: Any, env: gym.Env) -> list[Any]:
    levels = list(itertools.islice(given, MAX_POINTS + 1)) if isinstance(given, Iterable) else []
    if not levels or not all(isinstance(level, Real) for level in levels):
        raise ValueError(f"grid[{name!r}] must be a list of one or more numbers, got {given!r}")
    knobs = knobs_of(env)
    try:
        check_choice("parameter", name, knobs)
    except ValueError as error:
        raise ValueError(f"{error} robust_gym.Perturb(env, params=...) adds your own.") from None
    return list(dict.fromkeys(check_values(knobs, {name: level})[name] for level in levels))
