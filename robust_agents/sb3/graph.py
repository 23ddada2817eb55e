"""A `Policy`'s deterministic `predict` as one torch module, in as few operations as it takes."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

Observations = th.Tensor | dict[str, th.Tensor]
OBSERVATION = "obs"  # the name of the one input, unless the observation is a Dict


def parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """The space of each input, by its name."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}


def statistics_of(normalizer: VecNormalize | None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The mean and the deviation of each input that is normalised."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    found = normalizer.obs_rms
    named = found if isinstance(found, dict) else {OBSERVATION: found}
    return {key: (rms.mean, np.sqrt(rms.var + normalizer.epsilon)) for key, rms in named.items()}


class Graph(nn.Module):
    """Takes a batch of raw observations, a tensor for each of `parts_of`, and gives the actions."""

    def __init__(self, network: BasePolicy, normalizer: VecNormalize | None) -> None:
        super().__init__()
        self.network = network
        self._statistics = statistics_of(normalizer)
        self._clip = float(normalizer.clip_obs) if normalizer else np.inf

    def forward(self, *inputs: th.Tensor) -> th.Tensor:
        space = self.network.observation_space
        seen = dict(zip(parts_of(space), inputs, strict=True))
        for key, (mean, deviation) in self._statistics.items():
            scaled = (seen[key] - _constant(mean)) / _constant(deviation)
            seen[key] = scaled.clamp(-self._clip, self._clip)
        actions = self._mode(seen if isinstance(space, spaces.Dict) else seen[OBSERVATION])
        return self._bounded(actions)

    def _mode(self, seen: Observations) -> th.Tensor:
        """`_predict` builds a whole distribution, which would leave clutter in the graph."""
        network: Any = self.network
        if type(network)._predict is ActorCriticPolicy._predict:
            kind = type(network.action_dist)
            if kind is distributions.DiagGaussianDistribution:
                return self._head(seen)
            if kind is distributions.CategoricalDistribution:
                return self._head(seen).argmax(dim=1)
        if type(network)._predict is SACPolicy._predict:
            return network.actor.get_action_dist_params(seen)[0].tanh()
        return network._predict(seen, deterministic=True)

    def _head(self, seen: Observations) -> th.Tensor:
        network: Any = self.network
        features = BasePolicy.extract_features(network, seen, network.pi_features_extractor)
        return network.action_net(network.mlp_extractor.forward_actor(features))

    def _bounded(self, actions: th.Tensor) -> th.Tensor:
        space = self.network.action_space
        if not isinstance(space, spaces.Box):
            return actions
        if len(space.shape) != 1:
            actions = actions.reshape(-1, *space.shape)
        low, high = space.low.astype(float), space.high.astype(float)
        if not self.network.squash_output:
            if np.ptp(low) == np.ptp(high) == 0:
                return actions.clamp(low.min(), high.max())
            return actions.maximum(_constant(low)).minimum(_constant(high))
        if (low == -1).all() and (high == 1).all():
            return actions
        return actions * _constant((high - low) / 2) + _constant((high + low) / 2)


def _constant(values: np.ndarray) -> th.Tensor:
    return th.tensor(values, dtype=th.float32)
