"""Whatever a user calls a policy, adapted to the one interface that episodes are played through."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_gym.history import steps_in

# Large or unpicklable parts of an SB3 model that `predict` does not need.
_TRAINING_STATE = ("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger")
PREPROCESSING = "robust_gym_preprocessing"  # the entry of a zip in which `Policy.save` keeps it


class Actor(ABC):
    """Turns one observation for each lane into one action for each lane.

    Attributes:
        policy: What the user gave.
        takes_batches: It can play several episodes side by side.
        restarts_lanes: An episode can start in one lane while the others go on.
        largest_input: An observation whose norm passes this has diverged.
    """

    takes_batches = restarts_lanes = False
    largest_input = np.inf

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    def check_fit(self, name: str, env: gym.Env) -> None:
        """Refuse a policy that was trained on other spaces."""
        for kind in "observation_space", "action_space":
            own, given = getattr(self.policy, kind, None), getattr(env, kind)
            if isinstance(own, spaces.Space) and not _fits(own, given):
                raise ValueError(
                    f"policy {name!r} has the {kind} {own}, but the env's is {given}. "
                    f"{_remedy(own, env)}"
                )
        own, given = getattr(self.policy, "action_space", None), env.action_space
        if isinstance(own, spaces.Box) and not _same_bounds(own, given):
            warnings.warn(
                f"policy {name!r} acts in {own}, but the env takes {given}. If it was trained "
                "behind RescaleAction, give env that wrapper too.",
                stacklevel=4,
            )
        if not _takes(getattr(self._owner(), "reset", list)):
            message = f"policy {name!r} has a `reset` that needs arguments, so it is never called"
            warnings.warn(message, stacklevel=4)

    def _owner(self) -> Any:
        """The object that holds a controller's memory."""
        return getattr(self.policy, "__self__", self.policy)

    def _find_reset(self) -> bool:
        reset = getattr(self._owner(), "reset", None)
        return callable(reset) and _takes(reset)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Around its use. Any random state of the policy's own is put back afterwards."""
        with ExitStack() as stack:
            if isinstance(space := getattr(self.policy, "action_space", None), spaces.Space):
                stack.callback(setattr, space, "_np_random", space._np_random)
            yield

    def seed(self, seed: int) -> None:
        if isinstance(space := getattr(self.policy, "action_space", None), spaces.Space):
            space.seed(seed)

    @abstractmethod
    def start(self) -> None:
        """Every lane is about to begin an episode."""

    @abstractmethod
    def act(self, observations: Sequence[Any], starts: np.ndarray, envs: Sequence[gym.Env]) -> Any:
        """`starts` marks the lanes whose episodes begin with these observations."""

    def copy(self) -> "Actor":
        """A shallow copy, whose policy is cheap to send to a worker."""
        twin = copy.copy(self)
        twin.policy = portable(self.policy)
        return twin


class FunctionActor(Actor):
    """A function of one observation, or a controller that also has `reset()`."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy)
        self._resets = self._find_reset()

    def start(self) -> None:
        if self._resets:
            self._owner().reset()

    def act(self, observations: Sequence[Any], starts: np.ndarray, envs: Sequence[gym.Env]) -> Any:
        action = self.policy(observations[0])
        if isinstance(action, tuple) and not envs[0].action_space.contains(action):
            raise ValueError(
                f"A function policy must return one action, got {action!r}. If it calls "
                "`predict`, pass the model itself."
            )
        return [action]


class PredictActor(Actor):
    """Anything with SB3's `predict`. One with `reset()` keeps its own memory, so it plays alone."""

    def __init__(self, policy: Any, deterministic: bool) -> None:
        super().__init__(policy)
        self._deterministic = deterministic
        self._resets = self._find_reset()
        self._wants_masks = "action_masks" in inspect.signature(self._model.predict).parameters
        self.takes_batches = not self._resets
        self._state: Any = None

    @property
    def _model(self) -> Any:
        return self.policy

    def check_fit(self, name: str, env: gym.Env) -> None:
        super().check_fit(name, env)
        try:
            signature = inspect.signature(self.policy.predict)
            signature.bind(0, state=0, episode_start=0, deterministic=0)
        except TypeError as error:
            raise ValueError(
                f"policy {name!r} has a `predict` without SB3's arguments: {error}. Pass a "
                "function from one observation to one action in its place."
            ) from None
        if self._wants_masks and not env.has_wrapper_attr("action_masks"):
            self._wants_masks = False
            warnings.warn(
                f"policy {name!r} takes action masks, and plays without them, since env has no "
                "action_masks(). Give env the ActionMasker that the policy was trained with.",
                stacklevel=4,
            )

    def start(self) -> None:
        self._state = None
        if self._resets:
            self.policy.reset()

    def act(self, observations: Sequence[Any], starts: np.ndarray, envs: Sequence[gym.Env]) -> Any:
        extras = {}
        if self._wants_masks:
            masks = [env.get_wrapper_attr("action_masks")() for env in envs]
            extras["action_masks"] = np.array(masks)
        actions, self._state = self.policy.predict(
            _stack(observations, envs[0].observation_space),
            state=self._state,
            episode_start=starts,
            deterministic=self._deterministic,
            **extras,
        )
        if np.shape(actions)[:1] != (len(observations),):
            raise ValueError(
                f"predict must return one action for each of {len(observations)} observations, "
                f"got the shape {np.shape(actions)}. Pass a plain function to act one at a time."
            )
        if isinstance(envs[0].action_space, spaces.Discrete):  # envs check plain ints faster
            return np.ravel(actions).tolist()
        return actions


class ModelActor(PredictActor):
    """An SB3 algorithm, one of its policies, or `robust_agents.Policy`. We know their habits."""

    largest_input = 1e18  # beyond it, float32 arithmetic gives NaN

    def __init__(self, policy: Any, deterministic: bool) -> None:
        super().__init__(policy, deterministic)
        # DQN tosses one exploration coin for a whole batch, and gSDE keeps one noise matrix.
        self._uses_sde = not deterministic and bool(self._noise_holders())
        one_coin = not deterministic and getattr(self._model, "exploration_rate", 0) > 0
        self.takes_batches = self.takes_batches and not (self._uses_sde or one_coin)
        self.restarts_lanes = _is_from_sb3(self._model.predict)

    @property
    def _model(self) -> Any:
        return getattr(self.policy, "model", self.policy)

    @property
    def _network(self) -> Any:
        return getattr(self._model, "policy", self._model)

    def _noise_holders(self) -> list[Any]:
        modules = self._network.modules() if hasattr(self._network, "modules") else ()
        return [m for m in modules if vars(m).get("use_sde") and hasattr(m, "action_dist")]

    def check_fit(self, name: str, env: gym.Env) -> None:
        super().check_fit(name, env)
        if self._lacks_its_statistics():
            warnings.warn(
                f"policy {name!r} was trained with VecNormalize and will get raw observations. "
                "Pass robust_agents.Policy(model, vec_normalize), or --vec-normalize to the "
                "command.",
                stacklevel=4,
            )

    def _lacks_its_statistics(self) -> bool:
        if getattr(self.policy, "vec_normalize", None) is not None:
            return False
        model = vars(self._model)
        if (normalizer := model.get("_vec_normalize_env")) is not None:
            return normalizer.norm_obs
        if model.get(PREPROCESSING, {}).get("vec_normalize"):
            return True
        # From a zip. An on-policy model sets this only behind VecNormalize; the others always do.
        return "gae_lambda" in model and model.get("_last_original_obs") is not None

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with super().borrowed(), ExitStack() as stack:
            for holder in self._noise_holders() if self._uses_sde else ():
                stack.callback(vars(holder.action_dist).update, dict(vars(holder.action_dist)))
            yield

    def start(self) -> None:
        super().start()
        self._steps = 0

    def act(self, observations: Sequence[Any], starts: np.ndarray, envs: Sequence[gym.Env]) -> Any:
        if self._uses_sde:
            every = getattr(self._model, "sde_sample_freq", -1)
            if self._steps == 0 or (every > 0 and self._steps % every == 0):
                self._network.reset_noise()
            self._steps += 1
        return super().act(observations, starts, envs)


def adapt(policy: Any, deterministic: bool) -> Actor | None:
    """None for something that is no policy."""
    if isinstance(policy, type):
        return None
    if not hasattr(policy, "predict"):
        return FunctionActor(policy) if callable(policy) else None
    known = any(map(_is_from_sb3, type(policy).__mro__))
    return (ModelActor if known else PredictActor)(policy, deterministic)


def portable(policy: Any) -> Any:
    """A policy that is cheap to send to a worker."""
    if not hasattr(policy, "_excluded_save_params"):
        return policy
    light = copy.copy(policy)
    vars(light).update({name: None for name in _TRAINING_STATE if name in vars(light)})
    return light


def _is_from_sb3(thing: Any) -> bool:
    return thing.__module__.startswith(("stable_baselines3.", "sb3_contrib.", "robust_agents."))


def _takes(function: Callable[..., Any]) -> bool:
    """Can it be called with no arguments?"""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return not callable(function)
    except ValueError:  # written in C
        pass
    return True


def _fits(own: spaces.Space, given: spaces.Space) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(_fits(own[k], given[k]) for k in own)
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        channels_first = (*given.shape[-1:], *given.shape[:-1])  # as SB3 keeps images
        return own.shape == given.shape or (len(own.shape) == 3 and own.shape == channels_first)
    return own == given


def _same_bounds(own: spaces.Box, given: Any) -> bool:
    return np.allclose(own.low, given.low) and np.allclose(own.high, given.high)


def _remedy(own: spaces.Space, env: gym.Env) -> str:
    stacking = "robust_agents.Policy(model, n_stack=, channels_order=) adds frame stacking."
    if steps := steps_in(own, env):
        return (
            f"If it was trained with History, pass robust_agents.Policy(model, history={steps}), "
            f"or --history {steps} to the command. {stacking}"
        )
    return f"Use the env that it was trained on; {stacking}"


def _stack(observations: Sequence[Any], space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stack([each[key] for each in observations], space[key]) for key in space}
    return np.array(observations)
