"""The compiled updates, behind the interface of the autograd ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from robust_agents.deep.base import not_finite
from robust_agents.deep.engine import adam, mlp
from robust_agents.deep.engine.matmul import padded
from robust_agents.deep.engine.memory import Flat, aligned
from robust_agents.deep.engine.replay import Flattener, Sampler
from robust_agents.deep.engine.watch import Watched
from robust_agents.deep.rfltv import kernels
from robust_agents.deep.rfltv.backups import (
    ActionBackup,
    Backup,
    FailStateBackup,
    MixtureBackup,
    SlackBackup,
)
from robust_agents.deep.rfltv.candidates import CandidateUpdate
from robust_agents.deep.rfltv.policies import RFLTVPolicy
from robust_agents.deep.rfltv.update import AutogradUpdate, Settings, Stats, check_discounting
from robust_gym.core.jit import kernel


class CompiledUpdate(Watched, AutogradUpdate):
    """The update for policies with no `eligibility.obstacles`."""

    candidates = 1

    def __init__(self, policy: RFLTVPolicy) -> None:
        super().__init__(policy)
        self._kind, self._given = _describe(policy.q_net.backup)
        self._features = Flattener(policy)
        self._sampler: Sampler | None = None
        self._bind()
        self._start_watching(policy, [policy.optimizer, policy.dual_optimizer])

    def _bind(self) -> None:
        policy = self.policy
        self._critics = Flat(policy.q_net.parameters(), policy.optimizer)
        self._dual = Flat(policy.dual_net.parameters(), policy.dual_optimizer)
        self._nets = kernels.Networks(
            critics=self._critics.array,
            critic_steps=self._critics.steps,
            dual=self._dual.array,
            dual_steps=self._dual.steps,
            target=Flat(policy.q_net_target.parameters()).array[adam.WEIGHTS],
            twins=self._critics.layout([_linear(policy.q_net.first), _linear(policy.q_net.second)]),
            dual_layers=self._dual.layout([_linear(policy.dual_net)])[0],
        )
        self._n_units = max(
            mlp.count_units(self._nets.twins), mlp.count_units(self._nets.dual_layers)
        )
        self._n_actions = int(self._nets.dual_layers[-1, mlp.OUTPUTS])

    def _allocate(self, size: int) -> Sampler:
        sampler, units = Sampler(self.policy, size), (self._n_units, padded(size))
        self._batch = kernels.UpdateInputs(
            x=sampler.batch.x,
            next_x=sampler.batch.next_x,
            action=np.zeros(size, np.int64),
            reward=sampler.batch.reward,
            done=sampler.batch.done,
            prior=aligned(self.candidates, self._n_actions, size),
            next_prior=aligned(self.candidates, self._n_actions, size),
        )
        self._work = kernels.Work(
            units=aligned(self.candidates, *units),
            spare=aligned(*units),
            errors=aligned(*units),
            rows=aligned(6, self.candidates, size),
        )
        return sampler

    def from_buffer(
        self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, settings: Settings
    ) -> Stats:
        if self._sampler is None or self._sampler.size != size:
            self._sampler = self._allocate(size)
        self._sampler.draw(buffer, normalizer)
        if self._sampler.discounts is not None:
            check_discounting(buffer)
        sampled = self._sampler.batch.action
        if not kernels.read_actions(sampled, self._n_actions, self._batch.action):
            raise ValueError(
                f"The replay buffer holds an action outside {self.policy.action_space}"
            )
        return self._run(settings)

    def _run(self, settings: Settings) -> Stats:
        status, stats = kernels.update(
            nets=self._nets,
            batch=self._batch,
            work=self._work,
            kind=self._kind,
            given=self._given,
            settings=(*settings,),
            critic_options=self._critics.options(),
            dual_options=self._dual.options(),
        )
        if status != kernels.DONE:
            raise not_finite("dual" if status == kernels.DUAL_NOT_FINITE else "critic")
        return Stats(*stats)

    def move_target(self, tau: float) -> None:
        adam.polyak(self._nets.critics[adam.WEIGHTS], self._nets.target, float(tau))

    def greedy(self, observations: Any) -> np.ndarray:
        x = self._features.columns(observations)
        units = np.empty((self._n_units, x.shape[1]), np.float32)
        actions = np.empty(len(observations), np.int64)
        weights = self._nets.critics[adam.WEIGHTS]
        kernels.greedy(weights, self._nets.twins, self._kind, x, units, actions)
        return actions


def _linear(network: Any) -> Sequence[nn.Module]:
    """The linear layers of one of SB3's Q-networks."""
    return network.q_net[::2]


def _describe(backup: Backup) -> tuple[int, float]:
    """A backup as the kernels take it: its kind, and its one setting."""
    match backup:
        case MixtureBackup():
            return kernels.MIXTURE, 0.0
        case ActionBackup():
            return kernels.ACTION, 0.0
        case FailStateBackup():
            return kernels.FAIL_STATE, float(backup.fail_value)
        case SlackBackup():
            return kernels.SLACK, float(backup.slack)
    raise ValueError(f"There is no kernel for the backup {backup!r}")


@kernel(views=True)
def _add(values: np.ndarray, out: np.ndarray) -> None:
    """`values` may be padded."""
    for a, b in np.ndindex(out.shape):
        out[a, b] += values[a, b]


@kernel(views=True)
def _priors(
    weights: np.ndarray, net: np.ndarray, x: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    out[:] = 0
    for k in range(len(out)):
        mlp.forward(weights, net, k, x, units)
        _add(mlp.outputs(units, net[-1]), out[k])


@kernel(views=True)
def _add_critics(
    weights: np.ndarray,
    twins: np.ndarray,
    kind: int,
    x: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    for k in range(len(out)):
        _add(kernels.values(weights, twins, kind, k, x, units), out[k])


class CompiledCandidateUpdate(CompiledUpdate, CandidateUpdate):
    """For `OptimisticRFLTV`: the same kernels, and the candidates' priors."""

    def _bind(self) -> None:
        super()._bind()
        self.candidates = self.policy.n_candidates
        self._prior = _bind_prior(self.policy.q_net.prior)
        self._target_prior = _bind_prior(self.policy.q_net_target.prior)

    def _run(self, settings: Settings) -> Stats:
        batch, work = self._batch, self._work
        _priors(*self._prior, batch.x, work.spare, batch.prior)
        _priors(*self._target_prior, batch.next_x, work.spare, batch.next_prior)
        stats = super()._run(settings)
        self.observe_fit(
            th.from_numpy(work.rows[kernels.Q]), th.from_numpy(work.rows[kernels.TARGET])
        )
        return stats

    def candidate_values(self, observations: Any) -> np.ndarray:
        x = self._features.columns(observations)
        units = np.empty((self._n_units, x.shape[1]), np.float32)
        values = np.empty((self.candidates, self._n_actions, len(observations)), np.float32)
        _priors(*self._prior, x, units, values)
        weights = self._nets.critics[adam.WEIGHTS]
        _add_critics(weights, self._nets.twins, self._kind, x, units, values)
        return values.transpose(0, 2, 1)

    def greedy(self, observations: Any) -> np.ndarray:
        return self.candidate_values(observations).mean(axis=0).argmax(axis=-1)


def _bind_prior(prior: nn.Module) -> tuple[np.ndarray, np.ndarray]:
    """Its weights and its table of layers."""
    flat = Flat(prior.buffers())
    return flat.array[adam.WEIGHTS], flat.layout([_linear(prior)])[0]
