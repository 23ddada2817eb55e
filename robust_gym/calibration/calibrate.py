"""Fitting a machine's parameters to a log of the real one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from robust_gym._files import PathLike
from robust_gym.calibration.fit import confusions, mistakes, problems
from robust_gym.calibration.fit.intervals import FitIntervals, intervals
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.solver import Solution, solve
from robust_gym.calibration.fit.unknowns import Unknown, default_names, read_unknowns
from robust_gym.calibration.fixed_base import FixedBaseModel, Gain
from robust_gym.calibration.logs.columns import Renames
from robust_gym.calibration.logs.stretches import Logs, read_logs
from robust_gym.calibration.logs.windows import Windows, cut
from robust_gym.calibration.result import Confusion, Estimate, Fit, Replayed
from robust_gym.robots.robot import Robot

_NIL = 0.005  # of a usual range; the solver stops this near to 0, and never on it


@dataclass(frozen=True)
class _Findings:
    """`determined` has an estimate for only those parameters that are."""

    determined: dict[str, Estimate] = field(default_factory=dict)
    confusions: tuple[Confusion, ...] = ()
    problem: str | None = None


def calibrate(
    model: PathLike | Robot,
    log: Logs,
    *,
    kp: Gain = None,
    kd: Gain = None,
    fit: Sequence[str] | None = None,
    columns: Renames | None = None,
) -> Fit:
    """Fit a model to a log of the real machine, with a 95% range for each parameter.

    The base must have been held still, as that of a hanging robot, an arm or a pendulum is.

    Args:
        model: An MJCF or URDF file, or a robot.
        log: A CSV or Parquet file or a DataFrame, or a list of them. It has `time` in seconds, and
            `JOINT.position` with `JOINT.target` or `JOINT.torque`, and perhaps `JOINT.velocity`.
        kp: The servos' N m/rad while the log was taken: one number, or one for each driven joint.
            By default, the robot's or the model's. A log of torques needs none.
        kd: Their N m s/rad, likewise.
        fit: The parameters. A pattern, such as `joint_damping:*_knee`, is one shared value. By
            default, each kind of joint's friction, damping and armature, the links' mass and the
            latency.
        columns: The log's own names for those columns.

    Raises:
        ValueError: If the log seems to be in other units, or to have flipped or swapped joints.
    """
    machine = FixedBaseModel(model, kp, kd)
    passive = machine.joints[len(machine.driven) :]
    logs = read_logs(log, machine.joints, columns, passive, partial=True)
    problems.check_gains(machine, logs)
    windows = cut(machine, logs)
    is_logged = windows.is_logged[0]
    unknowns = read_unknowns(machine, default_names(machine, is_logged) if fit is None else fit)
    replayer = Replayer(machine)
    mistakes.check_limits(replayer, windows)
    problems.check_missing(machine, windows)

    findings = _find(replayer, windows, unknowns, doubts_mass=fit is None)
    estimates = tuple(findings.determined.get(one.name) or _left_open(one) for one in unknowns)
    return Fit(
        stand=machine,
        estimates=estimates,
        joints=tuple(compress(machine.joints, is_logged)),
        missing=tuple(compress(machine.joints, ~is_logged)),
        windows=_replayed(replayer, windows, {one.parameter: one.value for one in estimates}),
        confusions=findings.confusions,
        problem=findings.problem,
    )


def _find(
    replayer: Replayer, windows: Windows, unknowns: list[Unknown], doubts_mass: bool
) -> _Findings:
    seen = windows[~windows.held_out]
    if not seen.moves.any():
        return _Findings(problem=problems.NOTHING_MOVES)
    shown = [one for one in unknowns if seen.moves[one.joints].any()]
    idle = [one for one in unknowns if one not in shown]
    unmoved = [confusions.unmoved(idle)] if idle else []
    if not shown:
        return _Findings(confusions=tuple(unmoved))

    suspects = mistakes.suspects(replayer, seen, {})
    best = solve(replayer, seen, shown)
    mistakes.check_suspects(replayer, seen, best, suspects)
    mistakes.check_suspects(replayer, seen, best, mistakes.suspects(replayer, seen, best.params))
    found = intervals(best)
    problem = problems.far_miss(replayer.machine, windows, replayer.errors(windows, best.params))
    if doubts_mass:
        problem = problem or problems.odd_mass(best, found, windows)
    if problem:
        return _Findings(problem=problem)
    explained = (*confusions.explain(shown, found), *unmoved)
    return _Findings(_determined(replayer, seen, best, found), explained)


def _determined(
    replayer: Replayer, seen: Windows, best: Solution, found: FitIntervals
) -> dict[str, Estimate]:
    """With the others back at nominal, these are fitted again, within the ranges that they have."""
    kept = list(compress(best.unknowns, found.determined))
    values, ends = best.values[found.determined], found.ends[found.determined]
    if kept and not found.determined.all():
        values = solve(replayer, seen, kept, values, ends).values
    nil = _NIL * np.array([one.width for one in kept])
    lows, values = (np.where(each < nil, 0, each) for each in (ends[:, 0], values))
    return {
        one.name: Estimate(
            one.name, one.nominal, _short(value), _short(low), _short(high), True, one.unit
        )
        for one, value, low, high in zip(kept, values, lows, ends[:, 1], strict=True)
    }


def _left_open(one: Unknown) -> Estimate:
    low, high = one.usual
    return Estimate(one.name, one.nominal, one.nominal, low, high, False, one.unit)


def _short(value: float) -> float:
    return float(f"{round(value, 9):.4g}")


def _replayed(
    replayer: Replayer, windows: Windows, params: Mapping[str, float]
) -> tuple[Replayed, ...]:
    curves = windows.position, replayer.positions(windows, {}), replayer.positions(windows, params)
    logged, before, after = np.array(curves)[..., windows.is_logged[0]]
    return tuple(map(Replayed, windows.time, logged, before, after, windows.held_out.tolist()))
