"""Making the environment under test, and using one again where that cannot change a score."""

import importlib
import time
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from robust_gym._layers import layers
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.access import set_params
from robust_gym.perturbations.world import worlds_of
from robust_gym.perturbations.wrappers import with_params

EnvSource = str | Callable[[], gym.Env]

SLOW_SECONDS = 0.5  # to make one env
# Simulators and wrappers that keep nothing past a seeded reset.
_FORGETFUL_MODULES = (
    *("robust_gym.", "gymnasium.envs.classic_control.", "gymnasium.envs.toy_text."),
    *("gymnasium.envs.mujoco.", "gymnasium.envs.box2d.lunar_lander"),
)
_FORGETFUL_WRAPPERS = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Monitor"),
    *("ClipAction", "RescaleAction", "ClipReward", "FlattenObservation", "RescaleObservation"),
    *("ReshapeObservation", "DtypeObservation", "FrameStackObservation", "TimeAwareObservation"),
}


class EnvMaker:
    """Makes the environment under test, here or in a worker process."""

    def __init__(self, env: EnvSource, max_episode_steps: int | None = None) -> None:
        self.max_episode_steps = max_episode_steps
        self.source: Any = env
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

    def __call__(self, params: Values | None = None, render: bool = False) -> gym.Env:
        """`render` asks an id for pictures. A function's env renders as the function made it."""
        steps = self.max_episode_steps
        if callable(self.source):
            env = self.source()
            if not isinstance(env, gym.Env):
                raise ValueError(f"env must return one Gymnasium env, but returned {env!r}")
            env = gym.wrappers.TimeLimit(env, steps) if steps else env
        else:
            pictures: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
            env = gym.make(self.source, steps, disable_env_checker=True, **pictures)
        env = with_params(env)
        if params:
            set_params(env, params)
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
        _warn_of_running_statistics(env)
        return env


def _warn_of_running_statistics(env: gym.Env) -> None:
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.NormalizeObservation) and layer.update_running_mean:
            warnings.warn(
                "env's NormalizeObservation starts from empty statistics in every episode, which "
                "is not what the policy saw in training. Give it the trained obs_rms, and set "
                "update_running_mean to False.",
                stacklevel=4,
            )
        if isinstance(layer, gym.wrappers.NormalizeReward) and not monitor_of(layer):
            message = "env's NormalizeReward rescales the returns. Leave it out when you score."
            warnings.warn(message, stacklevel=4)


def monitor_of(env: gym.Env) -> Any:
    """SB3's `Monitor`, which sees the real game behind wrappers that clip rewards or end lives."""
    for layer in layers(env):
        if any(cls.__module__ == "stable_baselines3.common.monitor" for cls in type(layer).__mro__):
            return layer
    return None


def forgets(env: gym.Env) -> bool:
    """Is it known that an episode of this env cannot depend on the episodes before it?"""
    if env.metadata.get("reusable"):
        return True
    for layer in layers(env):
        module, name = type(layer).__module__, type(layer).__name__
        theirs = module.startswith(("gymnasium.", "stable_baselines3."))
        if not (module.startswith(_FORGETFUL_MODULES) or (theirs and name in _FORGETFUL_WRAPPERS)):
            return False
        if vars(layer).get("after") or vars(layer).get("allow_early_resets") is False:
            return False  # a DomainRandomization that counts steps, or a strict Monitor
    return not any(world.custom for world in worlds_of(env))


class EnvPool:
    """Lends an env for each episode: one that has served before if it `forgets`, else a new one."""

    def __init__(self, make: EnvMaker) -> None:
        self._make = make
        self._idle: list[tuple[gym.Env, Values]] = []
        self._reusable: bool | None = None

    def take(self, params: Values) -> gym.Env:
        while self._idle:
            env, before = self._idle.pop()
            if before.keys() <= params.keys():  # so nothing of the last world is left
                if before is not params:
                    env.get_wrapper_attr("set_params")(params)
                return env
            env.close()
        start = time.perf_counter()
        env = self._make(params)
        if self._reusable is None:
            self._reusable = forgets(env)
            if not self._reusable and time.perf_counter() - start > SLOW_SECONDS:
                warnings.warn(
                    "env is slow to make, and is made afresh for each episode in case it keeps "
                    'state. If a seeded reset clears everything, set env.metadata["reusable"].',
                    stacklevel=2,
                )
        return env

    def give_back(self, env: gym.Env, params: Values) -> None:
        if self._reusable:
            self._idle.append((env, params))
        else:
            env.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()
