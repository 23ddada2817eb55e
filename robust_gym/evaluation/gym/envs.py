"""Making the environment under test, and using one again where that cannot change a score."""

import copy
import importlib
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from robust_gym.core.layers import allows_early_resets, layers, monitor_of
from robust_gym.core.seeding import Generator, reseed
from robust_gym.evaluation.gym.randomness import Randomness, contents_of, is_known
from robust_gym.evaluation.gym.together import Together, together_for
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.access import set_params
from robust_gym.perturbations.ranges import nominal_values
from robust_gym.perturbations.shifter import shifters_of
from robust_gym.perturbations.wrappers import with_params

GymSource = str | Callable[[], gym.Env]

SLOW_SECONDS = 0.5  # to make one env
_ENVS_GENERATORS = 3  # the purpose of their seeds


class EnvMaker:
    """Makes the environment under test, here or in a worker process."""

    def __init__(self, env: GymSource, max_episode_steps: int | None = None) -> None:
        self.max_episode_steps = max_episode_steps
        self.source: Any = env
        self._arguments: dict[str, Any] = {}
        if isinstance(env, str):
            self.name = env
            module, _, env_id = env.rpartition(":")
            if module:
                importlib.import_module(module)
            try:
                self.source = gym.spec(env_id)  # a worker may not know the id
            except gym.error.Error as error:
                raise ValueError(f"env {env!r} is not registered. {error}") from error
        elif callable(env):
            self.name = getattr(env, "__qualname__", type(env).__name__)
        else:
            raise ValueError(
                f"env must be an id or a function that makes an env, got {env!r}. Episodes run "
                "side by side, so one instance is not enough: pass `lambda: gym.make(...)`."
            )

    def __call__(self, params: Values | None = None) -> gym.Env:
        steps = self.max_episode_steps
        if callable(self.source):
            env = self.source()
            if not isinstance(env, gym.Env):
                raise ValueError(f"env must return one Gymnasium env, but returned {env!r}")
            env = gym.wrappers.TimeLimit(env, steps) if steps else env
        else:
            env = gym.make(self.source, steps, disable_env_checker=True, **self._arguments)
        env = with_params(env)
        if params:
            set_params(env, params)
        return env

    def drawing(self) -> Self:
        """A twin that asks an id for pictures. A function's env renders as the function made it."""
        twin = copy.copy(self)
        if not callable(self.source):
            with self() as env:
                if "rgb_array" in env.metadata.get("render_modes", ()):
                    twin._arguments = {"render_mode": "rgb_array"}
        return twin

    def self_contained(self) -> Self:
        """A twin for a machine that cannot import an id's class by its name."""
        twin = copy.copy(self)
        if isinstance(getattr(self.source, "entry_point", None), str):
            twin.source = copy.copy(self.source)
            twin.source.entry_point = load_env_creator(self.source.entry_point)
        return twin

    def probe(self) -> gym.Env:
        """An env to check settings against. On a shared instance, shifts would pile up."""
        with self() as first:
            pass
        if (env := self()).unwrapped is first.unwrapped:
            raise ValueError(
                "env returned the same instance twice, and must make a new one at each call: "
                "`lambda: gym.make(...)`, not `lambda: env`."
            )
        _refuse_running_statistics(env)
        return env


def _refuse_running_statistics(env: gym.Env) -> None:
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.NormalizeObservation) and layer.update_running_mean:
            raise ValueError(
                "env's NormalizeObservation would start from empty statistics in every episode, "
                "which is not what the policy saw in training. Give it the trained obs_rms, and "
                "set update_running_mean to False."
            )
        if isinstance(layer, gym.wrappers.NormalizeReward) and not monitor_of(layer):
            raise ValueError("env's NormalizeReward rescales the returns. Leave it out to score.")


def forgets(env: gym.Env) -> bool:
    """Is it known that an episode of this env cannot depend on the episodes before it?"""
    if env.metadata.get("reusable"):
        return True
    if not all(map(is_known, layers(env))) or any(shifter.custom for shifter in shifters_of(env)):
        return False
    counts_steps = any(vars(layer).get("after") for layer in layers(env))  # DomainRandomization
    return not counts_steps and allows_early_resets(env)


class Loan(NamedTuple):
    """An env, the world that it is set to, and the generators that it keeps to itself."""

    env: gym.Env
    params: Values
    generators: list[Generator]


class EnvPool:
    """Lends an env for each episode: one that has served before if it `forgets`, else a new one.

    Attributes:
        together: How to step those that it has lent all at once, if they can be.
    """

    def __init__(self, make: EnvMaker, randomness: Randomness) -> None:
        self._make, self.randomness = make, randomness
        self.together: Together | None = None
        self._idle: list[Loan] = []
        self._reusable: bool | None = True if randomness.runs_on else None
        self._nominal: dict[str, Any] = {}  # of all that was ever shifted in an env that runs on

    def take(self, params: Values, seed: int) -> Loan:
        loan = self._used(params) or self._new()
        if self.randomness.runs_on:
            self._nominal |= nominal_values(loan.env, params.keys() - self._nominal.keys())
            set_params(loan.env, self._nominal)
        if params and (self.randomness.runs_on or loan.params is not params):
            loan.env.get_wrapper_attr("set_params")(params)
        reseed(loan.generators, seed, _ENVS_GENERATORS)
        return Loan(loan.env, params, loan.generators)

    def _used(self, params: Values) -> Loan | None:
        """One in which these values leave nothing of its last world, or which must run on."""
        while self._idle:
            loan = self._idle.pop()
            if self.randomness.runs_on or loan.params.keys() <= params.keys():
                return loan
            loan.env.close()
        return None

    def _new(self) -> Loan:
        start = time.perf_counter()
        env = self._make()
        if self._reusable is None:
            self._reusable = forgets(env)
            if not callable(self._make.source):  # a function may give each env other arguments
                self.together = together_for(env)
            if not self._reusable and time.perf_counter() - start > SLOW_SECONDS:
                warnings.warn(
                    "env is slow to make, and is made afresh for each episode in case it keeps "
                    'state. If a seeded reset clears everything, set env.metadata["reusable"].',
                    stacklevel=2,
                )
        return Loan(env, {}, contents_of(env).generators)

    def give_back(self, loan: Loan) -> None:
        if self._reusable:
            self._idle.append(loan)
        else:
            loan.env.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().env.close()
