"""Windows of a log, played on the model as the lanes of a batch."""

from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch
from scipy.spatial.transform import Rotation

from robust_gym.calibration.fit.unknowns import COMPENSATION, GRAVITY, STRENGTH, TILT, kinds
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import Windows
from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
from robust_gym.robots.model.mechanics import Mechanics

LANES = 32  # at a time, so that a long log needs no larger batch
_HELD_KG_M2 = 1e9  # the armature of a joint that the log lacks
_INPUTS = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_QFRC_APPLIED)
_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)


class Replayer:
    def __init__(self, machine: FixedBaseModel) -> None:
        self.machine = machine
        self._batch = Batch(machine.model, LANES, 1)
        self._kinds = kinds(machine.joints)

    def positions(self, windows: Windows, params: Mapping[str, float]) -> np.ndarray:
        """The model's counterpart of `windows.position`. `params` may hold rivals too."""
        ours = (STRENGTH, *GRAVITY)
        mechanics = self.machine.mechanics(
            {name: value for name, value in params.items() if name.partition(":")[0] not in ours}
        )
        mechanics.armature[~windows.is_logged[0]] = _HELD_KG_M2
        strength = self._strength(params)
        mechanics.kp *= strength
        mechanics.kd *= strength
        mechanics.torque_range *= strength[:, None]
        pull = _extra_gravity(self.machine.model.opt.gravity, params)
        chunks = (windows[first : first + LANES] for first in range(0, len(windows), LANES))
        with no_mujoco_log():
            played = [self._play(chunk, mechanics, strength, pull) for chunk in chunks]
        return np.concatenate(played)

    def errors(self, windows: Windows, params: Mapping[str, float]) -> np.ndarray:
        """The model's positions less the log's, `(windows, samples, joints)`."""
        return (self.positions(windows, params) - windows.position) * windows.is_logged[0]

    def _strength(self, params: Mapping[str, float]) -> np.ndarray:
        """The factor on each joint's motor, `(joints,)`."""
        strength = np.full(len(self.machine.joints), params.get(STRENGTH, 1.0))
        for kind, joints in self._kinds.items():
            strength[joints] *= params.get(f"{STRENGTH}:{kind}", 1.0)
        return strength

    def _play(
        self, windows: Windows, mechanics: Mechanics, strength: np.ndarray, pull: np.ndarray
    ) -> np.ndarray:
        """`strength` is already in `mechanics`, for the servos. `pull` adds to gravity, m/s²."""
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
        # As a force, since the model's own `gravcomp` would cancel a change of its gravity.
        batch.xfrc_applied[lanes, :, :3] = mechanics.mass[:, None] * pull

        command = _delayed(windows, mechanics.latency / model.opt.timestep)
        inputs = np.zeros((len(windows), windows.steps, model.nu + model.nv))
        inputs[..., servos.actuators] = command
        inputs[..., model.nu + servos.dofs] = strength * command * windows.by_torque[:, None]
        qpos = batch.rollout(windows.steps, inputs, _INPUTS, ids=lanes)["qpos"]
        return qpos[:, windows.stride - 1 :: windows.stride, servos.qpos]


def _extra_gravity(gravity: np.ndarray, params: Mapping[str, float]) -> np.ndarray:
    """What a tilted base and a controller's compensation add to the model's gravity, `(3,)`."""
    turn_deg = [params.get(f"{TILT}:x", 0.0), params.get(f"{TILT}:y", 0.0), 0.0]
    tilted = Rotation.from_rotvec(turn_deg, degrees=True).inv().apply(gravity)
    return tilted - gravity - params.get(COMPENSATION, 0.0) * gravity


def _delayed(windows: Windows, steps: np.ndarray) -> np.ndarray:
    """Each joint's command, so many steps late. A part of a step mixes two neighbours."""
    late = np.empty((len(windows), windows.steps, len(steps)))
    for joint, delay in enumerate(np.minimum(steps, windows.lead - 1)):
        first, share = windows.lead - int(delay), delay % 1
        command = windows.command[:, first - 1 : first + windows.steps, joint]
        late[..., joint] = (1 - share) * command[:, 1:] + share * command[:, :-1]
    return late
