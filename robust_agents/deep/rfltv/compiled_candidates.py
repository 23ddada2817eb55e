"""The compiled update for `OptimisticRFLTV`: the same kernels, and the candidates' priors."""

from typing import Any

import numpy as np
import torch as th

from robust_agents.deep.engine import adam
from robust_agents.deep.engine.memory import Flat
from robust_agents.deep.engine.mlp import forward, outputs
from robust_agents.deep.rfltv import kernels
from robust_agents.deep.rfltv.candidates import CandidateUpdate
from robust_agents.deep.rfltv.compiled import CompiledUpdate, linear
from robust_agents.deep.rfltv.update import Settings, Stats
from robust_gym.core.jit import kernel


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
        forward(weights, net, k, x, units)
        _add(outputs(units, net[-1]), out[k])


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
        _add_critics(
            self._nets.critics[adam.WEIGHTS], self._nets.twins, self._kind, x, units, values
        )
        return values.transpose(0, 2, 1)

    def greedy(self, observations: Any) -> np.ndarray:
        return self.candidate_values(observations).mean(axis=0).argmax(axis=-1)


def _bind_prior(prior: th.nn.Module) -> tuple[np.ndarray, np.ndarray]:
    """Its weights and its table of layers."""
    flat = Flat(prior.buffers())
    return flat.array[adam.WEIGHTS], flat.layout([linear(prior)])[0]
