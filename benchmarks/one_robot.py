"""One robot in a plain MuJoCo loop, as vendors ship it, and the same steps with no Python."""

import copy

import mujoco
import numpy as np
from mujoco import rollout

from robust_gym.robots.io.model_files import Mount, read_model
from robust_gym.robots.sim.scan import grid
from robust_gym.robots.sim.sensors import Readings

AHEAD_MPS = 0.5
CONTROLS = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_QFRC_APPLIED)
STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


class OneRobot:
    """The owner's model with nothing added, and no faults, scores or viewer."""

    def __init__(self, robot):
        self.robot, description = robot, robot.description
        mount = Mount(robot.compiled.is_floating, frames=description.frames)
        self.model = read_model(description.model, True, mount).compile()
        self.model.dof_armature = robot.compiled.model.dof_armature
        self.model.opt.timestep = robot.compiled.model.opt.timestep
        self.data = mujoco.MjData(self.model)
        self.steps = round(robot.task.seconds / description.control_dt)
        middles = [(part.low + part.high) / 2 for part in robot.task.commands.values()]
        is_walker = description.task.kind == "velocity"
        self.command = np.array([[AHEAD_MPS, 0, 0] if is_walker else middles])
        height = robot.compiled.terrain.start_height if robot.compiled.terrain else 0
        self.flat_scan = np.full((1, len(grid(description.observation.scan))), height)
        self.pd_in_python = description.action.kp is not None
        if self.pd_in_python:
            self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self.imu = mujoco.mjtObj.mjOBJ_XBODY, robot.compiled.base.root, self.data.xmat
        if description.imu:
            site = self.model.site(description.imu).id
            self.imu = mujoco.mjtObj.mjOBJ_SITE, site, self.data.site_xmat
        self.bare = copy.copy(self.model)
        self.bare.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        robot.policy.fit(robot.name, robot.wiring.interface)
        self.controls = []
        self.play(self.controls)
        self.controls = np.array(self.controls)

    def reset(self):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.robot.compiled.start
        self.targets = self.robot.compiled.servos.rest[None]

    def frame(self, step, action):
        (kind, place, turns), data, servos = self.imu, self.data, self.robot.compiled.servos
        velocity = np.empty(6)
        mujoco.mj_objectVelocity(self.model, data, kind, place, velocity, True)
        axes, heading = turns[place].reshape(3, 3), self.robot.compiled.base.heading
        now = Readings(
            lin_vel=velocity[None, 3:],
            ang_vel=velocity[None, :3],
            gravity=-axes[None, 2],
            angles=data.qpos[None, servos.qpos],
            rates=data.qvel[None, servos.dofs],
            last_action=action,
            command=self.command,
            seconds=np.array([step * self.robot.compiled.control_dt]),
            ahead=np.array([[np.cos(heading), np.sin(heading), 0]]) @ axes,
            targets=self.targets,
            scan=self.flat_scan,
        )
        return self.robot.wiring.frame(now)

    def play(self, controls=None):
        """One episode. Returns its number of actions."""
        compiled, wiring, actor = self.robot.compiled, self.robot.wiring, self.robot.policy
        model, data, servos = self.model, self.data, compiled.servos
        low, high = servos.torque_range.T
        self.reset()
        mujoco.mj_forward(model, data)
        action, memory = np.zeros((1, len(compiled.driven))), actor.start(1, 0)
        history = wiring.first_history(self.frame(0, action)).astype(np.float32)
        for step in range(self.steps):
            action, memory = actor.act(wiring.observations(history), memory, np.array([step == 0]))
            action = wiring.clipped(action)
            self.targets = wiring.targets(action, self.targets)
            targets, speeds = self.targets[0], self.targets[0] * (servos.drives == "velocity")
            if not self.pd_in_python:
                data.ctrl[servos.actuators] = targets * servos.gear
            for _ in range(compiled.substeps):
                if self.pd_in_python:
                    error = targets - data.qpos[servos.qpos]
                    torques = servos.kp * error + servos.kd * (speeds - data.qvel[servos.dofs])
                    data.qfrc_applied[servos.dofs] = np.minimum(np.maximum(torques, low), high)
                if controls is not None:
                    controls.append(np.concatenate([data.ctrl, data.qfrc_applied]))
                mujoco.mj_step(model, data)
            history[:, :-1] = history[:, 1:]
            history[:, -1] = self.frame(step + 1, action)
        self.check_stands()
        return self.steps

    def replay(self):
        """That episode's physics alone, in one call and with no sensors."""
        self.reset()
        start = np.empty(mujoco.mj_stateSize(self.model, STATE))
        mujoco.mj_getState(self.model, self.data, start, STATE)
        rollout.rollout(self.bare, self.data, start, self.controls, control_spec=CONTROLS)
        self.check_stands()
        return self.steps

    def check_stands(self):
        if not self.robot.compiled.is_floating:
            return
        height = self.robot.compiled.base.qpos + 2
        assert self.data.qpos[height] > self.robot.compiled.start[height] / 2, "It fell."
