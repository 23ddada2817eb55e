"""A robot's lanes, on its task's reward."""

from collections.abc import Mapping

import numpy as np

from robust_agents.repairs.lanes import Stepped
from robust_agents.repairs.worlds import Start
from robust_gym.analysis.space import Space
from robust_gym.robots import Robot
from robust_gym.robots.arena import Arena
from robust_gym.robots.plant import no_mujoco_log

LANES = 128
EXPLORATION_RAD, MOST_EXPLORATION = 0.06, 0.3  # on a target; and on an action, whatever its scale
HORIZON_S = 0.67


class RobotLanes:
    """Its secrets are the true state: the base's speed, height and tilt."""

    count = LANES

    def __init__(self, robot: Robot, space: Space, most_steps: int | None, threads: int) -> None:
        rig, self._parameters = robot.rig, robot.parameters
        own = self._parameters.knobs["latency_ms"].nominal
        latency_ms = max(own, *space.ranges.get("latency_ms", (0, 0)))
        self._arena = Arena(rig, robot.wiring, LANES, most_steps, latency_ms, threads)
        scale = np.broadcast_to(np.abs(rig.description.action.scale), len(rig.joints))[rig.driven]
        self.exploration = EXPLORATION_RAD / np.maximum(scale, EXPLORATION_RAD / MOST_EXPLORATION)
        self.discount = 1 - min(rig.control_dt / HORIZON_S, 0.1)

    def start(self, starts: Mapping[int, Start]) -> Stepped:
        for lane, start in starts.items():
            self._arena.start(lane, self._parameters.world(start.params), start.seed)
        return self._now(np.zeros(LANES), [])

    def step(self, actions: np.ndarray) -> Stepped:
        with no_mujoco_log():
            outcome = self._arena.step(actions)
        return self._now(outcome.rewards, np.flatnonzero(outcome.is_over).tolist())

    def _now(self, rewards: np.ndarray, ended: list[int]) -> Stepped:
        arena = self._arena
        speed, upright, height, *_ = arena.plant.motion(np.arange(LANES))
        secrets = np.column_stack([speed, speed - arena.command, upright, height])
        return Stepped(arena.observations(), secrets, rewards, {i: arena.row(i) for i in ended})

    def close(self) -> None:
        """It holds nothing that must be freed."""
