"""One machine, written in different ways, does the same under every parameter."""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pandas as pd
import pytest

import robust_gym
from robust_gym import robots
from robust_gym.evaluation.simulator import NO_EFFECT
from robust_gym.robots.sim.simulator import BYPASSED
from robust_gym.robots.terrain import bumps
from robust_gym.robots.terrain.scene import GROUND_GROUP
from tests.robots.biped import build, started, xml

ORIGINAL = robots.load("quadruped")
STEPS = 8  # rounding grows with every footfall
FREE = {"armature": "0", "damping": "0", "frictionloss": "0"}
OWN_TERMS = """
def gravity(readings):
    return readings.gravity

def rates(readings):
    return readings.rates

def true_gravity(model, data):
    return data.site("imu").xmat.reshape(3, 3).T @ [0, 0, -1.0]

def one_row(readings):
    return readings.gravity[0]
"""


def under_a_frame(root, drop=0.0, turn="1 0 0 0"):
    """The free joint moves to an empty body, which is `drop` lower and is turned about z."""
    world, key = root.find("worldbody"), root.find("keyframe/key")
    trunk, pose = world.find("body"), key.get("qpos").split()
    world.remove(trunk)
    trunk.remove(free := trunk.find("freejoint"))
    w, _, _, z = turn.split()
    trunk.attrib.update(pos=f"0 0 {drop}", quat=f"{w} 0 0 {-float(z)}")
    key.set("qpos", " ".join([*pose[:2], str(float(pose[2]) - drop), turn, *pose[7:]]))
    ElementTree.SubElement(world, "body", name="frame").extend([free, trunk])


def on_slides(root):
    trunk, key = root.find("worldbody/body"), root.find("keyframe/key")
    trunk.remove(trunk.find("freejoint"))
    for place, axis in enumerate(["1 0 0", "0 1 0", "0 0 1"]):
        trunk.insert(place, ElementTree.Element("joint", type="slide", axis=axis, **FREE))
    trunk.insert(3, ElementTree.Element("joint", type="ball", **FREE))
    key.set("qpos", key.get("qpos").replace("0.287", str(0.287 - 0.4)))


def raised(root):
    root.find("worldbody/geom").set("pos", "0 0 0.5")
    key = root.find("keyframe/key")
    key.set("qpos", key.get("qpos").replace("0.287", "0.787"))


def on_a_slab(root):
    root.find("worldbody/geom").attrib.update(type="box", size="1 1 0.05", pos="0 0 -0.05")


def in_two_halves(root):
    """The trunk's mass is shared by two welded bodies, one of them turned."""
    trunk = root.find("worldbody/body")
    trunk.find("geom").set("mass", "0")
    half = {"size": "0.1 0.07 0.05", "type": "box", "mass": "2.5"}
    ElementTree.SubElement(trunk, "geom", pos="0.1 0 0", **half)
    back = ElementTree.SubElement(trunk, "body", name="back", pos="-0.1 0 0", quat="0 0 0 1")
    ElementTree.SubElement(back, "geom", **half)


def numbers(values):
    return " ".join(map(repr, np.asarray(values).tolist()))


def as_urdf(model):
    """The quadruped's links and its feet, under an empty root at the level of the floor."""
    parts = ['<link name="footprint"/>']
    for body in map(model.body, range(1, model.nbody)):
        turn = np.zeros((3, 3))
        mujoco.mju_quat2Mat(turn.reshape(9), body.iquat)
        tensor = (turn @ np.diag(body.inertia) @ turn.T)[np.triu_indices(3)].tolist()
        inertia = " ".join(map('i{}="{!r}"'.format, ["xx", "xy", "xz", "yy", "yz", "zz"], tensor))
        foot = '<origin xyz="0 0 -0.19"/><geometry><sphere radius="0.022"/></geometry>'
        parts.append(
            f'<link name="{body.name}"><inertial><origin xyz="{numbers(body.ipos)}"/>'
            f'<mass value="{numbers(body.mass)}"/><inertia {inertia}/></inertial>'
            f"{f'<collision>{foot}</collision>' * body.name.endswith('calf')}</link>"
        )
        links = f'<parent link="{model.body(body.parentid[0]).name}"/><child link="{body.name}"/>'
        if body.name == "trunk":
            links = links.replace("world", "footprint") + '<origin xyz="0 0 0.3"/>'
            parts.append(f'<joint name="weld" type="fixed">{links}</joint>')
            continue
        joint = model.joint(body.jntadr[0])
        parts.append(
            f'<joint name="{joint.name}" type="revolute">{links}<origin xyz="{numbers(body.pos)}"/>'
            f'<axis xyz="{numbers(joint.axis)}"/><dynamics damping="0.05" friction="0.1"/><limit '
            f'lower="{joint.range[0]}" upper="{joint.range[1]}" effort="20" velocity="0"/></joint>'
        )
    return f'<robot name="twin">{"".join(parts)}</robot>'


def changed(robot, **changes):
    return robot.with_description(robot.description.model_copy(update=changes))


def rewritten(folder, edit):
    tree = ElementTree.parse(ORIGINAL.description.model)
    edit(tree.getroot())
    tree.write(folder / "twin.xml")
    return changed(ORIGINAL, model=folder / "twin.xml", imu=None)


def with_terms(folder, **renamed):
    (folder / "mine.py").write_text(OWN_TERMS)
    seen = ORIGINAL.description.observation
    terms = tuple(renamed.get(name, name) for name in seen.terms)
    scale = {renamed.get(name, name): factor for name, factor in seen.scale.items()}
    seen = seen.model_copy(update={"terms": terms, "scale": scale})
    return changed(ORIGINAL, observation=seen, modules=folder)


def rows(robot, base=None):
    """An episode at each end of every parameter's usual range."""
    ranges = ORIGINAL.parameters.usual_ranges()
    ranges.pop("armature_scale" if base else "", None)
    worlds = [{**(base or {}), name: end} for name, ends in ranges.items() for end in ends]
    report = robust_gym.sweep(
        robot.policy, robot, worlds=worlds, episodes=1, max_episode_steps=STEPS
    )
    columns = ["episode_return", "length", "speed_x", "speed_y", "speed_yaw", "power_w", "shake"]
    return report.episodes[columns]


@pytest.fixture(autouse=True)
def _shoves_come_at_once(monkeypatch):
    monkeypatch.setattr("robust_gym.robots.sim.shoves.FIRST_PERIOD_AT_S", 0.02)
    monkeypatch.setattr("robust_gym.robots.sim.shoves.PUSH_PERIOD_S", 0.1)


def check_same(twin, original=ORIGINAL, within=1e-4, **shared):
    pd.testing.assert_frame_equal(
        rows(twin, **shared), rows(original, **shared), atol=within, rtol=within
    )


def check_nearly_same(twin, original=ORIGINAL, **shared):
    """MuJoCo's integrator and its soft contacts depend slightly on where the root's origin is."""
    check_same(changed(twin, sim_dt=0.001), changed(original, sim_dt=0.001), 0.02, **shared)


@pytest.mark.parametrize(
    "edit",
    [
        under_a_frame,
        lambda root: under_a_frame(root, turn="0.6 0 0 0.8"),
        on_slides,
        raised,
        on_a_slab,
        in_two_halves,
    ],
    ids=["frame", "turned frame", "slides", "raised", "slab", "halves"],
)
def test_a_rewritten_model(edit, tmp_path):
    check_same(rewritten(tmp_path, edit))


def test_a_root_at_the_level_of_the_floor(tmp_path):
    check_nearly_same(rewritten(tmp_path, lambda root: under_a_frame(root, drop=0.287)))


def test_a_urdf(tmp_path):
    """A URDF has no keyframe, servos, armature or friction, so both twins are told those."""
    plain = mujoco.MjModel.from_xml_path(str(ORIGINAL.description.model))
    (tmp_path / "twin.urdf").write_text(as_urdf(plain))
    told = {"default": tuple(ORIGINAL.compiled.servos.default), "kp": 25, "kd": 0.6}
    shared = {"keyframe": None}
    shared["action"] = ORIGINAL.description.action.model_copy(update=told)
    twin = changed(ORIGINAL, model=tmp_path / "twin.urdf", imu="trunk", **shared)
    base = {"armature_kgm2": 0.02, "friction": 0.7}
    check_nearly_same(twin, changed(ORIGINAL, **shared), base=base)


def test_terms_of_ones_own_meet_every_fault(tmp_path):
    check_same(with_terms(tmp_path, projected_gravity="mine:gravity", joint_vel="mine:rates"))


def test_a_term_must_give_a_row_for_each_copy(tmp_path):
    with pytest.raises(ValueError, match="'mine:one_row' must give a row for each"):
        with_terms(tmp_path, projected_gravity="mine:one_row")


def test_a_term_that_reads_the_true_state_sees_a_slope(tmp_path):
    own = with_terms(tmp_path, projected_gravity="mine:true_gravity")
    seen = [robot.env(slope_deg=15).reset(seed=0)[0][6:9] for robot in (own, ORIGINAL)]
    nose_up = [-np.sin(np.radians(15)), 0, -np.cos(np.radians(15))]
    assert seen[0] == pytest.approx(seen[1]) == nose_up


def test_slides_that_hold_the_robot_are_refused(tmp_path):
    def damped(root):
        on_slides(root)
        root.find("worldbody/body/joint").attrib.pop("damping")

    with pytest.raises(ValueError, match=r"has damping, perhaps from a <default>"):
        rewritten(tmp_path, damped)


def uncovered(env, ranges, policy=ORIGINAL.policy):
    shared = {"failure_rate": 0.9, "shrink": False, "max_episode_steps": STEPS}
    return robust_gym.certify(policy, env, ranges, require="terminated == 0", **shared).reasons


@pytest.mark.parametrize("as_env", [False, True])
def test_a_sensor_fault_that_a_term_could_bypass_is_not_certified(as_env, tmp_path):
    own = with_terms(tmp_path, projected_gravity="mine:true_gravity")
    faults = {"imu_pitch_deg": (-3, 3), "noise_scale": (0, 1), "encoder_offset_rad": (0, 0.05)}
    found = uncovered(own.env if as_env else own, faults | {"payload_kg": (0, 1)})
    assert found == dict.fromkeys(faults, BYPASSED)


def test_a_parameter_that_changes_nothing_is_not_certified_whatever_the_reason(tmp_path):
    """These contacts have no friction, the policy reads no IMU, and a limit need not be met."""
    text = xml().replace("<default>", '<default><geom condim="1"/>')
    idle = {"friction": (0.3, 2), "imu_roll_deg": (-3, 3)}
    ranges = idle | {"torque_scale": (1, 9), "payload_kg": (0, 1), "noise_scale": (0, 1)}
    found = uncovered(build(tmp_path, text), ranges, policy=lambda seen: 0.1 * seen)
    assert found == dict.fromkeys(idle, NO_EFFECT)


def test_a_range_that_narrower_names_hide_is_refused():
    parts = {f"joint_friction_nm:*_{kind}_joint": 0.12 for kind in ("hip", "thigh", "calf")}
    with pytest.raises(ValueError, match="narrower names set every one"):
        ORIGINAL.env(joint_friction_nm=50, **parts)


@pytest.mark.parametrize("slope_deg", [0, 20])
def test_the_height_of_the_bumps_is_what_a_ray_finds(slope_deg):
    physics = started(ORIGINAL, {"bumps_m": 0.1, "slope_deg": slope_deg}).physics
    up, lanes = physics.ground.axes[0, :, 2], np.array([0])
    places = np.random.default_rng(0).uniform(-bumps.TILE_M / 2, bumps.TILE_M / 2, (200, 2))
    points = (places @ physics.ground.axes[0, :, :2].T + 0.5 * up)[None]
    distances, _ = physics.batch.ray(points, -up, GROUND_GROUP)
    assert physics.ground.clearance(lanes, points) == pytest.approx(distances, abs=1e-6)
    assert np.ptp(distances) > 0.07


def on_a_ramp(folder, half_length):
    def edit(root):
        size = f"{half_length} 4 0.05"
        root.find("worldbody/geom").attrib.update(
            type="box", size=size, pos="0 0 -0.05", axisangle="0 1 0 0.1"
        )

    tree = ElementTree.parse(ORIGINAL.description.model)
    edit(tree.getroot())
    tree.write(folder / "ramp.xml")
    return {"model": folder / "ramp.xml"}


def test_height_counts_from_the_ground_under_the_trunk(tmp_path):
    robot = changed(ORIGINAL, obstacles=True, **on_a_ramp(tmp_path, 10))
    trace = robust_gym.replay(
        robot.policy, robot, {"command_x": 0.8, "command_y": 0, "command_yaw": 0}
    ).trace
    assert len(trace) == 500
    assert trace["height_m"][50:].between(0.22, 0.32).all()


def test_a_floor_that_ends_is_never_blamed_on_the_policy(tmp_path):
    with pytest.raises(ValueError, match=r"floor ends 1\.\d m from the start"):
        changed(ORIGINAL, **on_a_ramp(tmp_path, 1))
    robot = changed(ORIGINAL, obstacles=True, **on_a_ramp(tmp_path, 1))
    with pytest.raises(ValueError, match="walked off the edge"):
        robust_gym.sweep(robot.policy, robot, worlds=[{"command_x": 0.8}], episodes=1)
