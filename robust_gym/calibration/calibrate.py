"""Fitting a machine's parameters to a log of the real one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from robust_gym.calibration.fit import confusions, mistakes, problems
from robust_gym.calibration.fit.confusions import Confusion
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.stories import (
    Estimate,
    Stories,
    estimate,
    left_open,
    settled_values,
    tell,
)
from robust_gym.calibration.fit.unknowns import (
    COMPENSATION,
    GRAVITY,
    Unknown,
    default_names,
    left_out,
    read_exact,
    read_unknowns,
)
from robust_gym.calibration.fixed_base import FixedBaseModel, Gain
from robust_gym.calibration.logs.stretches import Logs, read_logs
from robust_gym.calibration.logs.windows import Windows, cut
from robust_gym.calibration.result import Fit, Replayed
from robust_gym.core.files import PathLike
from robust_gym.core.tables import Renames
from robust_gym.robots.robot import Robot


@dataclass(frozen=True)
class _Findings:
    """`estimates` lacks the parameters of which the log says nothing.

    `world` has the fitted values, with any tilt or gravity compensation that was found.
    """

    estimates: dict[str, Estimate] = field(default_factory=dict)
    world: dict[str, float] = field(default_factory=dict)
    confusions: tuple[Confusion, ...] = ()
    notes: tuple[str, ...] = ()
    problem: str | None = None


def calibrate(
    model: PathLike | Robot,
    log: Logs,
    *,
    kp: Gain = None,
    kd: Gain = None,
    fit: Sequence[str] | None = None,
    exact: Sequence[str] = (),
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
            latency. Those of these that it leaves out are still allowed for, and not reported.
        exact: What you have measured, from `kp`, `kd`, `motor_strength`, `gravity_compensation`,
            `tilt`, `sway` and `mass`. The ranges allow for the others not to be as stated.
        columns: The log's own names for those columns.

    Raises:
        ValueError: If the log seems to be in other units, or to have flipped or swapped joints.
    """
    machine = FixedBaseModel(model, kp, kd)
    passive = machine.joints[len(machine.driven) :]
    logs = read_logs(log, machine.joints, columns, passive)
    problems.check_gains(machine, logs)
    windows = cut(machine, logs)
    is_logged = windows.is_logged[0]
    defaults = read_unknowns(machine, default_names(machine, is_logged))
    named = [] if fit is None else read_unknowns(machine, fit)
    known = read_exact(exact, named)
    defaults = [one for one in defaults if one.family not in known]
    named = named or defaults
    replayer = Replayer(machine)
    mistakes.check_limits(replayer, windows)
    problems.check_missing(machine, windows)

    findings = _find(replayer, windows, named, left_out(machine, defaults, named), known)
    return Fit(
        stand=machine,
        estimates=tuple(findings.estimates.get(one.name) or left_open(one) for one in named),
        joints=tuple(compress(machine.joints, is_logged)),
        missing=tuple(compress(machine.joints, ~is_logged)),
        windows=_replayed(replayer, windows, findings.world),
        confusions=findings.confusions,
        problem=findings.problem,
        notes=findings.notes,
    )


def _find(
    replayer: Replayer,
    windows: Windows,
    named: list[Unknown],
    unnamed: list[Unknown],
    exact: set[str],
) -> _Findings:
    """Both lists are fitted alike, so that no check depends on which were named."""
    machine, seen = replayer.machine, windows[~windows.held_out]
    if not seen.moves.any():
        return _Findings(problem=problems.NOTHING_MOVES)
    shown = [one for one in named if seen.moves[one.joints].any()]
    idle = [one for one in named if one not in shown]
    unmoved = [confusions.unmoved(idle)] if idle else []
    if not shown:
        return _Findings(confusions=tuple(unmoved))

    unnamed = [one for one in unnamed if seen.moves[one.joints].any()]
    stories = tell(replayer, seen, [*shown, *unnamed], exact)
    errors = replayer.errors(windows, stories.stated.solution.params)
    problem = problems.far_miss(machine, windows, errors)
    problem = problem or problems.against_what_was_stated(stories, seen)
    if problem:
        return _Findings(problem=problem)

    values = settled_values(replayer, seen, stories.stated, unnamed)
    unseen = windows[windows.held_out]
    explained = confusions.explain(shown, stories.stated)
    before, after = replayer.errors(unseen, {}), replayer.errors(unseen, values)
    if problems.explains_little(unseen, before, after):
        values, explained = {}, [confusions.little_explained(shown)]
    else:
        explained += confusions.with_rivals(shown, stories)

    estimates = {one.name: estimate(one, stories, values.get(one.name)) for one in shown}
    world = {name: value for name, value in values.items() if name.partition(":")[0] in GRAVITY}
    world |= {name: one.value for name, one in estimates.items()}
    notes = _notes(stories, unnamed) if values else []
    problem = problems.far_miss(machine, windows, replayer.errors(windows, world))
    if problem:
        return _Findings(problem=" ".join([problem, *notes]))
    return _Findings(estimates, world, (*explained, *unmoved), tuple(notes))


def _notes(stories: Stories, unnamed: Sequence[Unknown]) -> list[str]:
    """What the log shows to differ from the model, and the ranges do not list."""
    findings, notes = stories.stated.findings, []
    if stories.tilt_deg:
        notes.append(
            f"The base seems to have been tilted by {stories.tilt_deg:.0f} degrees, which the fit "
            "allows for. Wrong zeros of the joints can look the same."
        )
    if COMPENSATION in findings:
        share = findings[COMPENSATION].value
        notes.append(
            f"The controller seems to carry {abs(share):.0%} {'more' if share > 0 else 'less'} of "
            "the links' weight than the model's `gravcomp` says. The fit allows for that, but an "
            "audit will not until the model has it."
        )
    if stories.motor_shifts():
        notes.append(f"The log fits better with {stories.motor_shifts()}. Check the motors.")
    shifted = [findings[one.name] for one in unnamed if findings[one.name].is_refuted]
    if shifted:
        values = ", ".join(f"{each.unknown.name} = {each.value:.3g}" for each in shifted)
        notes.append(f"The log also shows {values}. To get their ranges, name them in `fit`.")
    return notes


def _replayed(
    replayer: Replayer, windows: Windows, params: Mapping[str, float]
) -> tuple[Replayed, ...]:
    curves = windows.position, replayer.positions(windows, {}), replayer.positions(windows, params)
    logged, before, after = np.array(curves)[..., windows.is_logged[0]]
    return tuple(map(Replayed, windows.time, logged, before, after, windows.held_out.tolist()))
