"""The interface through which every simulator plays every policy."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from gymnasium import spaces

from robust_gym.core.seeding import seed_globals, seeded_globals

Memory = TypeVar("Memory")
Batch = Sequence[Any] | np.ndarray  # an observation or an action for each lane
# Takes a count and a time limit, and gives the returns of so many nominal episodes.
PlayNominal = Callable[[int, int], list[float]]


class Interface(NamedTuple):
    """What a simulator shows a policy, and takes from it.

    Attributes:
        layout: A sentence on what the numbers are, for when a policy's sizes do not fit.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    has_masks: bool = False
    layout: str = ""


class SharedMemoryError(Exception):
    """What was just played is void, as lanes shared a memory. Play it again, one at a time."""


class Actor(ABC, Generic[Memory]):
    """Maps a batch of observations, its memory and the episode starts to actions and new memory.

    A lane is one place in the batch, where episodes are played one after another.

    Attributes:
        name: What to call the policy, unless the user names it.
        takes_batches: It can play several lanes at once. Otherwise each gets a `start` of its own.
        restarts_lanes: An episode can start in one lane while the others go on.
        is_pure: Its actions follow from its inputs and memory alone, so threads can share it.
        takes_masks: `act` needs the actions that are allowed.
        largest_input: An observation whose norm passes this has diverged.
    """

    name: str
    takes_batches = restarts_lanes = is_pure = takes_masks = False
    largest_input = np.inf

    @abstractmethod
    def fit(self, name: str, interface: Interface) -> None:
        """Get ready to play through this interface, or refuse it. `name` is for the message."""

    def check_nominal(self, play: PlayNominal) -> None:
        """After `fit`. It may play a few episodes, and refuse to go on if they show a misfit."""

    @abstractmethod
    def start(self, lanes: int, seed: int) -> Memory:
        """The memory of lanes that have played nothing. `seed` is the first one's episode's."""

    @abstractmethod
    def act(
        self, observations: Batch, memory: Memory, starts: np.ndarray, masks: Batch | None = None
    ) -> tuple[Batch, Memory]:
        """`starts`, of the shape `(lanes,)`, marks the episodes that these observations begin."""

    def finish(self, memory: Memory) -> None:
        """The lanes of one `start` are over. May raise `SharedMemoryError`."""

    def seed(self, seed: int) -> None:
        """Seed what the policy draws from over several episodes, beside the global generators."""

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Around its use. Any random state of the policy's own is put back afterwards."""
        yield

    def portable(self) -> Self:
        """A twin that is cheap to send to a worker."""
        return self


def seed_policy(actor: Actor, seed: int) -> None:
    """Seed all that a policy may draw from."""
    # Mixed, or a policy's generator would repeat the draws of the first episode's env.
    mixed = int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])
    seed_globals(mixed)
    actor.seed(mixed)


@contextmanager
def repeatable(actor: Actor) -> Iterator[None]:
    """Use one torch thread, and afterwards put that and every generator back."""
    with seeded_globals(0), ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # sums, and so actions, can depend on the thread count
        with actor.borrowed():
            yield
