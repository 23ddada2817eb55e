"""Walking a robot in each direction, and judging how it followed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from robust_gym.evaluation.simulator import Options, Row
from robust_gym.policies.actor import Actor
from robust_gym.robots.io.description import Command
from robust_gym.robots.sim.effort import broken_in
from robust_gym.robots.sim.playing import Episode, EpisodePlayer
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import Task, steps_in
from robust_gym.robots.tasks.velocity.following import MISSES
from robust_gym.robots.tasks.velocity.task import AXES

BRISK = 0.5  # m/s or rad/s. Many policies take a much smaller command for an order to stand
WRONG_WAY = -0.25  # a share of the command
YAW_WEIGHT_M = 0.5  # turns rad/s into m/s, so that errors can be added
SHORTEST_S, LONGEST_S = 3.0, 10.0
X, Y, YAW = range(3)
_NAMES = ("ahead", "back"), ("left", "right"), ("turning left", "turning right")

Speeds = tuple[float, float, float]  # m/s ahead, m/s to the left, and rad/s
Verdict = Literal["follows", "weak", "loose", "astray", "creeps", "kneels", "shakes", "falls"]
_VERDICTS: dict[str, Verdict] = {"off_feet": "kneels", "chatter": "shakes", "creep": "creeps"}


class Direction(NamedTuple):
    """A command, and the place in it of the part that is being tried."""

    name: str
    axis: int
    command: Speeds


STANDING = Direction("standing", X, (0.0, 0.0, 0.0))


class Walk(NamedTuple):
    """One episode under one command.

    Attributes:
        speed: The mean, once the robot has had a second to get going.
        error: The mean error of its velocity and its yaw rate together, m/s.
        fell_at: Seconds. None if it stayed up.
        broken: The columns in which it breaks the default requirement of an audit.
    """

    direction: Direction
    speed: Speeds
    error: float
    fell_at: float | None
    broken: tuple[str, ...]

    @property
    def unit(self) -> str:
        return "direction"

    @property
    def name(self) -> str:
        return self.direction.name

    @property
    def figures(self) -> dict[str, float]:
        names = (f"{kind}_{axis}" for kind in ("command", "speed") for axis in AXES)
        return dict(zip(names, (*self.direction.command, *self.speed), strict=True))

    @property
    def cells(self) -> dict[str, str]:
        """Its line of a table, by heading."""
        commanded, measured = (
            " ".join(f"{speed:z5.2f}" for speed in speeds)
            for speeds in (self.direction.command, self.speed)
        )
        measured = measured if self.fell_at is None else ""
        return {"commanded x, y, yaw": commanded, "measured x, y, yaw": measured}

    @property
    def share(self) -> float:
        """Of the commanded speed. An order to stand is met in full, but for any drift."""
        wanted = self.direction.command[self.direction.axis]
        return self.speed[self.direction.axis] / wanted if wanted else 1.0

    @property
    def verdict(self) -> Verdict:
        """On the axis that is tried, `"weak"` is too slow and `"loose"` is otherwise off."""
        if self.fell_at is not None:
            return "falls"
        for column, verdict in _VERDICTS.items():
            if column in self.broken:
                return verdict
        if not self.broken:
            return "follows"
        if self.share < WRONG_WAY or MISSES[self.direction.axis] not in self.broken:
            return "astray"
        return "weak" if self.share < 1 else "loose"


def directions(ranges: Command) -> list[Direction]:
    """Those that the task's ranges allow. The first is the main one, which is usually ahead.

    The other axes are tried on the move, since many rightly wired policies need that.
    """
    ends = ranges.x, ranges.y, ranges.yaw
    rest = [min(max(0.0, low), high) for low, high in ends]
    found: list[Direction] = []
    for axis, (low, high) in enumerate(ends):
        others = list(found[0].command) if found else rest
        for name, sign, end in zip(_NAMES[axis], (1, -1), (high, low), strict=True):
            if sign * end > 0:
                command = others.copy()
                command[axis] = min(max(sign * max(BRISK, abs(end) / 2), low), high)
                found.append(Direction(name, axis, (command[X], command[Y], command[YAW])))
    return found if any(rest) else [*found, STANDING]


def mixed_direction(ranges: Command) -> Direction:
    """Some of every part of the command at once."""
    first = {way.axis: way.command[way.axis] for way in reversed(directions(ranges))}
    return Direction("mixed", X, (first.get(X, 0.0), first.get(Y, 0.0) / 2, first.get(YAW, 0.0)))


def walk_everywhere(task: Task, actor: Actor) -> list[Walk]:
    """The full run: each direction, for as long as the task lasts, within 3 to 10 seconds."""
    settings = task.compiled.description.task
    seconds = min(max(settings.seconds, SHORTEST_S), LONGEST_S)
    return walk(Wiring(task), actor, directions(settings.command), seconds, seed=1)


def walk(
    wiring: Wiring, actor: Actor, ways: Sequence[Direction], seconds: float, seed: int
) -> list[Walk]:
    """An episode in the nominal world for each."""
    task = wiring.task
    names = [f"command_{axis}" for axis in task.commands]
    episodes = [Episode(dict(zip(names, way.command, strict=True)), seed) for way in ways]
    options = Options(max_episode_steps=steps_in(seconds, task.compiled.control_dt))
    rows = dict(EpisodePlayer(wiring, actor, options).play(episodes))
    return [_judged(task, way, rows[index]) for index, way in enumerate(ways)]


def _judged(task: Task, way: Direction, row: Row) -> Walk:
    return Walk(
        way,
        speed=(row["speed_x"], row["speed_y"], row["speed_yaw"]),
        error=row["tracking_error"] + YAW_WEIGHT_M * row["yaw_error"],
        fell_at=row["length"] * task.compiled.control_dt if row["fell"] else None,
        broken=broken_in(row, task),
    )
