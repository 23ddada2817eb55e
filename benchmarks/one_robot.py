"""One robot in a plain MuJoCo loop, as vendors ship it, and the same steps with no Python."""

import copy

import mujoco
import numpy as np
from mujoco import rollout

from robust_gym.robots.io.model_files import read_model
from robust_gym.robots.sim.sensors import Readings

COMMAND = np.array([[0.5, 0.0, 0.0]])
CONTROLS = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_QFRC_APPLIED)
STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


class OneRobot:
    """The owner's model with nothing added, and no faults, scores or viewer."""

    def __init__(self, robot):
        self.robot, description = robot, robot.description
        self.model = read_model(description.model, visuals=True).compile()
        self.model.opt.timestep = robot.compiled.model.opt.timestep
        self.data = mujoco.MjData(self.model)
        self.steps = round(description.task.seconds / description.control_dt)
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

    def frame(self, step, action):
        (kind, place, turns), data, servos = self.imu, self.data, self.robot.compiled.servos
        velocity = np.empty(6)
        mujoco.mj_objectVelocity(self.model, data, kind, place, velocity, True)
        imu = velocity[None, 3:], velocity[None, :3], -turns[None, place, 6:]
        joints = data.qpos[None, servos.qpos], data.qvel[None, servos.dofs]
        seconds = np.array([step * self.robot.compiled.control_dt])
        return self.robot.wiring.frame(Readings(*imu, *joints, action, COMMAND, seconds))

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
            targets = wiring.targets(action)[0]
            if not self.pd_in_python:
                data.ctrl[servos.actuators] = targets * servos.gear
            for _ in range(compiled.substeps):
                if self.pd_in_python:
                    error = targets - data.qpos[servos.qpos]
                    torques = servos.kp * error - servos.kd * data.qvel[servos.dofs]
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
        height = self.robot.compiled.base.qpos + 2
        assert self.data.qpos[height] > self.robot.compiled.start[height] / 2, "It fell."
