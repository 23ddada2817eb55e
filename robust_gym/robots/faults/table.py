"""A table of faults by name, and the one that a robot has."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from robust_gym.parameters.knobs import Knobs, Place, Values
from robust_gym.parameters.param import Knob
from robust_gym.parameters.spans import Ends
from robust_gym.robots.faults.joints import machine_faults, typical
from robust_gym.robots.faults.payload import load_faults
from robust_gym.robots.faults.sensors import OF_THE_SCAN, scan_faults, sensor_faults
from robust_gym.robots.faults.surroundings import command_faults, surrounding_faults
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.model.mechanics import Mechanics
from robust_gym.robots.tasks.task import Task

ABSORBED = "robust-gym fitted "  # then a scale's name, where a fitted model lists its factors
FAMILIES = (load_faults, surrounding_faults, sensor_faults, scan_faults)


class Setting(NamedTuple):
    """One name's value. No `parts` means the whole parameter."""

    parts: list[int]
    value: float
    is_shift: bool


class GroupedKnobs(Knobs):
    """Outside of ranges, a pattern such as `torque_scale:FR_*` is one value for all its parts."""

    hint = ""

    def group(self, name: str) -> list[int]:
        """The parts that a pattern fits. It is empty for any other name."""
        if name in self:
            return []
        whole, _, pattern = str(name).partition(":")
        parts = self[whole].parts if whole in self else None
        if parts is None or pattern in parts.names or not set(pattern) & set("*?["):
            return []
        found = [i for i, label in enumerate(parts.names) if fnmatchcase(label, pattern)]
        if not (found := [index for index in found if index not in parts.idle]):
            raise ValueError(f"{name!r} fits no {parts.kind}. Valid: {', '.join(parts.labels())}.")
        return found

    def is_shared(self, pattern: str) -> bool:
        return bool(self.group(pattern))

    def locate(self, name: str) -> Place:
        return Place(name, None) if self.group(name) else super().locate(name)

    def describe(self, name: str) -> Knob:
        return self[name.partition(":")[0]] if self.group(name) else super().describe(name)

    def matching(self, pattern: str) -> list[str]:
        whole = pattern.partition(":")[0]
        if (group := self.group(pattern)) and (parts := self[whole].parts):
            return [f"{whole}:{parts.label(index)}" for index in group]
        return super().matching(pattern)

    def reach(self, name: str) -> tuple[str, list[int]]:
        """The whole parameter, and the parts that this name picks out, if it does."""
        if group := self.group(name):
            return name.partition(":")[0], group
        whole, part = self.locate(name)
        return whole, [] if part is None else [part]


class FaultTable:
    """The parameters of a machine, as `Tunable` has them. Faults act in the table's order."""

    def __init__(self, faults: Mapping[str, Fault]) -> None:
        self.faults = faults
        self.knobs = GroupedKnobs({name: fault.knob for name, fault in faults.items()})

    def nominal(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self._nominal(*self.knobs.reach(name)) for name in names}

    def _nominal(self, whole: str, parts: list[int]) -> float:
        fault = self.faults[whole]
        return typical(fault.own[parts]) if parts and fault.own is not None else fault.knob.nominal

    def usual_ranges(self, *patterns: str) -> dict[str, Ends]:
        names = [name for pattern in patterns for name in self.knobs.matching(pattern)]
        ranges = {}
        for name in names or [name for name, fault in self.faults.items() if not fault.always]:
            whole, parts = self.knobs.reach(name)
            usual = self.faults[whole].knob.usual
            if usual and not self._is_idle(whole, parts):
                ranges[name] = usual
            elif name in patterns:
                self._refuse_if_idle(name)
                raise ValueError(f"{name} has no usual range on this robot. Give its two ends.")
        return ranges

    def _is_idle(self, whole: str, picked: list[int]) -> bool:
        parts = self.faults[whole].knob.parts
        return parts is not None and parts.idle.issuperset(picked or range(parts.count))

    def _refuse_if_idle(self, name: str) -> None:
        whole, parts = self.knobs.reach(name)
        if self._is_idle(whole, parts):
            needs = self.faults[whole].needs
            raise ValueError(f"{name} would change nothing, since the model has no {needs} there")

    def check(self, params: Values) -> None:
        for name, value in self.knobs.check(params).items():
            if value != self._nominal(*self.knobs.reach(name)):
                self._refuse_if_idle(name)
                self._refuse_if_hidden(name, params)

    def _refuse_if_hidden(self, name: str, params: Values) -> None:
        """A value that is set outright gives way to those of narrower names."""
        whole, picked = self.knobs.reach(name)
        own = self.faults[whole].own
        if own is None or len(picked) == 1:
            return
        mine = set(picked or range(len(own)))
        reaches = [self.knobs.reach(other) for other in params if other.startswith(f"{whole}:")]
        narrower = [parts for _, parts in reaches if len(parts) < (len(picked) or np.inf)]
        if not mine.difference(*narrower):
            raise ValueError(
                f"{name} would change nothing, since narrower names set every one of its joints. "
                "Leave out either it or those."
            )

    def apply(self, world: World, params: Values) -> None:
        """Parts multiply a factor, take the place of a value set outright, and add to any other."""
        given: dict[str, list[Setting]] = {}
        for name, value in params.items():
            whole, parts = self.knobs.reach(name)
            is_shift = self.faults[whole].always or value != self._nominal(whole, parts)
            given.setdefault(whole, []).append(Setting(parts, value, is_shift))
        for whole, fault in self.faults.items():
            if any(setting.is_shift for setting in given.get(whole, ())):
                fault.apply(world, _for_each_part(fault, given[whole]))


def _for_each_part(fault: Fault, settings: list[Setting]) -> np.ndarray:
    knob = fault.knob
    values = np.full(knob.parts.count if knob.parts else 1, knob.nominal, float)
    if fault.own is not None:
        values[:] = fault.own
    for parts, value, is_shift in sorted(settings, key=lambda one: -(len(one.parts) or np.inf)):
        if fault.own is not None and not is_shift:
            values[parts] = fault.own[parts]  # even where a wider name has set them
        elif not parts:
            values[:] = value
        elif knob.is_factor:
            values[parts] *= value
        elif fault.own is not None:
            values[parts] = value
        else:
            values[parts] += value
    return values


class RobotFaults(FaultTable):
    """The parameters of a robot at its task."""

    def __init__(self, task: Task) -> None:
        self._task, compiled = task, task.compiled
        faults = machine_faults(compiled.model, compiled.servos, compiled.bodies)
        for numeric in map(compiled.model.numeric, range(compiled.model.nnumeric)):
            if numeric.name.startswith(ABSORBED):
                name = numeric.name.removeprefix(ABSORBED)
                knob = replace(faults[name].knob, absorbed=tuple(numeric.data.tolist()))
                faults[name] = replace(faults[name], knob=knob)
        for family in FAMILIES:
            faults |= family(compiled)
        super().__init__({**faults, **command_faults(task), **task.faults()})
        # A blind policy meets these when it is compared on a robot that scans.
        self.unseen = frozenset(() if compiled.description.observation.scan else OF_THE_SCAN)

    def world(self, params: Values) -> World:
        """`params` must have passed `check`."""
        model, servos = self._task.compiled.model, self._task.compiled.servos
        drawn = np.full(len(self._task.commands), np.nan)
        world = World(Mechanics.of(model, servos), np.zeros(len(servos)), drawn)
        self.apply(world, {name: params[name] for name in params if name not in self.unseen})
        if world.rise and world.bumps:
            raise ValueError("Stairs would cover the bumps. Leave out either stairs_m or bumps_m.")
        return world
