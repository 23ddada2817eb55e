"""The compiled update for `OptimisticRFLTV`: the same kernels, and the candidates' priors."""

from typing import Any

import numpy as np
import torch as th

from robust_agents.deep.candidates import CandidateUpdate
from robust_agents.deep.compiled import adam, step
from robust_agents.deep.compiled.memory import Flat
from robust_agents.deep.compiled.mlp import forward, outputs
from robust_agents.deep.compiled.update import CompiledUpdate
from robust_agents.deep.update import Settings, Stats
from robust_gym._jit import kernel


@kernel(views=True)
def _priors(
    weights: np.ndarray, net: np.ndarray, x: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(out)):
        forward(weights, net, k, x, units)
        values = outputs(units, net[-1])
        for a, b in np.ndindex(out.shape[1:]):
            out[k, a, b] = values[a, b]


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
        values = step.values(weights, twins, kind, k, x, units)
        for a, b in np.ndindex(out.shape[1:]):
            out[k, a, b] += values[a, b]


class CompiledCandidateUpdate(CompiledUpdate, CandidateUpdate):
    def _bind(self) -> None:
        self.candidates, prior = self.policy.n_candidates, self.policy.q_net.prior
        super()._bind()
        flat = Flat(prior.buffers())
        self._flats.append(flat)
        self._prior = flat.array[0], flat.layout([prior])[0]

    def _add_priors(self, batch: step.Batch) -> None:
        _priors(*self._prior, batch.x, self._work.spare, batch.prior)
        _priors(*self._prior, batch.next_x, self._work.spare, batch.next_prior)

    def _run(self, arrays: tuple, rows: np.ndarray, envs: np.ndarray, settings: Settings) -> Stats:
        stats = super()._run(arrays, rows, envs, settings)
        self.observe_fit(*(th.from_numpy(self._work.rows[row]) for row in (step.Q, step.TARGET)))
        return stats

    def candidate_values(self, observations: Any) -> np.ndarray:
        self._prepare()
        x = self._columns(observations)
        units = np.empty((self._n_units, x.shape[1]), np.float32)
        values = np.empty((self.candidates, self._n_actions, len(observations)), np.float32)
        _priors(*self._prior, x, units, values)
        _add_critics(
            self._nets.critics[adam.WEIGHTS], self._nets.twins, self._kind, x, units, values
        )
        return values.transpose(0, 2, 1)
