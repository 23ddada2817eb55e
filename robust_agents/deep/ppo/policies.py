"""PPO's policy, with a short memory for the actor and the world's parameters for the critic.

Inside the policy, an observation is a dict. It has the env's own keys, or else `OBSERVATION`, and
during training `WORLD` too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    MlpExtractor,
    NatureCNN,
)
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from robust_agents.deep.standardize import Standardize
from robust_gym import history as histories

OBSERVATION, WORLD = "observation", "robust_gym_world"
State = tuple[np.ndarray, ...]


class Engine(Protocol):
    """A quicker form of the policy's `forward`."""

    def explore(self, seen: dict[str, th.Tensor]) -> tuple[th.Tensor, ...]: ...


def is_flat_box(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1


def as_dict(observations: Any) -> dict[str, Any]:
    return dict(observations) if isinstance(observations, dict) else {OBSERVATION: observations}


def flat_actions(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """`(lanes, n)`, as a history holds them. A discrete action is one-hot."""
    if isinstance(space, spaces.Discrete):
        return np.eye(int(space.n), dtype=np.float32)[actions.reshape(-1)]
    return actions.reshape(len(actions), -1)


def _first_log_std(space: spaces.Space) -> float:
    """0.6 of the actions' half range, but at most 1, since a wide bound is often a mere guard."""
    if not isinstance(space, spaces.Box):
        return 0.0
    half_range = np.mean(space.high / 2 - space.low / 2, dtype=float)
    return min(float(np.log(half_range)) - 0.5, 0.0)


class Reader(BaseFeaturesExtractor):
    """Gives the env's observation to `inner`. The critic's reader then appends the world."""

    def __init__(
        self,
        space: spaces.Dict,
        inner: BaseFeaturesExtractor,
        world_size: int,
        scales: bool = False,
    ) -> None:
        super().__init__(space, inner.features_dim + world_size)
        self.inner, self._sees_world = inner, world_size > 0
        self._is_dict = isinstance(inner._observation_space, spaces.Dict)
        self.world_scaler = Standardize(space[WORLD]) if scales else None

    def forward(self, seen: dict[str, th.Tensor]) -> th.Tensor:
        features = self.inner(seen if self._is_dict else seen[OBSERVATION])
        if not self._sees_world:
            return features
        world = self.world_scaler(seen[WORLD]) if self.world_scaler else seen[WORLD]
        return th.cat([features, world], dim=1)


class RobustPPOPolicy(ActorCriticPolicy):
    """Two ELU layers of 128 each for the actor and the critic, which share no weights.

    Args:
        observation_space: The env's.
        history: How many past steps the actor sees, laid out as `robust_gym.History` does.
        world_size: How many numbers describe a world to the critic.
        secrets: How many more tell it the true state. With any, it standardises them all.
        standardize: Scale a Box that is no image by the statistics of training.
        **options: As for SB3's `ActorCriticPolicy`.
    """

    extractor: ClassVar[type[BaseFeaturesExtractor]] = FlattenExtractor
    observation_space: spaces.Dict
    _engine: Engine | None = None

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        history: int = 0,
        world_size: int = 1,
        secrets: int = 0,
        standardize: bool = True,
        **options: Any,
    ) -> None:
        self.bare_space, self.history, self.world_size = observation_space, history, world_size
        self.secrets, self.seen_space = secrets, observation_space
        if history:
            self.seen_space = histories.extended(observation_space, action_space, history)
        is_plain = isinstance(observation_space, spaces.Box) and not is_image_space(self.seen_space)
        is_scaled = standardize and is_plain and self.extractor is FlattenExtractor
        options.setdefault("features_extractor_class", Standardize if is_scaled else self.extractor)
        options.setdefault("net_arch", [] if self.extractor is NatureCNN else [128, 128])
        options.setdefault("activation_fn", nn.ELU)
        options.setdefault("log_std_init", _first_log_std(action_space))
        if options.pop("share_features_extractor", False):
            raise ValueError("share_features_extractor must be False: only the critic sees worlds")
        own = self.seen_space
        keys = dict(own.spaces) if isinstance(own, spaces.Dict) else {OBSERVATION: own}
        inside = spaces.Dict(keys | {WORLD: spaces.Box(-np.inf, np.inf, (world_size + secrets,))})
        super().__init__(
            inside, action_space, lr_schedule, share_features_extractor=False, **options
        )
        self._last_bare: np.ndarray | None = None

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"history": self.history, "world_size": self.world_size, "secrets": self.secrets}
        return super()._get_constructor_parameters() | own | {"observation_space": self.bare_space}

    def make_features_extractor(self) -> Reader:
        """SB3 asks for the actor's, and then for the critic's."""
        inner = self.features_extractor_class(self.seen_space, **self.features_extractor_kwargs)
        actors = getattr(self, "pi_features_extractor", None)
        if actors is None:
            return Reader(self.observation_space, inner, world_size=0)
        learns = bool(list(inner.parameters()))
        shared, known = inner if learns else actors.inner, self.world_size + self.secrets
        return Reader(self.observation_space, shared, known, scales=self.secrets > 0)

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        inputs = self.vf_features_extractor.features_dim
        wider = MlpExtractor(inputs, self.net_arch, self.activation_fn, self.device)
        self.mlp_extractor.value_net = wider.value_net
        self.mlp_extractor.latent_dim_vf = wider.latent_dim_vf

    @contextmanager
    def exploring_on(self, engine: Engine | None) -> Iterator[None]:
        """For a rollout. Torch would spend most of each step's pass on its own overhead."""
        self._engine = engine
        try:
            yield
        finally:
            del self._engine

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[th.Tensor, ...]:  # type: ignore[override]
        if self._engine and not (deterministic or th.is_grad_enabled()):
            return self._engine.explore(obs)
        return super().forward(obs, deterministic)

    def inside(self, observations: Any) -> dict[str, Any]:
        """Observations, with their history if it has one, as the network takes them."""
        return as_dict(observations)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: State | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, State | None]:
        """With a history, `state` holds the last steps. Pass it back at each step."""
        if isinstance(observation, tuple):
            return super().predict(observation)  # which explains the mistake
        if not self.history:
            return super().predict(as_dict(observation), state, episode_start, deterministic)
        given = np.asarray(observation)
        if given.ndim > 2 or given.shape[-1:] != self.bare_space.shape:
            raise ValueError(
                f"observation must have the shape {self.bare_space.shape}, or be a batch of "
                f"those, got {given.shape}"
            )
        self._check_state_is_kept(given, is_bare=state is None and episode_start is None)
        seen = self._with_history(np.atleast_2d(given), state, episode_start)
        actions, _ = super().predict({OBSERVATION: seen}, deterministic=deterministic)
        state = seen, flat_actions(self.action_space, actions).copy()
        return actions if given.ndim == 2 else actions[0], state

    def as_env_takes(self, actions: np.ndarray) -> np.ndarray:
        """The network's actions, within the env's bounds."""
        space = self.action_space
        if not isinstance(space, spaces.Box):
            return actions
        shaped = actions.reshape(-1, *space.shape)
        if self.squash_output:
            return self.unscale_action(shaped)
        return shaped.clip(space.low, space.high)

    def _check_state_is_kept(self, observation: np.ndarray, is_bare: bool) -> None:
        """The right loop also starts with no state, so only two such steps in a row are suspect."""
        last, self._last_bare = self._last_bare, observation.copy() if is_bare else None
        if is_bare and last is not None and not np.array_equal(last, observation):
            raise ValueError(
                "This policy acts on its last steps, and predict got no state twice in a row. Pass "
                "back the state that it returns, or episode_start=True at a first step. For a "
                "policy with no memory, train with history=0."
            )

    def _with_history(
        self, observations: np.ndarray, state: State | None, starts: np.ndarray | None
    ) -> np.ndarray:
        first = histories.begin(observations, self.seen_space)
        if state is None:
            return first
        if len(state[0]) != len(first):
            raise ValueError(f"state is for {len(state[0])} envs, but there are {len(first)}")
        later = histories.advance(state[0], state[1], observations)
        return later if starts is None else np.where(np.reshape(starts, (-1, 1)), first, later)


class CnnPolicy(RobustPPOPolicy):
    extractor = NatureCNN


class MultiInputPolicy(RobustPPOPolicy):
    extractor = CombinedExtractor
