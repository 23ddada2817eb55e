"""The one driver of a robot's episodes. Sweeps, checks, envs and training all play in its lanes."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from robust_gym.evaluation.simulator import OUTCOME, Row
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.faults.world import World
from robust_gym.robots.io.description import MOST_SECONDS
from robust_gym.robots.model.compiled import MOST_LATENCY_MS
from robust_gym.robots.sim.effort import Effort
from robust_gym.robots.sim.physics import BatchPhysics, Motion, Truth
from robust_gym.robots.sim.scan import Scanner
from robust_gym.robots.sim.sensors import Noise, Readings, measure, usual_noise
from robust_gym.robots.sim.shoves import Shoves
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import SETTLING_S, Step, Task, steps_in

_POSE, _COMMANDS, _SHOVES, _NOISE, _TERM_NOISE, _SCAN = range(6)  # each has its own draws
_NEVER = -1


class Outcome(NamedTuple):
    """Of one action. Each array has a row for each of `lanes`, which are those that were live."""

    lanes: np.ndarray
    rewards: np.ndarray
    is_over: np.ndarray
    step: Step

    @property
    def ended(self) -> list[int]:
        return self.lanes[self.is_over].tolist()


def episode_steps(task: Task, most_steps: int | None) -> int:
    """The task's own length, unless `most_steps` is given."""
    description = task.compiled.description
    longest = round(MOST_SECONDS / description.control_dt)
    if most_steps and most_steps > longest:
        raise ValueError(
            f"max_episode_steps is {most_steps:,}, and this robot's limit is {longest:,}, which is "
            f"{MOST_SECONDS:,} s"
        )
    return most_steps or steps_in(task.seconds, description.control_dt)


class Simulation:
    """An episode depends on its world, its seed and its actions, and on no other lane.

    Attributes:
        live: Which lanes are in mid-episode. The others stand still, and keep their results.
        worlds: That of each lane which has been started.
        steps: How many actions each has taken.
        fell: Which have ended in the task's failure, or have diverged.
        diverged: In which the physics blew up, or the action was not a number.
        command: What the task asks of each now, `(count, parts)`.
        targets: The servos' last ones, `(count, servos)`.
    """

    def __init__(
        self,
        wiring: Wiring,
        count: int,
        most_steps: int | None = None,
        most_latency_ms: float = MOST_LATENCY_MS,
        threads: int = 1,
        has_stairs: bool = True,
    ) -> None:
        task, compiled = wiring.task, wiring.task.compiled
        self.task, self.compiled, self.wiring = task, compiled, wiring
        self.most_steps = episode_steps(task, most_steps)
        self._parameters = RobotFaults(task)
        self._most_latency_ms = max(most_latency_ms, self._parameters.knobs["latency_ms"].nominal)
        self.physics = BatchPhysics(compiled, count, most_latency_ms, threads, has_stairs)
        self._settling = steps_in(SETTLING_S, compiled.control_dt)
        self._has_limit = np.isfinite(compiled.servos.torque_range).any()

        self.live, self.fell, self.diverged = np.zeros((3, count), bool)
        self.steps, self._commanded_at, self._next_command_at = np.zeros((3, count), int)
        self.command = np.zeros((count, len(task.commands)))
        self.worlds: dict[int, World] = {}
        self._schedules: dict[int, dict[int, np.ndarray]] = {}
        self._actions = np.zeros((count, len(compiled.driven)))
        self.targets, self._angles = np.zeros((2, count, len(compiled.servos)))
        self._history = np.zeros((count, wiring.depth, len(wiring.noise)), np.float32)
        self._noise = Noise(count, usual_noise(len(compiled.servos)))
        self._term_noise = Noise(count, wiring.noise) if wiring.noise.any() else None
        self._scanner = Scanner(compiled, count) if compiled.description.observation.scan else None
        self._shoves = Shoves(count, compiled.control_dt)
        self._returns = np.zeros(count)
        effort = Effort(count, len(compiled.driven), once_settled=not compiled.is_floating)
        self._scores = [*task.scores(count), effort]

    def start(self, lane: int, params: Values, seed: int) -> None:
        """One seed draws the same pose, commands, shoves and noise in every world."""
        if params.get("latency_ms", 0) > self._most_latency_ms:
            raise ValueError(
                f"A world has latency_ms={params['latency_ms']}, and the delay lines were built "
                f"for {self._most_latency_ms:g}. Widen ranges to hold it."
            )
        world = self.worlds[lane] = self._parameters.world(params)
        self.physics.reset(lane, world, self.task.start, np.random.default_rng([seed, _POSE]))
        commands = np.random.default_rng([seed, _COMMANDS])
        self._schedules[lane] = self.task.schedule(world.command, self.most_steps, commands)
        self._shoves.start(lane, world.push, [seed, _SHOVES])
        self._noise.start(lane, world.noise, [seed, _NOISE])
        if self._term_noise:
            self._term_noise.start(lane, world.noise, [seed, _TERM_NOISE])
        if self._scanner:
            self._scanner.start(lane, world, [seed, _SCAN])

        self.live[lane], self.fell[lane], self.diverged[lane] = True, False, False
        self.steps[lane] = self._actions[lane] = self._returns[lane] = 0
        self._give_next_command(lane)
        for scores in self._scores:
            scores.start(lane, world)
        lanes = np.array([lane])
        motion = self.physics.motion(lanes)
        self.targets[lane], self._angles[lane] = self.wiring.first_targets, motion.angles[0]
        self.physics.fill_delay_lines(lane, self.targets[lane])
        self._history[lanes] = self.wiring.first_history(self._frame(lanes, motion))

    def _give_next_command(self, lane: int) -> None:
        schedule, now = self._schedules[lane], int(self.steps[lane])
        self.command[lane], self._commanded_at[lane] = schedule[now], now
        self._next_command_at[lane] = min((at for at in schedule if at > now), default=_NEVER)

    def observations(self) -> np.ndarray:
        """`(count, inputs)`, as float32. A lane that is over keeps its last."""
        return self.wiring.observations(self._history)

    def step(self, actions: np.ndarray) -> Outcome:
        """`actions` is `(count, outputs)`. Those of lanes that are not live are ignored."""
        lanes = np.flatnonzero(self.live)
        actions = np.asarray(actions[lanes], float)
        is_broken = ~np.isfinite(actions).all(axis=1)
        actions[is_broken] = 0
        actions = self.wiring.clipped(actions)
        targets = self.wiring.targets(actions, self.targets[lanes])
        self._shoves.deal(self.physics, lanes, self.steps[lanes])
        with no_mujoco_log():
            diverged = self.physics.step(lanes, targets) | is_broken

        step = self._what_happened(lanes, actions, targets)
        if np.isposinf(step.motion.height[~diverged]).any():
            raise ValueError(
                "The robot has walked off the edge of the model's floor, which is no fault of its "
                "policy. Enlarge the floor, or put a plane that collides under it."
            )
        step = step._replace(measures=self.task.measures(step))
        rewards = np.where(diverged, 0.0, self.task.reward(step))
        self._returns[lanes] += rewards
        for scores in self._scores:
            scores.add(step)

        fell = self.task.has_failed(step.motion) | diverged
        is_over = fell | (step.number >= self.most_steps)
        self.steps[lanes], self.live[lanes] = step.number, ~is_over
        self.fell[lanes], self.diverged[lanes] = fell, diverged
        self._actions[lanes], self.targets[lanes] = actions, targets
        self._angles[lanes] = step.motion.angles
        for lane in lanes[step.number == self._next_command_at[lanes]]:
            self._give_next_command(lane)
        if self.wiring.depth > 1:
            self._history[lanes, :-1] = self._history[lanes, 1:]
        self._history[lanes, -1] = self._frame(lanes, step.motion)
        return Outcome(lanes, rewards, is_over, step)

    def _what_happened(self, lanes: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> Step:
        control_dt, number = self.compiled.control_dt, self.steps[lanes] + 1
        motion, torques = self.physics.motion(lanes), self.physics.torques(lanes)
        work = np.abs(torques.sum(axis=0) * (motion.angles - self._angles[lanes])).sum(axis=1)
        target_change = (targets - self.targets[lanes]).take(self.compiled.driven, axis=1)
        return Step(
            motion=motion,
            truth=Truth(self.physics, lanes),
            command=self.command[lanes],
            number=number,
            is_settled=number - self._commanded_at[lanes] > self._settling,
            seconds_since_shove=self._shoves.seconds_since(lanes, number),
            action_change=actions - self._actions[lanes],
            target_rate=target_change * self.wiring.as_angle / control_dt,
            torque_share=self._torque_share(lanes, torques),
            power=work / (self.compiled.substeps * control_dt),
        )

    def _torque_share(self, lanes: np.ndarray, torques: np.ndarray) -> np.ndarray:
        if not self._has_limit:
            return np.full(len(lanes), np.nan)
        limits = np.maximum(np.abs(self.physics.torque_range[lanes]), np.finfo(float).tiny)
        backward, forward = -torques.min(axis=0), torques.max(axis=0)
        return np.maximum(backward / limits[..., 0], forward / limits[..., 1]).max(axis=1)

    def _frame(self, lanes: np.ndarray, motion: Motion) -> np.ndarray:
        steps, truth = self.steps[lanes], Truth(self.physics, lanes)
        now = Readings(
            **measure(self.physics, lanes, motion, self._noise.at(lanes, steps)),
            last_action=self._actions[lanes],
            command=self.command[lanes],
            seconds=steps * self.compiled.control_dt,
            targets=self.targets[lanes],
            scan=self._scanner.read(truth, steps) if self._scanner else np.zeros((len(lanes), 0)),
            truth=truth,
        )
        noise = self._term_noise.at(lanes, steps) if self._term_noise else 0.0
        return self.wiring.frame(now, noise)

    def figures(self, lane: int) -> dict[str, float]:
        """The columns for the lane's episode, which must have taken a step."""
        figures: dict[str, float] = {}
        for scores in self._scores:
            figures |= scores.figures(lane)
        if self.diverged[lane]:
            figures = dict.fromkeys(figures, math.nan)
        return {"fell": bool(self.fell[lane]), **figures}

    def row(self, lane: int) -> Row:
        return {
            "episode_return": math.nan if self.diverged[lane] else float(self._returns[lane]),
            "length": int(self.steps[lane]),
            "terminated": bool(self.fell[lane]),
            **self.figures(lane),
            OUTCOME: zlib.crc32(self._angles[lane].tobytes()),
        }
