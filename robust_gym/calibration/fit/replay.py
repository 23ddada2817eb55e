"""Windows of a log, played on the model as the lanes of a batch."""

from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch

from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import Windows
from robust_gym.robots.model.mechanics import Mechanics
from robust_gym.robots.sim.physics import no_mujoco_log

LANES = 32  # at a time, so that a long log needs no larger batch
_HELD_KG_M2 = 1e9  # the armature of a joint that the log lacks
_INPUTS = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_QFRC_APPLIED)
_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)


class Replayer:
    def __init__(self, machine: FixedBaseModel) -> None:
        self.machine = machine
        self._batch = Batch(machine.model, LANES, 1)

    def positions(self, windows: Windows, params: Mapping[str, float]) -> np.ndarray:
        """The model's counterpart of `windows.position`."""
        mechanics = self.machine.mechanics(params)
        mechanics.armature[~windows.is_logged[0]] = _HELD_KG_M2
        chunks = (windows[first : first + LANES] for first in range(0, len(windows), LANES))
        with no_mujoco_log():
            return np.concatenate([self._play(chunk, mechanics) for chunk in chunks])

    def errors(self, windows: Windows, params: Mapping[str, float]) -> np.ndarray:
        """The model's positions less the log's, `(windows, samples, joints)`."""
        return (self.positions(windows, params) - windows.position) * windows.is_logged[0]

    def _play(self, windows: Windows, mechanics: Mechanics) -> np.ndarray:
        batch, model, servos = self._batch, self.machine.model, self.machine.servos
        lanes = np.arange(len(windows))
        for lane, has_servo in enumerate(~windows.by_torque):
            gains = {"kp": mechanics.kp * has_servo, "kd": mechanics.kd * has_servo}
            prompt = replace(mechanics, **gains, latency=np.zeros(len(servos)))
            prompt.install(batch, lane, servos)
        batch.set_const(lanes)
        batch.reset(lanes, stage=_NO_STAGE)
        batch.qpos[lanes[:, None], servos.qpos] = windows.start
        batch.qvel[lanes[:, None], servos.dofs] = windows.velocity

        command = _delayed(windows, mechanics.latency / model.opt.timestep)
        inputs = np.zeros((len(windows), windows.steps, model.nu + model.nv))
        inputs[..., servos.actuators] = command
        inputs[..., model.nu + servos.dofs] = command * windows.by_torque[:, None]
        qpos = batch.rollout(windows.steps, inputs, _INPUTS, ids=lanes)["qpos"]
        return qpos[:, windows.stride - 1 :: windows.stride, servos.qpos]


def _delayed(windows: Windows, steps: np.ndarray) -> np.ndarray:
    """Each joint's command, so many steps late. A part of a step mixes two neighbours."""
    late = np.empty((len(windows), windows.steps, len(steps)))
    for joint, delay in enumerate(np.minimum(steps, windows.lead - 1)):
        first, share = windows.lead - int(delay), delay % 1
        command = windows.command[:, first - 1 : first + windows.steps, joint]
        late[..., joint] = (1 - share) * command[:, 1:] + share * command[:, :-1]
    return late
