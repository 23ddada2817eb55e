"""Policies that users write: functions, and objects that are callable or have `predict`.

No memory may pass from one episode to another. So each episode plays a copy of the policy as it was
handed in. What a copy does not cover, such as a global variable, is caught by a `Witness`.
"""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_gym import _reach
from robust_gym.core.predicting import Predicts
from robust_gym.core.seeding import GlobalState
from robust_gym.policies import predict
from robust_gym.policies.actor import Actor, Batch, Interface, SharedMemoryError
from robust_gym.policies.fit import check_spaces
from robust_gym.policies.plugins import is_from_sb3

WITNESSED_STEPS, MOST_WITNESSED_STEPS = 50, 5000
_OWN_GENERATORS = 2  # the purpose of their seeds


@dataclass
class Copy:
    """The memory of a controller: a copy of it, and the `state` that its `predict` returns."""

    policy: Any
    state: Any = None
    before: _reach.Snapshot | None = None  # if it plays several lanes


@dataclass
class Witness:
    """The first steps that a controller played, to put to it again after it has played more.

    `draws` holds the generators' states before each step, since the env may draw from them too.
    """

    lanes: int
    seed: int
    generators: GlobalState
    memory: Copy
    inputs: list[tuple[Batch, np.ndarray, Batch | None]] = field(default_factory=list)
    actions: list[Batch] = field(default_factory=list)
    draws: list[tuple[GlobalState, list[object]]] = field(default_factory=list)


class ControllerActor(Actor[Copy]):
    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self.name = getattr(policy, "__name__", type(policy).__name__).strip("<>")
        self._resets = _can_be_called(getattr(_owner(policy), "reset", None))
        self._witness: Witness | None = None
        self._shared: dict[int, object] = {}
        self._generators: list[object] = []
        self._can_be_copied = True
        self._witnessed_steps = MOST_WITNESSED_STEPS  # until it is seen to change nothing

    def fit(self, name: str, interface: Interface) -> None:
        check_spaces(name, self.policy, interface)
        self.name, self._interface = name, interface

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        held = _reach.reachable([self.policy])
        self._generators = _reach.own_generators(held)
        self._shared = {id(thing): thing for thing in held if _is_shared(thing)}
        before = _reach.Snapshot([self.policy])
        try:
            with _reach.restoring(self._generators):
                yield
                is_unchanged = before.is_whole and not before.has_changed()
                self._witnessed_steps = WITNESSED_STEPS if is_unchanged else MOST_WITNESSED_STEPS
                if not is_unchanged:
                    self._check_forgot()
        finally:
            self._witness, self._shared, self._generators = None, {}, []

    def start(self, lanes: int, seed: int) -> Copy:
        generators = None if self._witness else GlobalState()
        memory = self._fresh(seed)
        if generators:
            self._witness = Witness(lanes, seed, generators, memory)
        return memory

    def _fresh(self, seed: int) -> Copy:
        """Its own generators get new seeds, or every copy would draw the same numbers."""
        policy = self.policy
        if self._can_be_copied:
            try:
                policy = copy.deepcopy(policy, dict(self._shared))
            except Exception:  # a lock, a socket or a solver's handle, each in its own way
                self._can_be_copied = False
        _reach.reseed(self._generators, seed, _OWN_GENERATORS)
        if self._resets:
            _owner(policy).reset()
        return Copy(policy)

    def act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None = None
    ) -> tuple[Batch, Copy]:
        witness = self._witness
        is_witnessed = witness and len(witness.inputs) < self._witnessed_steps
        if not (witness and is_witnessed and witness.memory is memory):
            return self._act(observations, memory, starts, masks), memory
        witness.inputs.append(copy.deepcopy((observations, starts, masks)))
        witness.draws.append((GlobalState(), _reach.states_of(self._generators)))
        actions = self._act(observations, memory, starts, masks)
        witness.actions.append(_plain(actions))
        return actions, memory

    @abstractmethod
    def _act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None
    ) -> Batch: ...

    def _check_forgot(self) -> None:
        """Refuse a policy that no longer acts as it did in its first steps."""
        if not (witness := self._witness) or self._repeat(witness) == witness.actions:
            return
        raise ValueError(
            f"policy {self.name!r} acts otherwise on the same observations after other episodes, "
            "so it has a memory that cannot be reset, such as a global or enclosed variable. Pass "
            "an object that holds that memory itself, or give it a reset() that clears it."
        )

    def _repeat(self, witness: Witness) -> list[Batch]:
        witness.generators.restore()
        memory = self._fresh(witness.seed)
        actions = []
        for (seen, starts, masks), (shared, own) in zip(witness.inputs, witness.draws, strict=True):
            shared.restore()
            _reach.restore(self._generators, own)
            actions.append(_plain(self._act(seen, memory, starts, masks)))
        return actions


class FunctionActor(ControllerActor):
    """Anything that is called with one observation, and returns one action."""

    def _act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None
    ) -> Batch:
        action = memory.policy(observations[0])
        if isinstance(action, tuple) and not self._interface.action_space.contains(action):
            raise ValueError(
                f"A function policy must return one action, got {action!r}. If it calls "
                "`predict`, pass the model itself."
            )
        return [action]


class PredictActor(ControllerActor):
    """Anything else with SB3's `predict`. It plays alone if it keeps a memory outside `state`."""

    def __init__(self, policy: Predicts, deterministic: bool) -> None:
        super().__init__(policy)
        self._deterministic = deterministic
        self.takes_masks = predict.takes_masks(policy.predict)
        self.takes_batches = not self._resets
        self._has_memory = False
        self._is_plan = type(policy).__module__.startswith("robust_gym.tabular.")
        self._can_be_copied = not self._is_plan  # a copy would compute its lazy `q`

    def fit(self, name: str, interface: Interface) -> None:
        super().fit(name, interface)
        predict.check_predict(name, self.policy.predict, self.takes_masks, interface)

    def start(self, lanes: int, seed: int) -> Copy:
        if lanes > 1 and self._has_memory:
            raise SharedMemoryError
        memory = super().start(lanes, seed)
        if lanes > 1 and not self._is_plan:  # a plan fills caches, which are no memory
            memory.before = _reach.Snapshot([_attributes(memory.policy)])
        return memory

    def finish(self, memory: Copy) -> None:
        if memory.before and memory.before.has_changed():
            self._has_memory = True
            raise SharedMemoryError

    def _act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None
    ) -> Batch:
        actions, memory.state = predict.call_predict(
            memory.policy.predict,
            self._interface,
            observations,
            masks,
            state=memory.state,
            episode_start=starts,
            deterministic=self._deterministic,
        )
        return actions


def _owner(policy: Any) -> Any:
    """The object that holds a controller's memory."""
    return policy.__self__ if inspect.ismethod(policy) else policy


def _attributes(policy: object) -> object:
    """Without the class, whose methods may well write to a log."""
    return getattr(policy, "__dict__", policy)


def _can_be_called(function: object) -> bool:
    """With no arguments."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # written in C
        pass
    return True


def _is_shared(thing: object) -> bool:
    """Copies share generators, which are seeded in place, and whatever is large."""
    is_large = isinstance(thing, np.ndarray) and thing.nbytes > _reach.LARGE_ARRAY
    return is_large or _reach.is_generator(thing) or is_from_sb3(thing)


def _plain(actions: Any) -> Any:
    """A copy to compare, in which NaN equals NaN."""
    if isinstance(actions, dict):
        return {key: _plain(value) for key, value in actions.items()}
    if isinstance(actions, list | tuple):
        return [_plain(action) for action in actions]
    return repr(actions.tolist() if hasattr(actions, "tolist") else actions)
