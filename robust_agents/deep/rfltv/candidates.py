"""Several `(Q, g)` candidates as one batch of networks, and the confidence set among them."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from robust_agents.deep.rfltv.policies import CnnPolicy, MultiInputPolicy, RFLTVPolicy, TwinCritics
from robust_agents.deep.rfltv.update import AutogradUpdate
from robust_gym.core.predicting import Stacked

SMOOTHING = 0.05


class StackedLinear(nn.Module):
    """One linear layer per candidate: `(batch, in)` or `(K, batch, in)` to `(K, batch, out)`."""

    def __init__(self, candidates: int, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        bound = n_inputs**-0.5  # as `nn.Linear` starts
        self.weight = nn.Parameter(
            th.empty(candidates, n_outputs, n_inputs).uniform_(-bound, bound)
        )
        self.bias = nn.Parameter(th.empty(candidates, 1, n_outputs).uniform_(-bound, bound))

    def forward(self, x: th.Tensor) -> th.Tensor:
        weights = self.weight.transpose(1, 2)  # ONNX export lacks `mT`
        return th.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), weights)


class CandidateCritics(TwinCritics):
    """Twins with values `(K, batch, n_actions)`. Each candidate adds a frozen random prior."""

    def __init__(self, first: nn.Module, second: nn.Module, prior: nn.Module) -> None:
        super().__init__(first, second)
        self.prior: Any = prior
        for module in prior.modules():  # as buffers, no optimizer or Polyak step can move them
            for name, weight in list(module.named_parameters(recurse=False)):
                delattr(module, name)
                module.register_buffer(name, weight.detach())

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        prior = self.prior(obs)
        return self.first(obs) + prior, self.second(obs) + prior

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        """The candidates' mean, on which `predict` acts."""
        return self.combined(obs).mean(dim=0)


class CandidatePolicy(RFLTVPolicy):
    """Candidates share each network's features extractor, and nothing after it.

    Attributes:
        losses: `losses[i, j]` is the smoothed error of candidate `i` on candidate `j`'s target.
    """

    q_net: CandidateCritics
    q_net_target: CandidateCritics
    losses: th.Tensor

    def __init__(self, *args: Any, n_candidates: int = 10, **kwargs: Any) -> None:
        self.n_candidates = n_candidates
        super().__init__(*args, **kwargs)
        self.register_buffer("losses", th.zeros(n_candidates, n_candidates))

    def _make_network(self, net_arch: list[int]) -> nn.Module:
        network: Any = super()._make_network(net_arch)
        for index, layer in enumerate(network.q_net):
            if isinstance(layer, nn.Linear):
                sizes = self.n_candidates, layer.in_features, layer.out_features
                network.q_net[index] = StackedLinear(*sizes)
        return network

    def make_q_net(self) -> CandidateCritics:  # type: ignore[override]
        return CandidateCritics(*(self._make_network(self.net_arch) for _ in range(3)))

    @th.no_grad()
    def scale_priors(self, observations: PyTorchObs, scale: float) -> None:
        """Give each prior the mean 0 and the standard deviation `scale` over `observations`."""
        prior = self.q_net.prior
        values, last = prior(observations), prior.q_net[-1]
        mean, spread = values.mean(dim=1, keepdim=True), values.var(dim=1).mean(dim=1).sqrt()
        spread = th.where(spread > 1e-5, spread, 1.0)  # one state has no spread
        gain = scale / spread[:, None, None]
        last.weight.mul_(gain)
        last.bias.sub_(mean).mul_(gain)
        self.q_net_target.prior.load_state_dict(prior.state_dict())

    def record_fit(self, q: th.Tensor, target: th.Tensor) -> None:
        self.losses.lerp_((q[:, None] - target).square().mean(dim=-1), SMOOTHING)

    def confidence_set(self, confidence: float) -> th.Tensor:
        """Who fits their own target within `1 + confidence` times the best fit to that target.

        The set is never empty: the candidate that comes closest is always in it.
        """
        own, best = self.losses.diagonal(), self.losses.amin(dim=0)
        ratio = th.where(own == best, 1.0, own / best)
        return ratio <= max(1 + confidence, ratio.min().item())

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "n_candidates": self.n_candidates}


class CandidateCnnPolicy(CandidatePolicy, CnnPolicy):
    """For images."""


class CandidateMultiInputPolicy(CandidatePolicy, MultiInputPolicy):
    """For Dict observations."""


class CandidateUpdate(AutogradUpdate):
    """RFL-TV's update, which already broadcasts over candidates, and a record of their fits."""

    policy: CandidatePolicy

    def observe_fit(self, q: th.Tensor, target: th.Tensor) -> None:
        self.policy.record_fit(q, target)

    @th.no_grad()
    def candidate_values(self, observations: Stacked) -> np.ndarray:
        """A `(K, batch, n_actions)` array."""
        return self.policy.q_net.combined(self.policy.obs_to_tensor(observations)[0]).cpu().numpy()
