"""Changes to a log's columns, each of which would undo a likely mistake."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robust_gym.calibration.fitting import LEAST_ERROR
from robust_gym.calibration.stand import Stand
from robust_gym.calibration.windows import Windows

DEGREE = np.pi / 180
_MIRRORED = 0.9  # the correlation from which a swap looks like two flipped signs


@dataclass(frozen=True, eq=False)
class ColumnFix:
    """A change to some joints' columns.

    Attributes:
        cause: The mistake that it undoes, in words.
        joints: The places of the joints.
        sources: Whose columns each of them gets.
        factor: On those columns.
        positions: It changes the positions.
        commands: It changes the targets or torques.
    """

    cause: str
    joints: list[int]
    sources: list[int]
    factor: float = 1.0
    positions: bool = True
    commands: bool = True

    def of(self, windows: Windows) -> Windows:
        def changed(values: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
            values = values.copy()
            values[..., self.joints] = factor * values[..., self.sources]
            return values

        if self.positions:
            windows = replace(
                windows,
                position=changed(windows.position, self.factor),
                start=changed(windows.start, self.factor),
                velocity=changed(windows.velocity, self.factor),
            )
        if self.commands:
            is_unit_free = windows.by_torque[:, None, self.joints] & (self.factor == DEGREE)
            factor = np.where(is_unit_free, 1, self.factor)
            windows = replace(windows, command=changed(windows.command, factor))
        return windows


def possible_repairs(stand: Stand, windows: Windows) -> Iterator[ColumnFix]:
    names, logged = stand.joints, np.flatnonzero(windows.is_logged[0]).tolist()
    hinges = [joint for joint in logged if stand.is_hinge[joint]]
    slides = [joint for joint in logged if not stand.is_hinge[joint]]
    for what, parts in ("angles", (1, 1)), ("positions", (1, 0)), ("targets", (0, 1)):
        cause = f"the {what} are in degrees, and not in radians"
        if hinges:
            yield ColumnFix(cause, hinges, hinges, DEGREE, *map(bool, parts))
    if slides and not windows.by_torque[:, slides].any():
        yield ColumnFix("the slides are in millimetres, and not in metres", slides, slides, 1e-3)
    for joint in logged:
        name, one = names[joint], [joint]
        command = "torque" if windows.by_torque[0, joint] else "target"
        yield ColumnFix(f"the sign of {name} is flipped", one, one, -1)
        yield ColumnFix(f"the sign of {name}.position is flipped", one, one, -1, commands=False)
        yield ColumnFix(f"the sign of {name}.{command} is flipped", one, one, -1, positions=False)
    motion = windows.position.reshape(-1, len(names))
    motion = motion - motion.mean(axis=0)
    motion /= np.linalg.norm(motion, axis=0) + LEAST_ERROR
    for first, second in combinations(logged, 2):
        both, places = f"{names[first]} and {names[second]}", ([first, second], [second, first])
        is_mirrored = motion[:, first] @ motion[:, second] < -_MIRRORED
        yield ColumnFix(f"{both} are swapped{' or both flipped' * bool(is_mirrored)}", *places)
        yield ColumnFix(f"the positions of {both} are swapped", *places, commands=False)
        yield ColumnFix(f"the commands of {both} are swapped", *places, positions=False)


def repaired(windows: Windows, repairs: Sequence[ColumnFix]) -> Windows:
    for repair in repairs:
        windows = repair.of(windows)
    return windows
