"""The compiled update, behind the interface of the autograd one."""

import math
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from robust_agents.deep.base import not_finite
from robust_agents.deep.engine import adam, mlp
from robust_agents.deep.engine.matmul import padded
from robust_agents.deep.engine.memory import Flat, aligned
from robust_agents.deep.engine.replay import Flattener, Sampler
from robust_agents.deep.engine.watch import Watched
from robust_agents.deep.sac import kernels
from robust_agents.deep.sac.update import AutogradUpdate, Settings, Stats, Temperature
from robust_agents.deep.standardize import CLIP, Standardize

_LOSSES = {
    kernels.ENTROPY_NOT_FINITE: "entropy",
    kernels.CRITIC_NOT_FINITE: "critic",
    kernels.ACTOR_NOT_FINITE: "actor",
}


class CompiledUpdate(Watched, AutogradUpdate):
    """For policies with no `eligibility.obstacles`. It draws the noise that autograd would."""

    def __init__(self, policy: SACPolicy, temperature: Temperature | None) -> None:
        super().__init__(policy, temperature)
        self._features = Flattener(policy)
        self._sampler: Sampler | None = None
        self._dimensions = get_action_dim(policy.action_space)
        self._bind()
        networks = policy.actor, policy.critic, policy.critic_target
        self._scalings = tuple(self._scaling(each.features_extractor) for each in networks)
        optimizers = [policy.actor.optimizer, policy.critic.optimizer]
        self._start_watching(policy, optimizers + ([temperature.optimizer] if temperature else []))

    def _bind(self) -> None:
        actor, critic, temperature = self.policy.actor, self.policy.critic, self.temperature
        mu, log_std = actor.get_submodule("mu"), actor.get_submodule("log_std")
        heads: list[Any] = [mu.weight, log_std.weight, mu.bias, log_std.bias]
        actor_flat = Flat([*actor.latent_pi.parameters(), *heads], actor.optimizer, heads[1::2])
        (actor_layers,) = actor_flat.layout([[*actor.latent_pi, mu][::2]])
        actor_layers[-1, mlp.OUTPUTS] *= 2
        critics = Flat(critic.parameters(), critic.optimizer)
        learned = Flat([temperature.log], temperature.optimizer) if temperature else None
        self._flats = actor_flat, critics, learned or critics
        self._nets = kernels.Networks(
            actor=actor_flat.array,
            actor_steps=actor_flat.steps,
            actor_layers=actor_layers,
            critics=critics.array,
            critic_steps=critics.steps,
            critic_layers=critics.layout([[*q.children()][::2] for q in critic.q_networks]),
            target=Flat(self.policy.critic_target.parameters()).array[adam.WEIGHTS],
            temperature=learned.array if learned else aligned(4, 1),
            temperature_steps=learned.steps if learned else aligned(0),
        )
        self._actor_units = mlp.count_units(actor_layers)

    def _scaling(self, extractor: nn.Module) -> kernels.Scaling:
        if isinstance(extractor, Standardize):
            return extractor.mean.numpy(), extractor.factor.numpy(), CLIP
        return aligned(self._features.size), aligned(self._features.size) + 1, math.inf

    def _allocate(self, size: int) -> Sampler:
        features, dimensions, width = self._features.size, self._dimensions, padded(size)
        units = mlp.count_units(self._nets.critic_layers)
        self._work = kernels.Work(
            noise=aligned(2, size, dimensions),
            discounts=aligned(size),
            x=aligned(features, width),
            xa=aligned(features + dimensions, width),
            actions=aligned(dimensions, width),
            slopes=aligned(2, dimensions, width),
            actor_units=aligned(self._actor_units, width),
            actor_errors=aligned(self._actor_units, width),
            units=aligned(units, width),
            errors=aligned(units, width),
            log_prob=aligned(size),
            target=aligned(size),
        )
        self._noises = list(th.from_numpy(self._work.noise))
        return Sampler(self.policy, size)

    def from_buffer(
        self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, settings: Settings
    ) -> Stats:
        if self._sampler is None or self._sampler.size != size:
            self._sampler = self._allocate(size)
        self._sampler.draw(buffer, normalizer)
        discounts = self._sampler.discounts
        self._work.discounts[:] = settings.gamma if discounts is None else discounts
        for noise in self._noises:
            noise.normal_()
        status, stats = kernels.update(
            nets_=(*self._nets,),
            scalings=self._scalings,
            batch=(*self._sampler.batch,),
            work_=(*self._work,),
            settings=(*settings,),
            options=tuple(flat.options() for flat in self._flats),
        )
        if status != kernels.DONE:
            raise not_finite(_LOSSES[status])
        return Stats(*stats)

    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        x, shape = self._features.columns(observations), (len(observations), self._dimensions)
        actions = kernels.act(
            weights=self._nets.actor[adam.WEIGHTS],
            layers=self._nets.actor_layers,
            scaling=self._scalings[kernels.ACTOR],
            x=x,
            noise=np.zeros(shape, np.float32) if deterministic else th.randn(shape).numpy(),
            units=np.empty((self._actor_units, x.shape[1]), np.float32),
        )
        return actions.reshape(-1, *self.policy.action_space.shape or ())
