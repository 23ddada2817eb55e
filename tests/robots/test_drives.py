"""Speed limits and mimic joints, on a flywheel whose motion can be worked out by hand."""

import numpy as np
import pytest

from tests.robots.biped import build, started

INERTIA, TORQUE = 0.05, 2.0  # kg m² and N m
LINK = (
    '<link name="{}"><inertial><mass value="1"/>'
    f'<inertia ixx="{INERTIA}" iyy="{INERTIA}" izz="{INERTIA}" ixy="0" ixz="0" iyz="0"/>'
    "</inertial></link>"
)
JOINT = (
    '<joint name="{0}" type="continuous"><parent link="base"/><child link="{0}"/>'
    f'<axis xyz="0 0 1"/><limit effort="{TORQUE}" velocity="{{1}}"/>{{2}}</joint>'
)
SPIN = """
from robust_gym import robots

class Spin(robots.Task):
    requirements = ("fell == 0",)

    def measures(self, step):
        return {}

    def reward(self, step):
        return step.motion.rates[:, 0]
"""


def flywheel(folder, velocity=10, more="", **action):
    (folder / "spin.py").write_text(SPIN)
    parts = LINK.format("base") + LINK.format("wheel") + JOINT.format("wheel", velocity, "") + more
    (folder / "wheel.urdf").write_text(f'<robot name="flywheel">{parts}</robot>')
    action = {"scale": 1, "default": 0, "kp": 1, "kd": 0} | action
    shared = {"task": {"kind": "spin:Spin"}, "modules": folder, "sim_dt": 0.001}
    return build(folder, action=action, model=folder / "wheel.urdf", **shared)


def rates(robot, params=None, action=90.0):
    """After each of 100 steps of 20 ms, at full torque."""
    sim = started(robot, params)
    return np.array([sim.step(np.array([[action]])).step.motion.rates[0, 0] for _ in range(100)])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("params", "top"), [({}, 10), ({"speed_limit_scale": 0.5}, 5)])
def test_a_urdfs_velocity_is_a_top_speed_below_which_all_torque_is_there(
    tmp_path, params, top, sign
):
    found = sign * rates(flywheel(tmp_path), params, sign * 90.0)
    assert found[4] == pytest.approx(TORQUE / INERTIA * 0.1)
    assert found.max() == found[-1] == pytest.approx(top)


def test_a_config_replaces_the_urdfs_limit_and_a_velocity_of_0_is_none(tmp_path):
    assert rates(flywheel(tmp_path, speed_limit=3))[-1] == pytest.approx(3)
    assert rates(flywheel(tmp_path, velocity=0))[24] == pytest.approx(TORQUE / INERTIA * 0.5)


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_torque_that_falls_with_speed(tmp_path, scale):
    """The torque limit binds up to half the top speed. Then the speed closes in exponentially."""
    found = rates(flywheel(tmp_path, stall_torque=2 * TORQUE), {"speed_limit_scale": scale})
    top, seconds = 10 * scale, 0.02 * np.arange(1, 101)
    knee_s = top / 2 * INERTIA / TORQUE
    late = top - top / 2 * np.exp(-(seconds - knee_s) / knee_s)
    assert found == pytest.approx(
        np.where(seconds < knee_s, TORQUE / INERTIA * seconds, late), 0.01
    )


def test_a_stall_torque_needs_a_speed_limit(tmp_path):
    with pytest.raises(ValueError, match="stall_torque needs a speed_limit"):
        flywheel(tmp_path, velocity=0, stall_torque=4)


def test_a_joint_that_mimics_another_follows_it_and_has_no_servo(tmp_path):
    mimic = '<mimic joint="wheel" multiplier="-2" offset="0.1"/>'
    robot = flywheel(tmp_path, more=LINK.format("twin") + JOINT.format("twin", 0, mimic), kd=0.8)
    assert robot.compiled.joints == ("wheel",)
    sim = started(robot)
    for _ in range(200):
        sim.step(np.array([[0.5]]))
    assert sim.physics.batch.qpos[0] == pytest.approx([0.5, -0.9], abs=0.01)
