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
from typing import Any, NamedTuple

import numpy as np

from robust_gym.core import seeding
from robust_gym.core.contents import Contents, class_members, is_large
from robust_gym.core.predicting import Predicts
from robust_gym.perturbations.faults import snapshot
from robust_gym.policies import predict
from robust_gym.policies.actor import Actor, Batch, Interface, SharedMemoryError

WITNESSED_STEPS, FEWER_STEPS = 5000, 20
_OWN_GENERATORS = 2  # the purpose of their seeds


@dataclass
class Copy:
    """The memory of a controller: a copy of it, and the `state` that its `predict` returns."""

    policy: Any
    state: Any = None
    before: Contents | None = None  # if it plays several lanes


class Step(NamedTuple):
    """One call of a controller. The env may draw from its generators, so their states are kept."""

    inputs: tuple[Batch, np.ndarray, Batch | None]
    generators: seeding.States
    actions: Batch


@dataclass
class Witness:
    """The first steps that a controller played, to put to it again after it has played more."""

    seed: int
    generators: seeding.States  # before its reset
    memory: Copy
    steps: list[Step] = field(default_factory=list)


class ControllerActor(Actor[Copy]):
    """The copies share the controller's generators, which are seeded in place, and its bulk."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self.name = getattr(policy, "__name__", type(policy).__name__).strip("<>")
        self._resets = _can_be_called(getattr(_owner(policy), "reset", None))
        self._witness: Witness | None = None
        self._shared: dict[int, object] = {}
        self._generators: list[seeding.Generator] = []
        self._can_be_copied = True
        self._checksum: int | None = None  # of its contents, when it was last borrowed

    def fit(self, name: str, interface: Interface) -> None:
        predict.check_spaces(name, self.policy, interface)
        self.name, self._interface = name, interface

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        held = Contents(self.policy, *class_members(_owner(self.policy)))
        # One that passed the last check, and has not changed since, needs only a short one.
        self._witnessed_steps = FEWER_STEPS if held.checksum == self._checksum else WITNESSED_STEPS
        self._generators, self._checksum = held.generators, held.checksum
        self._shared = {id(part): part for part in held.parts if _is_shared(part)}
        try:
            with seeding.restoring(self._generators):
                yield
                if self._witness:
                    self._check_forgot(self._witness)
        finally:
            self._witness, self._shared, self._generators = None, {}, []

    def start(self, lanes: int, seed: int) -> Copy:
        if self._witness:
            return self._fresh(seed)
        self._witness = Witness(seed, self._states(), self._fresh(seed))
        return self._witness.memory

    def _states(self) -> seeding.States:
        return seeding.states_of([*seeding.global_generators(), *self._generators])

    def _fresh(self, seed: int) -> Copy:
        """Its own generators get new seeds, or every copy would draw the same numbers."""
        policy = self.policy
        if self._can_be_copied:
            try:
                policy = copy.deepcopy(policy, dict(self._shared))
            except Exception:  # a lock, a socket or a solver's handle, each in its own way
                self._can_be_copied = False
        seeding.reseed(self._generators, seed, _OWN_GENERATORS)
        if self._resets:
            _owner(policy).reset()
        return Copy(policy)

    def act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None = None
    ) -> tuple[Batch, Copy]:
        witness = self._witness
        if not (
            witness and witness.memory is memory and len(witness.steps) < self._witnessed_steps
        ):
            return self._act(observations, memory, starts, masks), memory
        inputs = [*map(snapshot, observations)], starts.copy(), copy.deepcopy(masks)
        generators = self._states()
        actions = self._act(observations, memory, starts, masks)
        witness.steps.append(Step(inputs, generators, _plain(actions)))
        return actions, memory

    @abstractmethod
    def _act(
        self, observations: Batch, memory: Copy, starts: np.ndarray, masks: Batch | None
    ) -> Batch: ...

    def _check_forgot(self, witness: Witness) -> None:
        """Refuse a policy that no longer acts as it did in its first steps."""
        seeding.restore(witness.generators)
        memory = self._fresh(witness.seed)
        for (observations, starts, masks), generators, actions in witness.steps:
            seeding.restore(generators)
            if _plain(self._act(observations, memory, starts, masks)) != actions:
                raise ValueError(
                    f"policy {self.name!r} acts otherwise on the same observations after other "
                    "episodes. Either it has a memory that cannot be reset, such as a global or "
                    "enclosed variable: pass an object that holds that memory itself, or give it "
                    "a reset() that clears it. Or it draws numbers that no seed reaches: draw "
                    "from np.random, or from a generator that it keeps."
                )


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
            memory.before = _attributes(memory.policy)
        return memory

    def finish(self, memory: Copy) -> None:
        if memory.before and _attributes(memory.policy).checksum != memory.before.checksum:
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


def _attributes(policy: object) -> Contents:
    """Without the class, whose methods may well write to a log."""
    return Contents(getattr(policy, "__dict__", policy), with_draws=False)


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


def _is_shared(part: object) -> bool:
    is_bulk = (isinstance(part, np.ndarray) and is_large(part)) or predict.is_from_sb3(part)
    return is_bulk or seeding.is_generator(part)


def _plain(actions: Any) -> Any:
    """A copy to compare, in which NaN equals NaN."""
    if isinstance(actions, dict):
        return {key: _plain(value) for key, value in actions.items()}
    if isinstance(actions, list | tuple):
        return [_plain(action) for action in actions]
    return repr(actions.tolist() if hasattr(actions, "tolist") else actions)
