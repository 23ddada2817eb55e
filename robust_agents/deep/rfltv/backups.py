"""The robust Bellman backups of RFL-TV.

Values have the shape `(..., batch)`, and `next_q` has one more axis for the actions. Leading axes
belong to the candidates of `OptimisticRFLTV`, so a backup written elementwise serves both agents.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch as th

from robust_gym.core.checks import BELOW_ONE, FINITE, NON_NEGATIVE, Range, check_choice

SLACK_DUAL_BOUND = 10.0


class Transitions(NamedTuple):
    """A batch of transitions, as a backup sees it.

    Attributes:
        reward: The reward.
        discount: `gamma`, or 0 where the episode terminated.
        next_q: The target critics' combined values in the next state, one per action.
        gamma: The discount factor.
        observation: `(batch, ...)` as the networks take it, or a dict of such tensors.
        action: `(batch,)`, the action that was taken.
        next_observation: Shaped like `observation`.
        target_critic: Gives `next_q` for any observations. Gradients can flow through it.
    """

    reward: th.Tensor
    discount: th.Tensor
    next_q: th.Tensor
    gamma: float
    observation: Any = None
    action: Any = None
    next_observation: Any = None
    target_critic: Callable[[Any], th.Tensor] | None = None

    def moved_to(self, next_observation: Any) -> "Transitions":
        """The same transitions, had they led to these observations."""
        assert self.target_critic is not None
        next_q = self.target_critic(next_observation)
        return self._replace(next_observation=next_observation, next_q=next_q)

    @property
    def best(self) -> th.Tensor:
        """The ordinary Q-learning target, `z = r + discount * max Q'(s')`."""
        return self.reward + self.discount * self.next_q.amax(dim=-1)

    @property
    def worst(self) -> th.Tensor:
        """The same with the worst next action, `r + discount * min Q'(s')`."""
        return self.reward + self.discount * self.next_q.amin(dim=-1)


class Backup(ABC):
    """How the dual variable `g(s, a)` is learned, and how it makes the critics' target.

    Subclass it and pass an instance as `RFLTV(backup=...)`.

    Attributes:
        uses_updated_dual: Evaluate `g` again, after its gradient step, to form the target.
        lowest_value: The backup assumes no value is lower; the agent warns once if one is.
        max_radius: The agent refuses a larger radius.
    """

    uses_updated_dual: bool = False
    max_radius: float = math.inf

    @property
    def lowest_value(self) -> float | None:
        return None

    @property
    def _radii(self) -> Range:
        return Range(0, self.max_radius)

    def dual_loss(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """The loss that `g` minimises, one entry per transition. By default there is none."""
        return 0 * g

    @abstractmethod
    def target(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """The value that both critics regress on, one entry per transition."""

    def dual(self, output: th.Tensor, q: th.Tensor) -> th.Tensor:
        """`g`, from the dual network's output and the detached `Q(s, a)`.

        An offset from `Q` by default: a free-standing `g` lags behind the values, and its error
        acts as a cost on every step.
        """
        return q + output

    def combine(self, first: th.Tensor, second: th.Tensor) -> th.Tensor:
        """One value from the twin critics. Their mean, because the minimum stifles exploration."""
        return (first + second) / 2


class TotalVariationBackup(Backup):
    """Cuts off the best `radius` of the probability of `z` and hands it to a floor `w`."""

    max_radius = 1.0
    _radii = BELOW_ONE  # at 1, no quantile is left for `g` to learn

    @abstractmethod
    def floor(self, batch: Transitions) -> th.Tensor:
        """`w`, what a transition is worth when the adversary has its way."""

    def dual_loss(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`(g - z)+ - (1 - radius) g`, least at the `1 - radius` quantile of `z` (eq. 12)."""
        return th.relu(g - batch.best) - (1 - radius) * g

    def target(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`y = min(g, z) - radius (g - w)`."""
        if radius == 0:  # the exact dual is unbounded here, and a finite g would still clip z
            return batch.best
        return th.minimum(g, batch.best) - radius * (g - self.floor(batch))


@dataclass(frozen=True)
class ActionBackup(TotalVariationBackup):
    """The adversary also takes the next action."""

    def floor(self, batch: Transitions) -> th.Tensor:
        return batch.worst


@dataclass(frozen=True)
class MixtureBackup(ActionBackup):
    """As `ActionBackup`, but the adversary takes from every outcome evenly, and not from the best.

    That is a point of the same ball, and on deterministic dynamics it is the worst one. It never
    erases a rare prize. `g` goes on learning, and plays no part in the target.
    """

    def target(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`y = z - radius (z - w)`."""
        return batch.best - radius * (batch.best - self.floor(batch))


@dataclass(frozen=True)
class FailStateBackup(TotalVariationBackup):
    """The adversary sends the episode to a state worth `fail_value` (eq. 13)."""

    fail_value: float = 0.0

    @property
    def lowest_value(self) -> float:
        return self.fail_value

    def floor(self, batch: Transitions) -> th.Tensor:
        return th.minimum(batch.best, batch.reward + batch.gamma * self.fail_value)


@dataclass(frozen=True)
class SlackBackup(Backup):
    """Lines 12 to 16 of the paper's Algorithm 2, as printed."""

    slack: float = 0.0
    uses_updated_dual = True
    max_radius = 1.0
    _radii = BELOW_ONE

    @property
    def lowest_value(self) -> float:
        return 0.0

    def dual(self, output: th.Tensor, q: th.Tensor) -> th.Tensor:
        return SLACK_DUAL_BOUND * th.sigmoid(output)

    def combine(self, first: th.Tensor, second: th.Tensor) -> th.Tensor:
        return th.minimum(first, second)

    def dual_loss(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`((|term| - slack)+)^2`."""
        return th.relu(self._term(g, batch, radius).abs() - self.slack) ** 2

    def target(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`y = r + discount (v + term)`."""
        return batch.best + batch.discount * self._term(g, batch, radius)

    def _term(self, g: th.Tensor, batch: Transitions, radius: float) -> th.Tensor:
        """`(g - v)+ - (1 - radius) g`, where `v = max Q'(s')`."""
        return th.relu(g - batch.next_q.amax(dim=-1)) - (1 - radius) * g


def make_backup(backup: str | Backup, fail_value: float, slack: float) -> Backup:
    built_in = {
        "action": ActionBackup(),
        "mixture": MixtureBackup(),
        "fail_state": FailStateBackup(FINITE.check("fail_value", fail_value)),
        "slack": SlackBackup(NON_NEGATIVE.check("slack", slack)),
    }
    for name, value, user in ("fail_value", fail_value, "fail_state"), ("slack", slack, "slack"):
        if value and backup != user:
            warnings.warn(f"{name}={value} does nothing without backup={user!r}", stacklevel=2)
    if isinstance(backup, Backup):
        return backup
    return built_in[check_choice("backup", backup, built_in)]
