"""A robot as an ordinary Gymnasium env, on one lane of a simulation."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.perturbations.access import SelfTuned, joined
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.render.camera import Camera
from robust_gym.robots.sim.simulation import Simulation, episode_steps
from robust_gym.robots.sim.simulator import RobotParameters
from robust_gym.robots.sim.watching import still_of
from robust_gym.robots.sim.wiring import Wiring

_NOT_LIVE = "A robot's parameters change only at a reset. Use set_params, not set_params_now."


class Wired(Protocol):
    """What an env needs of a `Robot`."""

    compiled: CompiledRobot
    wiring: Wiring

    @property
    def parameters(self) -> RobotFaults: ...


class RobotEnv(SelfTuned):
    """`reset(seed=s)` starts the episode that a sweep of the robot plays with the seed `s`.

    Each step's `info` holds the task's columns for the episode so far. A copy keeps the parameters
    and the generator, and must be reset. `Robot.env` makes one.
    """

    metadata = {"render_modes": ["rgb_array"], "reusable": True}  # noqa: RUF012

    def __init__(
        self,
        robot: Wired,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **params: float | None,
    ) -> None:
        if render_mode is not None:
            check_choice("render_mode", render_mode, self.metadata["render_modes"])
        self.robot, self.render_mode = robot, render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / robot.compiled.control_dt}
        self.observation_space = copy.deepcopy(robot.wiring.interface.observation_space)
        self.action_space = copy.deepcopy(robot.wiring.interface.action_space)
        self.dt = robot.compiled.control_dt  # s
        self._options = Options(max_episode_steps=max_episode_steps)
        episode_steps(robot.wiring.task, max_episode_steps)
        self._params: dict[str, float] = {}
        self._sim: Simulation | None = None
        self._camera: Camera | None = None
        self.set_params(params)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_sim": None, "_camera": None}

    def own_parameters(self) -> RobotParameters:
        return RobotParameters(self.robot.wiring)

    def has_diverged(self) -> bool:
        return self._sim is not None and bool(self._sim.diverged[0])

    def get_params(self) -> dict[str, float | None]:
        """Every whole parameter, and each part that has been set. A drawn command is None."""
        faults = self.robot.parameters.faults
        unset = {name: None if each.always else each.knob.nominal for name, each in faults.items()}
        return unset | self._params

    def set_params(self, values: Values | None = None, /, **params: float | None) -> None:
        """Change parameters from the next reset on. A command set to None is drawn again."""
        self._params = self._merged(joined(values, params))

    def set_params_now(self, values: Values | None = None, /, **params: float | None) -> None:
        raise ValueError(_NOT_LIVE)

    def _merged(self, changes: Mapping[str, float | None]) -> dict[str, float]:
        """A part keeps only the name that it was last set by."""
        table = self.robot.parameters
        commands = {name for name, fault in table.faults.items() if fault.always}
        given = {k: v for k, v in changes.items() if not (v is None and k in commands)}
        table.check(given)
        replaced = set(map(table.knobs.locate, changes))
        kept = {k: v for k, v in self._params.items() if table.knobs.locate(k) not in replaced}
        return kept | table.knobs.check(given)

    def _param_knobs(self) -> Knobs:
        return self.robot.parameters.knobs

    def _param_problem(self, params: Values, now: bool) -> str | None:
        try:
            self._merged(params)
        except ValueError as error:
            return str(error)
        return _NOT_LIVE if now else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, float]]:
        params = self._merged(self._param_knobs().among(options))
        super().reset(seed=seed)
        self._sim = self._sim or Simulation(self.robot.wiring, 1, self._options.max_episode_steps)
        seed = int(self.np_random.integers(2**63)) if seed is None else seed
        self._sim.start(0, params, seed)
        return self._sim.observations()[0].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        sim, shape = self._sim, self.action_space.shape
        if sim is None or not sim.live[0]:
            raise gym.error.ResetNeeded("The robot is not in an episode. Call reset first.")
        if np.shape(action) != shape:
            raise ValueError(f"action must have the shape {shape}, got {np.shape(action)}")
        outcome = sim.step(np.asarray(action)[None])
        fell, is_over = bool(sim.fell[0]), bool(outcome.is_over[0])
        info = {name: value for name, value in sim.figures(0).items() if not math.isnan(value)}
        observation = sim.observations()[0].copy()
        return observation, float(outcome.rewards[0]), fell, is_over and not fell, info

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        if self.render_mode is None:
            return None
        sim, compiled = self._sim, self.robot.compiled
        if sim is None:
            raise gym.error.ResetNeeded("There is nothing to draw yet. Call reset first.")
        self._camera = self._camera or Camera(compiled.description, compiled.is_floating)
        return self._camera.draw(still_of(sim))

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = None
