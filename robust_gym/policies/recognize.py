"""The one place where we find out what kind of policy a user has handed in."""

import copy
import os
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym.core.expressions import Imported
from robust_gym.core.predicting import has_predict
from robust_gym.perturbations.boxes import WorkingRange
from robust_gym.policies.actor import Actor
from robust_gym.policies.controllers import FunctionActor, PredictActor
from robust_gym.policies.files import FilePolicy, is_network_file, load_policy
from robust_gym.policies.predict import is_from_sb3

# Loaded by name, and only for an object of SB3's, so that this package needs neither SB3 nor torch.
SB3_ACTOR = "robust_agents.sb3.actor:SB3Actor"


def as_actor(policy: object, deterministic: bool) -> Actor | None:
    """None for something that is no policy."""
    if isinstance(policy, Imported):
        return as_actor(policy.policy, deterministic)
    if isinstance(policy, str | os.PathLike):
        return load_policy(policy) if is_network_file(policy) or Path(policy).is_file() else None
    if isinstance(policy, FilePolicy):
        return copy.copy(policy)  # `fit` names it, and ties it to one simulator
    if isinstance(policy, Actor):
        return policy
    if isinstance(policy, type):
        return None
    if not has_predict(policy):
        return FunctionActor(policy) if callable(policy) else None
    kind = pkgutil.resolve_name(SB3_ACTOR) if is_from_sb3(policy) else PredictActor
    return kind(policy, deterministic)


class RandomPolicy:
    """Even draws from an action space, which follow the seed that a sweep gives numpy.

    Bounds that are a placeholder count as ±1. Wild actions would make any policy look good.
    """

    def __init__(self, space: spaces.Space) -> None:
        self._space = copy.deepcopy(WorkingRange(space).space)

    def reset(self) -> None:
        self._space.seed(int(np.random.randint(2**31 - 1)))

    def __call__(self, observation: object) -> Any:
        return self._space.sample()
