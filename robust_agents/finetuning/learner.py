"""PPO (Schulman et al., 2017), changed so that it improves a policy without wrecking it.

SB3's own does not serve, since all that makes it would be replaced: here the critic has inputs of
its own and learns alone at first, the noise is not learned, the step size follows the change in the
policy, and the policy is held near the original.
"""

import copy
from typing import Any

import torch as th

from robust_agents.finetuning.critic import Critic
from robust_agents.finetuning.exploring import Exploration
from robust_agents.finetuning.lanes import Tuning
from robust_agents.finetuning.network import TorchNetwork
from robust_agents.finetuning.rollouts import Rollout

EPOCHS, BATCH, CLIP = 2, 1024, 0.2
FIRST_RATE, LEAST_RATE, MOST_RATE, CRITICS_RATE = 1e-5, 1e-6, 1e-3, 1e-3
TARGET_DIVERGENCE = 0.01  # of one update
FAILURE_COST = 1.0  # of an episode that ends in failure, in usual discounted returns
ANCHOR, CALM_ANCHOR = 0.001, 0.005  # on the divergence from the original
AVERAGING = 0.95  # of the weights, over updates, which removes the jitter of the last few


class PPOLearner:
    """Everything that training changes.

    Attributes:
        average: The network to score and keep.
        anchor: A factor on the pull toward the original.
    """

    def __init__(
        self, network: TorchNetwork, noise: Exploration, tuning: Tuning, first: Rollout
    ) -> None:
        self._original = copy.deepcopy(network).requires_grad_(False)
        self.network, self.average = network, copy.deepcopy(self._original)
        self._noise, self._discount = noise, tuning.discount
        self._carry = tuning.discount * tuning.trace_decay
        self._critic = Critic(first.known.flatten(0, 1))
        self._reward_scale = (1 - tuning.discount) / max(float(first.rewards.abs().mean()), 1e-8)
        self._actors_adam = th.optim.Adam(network.parameters(), FIRST_RATE)
        self._critics_adam = th.optim.Adam(self._critic.parameters(), CRITICS_RATE)
        self.anchor = 1.0

    def update(
        self, rollout: Rollout, generator: th.Generator, critic_alone: bool, left: float
    ) -> None:
        """`left` is the share of the training that is still to come. Steps shrink with it."""
        advantages, returns = self._advantages(rollout)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        steps = Rollout(*(each.flatten(0, 1) for each in rollout))
        with th.no_grad():
            originals = None if critic_alone else self._original(steps.observations)
        for _ in range(EPOCHS * (1 + critic_alone)):
            for batch in th.randperm(len(returns), generator=generator).split(BATCH):
                error = self._critic(steps.known[batch]) - returns[batch]
                _descend(self._critics_adam, error.square().mean())
                if originals is not None:
                    chosen = Rollout(*(each[batch] for each in steps))
                    divergence = self._improve(chosen, advantages[batch], originals[batch])
        if originals is not None:
            self._adapt_rate(divergence / (TARGET_DIVERGENCE * min(1, 0.2 + 2 * left)))
            for mean, weight in zip(
                self.average.parameters(), self.network.parameters(), strict=True
            ):
                mean.lerp_(weight.detach(), 1 - AVERAGING)

    @th.no_grad()
    def _advantages(self, rollout: Rollout) -> tuple[th.Tensor, th.Tensor]:
        """Generalised advantages, and the critic's targets; both flat."""
        values = self._critic(rollout.known.flatten(0, 1)).view_as(rollout.rewards)
        after = th.cat([values[1:], self._critic(rollout.known_after[-1])[None]])
        after[rollout.is_over] = self._critic(rollout.known_after[rollout.is_over])
        rewards = self._reward_scale * rollout.rewards - FAILURE_COST * rollout.has_failed
        advantages = rewards + self._discount * th.where(rollout.is_terminal, 0, after) - values
        for step in reversed(range(len(advantages) - 1)):
            advantages[step] += self._carry * ~rollout.is_over[step] * advantages[step + 1]
        return advantages.flatten(), (advantages + values).flatten()

    def _improve(self, steps: Rollout, advantages: th.Tensor, originals: th.Tensor) -> float:
        """One step on the clipped objective. Returns how far the policy had moved before it."""
        noise, outputs = self._noise, self.network(steps.observations)
        gain = noise.log_chance(outputs, steps.actions) - noise.log_chance(
            steps.outputs, steps.actions
        )
        ratio = gain.clamp(max=10).exp()
        objective = th.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
        pull = self.anchor * th.where(steps.is_calm, CALM_ANCHOR, ANCHOR)
        _descend(
            self._actors_adam, (pull * noise.divergence(originals, outputs) - objective).mean()
        )
        return float(noise.divergence(steps.outputs, outputs.detach()).mean())

    def _adapt_rate(self, excess: float) -> None:
        group = self._actors_adam.param_groups[0]
        factor = 1 / 1.3 if excess > 1.5 else 1.3 if excess < 1 / 1.5 else 1
        group["lr"] = min(max(group["lr"] * factor, LEAST_RATE), MOST_RATE)

    def _parts(self) -> dict[str, th.nn.Module | th.optim.Optimizer]:
        return {
            "network": self.network,
            "average": self.average,
            "critic": self._critic,
            "actors_adam": self._actors_adam,
            "critics_adam": self._critics_adam,
        }

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "anchor": self.anchor
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.anchor = state["anchor"]


def _descend(optimizer: th.optim.Optimizer, loss: th.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    th.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
