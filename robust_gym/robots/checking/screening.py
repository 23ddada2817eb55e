"""A short walk for each of many descriptions, with as little building and stepping as can be."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_gym.policies.actor import Actor
from robust_gym.robots.checking.walking import mixed_direction, plays_side_by_side, walk_in_lanes
from robust_gym.robots.description import Description
from robust_gym.robots.readings import Readings
from robust_gym.robots.rig import Rig
from robust_gym.robots.wiring import Wiring

SECONDS = 3.0


def screen(rig: Rig, descriptions: Sequence[Description], actor: Actor) -> list[float]:
    """Each one's error, m/s, from the same start. It is infinite for one that falls.

    Those that differ from the rig's only in the order or scale of their inputs share one batch.
    """
    errors: dict[int, float] = {}
    rigs = (_rewired(rig, description) for description in descriptions)
    shared: dict[int, Wiring] = {}
    for place, each in enumerate(rigs):
        with_own_inputs = {"observation": rig.description.observation}
        is_alike = each.description.model_copy(update=with_own_inputs) == rig.description
        if is_alike and plays_side_by_side(actor):
            shared[place] = Wiring(each)
        else:
            (errors[place],) = _errors(each, Wiring(each), actor, 1)
    if shared:
        wiring = _OneForEachLane(rig, list(shared.values()))
        errors.update(zip(shared, _errors(rig, wiring, actor, len(shared)), strict=True))
    return [errors[place] for place in range(len(descriptions))]


def _errors(rig: Rig, wiring: Wiring, actor: Actor, lanes: int) -> list[float]:
    way = mixed_direction(rig.description.task.command)
    walks = walk_in_lanes(rig, wiring, actor, [way] * lanes, SECONDS, seed=0)
    return [walk.error if walk.fell_at is None else math.inf for walk in walks]


class _OneForEachLane(Wiring):
    """Lane `i` has the inputs of `wirings[i]`. All have the same sizes, and the rig's outputs."""

    def __init__(self, rig: Rig, wirings: Sequence[Wiring]) -> None:
        super().__init__(rig)
        self._wirings = wirings

    def frame(self, now: Readings, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """The nominal world has no noise."""
        plant, *arrays = now
        rows = (
            Readings(plant, *(array[row : row + 1] for array in arrays))  # type: ignore[index]
            for row in range(len(now.lanes))
        )
        return np.concatenate([self._wirings[row.lanes[0]].frame(row) for row in rows])

    def observations(self, history: np.ndarray) -> np.ndarray:
        lanes = zip(self._wirings, history, strict=True)
        return np.concatenate([wiring.observations(own[None]) for wiring, own in lanes])


def _rewired(rig: Rig, description: Description) -> Rig:
    """The same compiled model, if only the terms, the action's scale or the gains differ."""
    given, action, servos = rig.description, description.action, rig.servos
    free = {"scale": action.scale}
    if len(servos) == len(rig.joints) and not servos.kd_in_joint.any():
        kp, kd = rig.for_each_joint("kp", action.kp), rig.for_each_joint("kd", action.kd)
        if kp is not None and kd is not None:
            servos = replace(servos, kp=kp, kd=kd)
            free |= action.model_dump(include={"kp", "kd"})
    same = {"observation": description.observation, "action": given.action.model_copy(update=free)}
    if given.model_copy(update=same) != description:
        return Rig(description)
    twin = copy.copy(rig)
    twin.description, twin.servos = description, servos
    return twin
