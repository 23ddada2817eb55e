"""A robot's lanes, on its task's reward, less costs for failing and for coming near it."""

import numpy as np

from robust_agents.deep.ppo.opening import usual_discount
from robust_agents.finetuning.tuner import RepairEnv, Tuning
from robust_agents.sb3.robot_vec_env import RobotVecEnv
from robust_gym.analysis.study import Setup
from robust_gym.robots import Robot
from robust_gym.robots.sim.simulation import Outcome, Simulation

LANES = 128
EXPLORATION_RAD, MOST_EXPLORATION = 0.13, 0.45  # on a target, and on an action of any scale
LAST_EXPLORATION = 0.45  # a share of the first
USUAL_JOINTS = 12  # with more, each gets less noise, or the robot would learn only to bear it
TRACE_DECAY = 0.8  # it leans on the critic, which sees the true state
RADIUS = 0.3
# Falls are too rare to learn much from, so a step that only comes near one has a cost too.
NEAR_FALL_COST, SAFE_NEARNESS = 4.0, 0.12
# A task's reward barely feels a slow drift that fails its requirements, so that has a cost as well.
MISS_COST, SAFE_MISS, MISS_MEMORY_S = 0.5, 0.4, 0.4


class RobotLanes(RobotVecEnv, RepairEnv):
    def __init__(self, robot: Robot, setup: Setup, threads: int) -> None:
        most_steps, self._criterion = setup.evaluator.options.max_episode_steps, setup.criterion
        super().__init__(robot, LANES, setup.space.ranges, self._rewards, threads, most_steps)
        scale = np.abs(robot.wiring.action_scale)
        noise = EXPLORATION_RAD / np.maximum(scale, EXPLORATION_RAD / MOST_EXPLORATION)
        self.tuning = Tuning(
            noise=noise * min(1, USUAL_JOINTS / len(scale)),
            last_noise=LAST_EXPLORATION,
            discount=usual_discount(self),
            trace_decay=TRACE_DECAY,
            radius=RADIUS,
        )
        self._misses = np.zeros_like(robot.task.misses(self._motion(), self.sim.command))

    def secrets(self) -> np.ndarray:
        """All that the critic knows of the robot."""
        motion, misses, command = self._motion(), self._misses, self.sim.command
        known = self.sim.task.secrets(motion, command), motion.down, motion.angles
        return np.column_stack([*known, misses, np.abs(misses), command.any(axis=1)])

    def _start(self, lane: int, seed: int | None = None) -> None:
        super()._start(lane, seed)
        self._misses[lane] = 0

    def _rewards(self, sim: Simulation, outcome: Outcome) -> np.ndarray:
        motion, pace = outcome.step.motion, min(sim.compiled.control_dt / MISS_MEMORY_S, 1)
        self._misses += pace * (sim.task.misses(motion, outcome.step.command) - self._misses)
        too_far = (np.abs(self._misses) - SAFE_MISS).clip(min=0).sum(axis=1)
        too_near = (sim.task.nearness_to_failure(motion) - SAFE_NEARNESS).clip(min=0)
        rewards = outcome.rewards - NEAR_FALL_COST * too_near - MISS_COST * np.log1p(too_far)
        for lane in outcome.ended:
            if sim.fell[lane] and self._criterion.margins([sim.row(lane)])[0] < 0:
                rewards[lane] -= self.failure_cost
        return rewards
