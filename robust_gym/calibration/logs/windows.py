"""A log, cut into windows that can each be replayed from their own start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from scipy.interpolate import CubicSpline

from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.stretches import Log
from robust_gym.robots.model.compiled import MOST_LATENCY_MS

# With no servo to pull it back, a replay drifts from the log, so torques get shorter windows.
SECONDS, SECONDS_BY_TORQUE = (1.0, 0.5, 0.25), (0.5, 0.25)
MOST, ENOUGH, FEWEST = 48, 16, 8  # windows; with MOST, a longer log costs a fit no more
HOLD_OUT_EVERY = 4
LEAD = 0.04  # s; a stretch's first window starts this late, since earlier commands are unknown
SAMPLE_DT = 0.01  # s, between the positions that are compared
_NEAR = 0.015  # s; rows this near a window's start give its state
_SPARE_ROWS = 20  # beyond each end of a window; further ones do not bend its spline
_LIVELY = 0.2  # of a joint's furthest travel in any window
_STIRS, _SWINGS = 0.005, 0.1  # rad, under a command that changes and under one that does not


@dataclass(frozen=True, eq=False)
class Windows:
    """Every array starts with the axis of windows, and ends with that of the machine's joints.

    Attributes:
        time: s, `(windows, samples)`, with the stretches laid end to end.
        position: As logged at those times, rad, `(windows, samples, joints)`.
        start: The position one sample before the first, `(windows, joints)`.
        velocity: rad/s, at that start.
        command: The mean target or torque in each step of the physics, `(windows, steps, joints)`.
            The first `lead` steps come before the start, for a latency to reach back into.
        by_torque: `(windows, joints)`. It is true of passive joints too.
        is_logged: `(windows, joints)`, and the same in every window.
        stride: Steps of the physics for each sample.
    """

    time: np.ndarray
    position: np.ndarray
    start: np.ndarray
    velocity: np.ndarray
    command: np.ndarray
    by_torque: np.ndarray
    is_logged: np.ndarray
    stride: int

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Windows":
        arrays = {name: value[chosen] for name, value in vars(self).items() if name != "stride"}
        return replace(self, **arrays)

    @property
    def steps(self) -> int:
        return self.time.shape[1] * self.stride

    @property
    def lead(self) -> int:
        return self.command.shape[1] - self.steps

    @property
    def sampled_command(self) -> np.ndarray:
        """What was in force at each of `position`."""
        return self.command[:, self.lead + self.stride - 1 :: self.stride]

    @property
    def at_stake(self) -> np.ndarray:
        """What a model must explain: the distance from the targets, or else the motion itself."""
        motion = self.position - self.position.mean(axis=1, keepdims=True)
        return np.where(self.by_torque[:, None], motion, self.position - self.sampled_command)

    @property
    def held_out(self) -> np.ndarray:
        return np.arange(len(self)) % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1

    @property
    def is_commanded(self) -> np.ndarray:
        """`(joints,)`: its target or torque changes within some window."""
        return np.ptp(self.sampled_command, axis=1).max(axis=0) > _STIRS

    @property
    def moves(self) -> np.ndarray:
        """`(joints,)`. A joint that is left alone must move by more than a sensor's noise."""
        travel = np.ptp(self.position, axis=1).max(axis=0)
        return travel > np.where(self.is_commanded, _STIRS, _SWINGS)


def rms_by_joint(values: np.ndarray) -> np.ndarray:
    """Over all axes but the last."""
    return np.sqrt(np.mean(values**2, axis=tuple(range(values.ndim - 1))))


def cut(machine: FixedBaseModel, logs: Sequence[Log]) -> Windows:
    """The windows are as long as they can be, if there are to be enough of them."""
    sim_dt = machine.model.opt.timestep
    stride = max(round(SAMPLE_DT / sim_dt), 1)
    by_torque = any((log.has_torque & ~log.has_target).any() for log in logs)
    usable = np.array([max(log.time[-1] - LEAD, 0) for log in logs])
    for seconds in SECONDS_BY_TORQUE if by_torque else SECONDS:
        samples = max(round(seconds / (stride * sim_dt)), 1)
        length = samples * stride * sim_dt
        counts = (usable / length + 1e-9).astype(int)
        if counts.sum() >= ENOUGH and counts.sum() * length >= 0.7 * usable.sum():
            break
    if counts.sum() < FEWEST:
        raise ValueError(
            f"The log is too short: it has {counts.sum() * length:.2g} s in pieces of {length:.2g} "
            f"s without a gap, and a fit needs {FEWEST * length:.2g} s. Aim for 20 s or more."
        )
    offsets = np.cumsum([0, *(log.time[-1] for log in logs)])
    starts = _chosen_starts(logs, counts, length)
    pieces = [
        _cut_one(machine, logs[index], times, samples, stride, offsets[index])
        for index, times in starts.items()
    ]
    names = vars(pieces[0]).keys() - {"stride"}
    arrays = {name: np.concatenate([vars(piece)[name] for piece in pieces]) for name in names}
    return Windows(**arrays, stride=stride)


def _chosen_starts(logs: Sequence[Log], counts: np.ndarray, length: float) -> dict[int, np.ndarray]:
    """When each window starts, s, by the place of its log. Each log has room for its count.

    If that makes too many, they are spread evenly over those in which some joint moves.
    """
    owners = np.repeat(np.arange(len(logs)), counts)
    starts = LEAD + length * np.concatenate([np.arange(count) for count in counts])
    if len(starts) > MOST:
        travel = np.vstack(
            [_travel(log, count, length) for log, count in zip(logs, counts, strict=True) if count]
        )
        liveliness = (travel / np.maximum(travel.max(axis=0), _SWINGS)).max(axis=1)
        enough = min(_LIVELY, np.sort(liveliness)[-MOST])
        lively = np.flatnonzero(liveliness >= enough)
        chosen = lively[np.linspace(0, len(lively) - 1, MOST).round().astype(int)]
        owners, starts = owners[chosen], starts[chosen]
    return {index: starts[owners == index] for index in np.unique(owners).tolist()}


def _travel(log: Log, count: int, length: float) -> np.ndarray:
    """The span of each joint's positions in each of its first windows, `(count, joints)`."""
    edges = np.searchsorted(log.time, LEAD + length * np.arange(count + 1))
    firsts, position = np.minimum(edges[:-1], edges[-1] - 1), log.position[: edges[-1]]
    spans = np.maximum.reduceat(position, firsts) - np.minimum.reduceat(position, firsts)
    return np.nan_to_num(spans)


def _cut_one(
    machine: FixedBaseModel, log: Log, starts: np.ndarray, samples: int, stride: int, offset: float
) -> Windows:
    sim_dt = machine.model.opt.timestep
    is_logged = ~np.isnan(log.position[0])
    time = starts[:, None] + stride * sim_dt * np.arange(1, samples + 1)
    lead = math.ceil(MOST_LATENCY_MS / 1000 / sim_dt) + 1
    edges = starts[:, None] + sim_dt * np.arange(-lead, samples * stride + 1)
    log = _around(log, edges[:, 0], edges[:, -1])
    position = np.where(is_logged, log.position, machine.pose)
    command = np.nan_to_num(np.where(log.has_target, log.target, log.torque))
    # MuJoCo's velocity is the one that led to its position, and so is half a step older.
    is_exact = machine.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
    start, velocity = _states(log, position, starts, 0 if is_exact else sim_dt / 2)
    return Windows(
        time=time + offset,
        position=CubicSpline(log.time, position)(time),
        start=start,
        velocity=velocity,
        command=held_means(log.time, command, edges),
        by_torque=np.tile(~log.has_target, (len(starts), 1)),
        is_logged=np.tile(is_logged, (len(starts), 1)),
        stride=stride,
    )


def _around(log: Log, starts: np.ndarray, ends: np.ndarray) -> Log:
    """Only its rows in and near these spans of time, since a spline through all would be large."""
    is_near = np.zeros(len(log.time), bool)
    for first, last in np.searchsorted(log.time, np.column_stack([starts, ends])):
        is_near[max(first - _SPARE_ROWS, 0) : last + _SPARE_ROWS] = True
    return Log(**{name: rows[is_near] for name, rows in vars(log).items()})


def held_means(time: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean between each two `edges` of `values`, each row of which holds until the next.

    The first row also holds before its time. `edges` is `(..., n + 1)`; the result is
    `(..., n, columns)`.
    """
    totals = np.cumsum(np.diff(time)[:, None] * values[:-1], axis=0)
    totals = np.vstack([np.zeros(values.shape[1]), totals])
    rows = np.maximum(np.searchsorted(time, edges, side="right") - 1, 0)
    integral = totals[rows] + (edges - time[rows])[..., None] * values[rows]
    return np.diff(integral, axis=-2) / np.diff(edges)[..., None]


def _states(
    log: Log, position: np.ndarray, starts: np.ndarray, age: float
) -> tuple[np.ndarray, np.ndarray]:
    """From a parabola through the nearest rows. The velocities are those of `age` s earlier."""
    parabolas = []
    for start in starts:
        low, at, high = np.searchsorted(log.time, [start - _NEAR, start, start + _NEAR])
        near = slice(max(min(low, at - 2), 0), max(high, at + 2))
        parabolas.append(np.polyfit(log.time[near] - start, position[near], 2))
    bend, slope, level = np.stack(parabolas, axis=1)
    logged = np.column_stack([np.interp(starts, log.time, each) for each in log.velocity.T])
    # A logged velocity that is noisy, late or in other units is worse than none.
    agrees = np.linalg.norm(logged - slope, axis=0) < 0.1 * np.linalg.norm(slope, axis=0)
    return level, np.where(agrees, logged, slope) - 2 * bend * age
