"""One RFL-TV update on autograd."""

from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents.deep.base import Update, move_target, not_finite
from robust_agents.deep.rfltv.backups import Transitions
from robust_agents.deep.rfltv.policies import RFLTVPolicy


class Settings(NamedTuple):
    radius: float
    gamma: float
    max_grad_norm: float
    tau: float  # of the Polyak step that ends the update; 0 for none
    ceiling: float  # on the next state's values


class Stats(NamedTuple):
    loss: float
    dual_loss: float
    mean_q: float
    mean_g: float
    lowest_q: float
    lowest_reward: float


def check_one_step(n_steps: object) -> None:
    if n_steps != 1:
        raise ValueError(
            f"n_steps must be 1, got {n_steps}: an n-step return would let the adversary act only "
            "once in n steps, which is a different problem."
        )


def check_discounting(buffer: ReplayBuffer) -> None:
    """For a buffer whose samples come with discounts, as those of n-step returns do."""
    check_one_step(getattr(buffer, "n_steps", "samples with their own discounts"))


class AutogradUpdate(Update):
    """The update for any policy, device, optimizer and backup."""

    def __init__(self, policy: RFLTVPolicy) -> None:
        self.policy = policy

    def from_buffer(
        self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, settings: Settings
    ) -> Stats:
        """Take one step on the dual network, then one on the critics, from a replay sample."""
        data = buffer.sample(size, env=normalizer)
        if data.discounts is not None:
            check_discounting(buffer)
        policy, backup = self.policy, self.policy.q_net.backup
        radius, gamma, max_grad_norm, tau, ceiling = settings
        policy.set_training_mode(True)

        def taken(values: th.Tensor) -> th.Tensor:
            return values.gather(-1, data.actions.long().expand(*values.shape[:-1], 1))[..., 0]

        def target_critic(observations: Any) -> th.Tensor:
            return policy.q_net_target.combined(observations).clamp(max=ceiling)

        with th.no_grad():
            next_q = target_critic(data.next_observations)
        batch = Transitions(
            reward=data.rewards[:, 0],
            discount=gamma * (1 - data.dones[:, 0]),
            next_q=next_q,
            gamma=gamma,
            observation=data.observations,
            action=data.actions[:, 0].long(),
            next_observation=data.next_observations,
            target_critic=target_critic,
        )
        q1, q2 = map(taken, policy.q_net.both(data.observations))
        q = backup.combine(q1, q2).detach()

        g = backup.dual(taken(policy.dual_net(data.observations)), q)
        dual_loss = backup.dual_loss(g, batch, radius).mean()
        _descend(policy.dual_optimizer, dual_loss, max_grad_norm, "dual")

        with th.no_grad():
            if backup.uses_updated_dual:
                g = backup.dual(taken(policy.dual_net(data.observations)), q)
            target = backup.target(g, batch, radius).detach()
        loss = ((q1 - target) ** 2 + (q2 - target) ** 2).mean()
        _descend(policy.optimizer, loss, max_grad_norm, "critic")

        if tau:
            self.move_target(tau)
        self.observe_fit(q, target)
        stats = (loss, dual_loss, q.mean(), g.mean(), q.min(), batch.reward.min())
        return Stats(*th.stack(stats).tolist())

    def move_target(self, tau: float) -> None:
        move_target(self.policy.q_net, self.policy.q_net_target, tau)

    def greedy(self, observations: Any) -> np.ndarray:
        """The best action for each of a batch of observations."""
        return self.policy.predict(observations, deterministic=True)[0]

    def observe_fit(self, q: th.Tensor, target: th.Tensor) -> None:
        """A hook for agents that track how well the critics fit."""


def _descend(optimizer: th.optim.Optimizer, loss: th.Tensor, max_norm: float, which: str) -> None:
    optimizer.zero_grad()
    loss.backward()
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    norm = th.nn.utils.clip_grad_norm_(parameters, max_norm)
    if not th.isfinite(loss + norm):
        raise not_finite(which)
    optimizer.step()
