"""A robot's lanes, on its task's reward, less a cost for a failure and for coming near one."""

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
RADIUS = 0.3  # with no more joints than usual, since only there was it seen to help
# Falls are too rare to learn much from, so a step that only comes near one has a cost too.
NEAR_FALL_COST, SAFE_NEARNESS = 4.0, 0.12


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
            radius=RADIUS if len(scale) <= USUAL_JOINTS else 0,
        )

    def _rewards(self, sim: Simulation, outcome: Outcome) -> np.ndarray:
        nearness = sim.task.nearness_to_failure(outcome.step.motion)
        rewards = outcome.rewards - NEAR_FALL_COST * (nearness - SAFE_NEARNESS).clip(min=0)
        for lane in outcome.ended:
            if sim.fell[lane] and self._criterion.margins([sim.row(lane)])[0] < 0:
                rewards[lane] -= self.failure_cost
        return rewards
