"""Logs that do not mean what they say: degrees, flipped signs and swapped joints.

Each suspicion is a repair of the log. It is believed if the model then follows the log far better.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robust_gym.calibration.fitting import LEAST_ERROR, Solution, solve
from robust_gym.calibration.replay import LANES, Replayer
from robust_gym.calibration.stand import Stand
from robust_gym.calibration.windows import Windows

DEGREE = np.pi / 180
PAST_A_LIMIT = 0.3  # rad; a real joint's stop can lie a little past the model's
# What is left of the error in the joints that a repair touches:
_PLAIN, _SUSPECT, _PROVEN = 0.1, 0.8, 0.6
_WILD = 3  # an error, as a multiple of the motion
_PROBES = 3  # windows on which each repair is tried
_SHOWN = 4  # causes, in a message


@dataclass(frozen=True, eq=False)
class Repair:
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

    @property
    def shrinkage(self) -> float:
        """Of the positions, and so of any error in them."""
        return abs(self.factor) if self.positions else 1.0


def check_limits(replayer: Replayer, windows: Windows) -> None:
    """Refuse positions that the machine cannot reach."""
    stand = replayer.stand
    outside = _past_limits(stand, windows)
    if not outside.any():
        return
    ends = _ends(windows)
    causes, explained = [], ~outside
    for repair in _repairs(stand, windows):
        if repair.positions and not explained[repair.joints].all():
            is_within = not _past_limits(stand, repair.of(ends))[repair.joints].any()
            if is_within and _tracks(repair, windows) and _obeys(replayer, repair, windows):
                causes.append(repair.cause)
                explained[repair.joints] = True
    first = int(outside.argmax())
    (low, high), (least, most) = stand.limits[first], ends.position[0, :, first]
    cause = _listed(causes) or "the model has another zero, or limits that are too tight"
    raise ValueError(
        f"In the log, {stand.joints[first]} goes from {least:.3g} to {most:.3g}, and its limits in "
        f"the model are {low:.3g} and {high:.3g}. The likely cause is that {cause}."
    )


def suspects(replayer: Replayer, windows: Windows, params: Mapping[str, float]) -> list[Repair]:
    """Repairs that help at these values, no two on one joint. One that is plain is an error."""
    stand = replayer.stand
    travel = np.ptp(windows.position, axis=1)
    liveliness = (travel / (travel.max(axis=0) + LEAST_ERROR)).sum(axis=1)
    probes = windows[np.argsort(-liveliness, kind="stable")[:_PROBES]]
    before, ends = _by_joint(replayer.errors(probes, params)), _ends(windows)
    shares = {}
    for repair in _repairs(stand, windows):
        if not _past_limits(stand, repair.of(ends)).any() and _tracks(repair, probes):
            after = _by_joint(replayer.errors(repair.of(probes), params))
            shares[repair] = _share(before, after / repair.shrinkage, repair.joints)
    found: list[Repair] = []
    for repair in sorted(shares, key=shares.__getitem__):
        taken = {joint for other in found for joint in other.joints}
        if shares[repair] < _SUSPECT and taken.isdisjoint(repair.joints):
            found.append(repair)
    if plain := [repair for repair in found if shares[repair] < _PLAIN]:
        raise _refusal(plain)
    return found


def check_suspects(
    replayer: Replayer, windows: Windows, solution: Solution, repairs: Sequence[Repair]
) -> None:
    """Fit the repaired log too, and refuse the log if that goes far better."""
    if not repairs:
        return
    for repair in repairs:
        windows = repair.of(windows)
    before = _by_joint(solution.errors)
    after = _by_joint(solve(replayer, windows, solution.unknowns).errors)
    proven = [one for one in repairs if _share(before, after / one.shrinkage, one.joints) < _PROVEN]
    if proven:
        raise _refusal(proven)


def _repairs(stand: Stand, windows: Windows) -> Iterator[Repair]:
    names, logged = stand.joints, np.flatnonzero(windows.is_logged[0]).tolist()
    hinges = [joint for joint in logged if stand.is_hinge[joint]]
    slides = [joint for joint in logged if not stand.is_hinge[joint]]
    for what, parts in ("angles", (1, 1)), ("positions", (1, 0)), ("targets", (0, 1)):
        cause = f"the {what} are in degrees, and not in radians"
        if hinges:
            yield Repair(cause, hinges, hinges, DEGREE, *map(bool, parts))
    if slides and not windows.by_torque[:, slides].any():
        yield Repair("the slides are in millimetres, and not in metres", slides, slides, 1e-3)
    for joint in logged:
        name, one = names[joint], [joint]
        command = "torque" if windows.by_torque[0, joint] else "target"
        yield Repair(f"the sign of {name} is flipped", one, one, -1)
        yield Repair(f"the sign of {name}.position is flipped", one, one, -1, commands=False)
        yield Repair(f"the sign of {name}.{command} is flipped", one, one, -1, positions=False)
    for first, second in combinations(logged, 2):
        both, places = f"{names[first]} and {names[second]}", ([first, second], [second, first])
        yield Repair(f"{both} are swapped", *places)
        yield Repair(f"the positions of {both} are swapped", *places, commands=False)
        yield Repair(f"the commands of {both} are swapped", *places, positions=False)


def _tracks(repair: Repair, windows: Windows) -> bool:
    """Changing only one of position and target must bring them closer. This spares a replay."""
    if (repair.positions and repair.commands) or windows.by_torque[:, repair.joints].any():
        return True
    few = windows[:: max(len(windows) // _PROBES, 1)]
    gaps = [_by_joint(each.position - each.sampled_command) for each in (few, repair.of(few))]
    return _share(gaps[0], gaps[1], repair.joints) < _SUSPECT


def _obeys(replayer: Replayer, repair: Repair, windows: Windows) -> bool:
    """The repaired motion is of the size that its torques would cause, if it has torques."""
    if not windows.by_torque[:, repair.joints].any():
        return True
    few = repair.of(windows[:: max(len(windows) // LANES, 1)])
    errors = _by_joint(replayer.errors(few, {}))
    return _share(_by_joint(few.at_stake), errors, repair.joints) < _WILD


def _ends(windows: Windows) -> Windows:
    """One window, whose two samples are each joint's least and greatest position."""
    ends = np.quantile(windows.position, [0.001, 0.999], axis=(0, 1))
    return replace(windows[:1], position=ends[None])


def _past_limits(stand: Stand, windows: Windows) -> np.ndarray:
    (least, most), (low, high) = _ends(windows).position[0], stand.limits.T
    return windows.is_logged[0] & ((least < low - PAST_A_LIMIT) | (most > high + PAST_A_LIMIT))


def _by_joint(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=(0, 1))) + LEAST_ERROR


def _share(before: np.ndarray, after: np.ndarray, joints: list[int]) -> float:
    return float(np.linalg.norm(after[joints]) / np.linalg.norm(before[joints]))


def _listed(causes: list[str]) -> str:
    more = f", among {len(causes)} such mistakes" if len(causes) > _SHOWN else ""
    return ", and that ".join(causes[:_SHOWN]) + more


def _refusal(repairs: Sequence[Repair]) -> ValueError:
    return ValueError(
        f"The log does not match the model. The likely cause is that "
        f"{_listed([repair.cause for repair in repairs])}: with that undone, the model follows "
        "the log far better. Correct the log, or its names with `columns`."
    )
