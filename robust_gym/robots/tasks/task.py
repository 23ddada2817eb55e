"""What a task must say, and what it is told of each step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.spans import Ends
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.io.description import Task as Settings
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.sim.physics import Motion, Truth
from robust_gym.robots.sim.sensors import Term

START_ANGLE_RAD = 0.05  # how far a start may lie from the pose
GRAVITY = 9.81  # m/s²
SETTLING_S = 1.0  # that a robot is given after a new command


def steps_in(seconds: float, control_dt: float) -> int:
    return max(1, round(seconds / control_dt))


class Command(NamedTuple):
    """One part of what a task asks for, and the range from which it is drawn."""

    low: float
    high: float
    unit: str = ""


class Step(NamedTuple):
    """What happened in some lanes during one action. Each array has a row for each lane.

    Attributes:
        motion: At its end.
        truth: The simulation, for what `motion` lacks, such as `truth.site("tip")`.
        command: What was asked for.
        number: Of this step in its episode, from 1.
        is_settled: The command is over a second old.
        seconds_since_shove: Infinite before the first.
        action_change: From the action before.
        target_rate: rad/s, of the joints that the policy drives.
        torque_share: The highest share of its limit that a motor gave. NaN if none has a limit.
        power: W, with braking counted as work.
        measures: What the task's method of that name gave, once it has.
    """

    motion: Motion
    truth: Truth
    command: np.ndarray
    number: np.ndarray
    is_settled: np.ndarray
    seconds_since_shove: np.ndarray
    action_change: np.ndarray
    target_rate: np.ndarray
    torque_share: np.ndarray
    power: np.ndarray
    measures: Mapping[str, np.ndarray] = {}


class Shown(NamedTuple):
    """A `ghost` of the robot, as a `qpos`, and a `goal`, as a point in the world."""

    ghost: np.ndarray | None = None
    goal: np.ndarray | None = None


class Scores(Protocol):
    """Running sums for each lane, from which a task's columns come."""

    def start(self, lane: int, world: World) -> None: ...

    def add(self, step: Step) -> None: ...

    def figures(self, lane: int) -> dict[str, float]:
        """For the lane's episode so far, which has taken a step."""


def time_to_fall(height_m: float) -> float:
    """Seconds that a learner needs to look ahead. A tall robot falls slowly."""
    return 4 * math.sqrt(height_m / GRAVITY)


def closeness(error: np.ndarray, width: float) -> np.ndarray:
    """A reward from 1 at no error, to 0.37 at an error of `width`."""
    return np.exp(-(error**2) / width**2)


def jerk(step: Step, most: float) -> np.ndarray:
    """A cost for the change of the action."""
    return np.minimum(np.square(step.action_change).mean(axis=1), most)


class Task(ABC):
    """What a robot is asked to do. Name a subclass in a robot's file, as `task.kind`.

    It keeps nothing of any episode. It must have `reward`, `measures`, `columns` and
    `requirements`, and the rest has defaults.

    Attributes:
        is_floating: The base moves freely over a floor. Otherwise it is held still.
        settings: The keys of a file's `[task]` that it reads. Any other is refused.
        commands: The parts of the command, by name. The term `command` reads them, and a
            parameter `command_NAME` fixes each.
        columns: Those that it adds to each row: the mean of each of `measures`, once settled.
        requirements: What those must meet, for the robot to have done its job.
        compared: The columns whose means show how two policies differ.
        costs: Those of them of which less is better.
        compiled: The robot.
        seconds: The length of an episode.
    """

    is_floating: ClassVar[bool] = False
    settings: ClassVar[tuple[str, ...]] = tuple(Settings.model_fields)
    commands: Mapping[str, Command] = {}
    columns: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    headline: tuple[str, ...] = ()  # the signals that a page shows first; by default, `columns`
    horizon_s: float = 1.0  # how far ahead a learner needs to look
    roams_m: float = math.inf  # how far from the start it asks any part of the robot to go

    def __init__(self, compiled: CompiledRobot) -> None:
        self.compiled, self.seconds = compiled, compiled.description.task.seconds

    @abstractmethod
    def reward(self, step: Step) -> np.ndarray:
        """`(lanes,)`. If episodes can fail early, keep it above 0, or failing would pay."""

    @abstractmethod
    def measures(self, step: Step) -> Mapping[str, np.ndarray]:
        """Each `(lanes,)`, by name."""

    def has_failed(self, motion: Motion) -> np.ndarray:
        """`(lanes,)`: which episodes end here, with `fell` set."""
        return self.nearness_to_failure(motion) >= 1

    def nearness_to_failure(self, motion: Motion) -> np.ndarray:
        """`(lanes,)`: from 0 when all is well, to 1 at a failure. A repair trains to lower it."""
        return np.zeros(len(motion.angles))

    def misses(self, motion: Motion, command: np.ndarray) -> np.ndarray:
        """`(lanes, n)`: signed errors over those allowed. A repair trains to lower their means."""
        return np.zeros((len(command), 0))

    def start(self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator) -> None:
        """Change the starting pose in place. Slopes and bumps are allowed for afterwards."""
        servos = self.compiled.servos
        qpos[servos.qpos] += rng.uniform(-START_ANGLE_RAD, START_ANGLE_RAD, len(servos))

    def schedule(
        self, fixed: np.ndarray, steps: int, rng: np.random.Generator
    ) -> dict[int, np.ndarray]:
        """An episode's commands, by the number of steps before each. `fixed` is NaN where drawn."""
        return {0: self.draw_command(fixed, rng)}

    def draw_command(self, fixed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ends = np.reshape([part[:2] for part in self.commands.values()], (-1, 2))
        return np.where(np.isnan(fixed), rng.uniform(*ends.T), fixed)

    def settings_for(self, seconds: float) -> dict[str, object]:
        """The keys of `[task]` that make it this long, and the same under any policy's wiring."""
        return {}

    def scores(self, count: int) -> list[Scores]:
        """What makes `columns`, for this many lanes."""
        return [MeanScores(self, self.columns, count)]

    def terms(self) -> Mapping[str, Term]:
        """Its own, by the names that an observation can list."""
        return {}

    def faults(self) -> Mapping[str, Fault]:
        """Its own parameters."""
        return {}

    def reach_m(self) -> float:
        """How far over the floor an episode can take the robot."""
        return 0.0

    def secrets(self, motion: Motion, command: np.ndarray) -> np.ndarray:
        """`(lanes, n)`: the true state that helps a critic to foresee the rewards."""
        return np.column_stack([motion.angles, motion.rates, command])

    def describe(self, ranges: Mapping[str, Ends]) -> str:
        """What an episode asks, given each part's range: a phrase that follows "with"."""
        parts = (
            f"{name} from {low:g} to {high:g} {Command(*self.commands[name]).unit}".strip()
            for name, (low, high) in ranges.items()
        )
        return ", ".join(parts) or "no command"

    def shown(self, motion: Motion, command: np.ndarray) -> Shown:
        """What a film draws of the task, for the first of these lanes."""
        return Shown()

    def remark(self, row: Row) -> str:
        """A sentence for a page on where this episode went wrong, if the task can tell."""
        return ""


class MeanScores:
    """The mean of some of a task's measures. An episode that never settles counts every step."""

    def __init__(self, task: Task, names: tuple[str, ...], count: int) -> None:
        self._task, self._names = task, names
        self._sums = np.zeros((count, 2, 1 + len(names)))  # settling, then settled

    def start(self, lane: int, world: World) -> None:
        self._sums[lane] = 0

    def add(self, step: Step) -> None:
        lanes, measures = step.truth.lanes, step.measures
        if missing := [name for name in self._names if name not in measures]:
            raise ValueError(f"{type(self._task).__name__}.measures gives no {missing[0]!r}")
        columns = np.column_stack([np.ones(len(lanes)), *(measures[name] for name in self._names)])
        self._sums[lanes, step.is_settled.astype(int)] += columns

    def figures(self, lane: int) -> dict[str, float]:
        settling, settled = self._sums[lane].tolist()
        steps, *sums = settled if settled[0] else settling
        return {name: total / steps for name, total in zip(self._names, sums, strict=True)}
