"""A small robot that is easy to edit, and a plain MuJoCo loop to hold the simulator against."""

import mujoco
import numpy as np

from robust_gym.robots.io.description import Description
from robust_gym.robots.robot import Robot
from robust_gym.robots.sim.simulation import Simulation

JOINTS = ("left_hip", "left_knee", "right_hip", "right_knee")
DEFAULT = np.array([0.2, -0.2, -0.2, 0.2])
SUBSTEPS, SCALE = 4, 0.5
SERVO = '<position joint="{}" kp="40" kv="1" forcerange="-6 6"/>'
LEG = """
<body name="{0}_thigh" pos="0 {1} 0">
  <joint name="{0}_hip" axis="0 1 0"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.02" mass="0.4" contype="0" conaffinity="0"/>
  <body name="{0}_shin" pos="0 0 -0.1">
    <joint name="{0}_knee" axis="0 1 0"/>
    <geom name="{0}_foot" type="capsule" fromto="-0.15 0 -0.1 0.15 0 -0.1" size="0.02" mass="0.3"/>
  </body>
</body>"""


def xml(servo=SERVO, joint='armature="0.01"', floor="", trunk="", inside="", more=""):
    """The trunk's frame, centre of mass and IMU coincide, which MuJoCo takes short cuts for."""
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="0.005" integrator="implicitfast"/>
      <default><joint {joint}/></default>
      <worldbody>
        <geom name="floor" type="plane" size="0 0 1" {floor}/>
        <body name="trunk" pos="0 0 0.3" {trunk}>
          <freejoint/>
          <inertial pos="0 0 0" mass="3" diaginertia="0.03 0.02 0.01"/>
          <geom name="trunk" type="box" size="0.05 0.05 0.03"/>
          <site name="imu"/>
          {inside}{LEG.format("left", 0.12)}{LEG.format("right", -0.12)}
        </body>
      </worldbody>
      <actuator>{"".join(servo.format(name) for name in JOINTS)}</actuator>
      {more}
    </mujoco>"""


def build(folder, text=None, action=None, observation=None, **settings):
    path = folder / f"{len(list(folder.iterdir()))}.xml"
    path.write_text(text or xml())
    described = {
        "model": path,
        "control_dt": 0.02,
        "action": {"scale": SCALE, "default": DEFAULT.tolist()} | (action or {}),
        "observation": {"terms": ["joint_pos"]} | (observation or {}),
    }
    return Robot(Description.model_validate(described | settings), "biped")


def started(robot, params=None, seed=0, steps=None):
    """A simulation with one lane, at the start of an episode."""
    robot.parameters.check(params or {})
    sim = Simulation(robot.wiring, 1, steps)
    sim.start(0, params or {}, seed)
    return sim


def wiggle(step, count=4):
    return 0.6 * np.sin(0.7 * step + np.arange(count))


def plain_twin(sim, text, edit=None):
    """The edited and recompiled model, in the sim's state."""
    spec = mujoco.MjSpec.from_string(text)
    if edit:
        edit(spec)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos, data.qvel = sim.physics.batch.qpos[0], sim.physics.batch.qvel[0]
    return model, data


def gap(robot, params, text, edit=None, control=None, steps=15):
    """How far the robot ends from a plain loop. `control(data, targets so far)` gives `ctrl`."""
    sim, targets = started(robot, params), []
    model, data = plain_twin(sim, text, edit)
    for step in range(steps):
        sim.step(wiggle(step)[None])
        for _ in range(SUBSTEPS):
            targets.append(DEFAULT + SCALE * wiggle(step))
            data.ctrl = control(data, targets) if control else targets[-1]
            mujoco.mj_step(model, data)
    assert sim.live[0]
    return np.abs(sim.physics.batch.qpos[0] - data.qpos).max()
