"""The policies of a sweep, by name and training run."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.evaluation.actors import Actor, adapt
from robust_gym.evaluation.identity import fingerprint, name_of

__all__ = ["Run", "fingerprint", "list_runs", "random_run"]


class Run(NamedTuple):
    """One trained instance of a named policy."""

    name: str
    number: int
    actor: Actor


def list_runs(policies: Any, deterministic: bool) -> list[Run]:
    """Flatten one policy, a list of training runs, or a dict of either."""
    if not isinstance(policies, Mapping):
        first = policies[0] if isinstance(policies, list | tuple) and policies else policies
        policies = {name_of(first): policies}
    runs: list[Run] = []
    for name, given in policies.items():
        group = given if isinstance(given, list | tuple) else [given]
        actors = [actor for policy in group if (actor := adapt(policy, deterministic))]
        if not group or len(actors) < len(group):
            raise ValueError(
                f"policy {name!r} must have a `predict` method, be a function of one observation, "
                f"or be a list of those, got {given!r}"
            )
        runs += [Run(str(name), number, actor) for number, actor in enumerate(actors)]
    if not runs or len({run[:2] for run in runs}) < len(runs) or not all(r.name for r in runs):
        raise ValueError(f"policies needs one or more distinct names, got {list(policies)}")
    return runs


class RandomPolicy:
    """Even draws from an action space, which follow the seed that a sweep gives numpy."""

    def __init__(self, space: gym.Space) -> None:
        self._space = copy.deepcopy(space)

    def reset(self) -> None:
        self._space.seed(int(np.random.randint(2**31 - 1)))

    def __call__(self, observation: Any) -> Any:
        return self._space.sample()


def random_run(env: gym.Env) -> Run:
    """Its number is one that no user's run has."""
    (run,) = list_runs({"random": RandomPolicy(env.action_space)}, deterministic=True)
    return run._replace(number=-1)
