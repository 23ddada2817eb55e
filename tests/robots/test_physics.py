"""Each parameter, against a recompiled model in a plain loop or against physics by hand."""

import math
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from scipy import stats

from robust_gym.robots.sim.shoves import Shoves
from robust_gym.robots.terrain import bumps
from tests.robots.biped import (
    DEFAULT,
    JOINTS,
    SCALE,
    SUBSTEPS,
    build,
    gap,
    plain_twin,
    started,
    wiggle,
    xml,
)

SAME, OTHER = 1e-7, 1e-4  # gaps in qpos
LANE, STILL = np.array([0]), np.zeros((1, 4))
IMU = {"terms": ["base_lin_vel", "base_ang_vel", "projected_gravity"]}


@pytest.fixture(scope="module")
def biped(tmp_path_factory):
    return build(tmp_path_factory.mktemp("biped"), observation=IMU, imu="imu")


def edited(*swaps, text=None):
    text = text or xml()
    for old, new in zip(swaps[::2], swaps[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def servos(settings):
    return xml(servo=f'<position joint="{{}}" {settings}/>')


def assert_plays_as(robot, params, text, **twin):
    assert gap(robot, params, text, **twin) < SAME
    assert gap(robot, {}, text, **twin) > OTHER


CENTRE, KNEE = 'inertial pos="0 0 0"', 'name="left_knee"'
GAINS = 'kp="40" kv="1" forcerange="-6 6"'
RECOMPILED = [
    ({"payload_kg": 2}, edited('mass="3"', 'mass="5"')),
    ({"com_x_m": 0.04}, edited(CENTRE, 'inertial pos="0.04 0 0"')),
    ({"com_y_m": -0.04}, edited(CENTRE, 'inertial pos="0 -0.04 0"')),
    ({"com_z_m": 0.04}, edited(CENTRE, 'inertial pos="0 0 0.04"')),
    ({"mass_scale:*_shin": 2}, edited('mass="0.3"', 'mass="0.6"')),
    (
        {"mass_scale": 2, "payload_kg": 1},
        edited(
            *('mass="3"', 'mass="7"', "0.03 0.02 0.01", "0.06 0.04 0.02"),
            *('mass="0.4"', 'mass="0.8"', 'mass="0.3"', 'mass="0.6"'),
        ),
    ),
    ({"armature_scale": 3}, xml(joint='armature="0.03"')),
    ({"armature_kgm2": 0.04}, xml(joint='armature="0.04"')),
    ({"joint_friction_nm": 0.4}, xml(joint='armature="0.01" frictionloss="0.4"')),
    ({"joint_friction_nm:left_knee": 0.4}, edited(KNEE, f'{KNEE} frictionloss="0.4"')),
    ({"joint_damping": 0.5}, xml(joint='armature="0.01" damping="0.5"')),
    ({"kp_scale": 0.5}, edited('kp="40"', 'kp="20"')),
    ({"kd_scale": 2}, edited('kv="1"', 'kv="2"')),
    ({"torque_scale": 0.5}, edited("-6 6", "-3 3")),
    (
        {"torque_scale": 0.5, "torque_scale:left_*": 0.5},
        edited(
            *(f'left_hip" {GAINS}', 'left_hip" kp="40" kv="1" forcerange="-1.5 1.5"'),
            *(f'left_knee" {GAINS}', 'left_knee" kp="40" kv="1" forcerange="-1.5 1.5"'),
            *("-6 6", "-3 3"),
        ),
    ),
    ({"friction": 0.2}, xml(floor='friction="0.2" priority="1"')),
    ({"friction": 1.5}, xml(floor='friction="1.5"')),
    ({"slope_deg": 30}, xml(floor=f'euler="0 {-math.pi / 6} 0"')),
]


def test_the_nominal_world_is_the_model(biped):
    assert gap(biped, {}, xml()) < SAME
    nominal = biped.parameters.nominal(biped.parameters.knobs)
    assert gap(biped, nominal, xml()) < SAME


@pytest.mark.parametrize(("params", "text"), RECOMPILED, ids=[str(p) for p, _ in RECOMPILED])
def test_a_parameter_is_an_edit_of_the_model(biped, params, text):
    assert_plays_as(biped, params, text)


def test_a_lane_keeps_nothing_of_its_last_world(biped):
    knobs, fresh = biped.parameters, started(biped, seed=3)
    used = started(biped, {name: high for name, (_, high) in knobs.usual_ranges().items()})
    for step in range(5):
        used.step(wiggle(step)[None])
    used.start(0, {}, 3)
    for step in range(10):
        assert np.array_equal(used.observations(), fresh.observations())
        for sim in used, fresh:
            sim.step(wiggle(step)[None])
    assert used.row(0) == fresh.row(0)


def test_a_moved_centre_of_mass_leaves_the_shapes_where_they_are(tmp_path):
    """MuJoCo keeps a body's bounding boxes in the frame of its centre of mass."""
    props = "".join(f'<geom size="0.02" pos="{x} 0 -0.205"/>' for x in (-0.3, 0.3))
    slab = '<geom name="floor" type="box" size="2 2 0.1" pos="0 0 -0.1"'
    text = edited('<geom name="floor" type="plane" size="0 0 1"', slab, text=xml(inside=props))
    moved = edited(CENTRE, 'inertial pos="0 0 0.3"', text=text)
    assert_plays_as(build(tmp_path, text, obstacles=True), {"com_z_m": 0.3}, moved)


@pytest.mark.parametrize("integrator", ["Euler", "implicit", "RK4"])
def test_damping_and_latency_work_with_each_integrator(tmp_path, integrator):
    robot = build(tmp_path, edited("implicitfast", integrator))
    damped = edited("implicitfast", integrator, text=xml(joint='armature="0.01" damping="0.5"'))
    assert_plays_as(robot, {"joint_damping": 0.5}, damped)
    params = {"joint_damping": 0.5, "latency_ms": 10}
    early, right, tardy = (gap(robot, params, damped, control=late(n)) for n in (1, 2, 3))
    # The last of RK4's four stages falls on the next step, and so reads the next target.
    assert right < (min(early, tardy) if integrator == "RK4" else SAME)


def test_a_solver_that_the_model_cuts_short_is_run_to_the_end(tmp_path):
    """MJX's models do that. On ice, such a solver lets the feet grip."""
    hasty = xml(more='<option iterations="1" ls_iterations="2"/>')
    robot = build(tmp_path, hasty)
    assert gap(robot, {}, xml()) < SAME < OTHER < gap(robot, {}, hasty)


def test_friction_and_damping_that_the_model_switches_off_can_be_set(tmp_path):
    switches = '<option><flag frictionloss="disable" damper="disable" sensor="disable"/></option>'
    text = xml(joint='armature="0.01" damping="2" frictionloss="2"', more=switches)
    robot = build(tmp_path, text, observation=IMU)
    assert gap(robot, {}, text) < SAME
    both = xml(joint='armature="0.01" damping="0.5" frictionloss="0.4"')
    assert_plays_as(robot, {"joint_damping": 0.5, "joint_friction_nm": 0.4}, both)
    assert started(robot).observations()[0, 6:] == pytest.approx([0, 0, -1])


def test_armature_and_damping_in_an_actuator_count_as_the_joints(tmp_path):
    text = servos(f'{GAINS} armature="0.02" damping="0.3"')
    robot = build(tmp_path, text)
    assert gap(robot, {}, text) < SAME
    shifted = xml(joint='armature="0.06" damping="0.1"')
    assert_plays_as(robot, {"armature_scale": 2, "joint_damping": 0.1}, shifted)


@pytest.mark.parametrize("gear", [3, -2])
def test_gains_and_limits_are_at_the_joint_whatever_the_gear(tmp_path, gear):
    text = servos(f'gear="{gear}" kp="6" kv="0.2" forcerange="-1 2" ctrlrange="-0.7 0.9"')
    robot, twin = build(tmp_path, text), {"control": lambda _, targets: gear * targets[-1]}
    assert gap(robot, {}, text, **twin) < SAME
    weak = edited('kp="6"', 'kp="3"', 'kv="0.2"', 'kv="0.4"', "-1 2", "-0.5 1", text=text)
    assert_plays_as(robot, {"kp_scale": 0.5, "kd_scale": 2, "torque_scale": 0.5}, weak, **twin)


@pytest.mark.parametrize(
    ("motor", "joint", "gear"),
    [
        ('ctrlrange="-4 4"', "", 1),
        ('ctrlrange="-1 1" gear="-4"', "", -4),
        ('forcerange="-2 2" ctrlrange="-9 9" gear="2"', "", 2),
        ('ctrlrange="-9 9"', 'actuatorfrcrange="-4 4"', 1),
    ],
)
def test_a_torque_motor_gets_the_vendors_pd_law_within_its_limit(tmp_path, motor, joint, gear):
    text = xml(servo=f'<motor joint="{{}}" {motor}/>', joint=f'armature="0.01" {joint}')
    robot = build(tmp_path, text, {"kp": 40, "kd": 0})

    def law(limit):
        return lambda data, now: np.clip(40 * (now[-1] - data.qpos[7:]), -limit, limit) / gear

    assert gap(robot, {}, text, control=law(np.inf)) < SAME
    assert_plays_as(robot, {"torque_scale": 0.5}, text, control=law(2))
    unlimited = xml(servo=f'<motor joint="{{}}" gear="{gear}"/>')
    assert_plays_as(robot, {"torque_scale": 1.5}, unlimited, control=law(6))


def test_a_model_with_no_actuators_gets_servos_in_the_policys_order(tmp_path):
    order = ["right_knee", "left_hip", "right_hip", "left_knee"]
    action = {"kp": [10, 20, 30, 40], "kd": 1, "torque_limit": 6}
    robot = build(tmp_path, xml(servo=""), action, joints=order)
    twins = "".join(
        f'<position joint="{name}" kp="{kp}" kv="1" forcerange="-6 6"/>'
        for name, kp in zip(order, action["kp"], strict=True)
    )
    assert gap(robot, {}, xml(servo="", more=f"<actuator>{twins}</actuator>"), steps=8) < SAME
    assert robot.compiled.start[7:] == pytest.approx(DEFAULT[[1, 3, 2, 0]])


@pytest.mark.parametrize("limit", ['ctrlrange="-0.3 0.25"', 'inheritrange="0.5"'])
@pytest.mark.parametrize(("angle", "ends"), [("radian", "-0.6 0.5"), ("degree", "-35 30")])
def test_a_servo_keeps_its_range_of_targets(tmp_path, limit, angle, ends):
    text = edited("radian", angle, "<joint a", f'<joint range="{ends}" a', text=servos(GAINS))
    limited = edited(GAINS, f"{GAINS} {limit}", text=text)
    robot = build(tmp_path, limited)
    assert gap(robot, {}, limited) < SAME < OTHER < gap(robot, {}, text)


def test_a_joint_with_a_reference_angle_and_a_damping_ratio(tmp_path):
    text = edited('kv="1"', 'dampratio="0.8"', text=xml(joint='armature="0.01" ref="0.1"'))
    assert gap(build(tmp_path, text), {}, text) < SAME


def test_kd_that_the_model_keeps_in_its_joints_is_scaled_and_replaced(tmp_path):
    def damped(kd):
        return edited(' kv="1"', "", text=xml(joint=f'armature="0.01" damping="{kd}"'))

    assert_plays_as(build(tmp_path, damped(1)), {"kd_scale": 0.5}, damped(0.5))
    assert_plays_as(build(tmp_path, damped(1), {"kd": 3}), {"kd_scale": 0.5}, damped(1.5))


@pytest.mark.parametrize("servo", ['<motor joint="{}"/>', '<position joint="{}" kp="40" kv="1"/>'])
def test_a_joint_that_the_policy_does_not_drive_is_held(tmp_path, servo):
    key = '<keyframe><key name="home" qpos="0 0 0.22 1 0 0 0 0.2 -0.2 -0.2 0.2"/></keyframe>'
    action = {"default": None, "kp": 40, "kd": 1}
    robot = build(tmp_path, xml(servo, more=key), action, joints=JOINTS[:3], keyframe="home")
    sim = started(robot)
    model, data = plain_twin(sim, servos('kp="40" kv="1"'))
    for step in range(10):
        sim.step(wiggle(step, 3)[None])
        data.ctrl = DEFAULT + SCALE * np.append(wiggle(step, 3), 0)
        mujoco.mj_step(model, data, SUBSTEPS)
    assert sim.physics.batch.qpos[0] == pytest.approx(data.qpos, abs=SAME)


def late(substeps):
    return lambda _, targets: targets[-1 - substeps] if len(targets) > substeps else DEFAULT


@pytest.mark.parametrize(("latency_ms", "substeps"), [(5, 1), (6, 2), (20, 4), (35, 7), (500, 100)])
def test_latency_is_a_queue_that_starts_at_the_default_pose(biped, latency_ms, substeps):
    params = {"latency_ms": latency_ms}
    assert_plays_as(biped, params, xml(), control=late(substeps), steps=substeps // 4 + 10)


def test_a_models_own_delay_is_the_nominal_latency(tmp_path):
    robot = build(tmp_path, servos(f'{GAINS} delay="0.015" nsample="3"'))
    assert robot.parameters.nominal(["latency_ms"]) == {"latency_ms": 15}
    assert gap(robot, {}, xml(), control=late(3)) < SAME
    assert_plays_as(robot, {"latency_ms": 0}, xml())
    assert_plays_as(robot, {"latency_ms": 50}, xml(), control=late(10))


def test_the_servo_and_the_policy_share_an_encoders_error(tmp_path):
    sensor = '<sensor><jointpos name="knee" joint="left_knee"/></sensor>'
    robot = build(tmp_path, xml(more=sensor), observation={"terms": ["joint_pos", "sensor:knee"]})
    params = {"encoder_offset_rad:left_*": 0.1}
    sim = started(robot, params)
    seen = sim.observations()[0]
    assert seen[4] == seen[1]
    errors = sim.physics.encoder_error[0]
    assert seen[:4] == pytest.approx(sim.physics.batch.qpos[0, 7:] + errors)
    assert (errors != 0).tolist() == [True, True, False, False]
    assert np.abs(errors).max() <= 0.1
    assert_plays_as(robot, params, xml(), control=lambda _, targets: targets[-1] - errors)


PAIRS = "".join(
    f'<pair geom1="{side}_foot" geom2="floor" friction="0.7 0.7"/>' for side in ("left", "right")
)
OVERRIDE = '<option o_friction="0.7 0.7"><flag override="enable"/></option>'
GRIPS = {
    "the floor's priority": xml(floor='friction="0.7" priority="1"'),
    "the feet's priority": edited('_foot"', '_foot" friction="0.7" priority="1"'),
    "the larger": edited('_foot"', '_foot" friction="0.7"', text=xml(floor='friction="0.1"')),
    "pairs": xml(floor='contype="0" conaffinity="0"', more=f"<contact>{PAIRS}</contact>"),
    "an override": xml(more=OVERRIDE),
}


@pytest.mark.parametrize("rule", GRIPS)
def test_friction_reaches_every_contact_with_the_floor_and_the_bumps(tmp_path, rule):
    robot = build(tmp_path, GRIPS[rule])
    assert robot.parameters.nominal(["friction"]) == {"friction": 0.7}
    for bumps_m in 0, 0.02:
        for friction in 0.2, 0.7, 1.4:
            sim = started(robot, {"friction": friction, "bumps_m": bumps_m})
            for _ in range(10):
                sim.step(STILL)
            model, data = sim.physics.inspect(0)
            assert model.geom(bumps.BUMPS if bumps_m else "floor").id in data.contact.geom
            assert data.contact.friction[:, :2] == pytest.approx(friction)


def test_the_robot_slides_down_a_slope_as_a_block_does(biped):
    sim, speeds = started(biped, {"slope_deg": -15, "friction": 0.1}), []
    for _ in range(75):
        speeds.append(sim.step(STILL).step.motion.speed[0, 0])
    slope = math.radians(15)
    gain = 9.81 * (math.sin(slope) - 0.1 * math.cos(slope))
    assert speeds[74] - speeds[24] == pytest.approx(gain, rel=0.1)


def heights_underfoot(sim, places):
    model, data = sim.physics.inspect(0)
    geom, down = model.geom(bumps.BUMPS).id, np.array([0.0, 0, -1])
    return 1 - np.array([mujoco.mj_rayHfield(model, data, geom, [*at, 1], down) for at in places])


@pytest.mark.parametrize("bumps_m", [0.004, 0.05])
def test_bumps_reach_their_height_and_follow_the_robot_unfelt(biped, bumps_m):
    sim = started(biped, {"bumps_m": bumps_m})
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (500, 2))
    heights = heights_underfoot(sim, places)
    assert 0 <= heights.min() < 0.15 * bumps_m < 0.85 * bumps_m < heights.max() <= bumps_m
    sim.physics.batch.qpos[0, :2] += 10 * bumps.TILE_M
    for _ in range(25):
        height = sim.step(STILL).step.motion.height[0]
    assert heights_underfoot(sim, places + 10 * bumps.TILE_M) == pytest.approx(heights, abs=1e-6)
    flat = started(biped)
    for _ in range(25):
        flat_height = flat.step(STILL).step.motion.height[0]
    assert 0.1 * bumps_m < height - flat_height < bumps_m


def test_a_push_is_a_jump_in_level_velocity_once_in_each_two_seconds(biped):
    sim, jumps = started(biped, {"push_mps": 0.3}), {}
    model, data = plain_twin(sim, xml())
    data.ctrl = DEFAULT
    push = sim.physics.push

    def spy(lane, jump):
        jumps[int(sim.steps[0])] = jump
        data.qvel[:2] += jump
        push(lane, jump)

    sim.physics.push = spy
    for _ in range(250):
        sim.step(STILL)
        mujoco.mj_step(model, data, SUBSTEPS)
    first, second = jumps
    assert 50 <= first < 150 <= second < 250
    assert np.linalg.norm(list(jumps.values()), axis=1) == pytest.approx(0.3)
    assert jumps[first] != pytest.approx(jumps[second])
    assert sim.physics.batch.qpos[0] == pytest.approx(data.qpos, abs=SAME)


def test_shoves_meet_every_phase_of_a_gait():
    shoves, times = Shoves(400, control_dt=0.02), []
    physics = SimpleNamespace(push=lambda lane, jump: times.append(step))
    for lane in range(400):
        shoves.start(lane, 1.0, seed=[lane])
    for step in range(250):
        shoves.deal(physics, np.arange(400), np.full(400, step))
    assert len(times) == 800
    assert stats.chisquare(np.bincount(np.array(times) % 25)).pvalue > 0.01


SIN, COS = 0.5, math.sqrt(0.75)


@pytest.mark.parametrize(
    ("params", "down"),
    [
        ({"slope_deg": 30}, [-SIN, 0, -COS]),
        ({"imu_pitch_deg": 30}, [SIN, 0, -COS]),
        ({"imu_roll_deg": 30}, [0, -SIN, -COS]),
        ({"slope_deg": 30, "imu_pitch_deg": 30}, [0, 0, -1]),
    ],
)
def test_the_way_down(biped, params, down):
    assert started(biped, params).observations()[0, 6:] == pytest.approx(down, abs=1e-6)


@pytest.mark.parametrize("imu", ["imu", None])
def test_an_askew_imu_reads_as_a_turned_site_does_and_is_current(tmp_path, imu):
    sensors = '<sensor><velocimeter site="imu"/><gyro name="gyro" site="imu"/></sensor>'
    terms = {"terms": ["base_lin_vel", "base_ang_vel", "sensor:gyro"]}
    robot = build(tmp_path, xml(more=sensors), observation=terms, imu=imu)
    sim = started(robot, {"imu_pitch_deg": math.degrees(0.3)})
    for step in range(5):
        speed = sim.step(wiggle(step)[None]).step.motion.speed[0]
    turned = edited('name="imu"', 'name="imu" euler="0 0.3 0"', text=xml(more=sensors))
    model, data = plain_twin(sim, turned)
    mujoco.mj_forward(model, data)
    assert sim.observations()[0] == pytest.approx([*data.sensordata, *data.sensordata[3:]])
    ahead, left, _ = data.qvel[:3] @ data.body("trunk").xmat.reshape(3, 3)
    assert speed == pytest.approx([ahead, left, data.qvel[5]])  # the score is of the truth


@pytest.mark.parametrize("body", ["trunk", "left_shin"])
def test_an_imu_that_is_turned_and_off_centre_reads_as_mujocos_sensors_do(tmp_path, body):
    sensors = '<sensor><velocimeter site="imu"/><gyro site="imu"/></sensor>'
    text = edited('<site name="imu"/>', "", text=xml(more=sensors))
    geom = '<geom name="trunk"' if body == "trunk" else '<geom name="left_foot"'

    def with_imu(roll):
        site = f'<site name="imu" pos="0.1 -0.2 0.3" euler="0.5 1 {roll}"/>'
        return edited(geom, site + geom, '"radian"', '"radian" eulerseq="zyx"', text=text)

    robot = build(tmp_path, with_imu(0.2), observation=IMU, imu="imu")
    sim = started(robot, {"imu_roll_deg": math.degrees(0.3), "slope_deg": 30})
    for step in range(5):
        sim.step(wiggle(step)[None])
    model, data = plain_twin(sim, with_imu(0.5))
    mujoco.mj_forward(model, data)
    down = [0, 0, -1] @ data.site("imu").xmat.reshape(3, 3)
    assert robot.compiled.needs_sensors == (body != "trunk")
    assert sim.observations()[0] == pytest.approx([*data.sensordata, *down])


def test_a_sensor_in_the_worlds_frame_feels_a_slope(tmp_path):
    sensor = '<sensor><framezaxis name="up" objtype="site" objname="imu"/></sensor>'
    robot = build(tmp_path, xml(more=sensor), observation={"terms": ["sensor:up"]})
    assert started(robot, {"slope_deg": 30}).observations()[0] == pytest.approx([-SIN, 0, COS])


def test_uphill_is_ahead_of_a_robot_that_starts_turned(tmp_path):
    robot = build(tmp_path, xml(trunk='euler="0 0 2"'), observation=IMU)
    down = started(robot, {"slope_deg": 30}).observations()[0, 6:]
    assert down == pytest.approx([-SIN, 0, -COS], abs=1e-6)


def test_a_base_whose_z_is_not_up_is_the_same_robot(tmp_path, biped):
    lying = edited(
        *('<geom name="trunk"', f'<frame euler="{-math.pi / 2} 0 0"><geom name="trunk"'),
        *("</body>\n      </worldbody>", "</frame></body></worldbody>"),
        *("0.03 0.02 0.01", "0.03 0.01 0.02"),
        text=xml(trunk=f'euler="{math.pi / 2} 0 0"'),
    )
    params = {"com_y_m": 0.03, "slope_deg": 5}
    sims = started(biped, params), started(build(tmp_path, lying), params)
    for step in range(10):
        for sim in sims:
            sim.step(wiggle(step)[None])
    assert sims[1].figures(0) == pytest.approx(sims[0].figures(0), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "name", "lack"),
    [
        (xml(joint=""), "armature_scale", "armature"),
        (servos('kp="40" kv="1"'), "torque_scale", "torque limit"),
        (servos('kp="40"'), "kd_scale", "kd"),
    ],
    ids=["armature", "limit", "kd"],
)
def test_a_parameter_that_would_change_nothing_is_refused(tmp_path, text, name, lack):
    parameters = build(tmp_path, text).parameters
    assert name not in parameters.usual_ranges()
    parameters.check({name: 1})
    with pytest.raises(ValueError, match=f"no {lack} there"):
        parameters.check({name: 0.5})
    for part in "left_knee", "left_*":
        with pytest.raises(ValueError, match=name):
            parameters.check({f"{name}:{part}": 0.5})


def test_parts_and_patterns(tmp_path):
    parameters = build(tmp_path, edited(KNEE, f'{KNEE} damping="0.2"')).parameters

    def damping(params):
        return parameters.world(params).mechanics.damping.tolist()

    whole, knees, knee = "joint_damping", "joint_damping:*_knee", "joint_damping:left_knee"
    assert parameters.nominal([whole, knees, knee]) == {whole: 0.05, knees: 0.1, knee: 0.2}
    assert damping({whole: 0.05, knees: 0.1}) == [0, 0.2, 0, 0]
    assert damping({knee: 3, knees: 2, whole: 1}) == [1, 3, 1, 2]
    assert damping({whole: 1, knee: 0.2}) == [1, 0.2, 1, 1]
    assert list(parameters.usual_ranges("kp_scale:*_hip")) == [
        "kp_scale:left_hip",
        "kp_scale:right_hip",
    ]
    for name in "kp_scale:elbow", "kp_scale:elbow*", "payload_kg:trunk":
        with pytest.raises(ValueError, match=name.partition(":")[0]):
            parameters.check({name: 2})
