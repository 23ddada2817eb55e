"""Walking a robot in each direction, and judging how it followed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from robust_gym.policies.actor import Actor
from robust_gym.robots.faults.world import World
from robust_gym.robots.io.description import Command
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.mechanics import Mechanics
from robust_gym.robots.sim.runner import PolicyRunner
from robust_gym.robots.sim.simulation import Simulation, steps_in
from robust_gym.robots.sim.wiring import Wiring

BRISK = 0.5  # m/s or rad/s. Many policies take a much smaller command for an order to stand
CLOSE_SHARE, LOOSE_SHARE = 0.3, 0.5  # of a command, by which a speed may miss it
CLOSE_DRIFT, LOOSE_DRIFT = 0.15, 0.3  # m/s, in what was not commanded
YAW_WEIGHT_M = 0.5  # turns rad/s into m/s, so that errors can be added
SHORTEST_S, LONGEST_S = 3.0, 10.0
X, Y, YAW = range(3)
_WEIGHTS = np.array([1, 1, YAW_WEIGHT_M])
_NAMES = ("ahead", "back"), ("left", "right"), ("turning left", "turning right")

Speeds = tuple[float, float, float]  # m/s ahead, m/s to the left, and rad/s
Verdict = Literal["follows", "weak", "loose", "astray", "falls"]


class Direction(NamedTuple):
    """A command, and the place in it of the part that is being tried."""

    name: str
    axis: int
    command: Speeds


class Walk(NamedTuple):
    """One episode under one command.

    Attributes:
        speed: The mean, once the robot has had a second to get going.
        error: The mean error of its velocity and its yaw rate together, m/s.
        fell_at: Seconds. None if it stayed up.
    """

    direction: Direction
    speed: Speeds
    error: float
    fell_at: float | None

    @property
    def share(self) -> float:
        """Of the commanded speed. An order to stand is met in full, but for any drift."""
        wanted = self.direction.command[self.direction.axis]
        return self.speed[self.direction.axis] / wanted if wanted else 1.0

    @property
    def verdict(self) -> Verdict:
        """`"weak"` is too slow, `"loose"` is otherwise off, and `"astray"` is far off."""
        if self.fell_at is not None:
            return "falls"
        command = self.direction.command
        wanted, speed = _WEIGHTS * command, _WEIGHTS * self.speed
        # Whatever lies between standing still and the command is slowness, and the rest is drift.
        drift = np.abs(speed - np.clip(speed, np.minimum(wanted, 0), np.maximum(wanted, 0)))
        if drift.max() > LOOSE_DRIFT:
            return "astray"
        if self.share < 1 - CLOSE_SHARE:
            return "weak"
        is_close = self.share <= 1 + CLOSE_SHARE and drift.max() <= CLOSE_DRIFT
        return "follows" if is_close else "loose"


def directions(ranges: Command) -> list[Direction]:
    """Those that the task's ranges allow. The first is the main one, which is usually ahead.

    Turns are made on the move, since many policies that are wired rightly do not turn on the spot.
    """
    ends = ranges.x, ranges.y, ranges.yaw
    rest = [min(max(0.0, low), high) for low, high in ends]
    found: list[Direction] = []
    for axis, (low, high) in enumerate(ends):
        others = list(found[0].command) if axis == YAW and found else rest
        for name, sign, end in zip(_NAMES[axis], (1, -1), (high, low), strict=True):
            if sign * end > 0:
                command = others.copy()
                command[axis] = min(max(sign * max(BRISK, abs(end) / 2), low), high)
                found.append(Direction(name, axis, (command[X], command[Y], command[YAW])))
    return found or [Direction("standing", X, (0.0, 0.0, 0.0))]


def mixed_direction(ranges: Command) -> Direction:
    """Some of every part of the command at once."""
    first = {way.axis: way.command[way.axis] for way in reversed(directions(ranges))}
    return Direction("mixed", X, (first.get(X, 0.0), first.get(Y, 0.0) / 2, first.get(YAW, 0.0)))


def walks_at_all(walks: Sequence[Walk]) -> bool:
    """It never falls or goes astray, and it gets along in its main direction."""
    is_steady = all(walk.verdict not in ("falls", "astray") for walk in walks)
    return is_steady and abs(walks[0].share - 1) <= LOOSE_SHARE


def mean_error(walks: Sequence[Walk]) -> float:
    return sum(walk.error for walk in walks) / len(walks)


def walk_everywhere(compiled: CompiledRobot, actor: Actor) -> list[Walk]:
    """The full run: each direction, for as long as the task lasts, within 3 to 10 seconds."""
    task = compiled.description.task
    seconds = min(max(task.seconds, SHORTEST_S), LONGEST_S)
    ways, wiring = directions(task.command), Wiring(compiled)
    batches = [ways] if plays_side_by_side(actor) else [[way] for way in ways]
    walked = (walk_in_lanes(compiled, wiring, actor, batch, seconds, seed=1) for batch in batches)
    return [walk for walks in walked for walk in walks]


def plays_side_by_side(actor: Actor) -> bool:
    return actor.takes_batches and actor.restarts_lanes


def walk_in_lanes(
    compiled: CompiledRobot,
    wiring: Wiring,
    actor: Actor,
    ways: Sequence[Direction],
    seconds: float,
    seed: int,
) -> list[Walk]:
    """Each has a lane in the nominal world. They stop where an episode's second half begins."""
    steps = steps_in(seconds, compiled.control_dt)
    sim = Simulation(compiled, wiring, len(ways), most_steps=2 * steps, most_latency_ms=0)
    driver = PolicyRunner(actor, sim, len(ways))
    for lane, way in enumerate(ways):
        mechanics = Mechanics.of(compiled.model, compiled.servos)
        world = World(mechanics, np.zeros(len(compiled.servos)), command=np.array(way.command))
        sim.start(lane, world, seed)
        driver.start(lane, seed)
    for _ in range(steps):
        if not sim.live.any():
            break
        sim.step(driver.act())
    driver.finish(0)
    return [_result(sim, lane, way) for lane, way in enumerate(ways)]


def _result(sim: Simulation, lane: int, way: Direction) -> Walk:
    figures = sim.figures(lane)
    return Walk(
        way,
        speed=(figures["speed_x"], figures["speed_y"], figures["speed_yaw"]),
        error=figures["tracking_error"] + YAW_WEIGHT_M * figures["yaw_error"],
        fell_at=int(sim.steps[lane]) * sim.compiled.control_dt if sim.fell[lane] else None,
    )
