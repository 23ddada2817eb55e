"""`RobustPPO`, set up to improve a trained policy without wrecking it."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.logger import Logger

from robust_agents.deep.ppo.adversary import calmed
from robust_agents.deep.ppo.agent import CALM_EPISODES, RobustPPO
from robust_agents.deep.ppo.training_env import for_the_critic
from robust_agents.finetuning.network import TorchNetwork
from robust_agents.finetuning.policy import AnchoredPolicy, exploring_temperature
from robust_agents.sb3.lane_vec_env import LaneVecEnv

STEPS_IN_AN_UPDATE, EPOCHS, BATCH = 4096, 2, 1024
LEAST_RATE, MOST_RATE, RATE_FACTOR = 1e-6, 1e-3, 1.3
TARGET_DIVERGENCE = 0.005  # the mean through one update, which ends near twice that
CRITIC_ALONE, MOST_CRITIC_ALONE = 0.2, 60_000  # a share of the steps, and a count
CALM_SHIFTS = 0.2  # each parameter's chance to move in a calm episode
AVERAGING = 0.95  # of the weights, over updates, which removes the jitter of the last few
FAILURE_COST = 1.0  # of an episode that ends in failure, in usual discounted returns
PROBING_UPDATES = 2  # as many steps as these have show the original's usual outputs and rewards


class Tuning(NamedTuple):
    """The settings of PPO that depend on the kind of simulator.

    Attributes:
        noise: The standard deviation on each action at first. It is empty for discrete actions.
        last_noise: The share of that which is left at the end.
        discount: For each step.
        trace_decay: The lambda of the generalised advantages.
        radius: The adversary's, as a KL divergence.
    """

    noise: np.ndarray
    last_noise: float
    discount: float
    trace_decay: float
    radius: float

    def noise_at(self, left: float) -> np.ndarray:
        """With this share of the training to come. It fades over the second half."""
        return self.noise * np.interp(left, [0, 0.5], [self.last_noise, 1])


class RepairEnv(LaneVecEnv):
    """The lanes that a repair trains in.

    Attributes:
        failure_cost: Comes off the reward that ends an episode for good, if that episode failed.
    """

    tuning: Tuning
    failure_cost = 0.0


class FineTuner(RobustPPO):
    """Trains `network` in place. All calls of `learn` together take `total_timesteps`.

    Attributes:
        average: The network to score and keep.
        ent_coef: A factor on the pull toward the original.
    """

    policy: AnchoredPolicy
    _warm_up_until = 0.0

    def __init__(
        self, network: TorchNetwork, env: RepairEnv, total_timesteps: int, seed: int
    ) -> None:
        tuning = self._tuning = env.tuning
        outputs, rewards = _probe(network, env, seed)
        env.failure_cost = FAILURE_COST * np.abs(rewards).mean() / (1 - tuning.discount)
        nominal = np.array([span.share_below(span.nominal) for span in env.spans])
        actor = {
            "network": network,
            "temperature": 1.0 if len(tuning.noise) else exploring_temperature(outputs),
            "nominal": for_the_critic(nominal),
        }
        super().__init__(
            AnchoredPolicy,
            env,
            n_steps=STEPS_IN_AN_UPDATE // env.num_envs,
            batch_size=BATCH,
            gamma=tuning.discount,
            gae_lambda=tuning.trace_decay,
            ent_coef=1.0,
            max_grad_norm=np.inf,  # its optimizer clips
            policy_kwargs=actor,
            seed=seed,
            device="cpu",
            radius=tuning.radius,
            divergence="kl",
            history=0,
            caution=0,
            compiled=False,
            keep_best=False,
        )
        self.set_logger(Logger(None, []))
        self._network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self._whole = total_timesteps
        self._critic_alone_for = min(CRITIC_ALONE * total_timesteps, MOST_CRITIC_ALONE)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        super()._update_current_progress_remaining(num_timesteps, self._whole)

    def _draw(self) -> np.ndarray:
        """Some episodes are calm however few the parameters, or the gait would drift."""
        if self._rng.random() < CALM_EPISODES:
            return calmed(self._rng.random(len(self.ranges)), self._spans, CALM_SHIFTS, self._rng)
        return self._adversary.draw(self._rng)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        if isinstance(self.action_space, spaces.Box):
            noise = self._tuning.noise_at(self._current_progress_remaining)
            self.policy.log_std.copy_(th.from_numpy(np.log(noise)))
        return super().collect_rollouts(*args, **kwargs)

    def train(self) -> None:
        """An untrained critic would wreck the actor, so it learns alone at first."""
        is_alone = self._critic_alone_for > 0
        self._critic_alone_for -= STEPS_IN_AN_UPDATE
        self._network.requires_grad_(not is_alone)
        self.n_epochs = 2 * EPOCHS if is_alone else EPOCHS
        super().train()
        if not is_alone:
            self._adapt_rate(self.logger.name_to_value["train/approx_kl"])
            pairs = zip(self.average.parameters(), self._network.parameters(), strict=True)
            for mean, weight in pairs:
                mean.lerp_(weight.detach(), 1 - AVERAGING)

    def _update_learning_rate(self, optimizers: Any) -> None:
        """The critic's rate stays, and the actor's adapts."""

    def _adapt_rate(self, divergence: float) -> None:
        """Toward a target for the change in the policy, which shrinks near the end."""
        target = TARGET_DIVERGENCE * min(1, 0.2 + 2 * self._current_progress_remaining)
        actor = self.policy.optimizer.param_groups[0]
        if divergence > 1.5 * target:
            actor["lr"] = max(actor["lr"] / RATE_FACTOR, LEAST_RATE)
        elif divergence < target / 1.5:
            actor["lr"] = min(actor["lr"] * RATE_FACTOR, MOST_RATE)

    def state(self) -> dict[str, Any]:
        """All that training changes, as tensors and numbers."""
        spread, adversary = self._spread, self._adversary
        return {
            "network": self._network.state_dict(),
            "average": self.average.state_dict(),
            "anchor": self.ent_coef,
            "critic": {
                "layers": self.policy.critic.state_dict(),
                "alone_for": self._critic_alone_for,
                "spread": [float(spread.mean), float(spread.var), float(spread.count)],
            },
            "adam": self.policy.optimizer.state_dict(),
            "episodes": [th.from_numpy(adversary.first), th.from_numpy(adversary.recent)],
        }

    def restore(self, state: dict[str, Any], timesteps: int) -> None:
        """A critic of an older kind starts afresh. Formats 1 and 2 have one, and no `adam`."""
        self.num_timesteps, self.ent_coef = timesteps, state["anchor"]
        self._network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        own = self.policy.critic.state_dict()
        if "adam" in state and _shapes(state["critic"]["layers"]) == _shapes(own):
            critic, spread, adversary = state["critic"], self._spread, self._adversary
            self.policy.critic.load_state_dict(critic["layers"])
            self.policy.optimizer.load_state_dict(state["adam"])
            self._critic_alone_for = critic["alone_for"]
            spread.mean, spread.var, spread.count = np.array(critic["spread"])
            adversary.first, adversary.recent = (each.numpy() for each in state["episodes"])


def _shapes(weights: dict[str, th.Tensor]) -> dict[str, th.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


@th.no_grad()
def _probe(network: TorchNetwork, env: RepairEnv, seed: int) -> tuple[th.Tensor, np.ndarray]:
    """The network's outputs and rewards over some steps with no exploration."""
    env.seed(seed)
    observations, outputs, rewards = env.reset(), [], []
    for _ in range(PROBING_UPDATES * STEPS_IN_AN_UPDATE // env.num_envs):
        outputs.append(network(th.as_tensor(observations)))
        actions = outputs[-1] if len(env.tuning.noise) else outputs[-1].argmax(dim=1)
        observations, earned, *_ = env.step(actions.numpy())
        rewards.append(earned)
    return th.cat(outputs), np.array(rewards)
