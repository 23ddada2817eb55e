"""One update of RobustSAC, on autograd. It is SAC's, but for `expectile_loss`."""

from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.sac.policies import SACPolicy

from robust_agents.deep.base import Update, move_target, not_finite


class Settings(NamedTuple):
    radius: float
    gamma: float
    tau: float  # 0 leaves the targets where they are
    target_entropy: float
    ent_coef: float  # unless it is learned


class Stats(NamedTuple):
    ent_coef: float
    ent_coef_loss: float
    critic_loss: float
    actor_loss: float


class Temperature(NamedTuple):
    """The log of a learned entropy coefficient, which SAC keeps outside its policy."""

    log: th.Tensor
    optimizer: th.optim.Optimizer


def expectile_loss(q: th.Tensor, target: th.Tensor, radius: float) -> th.Tensor:
    """Least where `q` is the worst mean of `target` under weights within `1 ± radius`."""
    error = q - target
    return (th.where(error > 0, 1 + radius, 1 - radius) * error**2).mean()


class AutogradUpdate(Update):
    def __init__(self, policy: SACPolicy, temperature: Temperature | None) -> None:
        self.policy, self.temperature = policy, temperature

    def from_buffer(
        self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, settings: Settings
    ) -> Stats:
        self.policy.set_training_mode(True)
        batch = buffer.sample(size, env=normalizer)
        actor, critic = self.policy.actor, self.policy.critic
        if not (_is_finite(batch.observations) and _is_finite(batch.next_observations)):
            raise not_finite("critic")
        if actor.use_sde:
            actor.reset_noise()
        actions, log_prob = actor.action_log_prob(batch.observations)

        ent_coef, ent_coef_loss = settings.ent_coef, 0.0
        if self.temperature:
            ent_coef = self.temperature.log.exp().item()
            loss = -self.temperature.log * (log_prob.detach() + settings.target_entropy).mean()
            ent_coef_loss = _descend(self.temperature.optimizer, loss.sum(), "entropy")

        target = self._target(batch, settings.gamma, ent_coef)
        values = critic(batch.observations, batch.actions)
        losses = th.stack([expectile_loss(q, target, settings.radius) for q in values])
        critic_loss = _descend(critic.optimizer, losses.sum() / 2, "critic")

        loss = (ent_coef * log_prob - _lowest(critic(batch.observations, actions))).mean()
        actor_loss = _descend(actor.optimizer, loss, "actor")

        if settings.tau:
            move_target(critic, self.policy.critic_target, settings.tau)
        return Stats(ent_coef, ent_coef_loss, critic_loss, actor_loss)

    @th.no_grad()
    def _target(self, batch: ReplayBufferSamples, gamma: float, ent_coef: float) -> th.Tensor:
        actions, log_prob = self.policy.actor.action_log_prob(batch.next_observations)
        value = _lowest(self.policy.critic_target(batch.next_observations, actions))
        soft_value = (value - ent_coef * log_prob)[:, None]
        discounts = gamma if batch.discounts is None else batch.discounts
        return batch.rewards + (1 - batch.dones) * discounts * soft_value

    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        """Actions scaled to [-1, 1]."""
        actions, _ = self.policy.predict(observations, deterministic=deterministic)
        return self.policy.scale_action(actions)


def _lowest(values: tuple[th.Tensor, ...]) -> th.Tensor:
    return th.cat(values, dim=1).min(dim=1).values


def _is_finite(observations: Any) -> bool:
    parts = observations.values() if isinstance(observations, dict) else [observations]
    return all(part.isfinite().all() for part in parts)


def _descend(optimizer: th.optim.Optimizer, loss: th.Tensor, name: str) -> float:
    optimizer.zero_grad()
    loss.backward()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    sums = [weight.grad.sum() for weight in weights if weight.grad is not None]
    if not th.stack([loss.detach(), *sums]).isfinite().all():
        raise not_finite(name)
    optimizer.step()
    return loss.item()
