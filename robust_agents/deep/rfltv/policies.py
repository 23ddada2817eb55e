"""RFL-TV's networks: twin critics, their targets and the dual network."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from robust_agents.deep.rfltv.backups import ActionBackup, Backup


class TwinCritics(nn.Module):
    """Two Q-networks that act as one."""

    backup: Backup

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        return self.first(obs), self.second(obs)

    def combined(self, obs: PyTorchObs) -> th.Tensor:
        return self.backup.combine(*self.both(obs))

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        """The `(batch, n_actions)` values that the agent acts on."""
        return self.combined(obs)

    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)


class RFLTVPolicy(DQNPolicy):
    """Takes the arguments of SB3's `DQNPolicy`, and these.

    Args:
        dual_net_arch: Hidden layers of the dual network; `net_arch` by default.
        backup: Says how the twins combine. The agent sets it.
    """

    q_net: TwinCritics  # type: ignore[assignment]
    q_net_target: TwinCritics  # type: ignore[assignment]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        *,
        dual_net_arch: list[int] | None = None,
        backup: Backup | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        self.dual_net_arch = self.net_arch if dual_net_arch is None else dual_net_arch
        self.dual_net = self._make_network(self.dual_net_arch)
        self.dual_optimizer = self.optimizer_class(
            self.dual_net.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs}
        )
        self.set_backup(backup or ActionBackup())

    def set_backup(self, backup: Backup) -> None:
        self.q_net.backup = self.q_net_target.backup = backup

    def _make_network(self, net_arch: list[int]) -> nn.Module:
        """A network with one output per action, and a features extractor of its own."""
        return QNetwork(**self._update_features_extractor({**self.net_args, "net_arch": net_arch}))

    def make_q_net(self) -> TwinCritics:  # type: ignore[override]
        return TwinCritics(self._make_network(self.net_arch), self._make_network(self.net_arch))

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return self.q_net(obs).argmax(dim=1)

    def set_training_mode(self, mode: bool) -> None:
        if mode != self.training:  # SB3 asks at every step, and walking the modules is slow
            super().set_training_mode(mode)
            self.dual_net.train(mode)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"dual_net_arch": self.dual_net_arch, "backup": self.q_net.backup}
        return {**super()._get_constructor_parameters(), **own}


class CnnPolicy(RFLTVPolicy):
    """For images."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": NatureCNN, **kwargs})


class MultiInputPolicy(RFLTVPolicy):
    """For Dict observations."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": CombinedExtractor, **kwargs})
