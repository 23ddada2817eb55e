"""The `Actor` for an SB3 algorithm, one of its policies, or `robust_agents.Policy`."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

from robust_agents.sb3.policy import Policy, portable
from robust_agents.sb3.preprocessing import check_wrappers, find_shortfall, was_normalized
from robust_gym.core.contents import Contents
from robust_gym.policies import predict
from robust_gym.policies.actor import Actor, Batch, Interface, PlayNominal

_SAY_WHICH = (
    "Pass robust_agents.Policy(model, vec_normalize), or --vec-normalize FILE to the command. If "
    "it needs no statistics, pass vec_normalize=False, or --vec-normalize none."
)


@dataclass
class Memory:
    state: Any = None
    steps: int = 0
    attributes: Contents | None = None  # of a subclass with a `predict` of its own


class SB3Actor(Actor[Memory]):
    largest_input = 1e18  # beyond it, float32 arithmetic gives NaN

    def __init__(self, policy: Any, deterministic: bool) -> None:
        self.policy, self._deterministic = policy, deterministic
        self.name = type(self._model).__name__
        has_said = isinstance(policy, Policy) and policy.knows_its_statistics
        self._lacks_statistics = isinstance(self._model, BaseAlgorithm) and not has_said
        self._resets = callable(getattr(self._model, "reset", None))
        self._is_stock = self._model.predict.__module__.startswith(predict.SB3_PACKAGES)
        # DQN tosses one exploration coin for a whole batch, and gSDE keeps one noise matrix.
        self._uses_sde = not deterministic and bool(self._noise_holders())
        one_coin = not deterministic and vars(self._model).get("exploration_rate", 0) > 0
        self.takes_batches = not (self._resets or self._uses_sde or one_coin)
        self.restarts_lanes = self._is_stock
        self.takes_masks = predict.takes_masks(self._model.predict)

    @property
    def _model(self) -> Any:
        return self.policy.model if isinstance(self.policy, Policy) else self.policy

    @property
    def _network(self) -> Any:
        return self._model.policy if isinstance(self._model, BaseAlgorithm) else self._model

    def _noise_holders(self) -> list[Any]:
        modules = self._network.modules() if isinstance(self._network, th.nn.Module) else ()
        return [m for m in modules if vars(m).get("use_sde") and hasattr(m, "action_dist")]

    def fit(self, name: str, interface: Interface) -> None:
        predict.check_spaces(name, self.policy, interface)
        predict.check_predict(name, self.policy.predict, self.takes_masks, interface)
        self.name, self._interface = name, interface
        if isinstance(self.policy, BaseAlgorithm):
            check_wrappers(self.policy.env)
        if self._lacks_statistics and was_normalized(self._model):
            raise ValueError(
                f"policy {name!r} was trained behind VecNormalize, and would get raw observations. "
                f"{_SAY_WHICH}"
            )

    def check_nominal(self, play: PlayNominal) -> None:
        shortfall = find_shortfall(self._model, play) if self._lacks_statistics else None
        if shortfall:
            now, then = shortfall
            raise ValueError(
                f"policy {self.name!r} scores {now:.4g} with nothing shifted, far below the "
                f"{then:.4g} of its last training episodes. It may have been trained behind "
                f"VecNormalize, and now gets raw observations. {_SAY_WHICH}"
            )

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        space = self.policy.action_space
        with ExitStack() as stack:
            stack.callback(setattr, space, "_np_random", space._np_random)
            for holder in self._noise_holders() if self._uses_sde else ():
                stack.callback(vars(holder.action_dist).update, dict(vars(holder.action_dist)))
            yield

    def seed(self, seed: int) -> None:
        self.policy.action_space.seed(seed)

    def start(self, lanes: int, seed: int) -> Memory:
        if self._resets:
            self._model.reset()
        if self._is_stock or self._resets:
            return Memory()
        return Memory(attributes=self._own_attributes())

    def _own_attributes(self) -> Contents:
        """Those in which a subclass might keep a memory."""
        kinds = (np.ndarray, th.Tensor, int, float, list, tuple, deque)
        return Contents({k: v for k, v in vars(self._model).items() if isinstance(v, kinds)})

    def finish(self, memory: Memory) -> None:
        if memory.attributes and memory.attributes.checksum != self._own_attributes().checksum:
            raise ValueError(
                f"policy {self.name!r} changes its own attributes in `predict`, so one episode "
                "would reach the next. Keep that memory in `state`, or clear it in a reset()."
            )

    def act(
        self, observations: Batch, memory: Memory, starts: np.ndarray, masks: Batch | None = None
    ) -> tuple[Batch, Memory]:
        if self._uses_sde:
            every = vars(self._model).get("sde_sample_freq", -1)
            if memory.steps == 0 or (every > 0 and memory.steps % every == 0):
                self._network.reset_noise()
            memory.steps += 1
        actions, memory.state = predict.call_predict(
            self.policy.predict,
            self._interface,
            observations,
            masks,
            state=memory.state,
            episode_start=starts,
            deterministic=self._deterministic,
        )
        return actions, memory

    def portable(self) -> Self:
        twin = copy.copy(self)
        twin.policy = portable(self.policy)
        return twin
