"""A short episode for each of many descriptions, with as little building and stepping as can be."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_gym.policies.actor import Actor
from robust_gym.robots.diagnosis.attempts import short_errors
from robust_gym.robots.io.description import Description
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.sim.physics import Truth
from robust_gym.robots.sim.playing import LANES_IF_HEAVY, batch_width
from robust_gym.robots.sim.sensors import Readings
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import Task


def screen(task: Task, descriptions: Sequence[Description], actor: Actor) -> list[float]:
    """Each one's error from the same start. It is infinite for one that falls, or cannot be built.

    Those that differ from the robot's only in the order or scale of their inputs share one batch,
    in which episode `i` has lane `i`.
    """
    given = task.compiled.description
    errors: dict[int, float] = {}
    shared: dict[int, Wiring] = {}
    for place, description in enumerate(descriptions):
        try:
            variant = Wiring(type(task)(_rewired(task.compiled, description)))
        except ValueError:  # such as an order of the joints that does not fit a clip
            errors[place] = np.inf
            continue
        is_alike = description.model_copy(update={"observation": given.observation}) == given
        if is_alike and batch_width(actor) > 1 and len(shared) < LANES_IF_HEAVY:
            shared[place] = variant
        else:
            (errors[place],) = short_errors(variant, actor, 1)
    if shared:
        wiring = _OneForEachLane(task, list(shared.values()))
        errors.update(zip(shared, short_errors(wiring, actor, len(shared)), strict=True))
    return [errors[place] for place in range(len(descriptions))]


class _OneForEachLane(Wiring):
    """Lane `i` has the inputs of `wirings[i]`. All have the same sizes, and the robot's outputs."""

    def __init__(self, task: Task, wirings: Sequence[Wiring]) -> None:
        super().__init__(task)
        self._wirings = wirings

    def frame(self, now: Readings, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """The nominal world has no noise."""
        assert now.truth
        frames = []
        for row, lane in enumerate(now.truth.lanes):
            truth = Truth(now.truth.physics, np.array([lane]))
            alone = now.copy(slice(row, row + 1))._replace(truth=truth)
            frames.append(self._wirings[lane].frame(alone))
        return np.concatenate(frames)

    def observations(self, history: np.ndarray) -> np.ndarray:
        lanes = zip(self._wirings, history, strict=True)
        return np.concatenate([wiring.observations(own[None]) for wiring, own in lanes])


def _rewired(compiled: CompiledRobot, description: Description) -> CompiledRobot:
    """The same compiled model, if only the terms, the action's scale or the gains differ."""
    given, action, servos = compiled.description, description.action, compiled.servos
    free = {"scale": action.scale}
    if len(servos) == len(compiled.joints) and not servos.kd_in_joint.any():
        kp, kd = compiled.for_each_joint("kp", action.kp), compiled.for_each_joint("kd", action.kd)
        if kp is not None and kd is not None and servos.is_positional.all():
            servos = replace(servos, kp=kp, kd=kd)
            free |= action.model_dump(include={"kp", "kd"})
    same = {"observation": description.observation, "action": given.action.model_copy(update=free)}
    if given.model_copy(update=same) != description:
        return CompiledRobot(description, compiled.is_floating)
    twin = copy.copy(compiled)
    twin.description, twin.servos = description, servos
    return twin
