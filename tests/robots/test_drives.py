"""Drives, limits and mimic joints, mostly on a flywheel whose motion can be worked out by hand."""

import numpy as np
import pytest

import robust_gym
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.robots.tasks.velocity.feet import find_probes
from tests.robots.biped import DEFAULT, build, gap, started, xml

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


def test_a_velocity_drive_closes_in_on_its_target_and_ignores_kp(tmp_path):
    robot = flywheel(tmp_path, velocity=0, drive="velocity", scale=2, default=0.7, kp=50, kd=0.1)
    seconds = 0.02 * np.arange(1, 101)
    for factor in 1, 2:
        expected = 6 * (1 - np.exp(-seconds * factor * 0.1 / INERTIA))
        assert rates(robot, {"kd_scale": factor}, 3.0) == pytest.approx(expected, rel=0.01)
    assert "kp_scale" not in robot.parameters.usual_ranges()
    assert rates(robot, {"latency_ms": 40}, 3.0)[:3].astype(bool).tolist() == [False, False, True]


@pytest.mark.parametrize(("action", "torque"), [(1.0, 0.5), (-90.0, -TORQUE)])
def test_a_torque_drive_gives_its_target_up_to_the_limit(tmp_path, action, torque):
    robot = flywheel(tmp_path, velocity=0, drive={"wh*": "torque"}, scale=0.5, kp=None, kd=None)
    assert rates(robot, action=action)[49] == pytest.approx(torque / INERTIA)


def targets(robot, *actions):
    sim, found = started(robot), []
    for action in actions:
        sim.step(np.full((1, len(robot.compiled.driven)), action))
        found.append(sim.observations()[0, 0])
    return found


def test_increments_add_up_within_the_joints_range(tmp_path):
    text, seen = xml(joint='range="-1 0.8"'), {"terms": ["joint_target"]}
    robot = build(tmp_path, text, {"drive": "increment"}, seen)
    assert targets(robot, 0.5, 0.5, 0.5, -1.0) == pytest.approx([0.45, 0.7, 0.8, 0.3])


def test_smoothing_keeps_a_share_of_the_last_target(tmp_path):
    robot = build(tmp_path, action={"smoothing": 0.8}, observation={"terms": ["joint_target"]})
    assert targets(robot, 2.0, 2.0) == pytest.approx([0.2 + 0.2, 0.2 + 0.36])


def test_a_filter_that_runs_faster_than_the_policy(tmp_path):
    """Each of the 20 substeps keeps 0.9 of the last torque."""
    smooth = {"smoothing": 0.81, "smoothing_dt": 0.002}
    robot = flywheel(tmp_path, velocity=0, drive="torque", **smooth)
    impulse = 0.001 * (1 - 0.9 ** np.arange(1, 21)).sum()
    assert rates(robot, action=1.0)[0] == pytest.approx(impulse / INERTIA)


def test_armature_adds_to_what_the_joint_must_turn(tmp_path):
    robot = flywheel(tmp_path, velocity=0, armature=3 * INERTIA)
    assert rates(robot)[4] == pytest.approx(TORQUE / (4 * INERTIA) * 0.1)
    assert rates(robot, {"armature_scale": 1 / 3})[4] == pytest.approx(TORQUE / (2 * INERTIA) * 0.1)


def test_a_torque_table_limits_the_motor_by_its_angle(tmp_path):
    robot = flywheel(tmp_path, velocity=0, torque_table={"wheel": [[3.01, 0.25], [0, 1], [3, 1]]})
    gains = np.diff(rates(robot, {"torque_scale": 0.5})) / 0.02 * INERTIA
    assert (gains[5], gains[-1]) == pytest.approx((0.5, 0.125))


@pytest.mark.parametrize(
    ("servo", "drive"),
    [
        ('<position joint="{}" kp="40" kv="1" timeconst="0.05" forcerange="-6 6"/>', "actuator"),
        ('<intvelocity joint="{}" kp="40" kv="1" actrange="-1 1"/>', "actuator"),
        ('<velocity joint="{}" kv="2" gear="1.5"/>', "velocity"),
    ],
)
def test_the_models_own_actuator_acts_as_in_a_plain_loop(tmp_path, servo, drive):
    text, gear = xml(servo), 1.5 if drive == "velocity" else 1
    robot = build(tmp_path, text, {"drive": drive, "offset": DEFAULT.tolist()})
    assert gap(robot, {}, text, control=lambda _, sent: gear * sent[-1]) < 1e-9
    with pytest.raises(ValueError, match=r'the drive "actuator"|Give kp and kd'):
        build(tmp_path, text)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"drive": "velocity"}, "needs a kd above 0"),
        ({"drive": "actuator"}, "the model has none there"),
        ({"drive": {"wheal": "velocity"}}, "Did you mean 'wheel'"),
        ({"torque_table": {"*": [[0, 1]]}, "stall_torque": 3}, "goes with no torque_table"),
        ({"drive": "increment", "offset": 0.7}, "offset does not go with"),
    ],
)
def test_a_drive_that_cannot_work_is_refused(tmp_path, action, cause):
    with pytest.raises(ValueError, match=cause):
        flywheel(tmp_path, **action)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"drive": "actuator", "smoothing": 0.9, "smoothing_dt": 0.005}, "smoothing_dt does not"),
        ({"drive": "torque", "speed_limit": 5}, "speed_limit needs a torque_limit"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(tmp_path, action, cause):
    with pytest.raises(ValueError, match=cause):
        build(tmp_path, xml(servo='<position joint="{}" kp="40"/>'), action)


def test_the_models_own_actuator_holds_its_offset_until_a_late_action_arrives(tmp_path):
    robot = build(tmp_path, action={"drive": "actuator", "offset": DEFAULT.tolist()})
    on_time, late = started(robot), started(robot, {"latency_ms": 60})
    for _ in range(4):
        angles = [sim.step(np.zeros((1, 4))).step.motion.angles for sim in (on_time, late)]
        assert angles[1] == pytest.approx(angles[0])


def test_a_shin_that_no_servo_holds_is_no_wheel(tmp_path):
    held, free = (build(tmp_path, action={"drive": drive}) for drive in ("position", "torque"))
    assert set(find_probes(free.compiled).bodies) == set(find_probes(held.compiled).bodies)


def test_a_calibration_has_the_robots_armature_and_refuses_other_drives(tmp_path):
    stand = FixedBaseModel(build(tmp_path, action={"armature": 0.2}))
    assert stand.model.dof_armature[stand.servos.dofs].tolist() == [0.2] * 4
    with pytest.raises(ValueError, match="Only position drives"):
        FixedBaseModel(build(tmp_path, action={"drive": "torque"}))


WHEEL = """<body pos="{} {} -0.1"><joint name="wheel_{}" axis="0 1 0" armature="0.01"/>
<geom size="0.1" mass="0.2"/><geom size="0.01" pos="0 0 0.09" mass="0"/></body>"""


def test_a_cart_rolls_at_its_commanded_speed_and_all_of_a_wheel_is_a_foot(tmp_path):
    places = [(x, y) for x in (-0.2, 0.2) for y in (-0.25, 0.25)]
    wheels = "".join(WHEEL.format(x, y, number) for number, (x, y) in enumerate(places))
    text = f"""<mujoco><worldbody><body pos="0 0 0.2"><freejoint/>
    <geom type="box" size="0.2 0.1 0.02"/>{wheels}</body></worldbody></mujoco>"""
    action = {"drive": {"wheel_*": "velocity"}, "scale": 10, "default": 0, "kd": 1}
    cart = build(tmp_path, text, action, {"terms": ["command"]})
    ahead = {"command_x": 0.8, "command_y": 0, "command_yaw": 0}
    row = robust_gym.replay(
        lambda seen: np.full(4, seen[0]), cart, ahead, max_episode_steps=150
    ).row
    assert (row["speed_x"], row["off_feet"]) == pytest.approx((0.8, 0), abs=0.01)
