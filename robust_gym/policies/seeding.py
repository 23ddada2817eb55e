"""Making what an actor draws follow from a seed."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from robust_gym.core.seeding import seed_globals, seeded_globals
from robust_gym.policies.actor import Actor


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
