"""A robot's lanes, on its task's reward, less a cost for coming near a failure."""

from collections.abc import Mapping

import numpy as np

from robust_agents.finetuning.lanes import Start, Stepped, Tuning
from robust_gym.analysis.space import Space
from robust_gym.robots import Robot

LANES = 128
EXPLORATION_RAD, MOST_EXPLORATION = 0.13, 0.45  # on a target, and on an action of any scale
LAST_EXPLORATION = 0.45  # a share of the first
USUAL_JOINTS = 12  # with more, each gets less noise, or the robot would learn only to bear it
TRACE_DECAY = 0.8  # it leans on the critic, which sees the true state
# Falls are too rare to learn much from, so a step that only comes near one has a cost too.
NEAR_FALL_COST, SAFE_NEARNESS = 4.0, 0.12


class RobotLanes:
    """Its secrets are the true state, as its task gives that."""

    count = LANES

    def __init__(self, robot: Robot, space: Space, most_steps: int | None, threads: int) -> None:
        self._sim = robot.simulation(LANES, space.spans, most_steps, threads)
        scale = np.abs(robot.wiring.action_scale)
        noise = EXPLORATION_RAD / np.maximum(scale, EXPLORATION_RAD / MOST_EXPLORATION)
        self.tuning = Tuning(
            noise=noise * min(1, USUAL_JOINTS / len(scale)),
            last_noise=LAST_EXPLORATION,
            discount=1 - min(robot.compiled.control_dt / robot.task.horizon_s, 0.1),
            trace_decay=TRACE_DECAY,
        )

    def start(self, starts: Mapping[int, Start]) -> Stepped:
        for lane, start in starts.items():
            self._sim.start(lane, start.params, start.seed)
        return self._now(np.zeros(LANES), [])

    def step(self, actions: np.ndarray) -> Stepped:
        outcome = self._sim.step(actions)
        nearness = self._sim.task.nearness_to_failure(outcome.step.motion)
        rewards = outcome.rewards - NEAR_FALL_COST * (nearness - SAFE_NEARNESS).clip(min=0)
        return self._now(rewards, outcome.ended)

    def _now(self, rewards: np.ndarray, ended: list[int]) -> Stepped:
        sim = self._sim
        secrets = sim.task.secrets(sim.physics.motion(np.arange(LANES)), sim.command)
        return Stepped(sim.observations(), secrets, rewards, {i: sim.row(i) for i in ended})

    def close(self) -> None:
        """It holds nothing that must be freed."""
