"""Lanes in which a robot plays its task. Audits, envs and training all step this."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from robust_gym.evaluation.simulator import OUTCOME, Row
from robust_gym.robots.faults.world import World
from robust_gym.robots.model.compiled import MOST_LATENCY_MS, CompiledRobot
from robust_gym.robots.sim.physics import BatchPhysics, Motion
from robust_gym.robots.sim.sensors import Readings
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.velocity import task

_NOISE_STEPS = 128  # drawn at a time


class Outcome(NamedTuple):
    """Of one action. Each array has a row for each of `lanes`, which are those that were live."""

    lanes: np.ndarray
    rewards: np.ndarray
    is_over: np.ndarray
    step: task.Step


def steps_in(seconds: float, control_dt: float) -> int:
    return max(1, round(seconds / control_dt))


class Simulation:
    """An episode depends on its world, its seed and its actions, and on no other lane.

    Attributes:
        live: Which lanes are in mid-episode. The others stand still, and keep their results.
        steps: How many actions each has taken.
        fell: Which have fallen.
        diverged: In which the physics blew up, or the action was not a number.
        command: x, y and yaw, `(count, 3)`.
        start_height: Of the base above the floor, m.
    """

    def __init__(
        self,
        compiled: CompiledRobot,
        wiring: Wiring,
        count: int,
        most_steps: int | None = None,
        most_latency_ms: float = MOST_LATENCY_MS,
        threads: int = 1,
    ) -> None:
        self.compiled, self.wiring = compiled, wiring
        self.physics = BatchPhysics(compiled, count, most_latency_ms, threads)
        self.most_steps = most_steps or steps_in(
            compiled.description.task.seconds, compiled.control_dt
        )
        self._halfway = max(1, self.most_steps // 2)
        self._settling = steps_in(task.SETTLING_S, compiled.control_dt)
        self._push_every = steps_in(task.PUSH_PERIOD_S, compiled.control_dt)
        self.start_height = compiled.start[compiled.base_qpos + 2] - compiled.footing.floor_z
        self._has_limit = np.isfinite(compiled.servos.torque_range).any()

        self.live, self.fell, self.diverged = np.zeros((3, count), bool)
        self.steps = np.zeros(count, int)
        self.command, self._next_command = np.zeros((2, count, 3))
        self._push, self._noise_scale = np.zeros((2, count))
        self._actions = np.zeros((count, len(compiled.driven)))
        self._targets, self._angles = np.zeros((2, count, len(compiled.servos)))
        self._history = np.zeros((count, wiring.depth, len(wiring.noise)), np.float32)
        self._noise = np.zeros((count, _NOISE_STEPS, len(wiring.noise)), np.float32)
        self._push_rngs: dict[int, np.random.Generator] = {}
        self._noise_rngs: dict[int, np.random.Generator] = {}
        self._scores = task.Scores(count)

    def start(self, lane: int, world: World, seed: int) -> None:
        """Each kind of draw has its own stream, so one seed draws the same in every world."""
        streams = [np.random.default_rng([seed, stream]) for stream in range(4)]
        self.physics.reset(lane, world, streams[0])
        ranges = self.compiled.description.task.command
        lows, highs = np.transpose([ranges.x, ranges.y, ranges.yaw])
        drawn = streams[1].uniform(lows, highs, (2, 3))
        commands = np.where(np.isnan(world.command), drawn, world.command)
        self.command[lane], self._next_command[lane] = commands
        self._push_rngs[lane], self._noise_rngs[lane] = streams[2:]
        self._push[lane], self._noise_scale[lane] = world.push, world.noise

        self.live[lane], self.fell[lane], self.diverged[lane] = True, False, False
        self.steps[lane] = self._actions[lane] = self._noise[lane] = 0
        self._scores.clear(lane)
        lanes = np.array([lane])
        motion = self.physics.motion(lanes)
        self._targets[lane], self._angles[lane] = self.compiled.servos.default, motion.angles[0]
        self._history[lanes] = self.wiring.first_history(self._frame(lanes, motion))

    def observations(self) -> np.ndarray:
        """`(count, inputs)`, as float32. A lane that is over keeps its last."""
        return self.wiring.observations(self._history)

    def step(self, actions: np.ndarray) -> Outcome:
        """`actions` is `(count, outputs)`. Those of lanes that are not live are ignored."""
        lanes, control_dt = np.flatnonzero(self.live), self.compiled.control_dt
        actions = np.asarray(actions[lanes], float)
        is_broken = ~np.isfinite(actions).all(axis=1)
        actions[is_broken] = 0
        actions = self.wiring.clipped(actions)
        targets = self.wiring.targets(actions)
        self._shove(lanes)
        diverged = self.physics.step(lanes, targets) | is_broken

        motion, torques = self.physics.motion(lanes), self.physics.torques(lanes)
        steps = self.steps[lanes] + 1
        work = np.abs(torques.sum(axis=1) * (motion.angles - self._angles[lanes])).sum(axis=1)
        target_change = (targets - self._targets[lanes]).take(self.compiled.driven, axis=1)
        step = task.Step(
            motion=motion,
            command=self.command[lanes],
            is_settled=np.where(steps > self._halfway, steps - self._halfway, steps)
            > self._settling,
            action_change=actions - self._actions[lanes],
            target_rate=target_change / control_dt,
            torque_share=self._torque_share(lanes, torques),
            power=work / (self.compiled.substeps * control_dt),
        )
        rewards = np.where(diverged, 0.0, step.rewards())
        self._scores.add(lanes, step, rewards)

        fell = task.has_fallen(motion, self.start_height) | diverged
        is_over = fell | (steps >= self.most_steps)
        self.steps[lanes], self.live[lanes] = steps, ~is_over
        self.fell[lanes], self.diverged[lanes] = fell, diverged
        self._actions[lanes], self._targets[lanes] = actions, targets
        self._angles[lanes] = motion.angles
        halfway = lanes[steps == self._halfway]
        self.command[halfway] = self._next_command[halfway]
        if self.wiring.depth > 1:
            self._history[lanes, :-1] = self._history[lanes, 1:]
        self._history[lanes, -1] = self._frame(lanes, motion)
        return Outcome(lanes, rewards, is_over, step)

    def _shove(self, lanes: np.ndarray) -> None:
        steps = self.steps[lanes]
        for lane in lanes[(steps % self._push_every == 0) & (steps > 0) & (self._push[lanes] > 0)]:
            heading = self._push_rngs[lane].uniform(0, 2 * math.pi)
            direction = np.array([math.cos(heading), math.sin(heading)])
            self.physics.push(lane, self._push[lane] * direction)

    def _torque_share(self, lanes: np.ndarray, torques: np.ndarray) -> np.ndarray:
        if not self._has_limit:
            return np.full(len(lanes), np.nan)
        limits = np.maximum(np.abs(self.physics.torque_range[lanes]), np.finfo(float).tiny)
        backward, forward = -torques.min(axis=1), torques.max(axis=1)
        return np.maximum(backward / limits[..., 0], forward / limits[..., 1]).max(axis=1)

    def _frame(self, lanes: np.ndarray, motion: Motion) -> np.ndarray:
        steps = self.steps[lanes]
        now = Readings(
            physics=self.physics,
            lanes=lanes,
            imu=self.physics.imu(lanes),
            angles=motion.angles + self.physics.encoder_error[lanes],
            rates=motion.rates,
            last_action=self._actions[lanes],
            command=self.command[lanes],
            seconds=steps * self.compiled.control_dt,
        )
        place = steps % _NOISE_STEPS
        for lane in lanes[(place == 0) & (self._noise_scale[lanes] > 0)]:
            draws = self._noise_rngs[lane].uniform(-1, 1, self._noise.shape[1:])
            self._noise[lane] = draws * (self._noise_scale[lane] * self.wiring.noise)
        return self.wiring.frame(now, self._noise[lanes, place])

    def figures(self, lane: int) -> dict[str, float]:
        """The task's columns for the lane's episode, which must have taken a step."""
        figures = self._scores.figures(lane)
        if self.diverged[lane]:
            figures = dict.fromkeys(figures, math.nan)
        return {"fell": bool(self.fell[lane]), **figures}

    def row(self, lane: int) -> Row:
        return {
            "episode_return": math.nan if self.diverged[lane] else self._scores.total(lane),
            "length": int(self.steps[lane]),
            "terminated": bool(self.fell[lane]),
            **self.figures(lane),
            OUTCOME: zlib.crc32(self._angles[lane].tobytes()),
        }
