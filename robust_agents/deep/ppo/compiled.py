"""SB3's `PPO.train` and its exploration, on the engine's kernels. Arrays have the batch last."""

import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.policies import BaseModel

from robust_agents.deep.base import not_finite
from robust_agents.deep.engine import adam, mlp
from robust_agents.deep.engine.matmul import padded
from robust_agents.deep.engine.memory import Flat, aligned
from robust_agents.deep.engine.watch import Watched
from robust_agents.deep.ppo.eligibility import has_elu
from robust_agents.deep.ppo.policies import RobustPPOPolicy

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Settings(NamedTuple):
    batch_size: int
    n_epochs: int
    clip_range: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    normalize_advantage: bool


class Steps(NamedTuple):
    """Of a rollout or a minibatch. Each has a row for each step."""

    features: np.ndarray  # the critic's inputs, which begin with the actor's
    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class Network:
    """One MLP within the flat weights, and the arrays that its passes work in."""

    def __init__(self, flat: Flat, layers: list[Any]) -> None:
        self._memory, (self._layout,) = flat.array, flat.layout([layers[::2]])
        self._elu, self._size = has_elu(layers), 0

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """From `(batch, at least its inputs)` to `(outputs, batch)`."""
        size, width = len(inputs), self._layout[0, mlp.INPUTS]
        if size != self._size:
            self._size, self._inputs = size, aligned(width, padded(size))
            self._units, self._errors = aligned(2, mlp.count_units(self._layout), padded(size))
        self._inputs[:, :size] = inputs[:, :width].T
        weights = self._memory[adam.WEIGHTS]
        mlp.forward(weights, self._layout, 0, self._inputs, self._units, self._elu)
        return self._units[self._layout[-1, mlp.UNIT] :, :size]

    def backward(self, slopes: np.ndarray) -> None:
        """`slopes` is the loss's derivative by the outputs of the last `forward`."""
        self._errors[self._layout[-1, mlp.UNIT] :, : self._size] = slopes
        weights, gradient = self._memory[adam.WEIGHTS], self._memory[adam.GRADIENT]
        arrays = self._inputs, self._units, self._errors
        mlp.backward(weights, gradient, self._layout, 0, *arrays, self._elu)


class Fit(NamedTuple):
    """How well a distribution explains some actions, with derivatives by the actor's outputs."""

    log_prob: np.ndarray
    log_prob_slopes: np.ndarray
    entropy: float
    entropy_slopes: np.ndarray | float


def gaussian_fit(means: np.ndarray, log_std: np.ndarray, actions: np.ndarray) -> Fit:
    precision = np.exp(-2 * log_std)[:, None]
    gaps = actions.T - means
    constant = float(log_std.sum()) + len(log_std) * HALF_LOG_TWO_PI
    log_prob = -(gaps * gaps * precision).sum(axis=0) / 2 - constant
    return Fit(log_prob, gaps * precision, constant + len(log_std) / 2, 0.0)


def categorical_fit(logits: np.ndarray, actions: np.ndarray) -> Fit:
    logs = logits - logits.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    chances, is_taken = np.exp(logs), np.arange(len(logs))[:, None] == actions.T
    entropies = -(chances * logs).sum(axis=0)
    log_prob = (logs * is_taken).sum(axis=0)
    return Fit(log_prob, is_taken - chances, entropies.mean(), -chances * (logs + entropies))


class CompiledUpdate(Watched):
    """For policies that `eligibility.why_not` passes. It draws the batches that SB3 would."""

    def __init__(self, policy: RobustPPOPolicy) -> None:
        self._policy, hidden = policy, policy.mlp_extractor
        self._flat = Flat(policy.parameters(), policy.optimizer)
        self._actor = Network(self._flat, [*hidden.policy_net, policy.action_net])
        self._critic = Network(self._flat, [*hidden.value_net, policy.value_net])
        self._log_std: Any = getattr(policy, "log_std", None)
        self._start_watching(policy, [policy.optimizer])

    def explore(self, seen: dict[str, th.Tensor]) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """The policy's `forward`: actions, values and log probabilities, from the same draws."""
        features = self._features(seen)
        outputs = self._actor.forward(features)
        if self._log_std is None:
            actions = th.multinomial(th.from_numpy(outputs.T).softmax(dim=1), 1, True).numpy()
            fit = categorical_fit(outputs, actions)
        else:
            log_std = self._log_std.detach().numpy()
            actions = outputs.T + np.exp(log_std) * th.randn(outputs.T.shape).numpy()
            fit = gaussian_fit(outputs, log_std, actions)
        actions = actions.reshape(-1, *self._policy.action_space.shape or ())
        values = self._critic.forward(features).T.copy()
        return th.from_numpy(actions), th.from_numpy(values), th.from_numpy(fit.log_prob)

    def train(
        self, buffer: DictRolloutBuffer, settings: Settings, helper: Executor | None
    ) -> dict[str, float]:
        """Returns what SB3 logs. A `helper` runs the critic's passes, with the same results."""
        rollout, records = self._steps_of(buffer), []
        for _ in range(settings.n_epochs):
            order = np.random.permutation(len(rollout.returns))
            for start in range(0, len(order), settings.batch_size):
                rows = order[start : start + settings.batch_size]
                batch = Steps(*(each[rows] for each in rollout))
                records.append(self._descend(batch, settings, helper))
        return {name: float(np.mean([each[name] for each in records])) for name in records[0]}

    @th.no_grad()
    def _features(self, seen: dict[str, th.Tensor]) -> np.ndarray:
        policy = self._policy
        return BaseModel.extract_features(policy, seen, policy.vf_features_extractor).numpy()

    def _steps_of(self, buffer: DictRolloutBuffer) -> Steps:
        flat = buffer.swap_and_flatten
        seen = {key: th.from_numpy(flat(each)) for key, each in buffer.observations.items()}
        numbers = buffer.log_probs, buffer.advantages, buffer.returns
        actions = flat(buffer.actions).astype(np.float32)
        return Steps(self._features(seen), actions, *(flat(each)[:, 0] for each in numbers))

    def _descend(
        self, batch: Steps, settings: Settings, helper: Executor | None
    ) -> dict[str, float]:
        pending = helper and helper.submit(self._critics_gradient, batch, settings)
        record = self._actors_gradient(batch, settings)
        value_loss = pending.result() if pending else self._critics_gradient(batch, settings)
        loss = record["policy_gradient_loss"] + settings.ent_coef * record["entropy_loss"]
        loss += settings.vf_coef * value_loss
        flat = self._flat
        if not adam.descend(flat.array, flat.steps, flat.options(), loss, settings.max_grad_norm):
            raise not_finite("policy")
        return record | {"value_loss": value_loss, "loss": loss}

    def _critics_gradient(self, batch: Steps, settings: Settings) -> float:
        errors = self._critic.forward(batch.features)[0] - batch.returns
        self._critic.backward(2 * settings.vf_coef / len(errors) * errors)
        return float(np.square(errors).mean())

    def _actors_gradient(self, batch: Steps, settings: Settings) -> dict[str, float]:
        size, advantages, clip = len(batch.returns), batch.advantages, settings.clip_range
        if settings.normalize_advantage and size > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
        outputs = self._actor.forward(batch.features)
        if self._log_std is None:
            fit = categorical_fit(outputs, batch.actions)
        else:
            fit = gaussian_fit(outputs, self._log_std.detach().numpy(), batch.actions)
        log_ratio = fit.log_prob - batch.log_probs
        ratio = np.exp(log_ratio)
        free, clipped = advantages * ratio, advantages * ratio.clip(1 - clip, 1 + clip)
        by_log_prob = -free * (free <= clipped) / size
        by_entropy = -settings.ent_coef / size
        self._actor.backward(by_log_prob * fit.log_prob_slopes + by_entropy * fit.entropy_slopes)
        if self._log_std is not None:
            by_log_std = fit.log_prob_slopes * (batch.actions.T - outputs) - 1
            gradient = (by_log_std * by_log_prob).sum(axis=1) - settings.ent_coef
            self._log_std.grad.numpy()[:] = gradient
        return {
            "policy_gradient_loss": -float(np.minimum(free, clipped).mean()),
            "entropy_loss": -float(fit.entropy),
            "approx_kl": float((ratio - 1 - log_ratio).mean()),
            "clip_fraction": float((np.abs(ratio - 1) > clip).mean()),
        }
