"""Logs that do not mean what they say: degrees, flipped signs and swapped joints.

Each suspicion is a repair of the log. It is believed if the model then follows the log far better.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.solver import LEAST_ERROR, Solution, solve
from robust_gym.calibration.fit.unknowns import COMPENSATION, TILT, Unknown
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import Windows, rms_by_joint

PAST_A_LIMIT = 0.3  # rad; a real joint's stop can lie a little past the model's
# What is left of the error in the joints that a repair touches:
_PLAIN, _SUSPECT, _PROVEN = 0.1, 0.8, 0.6
_WILD = 3  # an error, as a multiple of what there was to explain
_OTHER_CAUSES = (
    "the model has another zero or tighter limits than the machine, or that several joints are in "
    "another order"
)
_PROBES = 3  # windows on which each repair is tried
_SHOWN = 4  # causes, in a message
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


def possible_repairs(machine: FixedBaseModel, windows: Windows) -> Iterator[ColumnFix]:
    names, logged = machine.joints, np.flatnonzero(windows.is_logged[0]).tolist()
    hinges = [joint for joint in logged if machine.is_hinge[joint]]
    slides = [joint for joint in logged if not machine.is_hinge[joint]]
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
        mistake = "swapped or both flipped" if is_mirrored else "swapped"
        yield ColumnFix(f"{both} are {mistake}", *places)
        yield ColumnFix(f"the positions of {both} are swapped", *places, commands=False)
        yield ColumnFix(f"the commands of {both} are swapped", *places, positions=False)


def repaired(windows: Windows, repairs: Sequence[ColumnFix]) -> Windows:
    for repair in repairs:
        windows = repair.of(windows)
    return windows


def check_limits(replayer: Replayer, windows: Windows) -> None:
    """Refuse positions that the machine cannot reach."""
    machine = replayer.machine
    outside = _past_limits(machine, windows)
    if not outside.any():
        return
    ends, probes, shares = _ends(windows), _probes(windows), {}
    for repair in possible_repairs(machine, windows):
        joints = repair.joints
        helps = outside[joints].any() and not _past_limits(machine, repair.of(ends))[joints].any()
        if helps and _tracks(repair, probes):
            mended = repair.of(probes)
            errors = _by_joint(replayer.errors(mended, {}))
            shares[repair] = _share(_by_joint(mended.at_stake), errors, joints)
    causes = [repair.cause for repair in _best(shares)]
    first = int(outside.argmax())
    (low, high), (least, most) = machine.limits[first], ends.position[0, :, first]
    cause = _listed(causes) or _OTHER_CAUSES
    raise ValueError(
        f"In the log, {machine.joints[first]} goes from {least:.3g} to {most:.3g}, and its limits "
        f"in the model are {low:.3g} and {high:.3g}. The likely cause is that {cause}."
    )


def suspects(replayer: Replayer, windows: Windows, params: Mapping[str, float]) -> list[ColumnFix]:
    """Repairs that help at these values, each on top of the last. A plain mistake is an error."""
    machine, probes, ends = replayer.machine, _probes(windows), _ends(windows)

    def errors_with(repairs: Sequence[ColumnFix]) -> np.ndarray:
        return _unshrunk(replayer.errors(repaired(probes, repairs), params), repairs)

    alone = {
        repair: errors_with([repair])
        for repair in possible_repairs(machine, windows)
        if not _past_limits(machine, repair.of(ends)).any() and _tracks(repair, probes)
    }
    before = errors = errors_with([])
    helpful = [one for one in alone if _share(before, alone[one], one.joints) < _SUSPECT]
    found: list[ColumnFix] = []
    for repair in sorted(helpful, key=lambda one: float(np.linalg.norm(alone[one]))):
        if any(set(repair.joints) & set(other.joints) for other in found):
            continue
        after = errors_with([*found, repair])
        if _share(errors, after, repair.joints) < _SUSPECT:
            found, errors = [*found, repair], after
        elif len(found) == 1 and np.allclose(alone[repair], errors, rtol=0.05):  # a mirror image
            found = [replace(found[0], cause=f"{found[0].cause}, or that {repair.cause}")]
    if any(_share(before, errors, one.joints) < _PLAIN for one in found):
        raise _refusal([one for one in found if _share(before, errors, one.joints) < _PROVEN])
    return found


def check_suspects(
    replayer: Replayer, windows: Windows, solution: Solution, repairs: Sequence[ColumnFix]
) -> None:
    """Fit the repaired log too, and refuse the log if that goes far better."""
    if not repairs:
        return
    before = _by_joint(solution.errors)
    mended = solve(replayer, repaired(windows, repairs), solution.unknowns)
    after = _unshrunk(mended.errors, repairs)
    proven = [one for one in repairs if _share(before, after, one.joints) < _PROVEN]
    if proven:
        raise _refusal(proven)


def likely_gravity(
    replayer: Replayer, windows: Windows, rivals: Sequence[Unknown]
) -> dict[str, float]:
    """Weightless links, or a base on its side or back, if that explains far more than the model.

    A fit starts from there, since it might not find its way so far.
    """
    turns = [{f"{TILT}:{axis}": angle} for axis in "xy" for angle in (90.0, -90.0)]
    names, probes = {one.name for one in rivals}, _probes(windows)
    best: dict[str, float] = {}
    least = np.linalg.norm(replayer.errors(probes, best))
    for guess in {COMPENSATION: 1.0}, *turns, {f"{TILT}:x": 180.0}:
        if names.issuperset(guess):
            error = np.linalg.norm(replayer.errors(probes, guess))
            if error < _PROVEN * least:
                best, least = guess, error
    return best


def _tracks(repair: ColumnFix, windows: Windows) -> bool:
    """Changing only one of position and target must bring them closer. This spares a replay."""
    if (repair.positions and repair.commands) or windows.by_torque[:, repair.joints].any():
        return True
    before, after = _by_joint(windows.at_stake), _by_joint(repair.of(windows).at_stake)
    return _share(before, after, repair.joints) < _SUSPECT


def _probes(windows: Windows) -> Windows:
    """The few in which the joints move most."""
    travel = np.ptp(windows.position, axis=1)
    liveliness = (travel / (travel.max(axis=0) + LEAST_ERROR)).sum(axis=1)
    return windows[np.argsort(-liveliness, kind="stable")[:_PROBES]]


def _best(shares: Mapping[ColumnFix, float]) -> list[ColumnFix]:
    """No two are on one joint. One repair of several joints beats separate ones that do as well."""
    found: list[ColumnFix] = []
    for repair in sorted(shares, key=lambda one: shares[one] / min(len(one.joints), 2)):
        taken = {joint for other in found for joint in other.joints}
        if shares[repair] < _WILD and taken.isdisjoint(repair.joints):
            found.append(repair)
    return found


def _ends(windows: Windows) -> Windows:
    """One window, whose two samples are each joint's least and greatest position."""
    ends = np.quantile(windows.position, [0.001, 0.999], axis=(0, 1))
    return replace(windows[:1], position=ends[None])


def _past_limits(machine: FixedBaseModel, windows: Windows) -> np.ndarray:
    (least, most), (low, high) = _ends(windows).position[0], machine.limits.T
    return windows.is_logged[0] & ((least < low - PAST_A_LIMIT) | (most > high + PAST_A_LIMIT))


def _by_joint(errors: np.ndarray) -> np.ndarray:
    return rms_by_joint(errors) + LEAST_ERROR


def _unshrunk(errors: np.ndarray, repairs: Sequence[ColumnFix]) -> np.ndarray:
    """Each joint's error in the log's own units, or making the angles small would look a gain."""
    sizes = _by_joint(errors)
    for repair in repairs:
        sizes[repair.joints] /= abs(repair.factor) if repair.positions else 1
    return sizes


def _share(before: np.ndarray, after: np.ndarray, joints: list[int]) -> float:
    return float(np.linalg.norm(after[joints]) / np.linalg.norm(before[joints]))


def _listed(causes: list[str]) -> str:
    more = f", among {len(causes)} such mistakes" if len(causes) > _SHOWN else ""
    return ", and that ".join(causes[:_SHOWN]) + more


def _refusal(repairs: Sequence[ColumnFix]) -> ValueError:
    return ValueError(
        f"The log does not match the model. The likely cause is that "
        f"{_listed([repair.cause for repair in repairs])}: with that undone, the model follows "
        "the log far better. Correct the log, or its names with `columns`."
    )
